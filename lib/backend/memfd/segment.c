// SPDX-License-Identifier: MIT
/*
 * When segments are extended, merged and cut. The rules are those of the ioctl
 * contract, and docs/ioctl.md has a table of them. All of this needs the pool's
 * mutex. The layout rises with the first change, so a process that is killed
 * between two steps leaves nothing that the others would not notice.
 */
#include "backend/memfd/tables.h"

/*
 * A merged segment gets this part of the request as slack, so that slowly
 * rising sizes do not have to be registered again at each allocation.
 */
#define SLACK_DIVISOR 8

#define for_each_segment(ctl, segment)                                      \
	for ((segment) = pp_tree_from(ctl, (ctl)->segments, 0, 0); segment; \
	     (segment) = pp_tree_after(ctl, (ctl)->segments, segment))

/*
 * Extends @segment towards @end, as far as the empty segments after it reach.
 * Commits.
 */
static void extend(struct pp_control *ctl, struct pp_segment *segment,
		   uint64_t end)
{
	struct pp_segment *next;
	struct pp_block *range;

	while (segment->end < end) {
		next = pp_tree_after(ctl, ctl->segments, segment);
		range = next ? pp_space_if_empty(ctl, next) : NULL;
		if (!range)
			break;
		pp_space_merge(ctl, range, pp_min(end, next->end));
		pp_commit(ctl);
	}
}

static void add_stock(struct pp_control *ctl, uint64_t huge_bytes,
		      uint64_t locker)
{
	struct pp_stock *stock = pp_cell(ctl, ctl->stocks.last);

	if (!ctl->stocks.last || stock->locker != locker) {
		stock = pp_cell_new(ctl, PP_CELL_STOCK);
		pp_set(ctl, stock->start, ctl->size);
		pp_set(ctl, stock->locker, locker);
		pp_list_append(ctl, &ctl->stocks, &stock->cell);
	}
	pp_add(ctl, stock->huge_bytes, huge_bytes);
	pp_add(ctl, ctl->huge_bytes, huge_bytes);
}

/*
 * Hands the pages from the pool's end to @end to the allocator, in one step
 * that needs cells and that the caller commits.
 */
void pp_segments_add(struct pp_control *ctl, uint64_t end, uint64_t huge_bytes,
		     uint64_t locker)
{
	struct pp_segment *segment;

	add_stock(ctl, huge_bytes, locker);
	segment = pp_space_grow(ctl, end);
	ctl->reach = end;
	if (segment->start && pp_is_flexible(ctl) && !ctl->nr_registered)
		pp_space_merge(ctl, pp_cell(ctl, ctl->top), end);
}

static bool merge_all_empty(struct pp_control *ctl)
{
	uint32_t count = ctl->nr_segments;
	struct pp_segment *segment;

	for_each_segment(ctl, segment)
		extend(ctl, segment, UINT64_MAX);
	return ctl->nr_segments < count;
}

/* Makes a segment for the request from the first run of empty ones that fits. */
static bool merge_run(struct pp_control *ctl, uint64_t span, uint64_t align)
{
	struct pp_segment *segment, *first = NULL;
	uint64_t end;

	for_each_segment(ctl, segment) {
		if (!pp_space_if_empty(ctl, segment)) {
			first = NULL;
			continue;
		}
		first = first ?: segment;
		end = pp_round_up(first->start, align) + span;
		if (end > segment->end)
			continue;
		pp_add(ctl, ctl->layout, 1);
		extend(ctl, first,
		       pp_round_up(end + span / SLACK_DIVISOR,
				   pp_page_size(ctl)));
		return true;
	}
	return false;
}

/*
 * Merges segments for a request that no free range can hold. Returns whether it
 * is worth trying again. Commits, and frees at least as many cells as it takes.
 */
bool pp_segments_merge(struct pp_control *ctl, const struct pp_need *need)
{
	if (!pp_is_flexible(ctl) || need->total > ctl->size - ctl->used)
		return false;
	return ctl->nr_registered ? merge_run(ctl, need->span, need->align) :
				    merge_all_empty(ctl);
}

/* Returns a size that no range made by pp_segments_merge() would exceed. */
uint64_t pp_segments_mergeable(struct pp_control *ctl)
{
	uint64_t run = 0, longest = 0;
	struct pp_segment *segment;

	if (!pp_is_flexible(ctl) || ctl->nr_segments < 2)
		return 0;
	if (ctl->nr_segments > PP_SLICE)
		return UINT64_MAX;
	for_each_segment(ctl, segment) {
		run = pp_space_if_empty(ctl, segment) ?
			      run + segment->end - segment->start :
			      0;
		/* The first segment has none before it to be added to. */
		if (segment->start)
			longest = pp_max(longest, run);
	}
	return longest && !ctl->nr_registered ? ctl->size - ctl->used : longest;
}

static void cut_stock(struct pp_control *ctl, struct pp_stock *stock,
		      uint64_t end)
{
	/* If the stock has mixed page sizes, assume that huge pages go first. */
	uint64_t huge = pp_min(ctl->size - end, stock->huge_bytes);

	pp_sub(ctl, stock->huge_bytes, huge);
	pp_sub(ctl, ctl->huge_bytes, huge);
	if (end == stock->start) {
		pp_list_remove(ctl, &ctl->stocks, &stock->cell);
		pp_cell_free(ctl, &stock->cell);
	}
}

/*
 * Takes the space past @size, which must be free, away from the allocator.
 * Commits. The caller has set ctl->grower, and cuts the file afterwards.
 */
void pp_segments_cut(struct pp_control *ctl, uint64_t size)
{
	while (ctl->size > size) {
		struct pp_segment *segment = pp_tree_last(ctl, ctl->segments);
		struct pp_stock *stock = pp_cell(ctl, ctl->stocks.last);
		uint64_t end = pp_max(size,
				      pp_max(segment->start, stock->start));

		pp_add(ctl, ctl->layout, 1);
		cut_stock(ctl, stock, end);
		pp_space_cut(ctl, end);
		pp_commit(ctl);
	}
}
