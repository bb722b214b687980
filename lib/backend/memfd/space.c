// SPDX-License-Identifier: MIT
/*
 * The allocator. It takes the best fit, with ties going to the lowest address,
 * and merges free ranges only within a segment. Spans and offsets are multiples
 * of PINPOOL_MIN_ALIGN. Except for pp_buffer_settle(), each function does at
 * most one step's work (see control.h), and leaves the commit to its caller.
 */
#include "backend/memfd/keys.h"

/*
 * A range that is barely large enough fits only if it happens to be aligned.
 * After this many misses, look for one that fits at any alignment.
 */
#define LUCKY_TRIES 8

static struct pp_block *block_at(struct pp_control *ctl, uint32_t index)
{
	return index ? pp_cell(ctl, index) : NULL;
}

static uint64_t end_of(const struct pp_block *block)
{
	return block->offset + block->span;
}

static bool is_range(const struct pp_block *block)
{
	return block && block->cell.type == PP_CELL_RANGE;
}

/*
 * Links two blocks as neighbours. An index of 0 stands for an end of the pool.
 */
static void join(struct pp_control *ctl, uint32_t below, uint32_t above)
{
	if (below)
		pp_set(ctl, block_at(ctl, below)->above, above);
	else
		pp_set(ctl, ctl->bottom, above);
	if (above)
		pp_set(ctl, block_at(ctl, above)->below, below);
	else
		pp_set(ctl, ctl->top, below);
}

static void place(struct pp_control *ctl, struct pp_block *block,
		  const struct pp_block *where)
{
	pp_set(ctl, block->span, where->span);
	pp_set(ctl, block->offset, where->offset);
	pp_set(ctl, block->segment, where->segment);
	join(ctl, where->below, pp_index(ctl, block));
	join(ctl, pp_index(ctl, block), where->above);
}

static struct pp_block *add_range(struct pp_control *ctl,
				  const struct pp_block *where)
{
	struct pp_block *range = pp_cell_new(ctl, PP_CELL_RANGE);

	place(ctl, range, where);
	pp_tree_insert(ctl, &ctl->ranges, range);
	pp_add(ctl, ctl->nr_ranges, 1);
	return range;
}

/* Gives @range new bounds, or frees it if @start equals @end. */
static void set_range(struct pp_control *ctl, struct pp_block *range,
		      uint64_t start, uint64_t end)
{
	pp_tree_remove(ctl, &ctl->ranges, range);
	if (start == end) {
		join(ctl, range->below, range->above);
		pp_cell_free(ctl, &range->cell);
		pp_sub(ctl, ctl->nr_ranges, 1);
		return;
	}
	pp_set(ctl, range->offset, start);
	pp_set(ctl, range->span, end - start);
	pp_tree_insert(ctl, &ctl->ranges, range);
}

/* Places @block on the @span bytes at @offset, and takes them out of @range. */
static void carve(struct pp_control *ctl, struct pp_block *range,
		  struct pp_block *block, uint64_t offset, uint64_t span)
{
	struct pp_block where = *range;

	if (offset > range->offset) {
		where.span = offset - range->offset;
		where.above = pp_index(ctl, range);
		where.below = pp_index(ctl, add_range(ctl, &where));
	}
	where.offset = offset;
	where.span = span;
	where.above = pp_index(ctl, range);
	place(ctl, block, &where);
	set_range(ctl, range, offset + span, end_of(range));
	pp_add(ctl, ctl->used, span);
}

/*
 * Turns @gap, which no block covers any more, into a free range. It merges with
 * free neighbours in the same segment.
 */
static void add_gap(struct pp_control *ctl, const struct pp_block *gap)
{
	struct pp_block *below = block_at(ctl, gap->below);
	struct pp_block *above = block_at(ctl, gap->above);
	bool down = is_range(below) && below->segment == gap->segment;
	bool up = is_range(above) && above->segment == gap->segment;
	uint64_t end = up ? end_of(above) : end_of(gap);

	if (down && up)
		set_range(ctl, above, end, end);
	if (down)
		set_range(ctl, below, below->offset, end);
	else if (up)
		set_range(ctl, above, gap->offset, end);
	else
		add_range(ctl, gap);
}

static void give_back(struct pp_control *ctl, const struct pp_block *gap)
{
	add_gap(ctl, gap);
	pp_sub(ctl, ctl->used, gap->span);
	ctl->changed = true;
}

/*
 * Returns the free range that suits @need best, or NULL. Trying ranges that fit
 * only if they are aligned can take long, so it stops after a slice of them. It
 * then returns NULL with @search->span nonzero, and is to be called again.
 */
struct pp_block *pp_space_find(struct pp_control *ctl,
			       const struct pp_need *need,
			       struct pp_search *search)
{
	uint64_t span = need->span, align = need->align;
	struct pp_block *range, *roomy;
	unsigned int tries;

	range = pp_tree_from(ctl, ctl->ranges, search->span ?: span,
			     search->offset);
	*search = (struct pp_search){ 0 };
	if (need->total > ctl->size - ctl->used)
		return NULL;
	for (tries = 1; range; tries++) {
		if (pp_round_up(range->offset, align) + span <= end_of(range))
			break;
		if (tries == LUCKY_TRIES) {
			roomy = pp_tree_from(ctl, ctl->ranges,
					     span + align - PINPOOL_MIN_ALIGN,
					     0);
			if (roomy)
				return roomy;
		}
		if (tries == PP_SLICE) {
			*search = (struct pp_search){ range->span,
						      range->offset };
			return NULL;
		}
		range = pp_tree_after(ctl, ctl->ranges, range);
	}
	return range;
}

/* Returns a new buffer in @range, which is ignored if @need has no span. */
struct pp_block *pp_space_take(struct pp_control *ctl, struct pp_block *range,
			       const struct pp_need *need)
{
	struct pp_block *buffer = pp_cell_new(ctl, PP_CELL_BUFFER);

	pp_set(ctl, buffer->last, pp_index(ctl, buffer));
	if (need->span)
		carve(ctl, range, buffer,
		      pp_round_up(range->offset, need->align), need->span);
	if (pp_unlikely(ctl->waiters.first)) {
		pp_set(ctl, buffer->cell.prev, ctl->epoch);
		pp_add(ctl, ctl->overtaken, need->span);
	}
	return buffer;
}

/*
 * Frees the space and the cell of @block, which is either a piece or a buffer
 * with no pieces left.
 */
static void free_block(struct pp_control *ctl, struct pp_block *block)
{
	struct pp_block gap = *block;

	pp_cell_free(ctl, &block->cell);
	if (gap.segment) {
		join(ctl, gap.below, gap.above);
		give_back(ctl, &gap);
	}
}

/*
 * Returns the block that @buffer would grow into, or NULL at the pool's end. An
 * empty buffer grows from offset 0.
 */
static struct pp_block *block_after(struct pp_control *ctl,
				    const struct pp_block *buffer)
{
	if (!buffer->segment)
		return block_at(ctl, ctl->bottom);
	return block_at(ctl, block_at(ctl, buffer->last)->above);
}

bool pp_space_can_extend(struct pp_control *ctl, struct pp_block *buffer,
			 uint64_t span)
{
	struct pp_block *block = block_after(ctl, buffer);
	uint64_t end = end_of(block_at(ctl, buffer->last));

	for (; is_range(block) && end < buffer->offset + span;
	     block = block_at(ctl, block->above))
		end = end_of(block);
	return end >= buffer->offset + span;
}

/*
 * Extends @buffer towards @span bytes, by at most one free range. Returns false
 * if it is already that large. Check pp_space_can_extend() first.
 */
bool pp_space_extend(struct pp_control *ctl, struct pp_block *buffer,
		     uint64_t span)
{
	struct pp_block *last = block_at(ctl, buffer->last);
	struct pp_block *range = block_after(ctl, buffer);
	uint64_t more;

	if (end_of(last) >= buffer->offset + span)
		return false;
	more = pp_min(buffer->offset + span - end_of(last), range->span);

	if (range->segment == last->segment) {
		pp_add(ctl, last->span, more);
		pp_add(ctl, ctl->used, more);
		set_range(ctl, range, end_of(last), end_of(range));
		return true;
	}
	if (buffer->segment) {
		last = pp_cell_new(ctl, PP_CELL_PIECE);
		pp_set(ctl, buffer->last, pp_index(ctl, last));
	}
	carve(ctl, range, last, range->offset, more);
	return true;
}

/*
 * Shrinks @buffer towards @span bytes, by at most one block. Returns false if
 * it is already that small.
 */
static bool trim(struct pp_control *ctl, struct pp_block *buffer, uint64_t span)
{
	struct pp_block *last = block_at(ctl, buffer->last);
	uint64_t end = buffer->offset + span;
	struct pp_block gap = *last;

	if (end_of(last) <= end)
		return false;
	if (last->offset < end) {
		gap.offset = end;
		gap.span = end_of(last) - end;
		gap.below = buffer->last;
		pp_sub(ctl, last->span, gap.span);
		give_back(ctl, &gap);
	} else if (last != buffer) {
		pp_set(ctl, buffer->last, last->below);
		free_block(ctl, last);
	} else {
		join(ctl, gap.below, gap.above);
		pp_set(ctl, buffer->segment, 0);
		pp_set(ctl, buffer->offset, 0);
		pp_set(ctl, buffer->span, 0);
		give_back(ctl, &gap);
	}
	return true;
}

/* Adds a segment, from the pool's end to @end. */
struct pp_segment *pp_space_grow(struct pp_control *ctl, uint64_t end)
{
	struct pp_segment *segment = pp_cell_new(ctl, PP_CELL_SEGMENT);
	struct pp_block where = {
		.offset = ctl->size,
		.span = end - ctl->size,
		.below = ctl->top,
		.segment = pp_index(ctl, segment),
	};

	pp_set(ctl, segment->start, ctl->size);
	pp_set(ctl, segment->end, end);
	pp_set(ctl, segment->serial, ctl->layout);
	pp_tree_insert(ctl, &ctl->segments, segment);
	pp_add(ctl, ctl->nr_segments, 1);
	add_range(ctl, &where);
	pp_set(ctl, ctl->size, end);
	ctl->changed = true;
	return segment;
}

static void free_segment(struct pp_control *ctl, struct pp_segment *segment)
{
	pp_tree_remove(ctl, &ctl->segments, segment);
	pp_cell_free(ctl, &segment->cell);
	pp_sub(ctl, ctl->nr_segments, 1);
}

/* Returns the free range that covers all of @segment, or NULL if it is in use. */
struct pp_block *pp_space_if_empty(struct pp_control *ctl,
				   const struct pp_segment *segment)
{
	struct pp_block *range = pp_tree_from(ctl, ctl->ranges,
					      segment->end - segment->start,
					      segment->start);

	return range && range->offset == segment->start ? range : NULL;
}

/*
 * Gives the part below @end of an empty segment, which @range covers, to the
 * segment before it. Unless that is all of it, the earlier one must be empty
 * too, so that no cell is needed.
 */
void pp_space_merge(struct pp_control *ctl, struct pp_block *range,
		    uint64_t end)
{
	struct pp_segment *next = pp_cell(ctl, range->segment), *segment;
	struct pp_block gap = *range;

	gap.segment = block_at(ctl, range->below)->segment;
	gap.span = end - gap.offset;
	segment = pp_cell(ctl, gap.segment);
	set_range(ctl, range, end, next->end);
	if (end == next->end) {
		free_segment(ctl, next);
	} else {
		gap.above = pp_index(ctl, range);
		/* This keeps the order of the tree. */
		pp_set(ctl, next->start, end);
		pp_set(ctl, next->serial, ctl->layout);
	}
	add_gap(ctl, &gap);
	pp_set(ctl, segment->end, end);
	pp_set(ctl, segment->serial, ctl->layout);
}

/*
 * Returns the offset just past the last byte in use or, with @whole_segments,
 * the end of its segment.
 */
uint64_t pp_space_top(struct pp_control *ctl, bool whole_segments)
{
	struct pp_block *block = block_at(ctl, ctl->top);
	struct pp_segment *segment;

	while (is_range(block))
		block = block_at(ctl, block->below);
	if (!block)
		return 0;
	segment = pp_cell(ctl, block->segment);
	return whole_segments ? segment->end : end_of(block);
}

/*
 * Cuts the last segment at @end, which must not be below pp_space_top(). If @end
 * is the segment's start, the segment is removed.
 */
void pp_space_cut(struct pp_control *ctl, uint64_t end)
{
	struct pp_block *range = block_at(ctl, ctl->top);
	struct pp_segment *segment = pp_cell(ctl, range->segment);

	set_range(ctl, range, range->offset, end);
	pp_set(ctl, ctl->size, end);
	pp_set(ctl, segment->end, end);
	pp_set(ctl, segment->serial, ctl->layout);
	if (end == segment->start)
		free_segment(ctl, segment);
}

static void destroy(struct pp_control *ctl, struct pp_block *buffer)
{
	/* A resize is not counted, so this can be more than was added. */
	if (pp_unlikely(ctl->overtaken) && buffer->cell.prev == ctl->epoch)
		pp_sub(ctl, ctl->overtaken,
		       pp_min(buffer->span, ctl->overtaken));
	free_block(ctl, buffer);
	pp_sub(ctl, ctl->nr_buffers, 1);
}

/*
 * Drops a reference to @buffer, and frees it with the last one. A buffer that
 * has pieces is only recorded in ctl->unsettled, for pp_buffer_settle() to
 * free. That field holds one buffer, so call this at most once in a step.
 */
void pp_buffer_put(struct pp_control *ctl, struct pp_block *buffer)
{
	struct pp_key *key;

	pp_sub(ctl, buffer->refs, 1);
	if (buffer->refs) {
		key = pp_key_if_idle(ctl, buffer);
		if (key)
			pp_key_rest(ctl, key);
		return;
	}
	if (buffer->last == pp_index(ctl, buffer)) {
		destroy(ctl, buffer);
		return;
	}
	pp_set(ctl, buffer->length, 0);
	pp_set(ctl, ctl->unsettled, pp_index(ctl, buffer));
}

/*
 * Commits, and then finishes the work on the buffer in ctl->unsettled, if any.
 * It trims the buffer's space to its length, updates its holders' byte counts,
 * and frees it if its refcount is 0. This takes many steps, because a buffer
 * may have any number of pieces and holders.
 */
void pp_buffer_settle(struct pp_control *ctl)
{
	struct pp_block *buffer = pp_cell(ctl, ctl->unsettled);
	struct pp_member *member;
	struct pp_hold *hold;
	uint32_t index;

	pp_commit(ctl);
	if (!ctl->unsettled)
		return;
	while (trim(ctl, buffer, pp_span(buffer->length)))
		pp_commit(ctl);
	for (index = buffer->holds; index; index = hold->sibling) {
		hold = pp_cell(ctl, index);
		member = pp_cell(ctl, hold->member);
		pp_add(ctl, member->bytes, buffer->length - hold->length);
		pp_set(ctl, hold->length, buffer->length);
		pp_commit(ctl);
	}
	if (!buffer->refs)
		destroy(ctl, buffer);
	pp_set(ctl, ctl->unsettled, 0);
	pp_commit(ctl);
}
