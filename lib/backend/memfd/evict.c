// SPDX-License-Identifier: MIT
/*
 * Choosing the blocks of a cache to evict.
 *
 * A new block needs adjacent memory. Evicting strictly by age until a large
 * enough hole appears could empty a cache of small blocks for one large block.
 * So this picks a "window": a run of idle blocks and free ranges that is just
 * large enough. With blocks of one size, that is always the oldest block alone.
 */
#include "backend/memfd/keys.h"

/* How many of the oldest blocks are tried as the seed of a window. */
#define SEEDS 16

struct window {
	struct pp_block *low, *high;
	uint64_t age; /* of its youngest block */
};

/* Makes @key absent, and drops its reference if it has one. Commits. */
void pp_key_delete(struct pp_control *ctl, struct pp_key *key)
{
	struct pp_block *buffer = pp_cell(ctl, key->buffer);
	bool present = pp_key_is_present(key);

	pp_key_forget(ctl, key);
	if (present)
		pp_buffer_put(ctl, buffer);
	pp_commit(ctl);
}

static void evict(struct pp_control *ctl, struct pp_key *key)
{
	pp_add(ctl, ctl->cache.evictions, 1);
	pp_key_delete(ctl, key);
}

/* Returns false if no block is idle. Commits otherwise. */
bool pp_evict_oldest(struct pp_control *ctl)
{
	if (!ctl->cache.idle.first)
		return false;
	evict(ctl, pp_cell(ctl, ctl->cache.idle.first));
	return true;
}

static uint64_t end_of(const struct pp_block *block)
{
	return block->offset + block->span;
}

static struct pp_block *block_at(struct pp_control *ctl, uint32_t index)
{
	return index ? pp_cell(ctl, index) : NULL;
}

/* Returns 0 if @block cannot be evicted. A free range is older than any block. */
static uint64_t age_of(struct pp_control *ctl, const struct pp_block *block)
{
	const struct pp_key *key = pp_key_if_idle(ctl, block);

	if (block->cell.type == PP_CELL_RANGE)
		return UINT64_MAX;
	return key ? 1ULL + (uint32_t)(ctl->cache.clock - key->rested) : 0;
}

static uint64_t age_beside(struct pp_control *ctl, const struct pp_block *seed,
			   const struct pp_block *block)
{
	return block && block->segment == seed->segment ? age_of(ctl, block) :
							  0;
}

/*
 * Grows a window from @seed, by the older neighbour each time. Replaces @best
 * with it if it reaches @span within a slice, and its youngest block is older.
 */
static void try_seed(struct pp_control *ctl, struct pp_block *seed,
		     uint64_t span, struct window *best, unsigned int *steps)
{
	struct window w = { seed, seed, age_of(ctl, seed) };
	unsigned int limit = *steps + PP_SLICE;

	while (w.age > best->age && end_of(w.high) - w.low->offset < span) {
		struct pp_block *below = block_at(ctl, w.low->below);
		struct pp_block *above = block_at(ctl, w.high->above);
		uint64_t down = age_beside(ctl, seed, below);
		uint64_t up = age_beside(ctl, seed, above);

		w.age = pp_min(w.age, pp_max(down, up));
		if (!w.age || ++*steps == limit)
			return;
		if (down > up)
			w.low = below;
		else
			w.high = above;
	}
	if (w.age <= best->age)
		return;
	/* A large block at the top can make those at the bottom needless. */
	while (w.low != seed && end_of(w.high) - end_of(w.low) >= span)
		w.low = pp_cell(ctl, w.low->above);
	*best = w;
}

/* Returns the best window's first block, or the oldest block if none has one. */
static struct pp_block *choose(struct pp_control *ctl, struct pp_eviction *e,
			       unsigned int *steps)
{
	const struct pp_key *key = pp_cell(ctl, ctl->cache.idle.first);
	struct window best = { .low = pp_cell(ctl, key->buffer) };
	unsigned int seeds, limit = *steps + PP_SLICE;

	for (seeds = 0; seeds < SEEDS && *steps < limit; seeds++) {
		struct pp_block *seed = pp_cell(ctl, key->buffer);

		if (seed->span)
			try_seed(ctl, seed, e->span, &best, steps);
		/* No later seed is older than this one. */
		if (!key->cell.next || best.age >= age_of(ctl, seed))
			break;
		key = pp_cell(ctl, key->cell.next);
	}
	*e = (struct pp_eviction){ .span = e->span, .chosen = best.age };
	return best.low;
}

/* Returns the block @id, or NULL if it went while the mutex was released. */
static struct pp_block *resume(struct pp_control *ctl, uint64_t id)
{
	struct pp_block *block = pp_cell_find(ctl, PP_CELL_BUFFER, id)	      ?:
					 pp_cell_find(ctl, PP_CELL_RANGE, id) ?:
					 pp_cell_find(ctl, PP_CELL_PIECE, id);

	return block && block->segment ? block : NULL;
}

/*
 * Looks for any window, by address, from @block upwards and then from the
 * bottom. Returns the block at which to go on, which after a slice is the next
 * to look at. Returns NULL if there is no window at all.
 */
static struct pp_block *search(struct pp_control *ctl, struct pp_eviction *e,
			       struct pp_block *block, unsigned int *steps)
{
	unsigned int limit = *steps + PP_SLICE;
	const struct pp_segment *segment;

	for (; *steps < limit; ++*steps) {
		segment = pp_cell(ctl, block->segment);
		if (!e->first || block->offset == segment->start) {
			e->first = pp_cell_id(ctl, &block->cell);
			e->start = block->offset;
		}
		if (!age_of(ctl, block)) {
			e->first = 0;
		} else if (end_of(block) >= e->start + e->span) {
			/* Starting again could starve behind other writers. */
			e->chosen = true;
			return resume(ctl, e->first) ?: block;
		}
		if (!block->above && e->wrapped)
			return NULL;
		e->wrapped |= !block->above;
		block = pp_cell(ctl, block->above ?: ctl->bottom);
	}
	return block;
}

/* Evicts @block, and returns the free range that it has become part of. */
static struct pp_block *evict_block(struct pp_control *ctl,
				    struct pp_block *block)
{
	struct pp_block *below = block_at(ctl, block->below);
	uint64_t offset = block->offset;

	evict(ctl, pp_key_of(ctl, block));
	if (!below)
		return pp_cell(ctl, ctl->bottom);
	return end_of(below) > offset ? below : pp_cell(ctl, below->above);
}

/*
 * Evicts from @block upwards, until the hole is large enough or a block is in
 * use. Returns NULL then, or the block at which to go on after a slice.
 */
static struct pp_block *clear_window(struct pp_control *ctl, uint64_t span,
				     struct pp_block *block,
				     unsigned int *steps)
{
	unsigned int limit = *steps + PP_SLICE;
	struct pp_block *hole;

	if (!age_of(ctl, block))
		return NULL;
	do {
		hole = block->cell.type == PP_CELL_RANGE ?
			       block :
			       evict_block(ctl, block);
		block = block_at(ctl, hole->above);
		if (hole->span >= span || !age_beside(ctl, hole, block))
			return NULL;
	} while (++*steps < limit);
	return block;
}

/*
 * Does a few slices at most of the work of making a free range of @e->span bytes,
 * and adds what that cost to *@steps. It commits. Returns -ENOSPC if evicting
 * cannot help. Otherwise the caller releases the mutex if *@steps has reached
 * PP_SLICE, looks for a range, and calls this again if there is none yet.
 */
int pp_evict(struct pp_control *ctl, struct pp_eviction *e, unsigned int *steps)
{
	const struct pp_key *oldest = pp_cell(ctl, ctl->cache.idle.first);
	struct pp_block *block;

	if (!ctl->cache.idle.first)
		return -ENOSPC;
	/* An empty block is in no window, and would stay the oldest for ever. */
	if (!block_at(ctl, oldest->buffer)->span) {
		pp_evict_oldest(ctl);
		return 0;
	}
	block = resume(ctl, e->cursor) ?: choose(ctl, e, steps);
	if (!e->chosen)
		block = search(ctl, e, block, steps);
	if (!block)
		return -ENOSPC;
	if (e->chosen)
		block = clear_window(ctl, e->span, block, steps);
	e->cursor = block ? pp_cell_id(ctl, &block->cell) : 0;
	return 0;
}
