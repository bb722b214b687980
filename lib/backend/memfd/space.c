// SPDX-License-Identifier: MIT
/*
 * The allocator: best fit, lowest address first, merging within a segment.
 * Spans and offsets are multiples of PINPOOL_MIN_ALIGN. Each function that
 * changes anything is one step, or part of one.
 */
#include "backend/memfd/tables.h"

/* How many ranges to try that only fit if they happen to be well aligned. */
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

/* Makes two blocks neighbours. Either may be 0, for an end of the pool. */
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

/* Gives a range new bounds. It goes if nothing lies between them. */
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

/* Puts @block on @span bytes of @range, from @offset. */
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

/* Makes free memory of @gap, which no block covers any more. */
static void give_back(struct pp_control *ctl, const struct pp_block *gap)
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
	pp_sub(ctl, ctl->used, gap->span);
	ctl->changed = true;
}

static struct pp_block *find_range(struct pp_control *ctl, uint64_t span,
				   uint64_t align)
{
	struct pp_block *range = pp_tree_from(ctl, ctl->ranges, span, 0);
	struct pp_block *roomy;
	unsigned int tries;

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
		range = pp_tree_after(ctl, ctl->ranges, range);
	}
	return range;
}

/* A new buffer on @span bytes, or NULL if no range has room. */
struct pp_block *pp_space_take(struct pp_control *ctl, uint64_t span,
			       uint64_t align)
{
	struct pp_block *range = span ? find_range(ctl, span, align) : NULL;
	struct pp_block *buffer;

	if (span && !range)
		return NULL;
	buffer = pp_cell_new(ctl, PP_CELL_BUFFER);
	pp_set(ctl, buffer->last, pp_index(ctl, buffer));
	if (span)
		carve(ctl, range, buffer, pp_round_up(range->offset, align),
		      span);
	return buffer;
}

/* Frees a piece, or a buffer that has no more of them, and its cell. */
static void free_block(struct pp_control *ctl, struct pp_block *block)
{
	struct pp_block gap = *block;

	pp_cell_free(ctl, &block->cell);
	if (gap.segment) {
		join(ctl, gap.below, gap.above);
		give_back(ctl, &gap);
	}
}

/* The block where @buffer would go on. An empty one lies at offset 0. */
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

/* Takes one more range towards @span. False if there was nothing to do. */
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

/* Gives up one block's part beyond @span. False if there was nothing to do. */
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
	pp_tree_insert(ctl, &ctl->segments, segment);
	pp_add(ctl, ctl->nr_segments, 1);
	add_range(ctl, &where);
	pp_set(ctl, ctl->size, end);
	ctl->changed = true;
	return segment;
}

bool pp_space_is_free_from(struct pp_control *ctl, uint64_t offset)
{
	struct pp_block *block = block_at(ctl, ctl->top);

	while (is_range(block) && end_of(block) > offset)
		block = block_at(ctl, block->below);
	return !block || end_of(block) <= offset;
}

/* Cuts the last segment back towards @target. That part of it is free. */
void pp_space_shrink(struct pp_control *ctl, uint64_t target)
{
	struct pp_block *range = block_at(ctl, ctl->top);
	struct pp_segment *segment = pp_cell(ctl, range->segment);
	uint64_t end = pp_max(target, segment->start);
	uint64_t cut = segment->end - end;

	set_range(ctl, range, range->offset, end);
	pp_set(ctl, ctl->size, end);
	if (end == segment->start) {
		pp_tree_remove(ctl, &ctl->segments, segment);
		pp_cell_free(ctl, &segment->cell);
		pp_sub(ctl, ctl->nr_segments, 1);
		return;
	}
	pp_set(ctl, segment->end, end);
	/* In a segment of mixed pages, assume that the huge ones went. */
	pp_sub(ctl, segment->huge_bytes, pp_min(cut, segment->huge_bytes));
}

static void destroy(struct pp_control *ctl, struct pp_block *buffer)
{
	free_block(ctl, buffer);
	pp_sub(ctl, ctl->nr_buffers, 1);
}

/* A step may do this once: it can leave the rest to pp_buffer_settle(). */
void pp_buffer_put(struct pp_control *ctl, struct pp_block *buffer)
{
	pp_sub(ctl, buffer->refs, 1);
	if (buffer->refs)
		return;
	if (buffer->last == pp_index(ctl, buffer)) {
		destroy(ctl, buffer);
		return;
	}
	pp_set(ctl, buffer->length, 0);
	pp_set(ctl, ctl->unsettled, pp_index(ctl, buffer));
}

/*
 * Commits, and then does what can be too long for one step, since a buffer may
 * have any number of pieces and of holders: brings the unsettled buffer's space
 * and holds in line with its length, and frees it if it has no reference.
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
