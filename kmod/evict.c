// SPDX-License-Identifier: GPL-2.0
/*
 * Making room for a new block.
 *
 * The new block needs one free range. Evicting in plain LRU order until one
 * appears could empty a cache of small blocks for a single large one. So this
 * first chooses a "window": a run of idle blocks and holes, within one segment,
 * that is long enough. It evicts nothing outside it, and nothing at all if there
 * is none. When all blocks have one size, the window is the oldest block.
 *
 * Functions that can drop pool->lock return -ESTALE if what they had found has
 * changed meanwhile, and the search then starts again.
 */

#include "cache.h"

/* One RESERVE's search for room. */
struct scan {
	struct pinpool_call *call;
	struct pinpool_pool *pool;
	u64 size;
	unsigned int steps; /* since pool->lock was last taken */
};

static struct pinpool_buffer *buffer_at(struct pinpool_range *range)
{
	if (!range || pinpool_range_is_head(range))
		return NULL;
	return container_of(range, struct pinpool_buffer, range);
}

/* Returns the block that has @range if it is idle, or else NULL. */
static struct pinpool_block *idle_at(struct pinpool_range *range)
{
	struct pinpool_buffer *buffer = buffer_at(range);
	struct pinpool_block *block = buffer ? pinpool_block_of(buffer) : NULL;

	return block && pinpool_block_is_idle(block) ? block : NULL;
}

/* A buffer's range always has one before it, if only the segment's head. */
static struct pinpool_range *before(struct pinpool_range *range)
{
	return list_prev_entry(range, link);
}

/* These two give the bounds of the free range that evicting @range leaves. */
static u64 room_start(struct pinpool_range *range)
{
	return range->start - before(range)->hole;
}

static u64 room_end(struct pinpool_range *range)
{
	return range->start + range->size + range->hole;
}

/* Returns the range of the buffer @id, or NULL if that is gone or empty. */
static struct pinpool_range *range_of(struct pinpool_pool *pool, u64 id)
{
	struct pinpool_buffer *buffer;

	buffer = pinpool_find(&pool->buffers, id, struct pinpool_buffer);
	return buffer && buffer->range.size ? &buffer->range : NULL;
}

/*
 * Counts one step, and lets others use the pool at the end of a slice. If it
 * returns 0 then @range still exists, but the caller's other pointers may not.
 */
static int step(struct scan *scan, struct pinpool_range *range)
{
	struct pinpool_buffer *buffer = buffer_at(range);
	u64 id;

	if (++scan->steps < PINPOOL_SLICE || !buffer)
		return 0;
	id = buffer->node.id;
	scan->steps = 0;
	scan->pool->cache->evicting = true;
	pinpool_pool_pause(scan->pool);
	if (fatal_signal_pending(current))
		return -EINTR;
	if (!scan->call->member->live)
		return -ENOTCONN;
	return range_of(scan->pool, id) ? 0 : -ESTALE;
}

/*
 * Grows a window from @block, always taking the older of its two neighbours.
 * Returns its first range and sets *@youngest to the last use of its youngest
 * block. Returns NULL if that would not be below *@youngest, if the window
 * cannot become long enough, or if *@budget steps do not suffice.
 */
static struct pinpool_range *window_around(struct scan *scan,
					   struct pinpool_block *block,
					   u64 *youngest, int *budget)
{
	struct pinpool_range *first = &block->buffer.range, *last = first;
	struct pinpool_block *left, *right;
	u64 used = block->used;

	while (room_end(last) - room_start(first) < scan->size) {
		left = idle_at(before(first));
		right = idle_at(pinpool_range_next(&scan->pool->space, last));
		if (left && (!right || left->used < right->used)) {
			first = &left->buffer.range;
			used = max(used, left->used);
		} else if (right) {
			last = &right->buffer.range;
			used = max(used, right->used);
		} else {
			return NULL;
		}
		if (used >= *youngest || --*budget <= 0)
			return NULL;
	}
	*youngest = used;
	return first;
}

/*
 * Tries the windows around the oldest blocks, for at most one slice. Returns the
 * first range of the one whose youngest block is oldest, or NULL.
 */
static struct pinpool_range *oldest_window(struct scan *scan)
{
	struct pinpool_range *best = NULL;
	struct pinpool_block *block;
	int budget = PINPOOL_SLICE;
	u64 youngest = U64_MAX;

	list_for_each_entry(block, &scan->pool->cache->idle, lru) {
		if (block->used >= youngest || --budget <= 0)
			break;
		best = window_around(scan, block, &youngest, &budget) ?: best;
	}
	return best;
}

/* Finds the first window from @range on, by address, or returns -ENOSPC. */
static int window_from(struct scan *scan, struct pinpool_range *range,
		       struct pinpool_range **first)
{
	u64 first_id = 0, start = 0;
	int ret;

	for (; range; range = pinpool_range_next(&scan->pool->space, range)) {
		ret = step(scan, range);
		if (ret)
			return ret;
		if (!idle_at(range)) {
			first_id = 0;
			continue;
		}
		if (!first_id) {
			first_id = buffer_at(range)->node.id;
			start = room_start(range);
		}
		if (room_end(range) - start >= scan->size) {
			*first = range_of(scan->pool, first_id);
			return *first ? 0 : -ESTALE;
		}
	}
	return -ENOSPC;
}

static int find_window(struct scan *scan, struct pinpool_range **first)
{
	struct pinpool_space *space = &scan->pool->space;
	struct pinpool_cache *cache = scan->pool->cache;
	struct pinpool_block *oldest;
	int ret;

	if (list_empty(&cache->idle) ||
	    scan->size > space->size - space->used + cache->idle_bytes)
		return -ENOSPC;
	*first = oldest_window(scan);
	if (*first)
		return 0;

	/* Blocks that were written one after the other tend to be neighbours. */
	oldest = list_first_entry(&cache->idle, struct pinpool_block, lru);
	ret = window_from(scan, &oldest->buffer.range, first);
	if (ret != -ENOSPC)
		return ret;
	return window_from(scan,
			   list_first_entry_or_null(&space->ranges,
						    struct pinpool_range, link),
			   first);
}

static void evict(struct pinpool_pool *pool, struct pinpool_block *block)
{
	pool->cache->evictions++;
	pinpool_block_delete(pool, block);
}

/* Evicts from @range on, until the hole that this leaves is large enough. */
static int evict_window(struct scan *scan, struct pinpool_range *range)
{
	struct pinpool_range *owner;
	struct pinpool_block *block;
	int ret;

	do {
		ret = step(scan, range);
		if (ret)
			return ret;
		block = idle_at(range);
		if (!block)
			return -ESTALE;
		owner = before(range);
		evict(scan->pool, block);
		range = pinpool_range_next(&scan->pool->space, owner);
	} while (owner->hole < scan->size);
	return 0;
}

static int place_in_hole(struct scan *scan, struct pinpool_range *range)
{
	struct pinpool_pool *pool = scan->pool;
	/* Every hole has the least alignment, so the search is never long. */
	struct pinpool_search search = {};
	int ret;

	do {
		ret = pinpool_range_alloc(&pool->space, range, scan->size,
					  PINPOOL_MIN_ALIGN, &search);
	} while (ret &&
		 pinpool_segments_merge(pool, scan->size, PINPOOL_MIN_ALIGN));
	return ret;
}

static struct pinpool_block *oldest_block(struct pinpool_cache *cache)
{
	struct pinpool_block *full, *empty;

	full = list_first_entry_or_null(&cache->idle, struct pinpool_block,
					lru);
	empty = list_first_entry_or_null(&cache->idle_empty,
					 struct pinpool_block, lru);
	return !full || (empty && empty->used < full->used) ? empty : full;
}

/* Evicting a block refunds its writer, so another user's would be no help. */
static bool relieves_tables(struct pinpool_call *call,
			    struct pinpool_block *block)
{
	struct pinpool_account *account = call->member->account;
	struct pinpool_pool *pool = call->pool;
	u64 share = pool->cache->present * sizeof(*block);

	return pinpool_table_full(pool, buffers) ||
	       (pinpool_kernel_is_tight(account, share) &&
		pinpool_same_user(account, pinpool_object_account(block)));
}

/* Evicts up to @most blocks while the tables are tight. Returns if it did any. */
static bool evict_for_tables(struct pinpool_call *call, unsigned int most)
{
	struct pinpool_block *block;
	unsigned int evicted;

	for (evicted = 0; evicted < most; evicted++) {
		block = oldest_block(call->pool->cache);
		if (!block || !relieves_tables(call, block))
			break;
		evict(call->pool, block);
	}
	return evicted;
}

/*
 * Called when a RESERVE has run out of kernel memory. Returns 0 if it is worth
 * starting again. It drops pool->lock in that case.
 */
int pinpool_evict_for_memory(struct pinpool_call *call)
{
	if (!evict_for_tables(call, PINPOOL_SLICE))
		return -ENOBUFS;
	pinpool_pool_pause(call->pool);
	return fatal_signal_pending(current) ? -EINTR : 0;
}

/*
 * Waits until no other RESERVE is making room. That one runs in the kernel and
 * touches no user memory meanwhile, so user space cannot stall it. Those that have
 * waited for it go before any that come later, or a long batch would starve them.
 */
int pinpool_evict_wait(struct pinpool_call *call)
{
	struct pinpool_cache *cache = call->pool->cache;
	bool queued = false;
	DEFINE_WAIT(wait);
	int ret = 0;

	while (!ret && (cache->evicting || (cache->queued && !queued))) {
		if (cache->evicting && !queued) {
			queued = true;
			cache->queued++;
		}
		prepare_to_wait(&cache->evict_wait, &wait, TASK_KILLABLE);
		mutex_unlock(&call->pool->lock);
		schedule();
		finish_wait(&cache->evict_wait, &wait);
		pinpool_pool_lock(call->pool);
		if (fatal_signal_pending(current))
			ret = -EINTR;
	}
	if (queued && !--cache->queued)
		wake_up_all(&cache->evict_wait);
	return ret ?: call->member->live ? 0 : -ENOTCONN;
}

/*
 * Places @range, the range of a new block. The caller must have held pool->lock
 * since pinpool_evict_wait(). This may drop that lock, but no key can be
 * reserved while it does.
 */
int pinpool_evict_and_place(struct pinpool_call *call,
			    struct pinpool_range *range, u64 size,
			    bool may_evict)
{
	struct scan scan = { .call = call, .pool = call->pool, .size = size };
	struct pinpool_cache *cache = call->pool->cache;
	struct pinpool_range *first;
	int ret;

	while ((ret = place_in_hole(&scan, range)) && may_evict) {
		ret = find_window(&scan, &first) ?: evict_window(&scan, first);
		/* A hole may have opened behind a search that took long. */
		if (ret == -ENOSPC &&
		    pinpool_space_largest(&scan.pool->space) >= size)
			continue;
		if (ret && ret != -ESTALE)
			break;
	}
	if (cache->evicting) {
		cache->evicting = false;
		wake_up_all(&cache->evict_wait);
	}
	if (ret)
		return ret;

	/* With two, a cache that is near a limit shrinks as it is written to. */
	if (evict_for_tables(call, 2) ||
	    !pinpool_table_full(scan.pool, buffers))
		return 0;
	pinpool_range_free(&scan.pool->space, range);
	return -ENOBUFS;
}
