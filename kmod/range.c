// SPDX-License-Identifier: GPL-2.0
/* The allocator. range.h explains its design. */

#include <linux/errno.h>
#include <linux/kernel.h>
#include <linux/pinpool.h>

#include "range.h"

#define hole_owner(rb) rb_entry_safe(rb, struct pinpool_range, by_hole)

static void set_hole(struct pinpool_space *space, struct pinpool_range *range,
		     u64 hole)
{
	struct rb_node **link = &space->holes.rb_node, *parent = NULL;

	if (range->hole == hole)
		return;
	if (range->hole) {
		rb_erase(&range->by_hole, &space->holes);
		space->nr_holes--;
	}
	range->hole = hole;
	if (!hole)
		return;

	while (*link) {
		struct pinpool_range *other = hole_owner(*link);

		parent = *link;
		if (hole < other->hole ||
		    (hole == other->hole && range->start < other->start))
			link = &parent->rb_left;
		else
			link = &parent->rb_right;
	}
	rb_link_node(&range->by_hole, parent, link);
	rb_insert_color(&range->by_hole, &space->holes);
	space->nr_holes++;
}

/* Recomputes @range's hole, after it or the next range has changed. */
static void update_hole(struct pinpool_space *space,
			struct pinpool_range *range)
{
	struct pinpool_range *next = pinpool_range_next(space, range);
	u64 limit = next ? next->start : space->size;

	set_hole(space, range, limit - min(limit, range->start + range->size));
}

void pinpool_space_init(struct pinpool_space *space)
{
	*space = (struct pinpool_space){ .holes = RB_ROOT };
	INIT_LIST_HEAD(&space->ranges);
}

/* Appends @span, which reaches from the end of the space to @end. */
void pinpool_space_extend(struct pinpool_space *space,
			  struct pinpool_span *span, u64 end)
{
	span->head = (struct pinpool_range){
		.span = span,
		.start = space->size,
	};
	span->end = end;
	space->size = end;
	list_add_tail(&span->head.link, &space->ranges);
	update_hole(space, &span->head);
}

/*
 * Cuts the last span at @end, which must not be below pinpool_space_top(). If
 * @end is the span's start, the span is removed from the space.
 */
void pinpool_space_trim(struct pinpool_space *space, struct pinpool_span *span,
			u64 end)
{
	span->end = end;
	space->size = end;
	update_hole(space, list_last_entry(&space->ranges, struct pinpool_range,
					   link));
	if (end == span->head.start)
		list_del(&span->head.link);
}

/*
 * Extends @span to @end, at the expense of @next, which follows it and must be
 * empty. If @end is the end of @next, that span is removed from the space.
 */
void pinpool_space_merge(struct pinpool_space *space, struct pinpool_span *span,
			 struct pinpool_span *next, u64 end)
{
	struct pinpool_range *last = list_prev_entry(&next->head, link);

	set_hole(space, &next->head, 0);
	span->end = end;
	next->head.start = end;
	if (end == next->end)
		list_del(&next->head.link);
	else
		update_hole(space, &next->head);
	update_hole(space, last);
}

/* Returns the offset just past the last byte in use. */
u64 pinpool_space_top(const struct pinpool_space *space)
{
	const struct pinpool_range *range;

	list_for_each_entry_reverse(range, &space->ranges, link)
		if (range->size)
			return range->start + range->size;
	return 0;
}

u64 pinpool_space_largest(const struct pinpool_space *space)
{
	struct pinpool_range *range = hole_owner(rb_last(&space->holes));

	return range ? range->hole : 0;
}

/* Returns the first hole in the tree's order from @size and @start on. */
static struct pinpool_range *hole_from(struct pinpool_space *space, u64 size,
				       u64 start)
{
	struct rb_node *rb = space->holes.rb_node, *best = NULL;

	while (rb) {
		struct pinpool_range *range = hole_owner(rb);

		if (range->hole > size ||
		    (range->hole == size && range->start >= start)) {
			best = rb;
			rb = rb->rb_left;
		} else {
			rb = rb->rb_right;
		}
	}
	return hole_owner(best);
}

static bool hole_fits(const struct pinpool_range *range, u64 size, u64 align)
{
	u64 start = range->start + range->size;

	return ALIGN(start, align) + size <= start + range->hole;
}

/* Returns the best hole if it fits, or else one that fits at any alignment. */
static struct pinpool_range *sure_hole(struct pinpool_space *space, u64 size,
				       u64 align)
{
	struct pinpool_range *range = hole_from(space, size, 0);

	if (!range || hole_fits(range, size, align))
		return range;
	return hole_from(space, size + align - PINPOOL_MIN_ALIGN, 0);
}

/* Returns true if an allocation is sure to succeed without a long search. */
bool pinpool_space_fits(struct pinpool_space *space, u64 size, u64 align)
{
	return sure_hole(space, size, align);
}

/*
 * Looks for a hole that happens to be aligned. This is the one search that is
 * not logarithmic, so it stops after a slice and says in @search where.
 */
static struct pinpool_range *lucky_hole(struct pinpool_space *space, u64 size,
					u64 align,
					struct pinpool_search *search)
{
	struct pinpool_range *range;
	unsigned int tries = 0;

	range = hole_from(space, search->hole ?: size, search->start);
	*search = (struct pinpool_search){};
	while (range && !hole_fits(range, size, align)) {
		if (++tries == PINPOOL_SLICE) {
			search->hole = range->hole;
			search->start = range->start;
			return NULL;
		}
		range = hole_owner(rb_next(&range->by_hole));
	}
	return range;
}

static void link_range(struct pinpool_space *space, struct pinpool_range *range,
		       struct pinpool_range *prev, u64 start, u64 size)
{
	range->span = prev->span;
	range->start = start;
	range->size = size;
	space->used += size;
	space->reach = max(space->reach, start + size);
	list_add(&range->link, &prev->link);
	update_hole(space, prev);
	update_hole(space, range);
}

/*
 * Places @range inside one span. @align is a power of two. Returns 0, -ENOSPC,
 * or -EINPROGRESS if it is to be called again with the same @search.
 */
int pinpool_range_alloc(struct pinpool_space *space,
			struct pinpool_range *range, u64 size, u64 align,
			struct pinpool_search *search)
{
	struct pinpool_range *prev;

	range->start = 0;
	range->size = 0;
	range->hole = 0;
	if (!size)
		return 0;

	prev = sure_hole(space, size, align) ?:
		       lucky_hole(space, size, align, search);
	if (!prev)
		return search->hole ? -EINPROGRESS : -ENOSPC;
	link_range(space, range, prev, ALIGN(prev->start + prev->size, align),
		   size);
	return 0;
}

/*
 * Sets @range's size, and updates the head of every later span that it reaches
 * into, or reached into before.
 */
static void set_size(struct pinpool_space *space, struct pinpool_range *range,
		     u64 size)
{
	u64 reach = range->start + max(range->size, size);
	u64 end = range->start + size;
	struct pinpool_range *head;

	space->used += size - range->size;
	space->reach = max(space->reach, reach);
	range->size = size;
	for (head = pinpool_range_next(space, range);
	     head && head->start < reach;
	     head = pinpool_range_next(space, head)) {
		head->size = end - min(end, head->start);
		update_hole(space, head);
	}
}

void pinpool_range_free(struct pinpool_space *space,
			struct pinpool_range *range)
{
	struct pinpool_range *prev;

	if (!range->size)
		return;

	prev = list_prev_entry(range, link);
	set_size(space, range, 0);
	set_hole(space, range, 0);
	list_del(&range->link);
	update_hole(space, prev);
	range->start = 0;
}

/* Returns whether all the space from the end of @range to @end is free. */
static bool free_up_to(struct pinpool_space *space, struct pinpool_range *range,
		       u64 end)
{
	if (end > space->size)
		return false;
	while ((range = pinpool_range_next(space, range)) && range->start < end)
		if (!pinpool_range_is_head(range))
			return false;
	return true;
}

/*
 * Moves the end of @range, across spans if necessary. An empty range grows from
 * offset 0. Returns -ENOSPC if the space is not free.
 */
int pinpool_range_resize(struct pinpool_space *space,
			 struct pinpool_range *range, u64 size)
{
	struct pinpool_range *first;

	if (!size) {
		pinpool_range_free(space, range);
		return 0;
	}

	if (!range->size) {
		first = list_first_entry_or_null(&space->ranges,
						 struct pinpool_range, link);
		if (!first || !free_up_to(space, first, size))
			return -ENOSPC;
		link_range(space, range, first, 0, 0);
	} else if (!free_up_to(space, range, range->start + size)) {
		return -ENOSPC;
	}
	set_size(space, range, size);
	update_hole(space, range);
	return 0;
}

/*
 * Returns the end of the last span that @range reaches. It must not be empty.
 */
u64 pinpool_range_span_end(const struct pinpool_range *range)
{
	u64 end = range->start + range->size;

	while (range->span->end < end)
		range = list_next_entry(range, link);
	return range->span->end;
}
