/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The allocator: best fit over a space that is made of spans, one for each
 * segment of the pool.
 *
 * Free space has no objects of its own. Each range records the hole that
 * follows it, so holes merge when a range is freed, and nothing here allocates
 * memory. Each span starts with a head: a range, normally empty, that owns the
 * span's first hole and keeps holes from merging across spans.
 *
 * Sizes are multiples of PINPOOL_MIN_ALIGN and at most PINPOOL_SIZE_MAX. The
 * caller provides the locking.
 */
#ifndef PINPOOL_RANGE_H
#define PINPOOL_RANGE_H

#include <linux/list.h>
#include <linux/rbtree.h>

struct pinpool_range {
	struct list_head link; /* in space->ranges */
	struct rb_node by_hole; /* in space->holes while @hole is not 0 */
	struct pinpool_span *span; /* the span that it starts in */
	u64 start;
	u64 size; /* if 0, it is not in the space, and @start is 0 */
	u64 hole;
};

struct pinpool_span {
	/*
	 * head.size is 0, unless a range in an earlier span was resized into
	 * this one. Then it is the distance from head.start to that range's
	 * end.
	 */
	struct pinpool_range head;
	u64 end;
};

struct pinpool_space {
	struct list_head ranges; /* by address */
	struct rb_root holes; /* by size, then by address */
	u64 size;
	u64 used;
	u64 nr_holes;
	u64 reach; /* no range has ended above this since the caller set it */
};

static inline bool pinpool_span_is_empty(const struct pinpool_span *span)
{
	return span->head.hole == span->end - span->head.start;
}

static inline bool pinpool_range_is_head(const struct pinpool_range *range)
{
	return range == &range->span->head;
}

static inline struct pinpool_range *pinpool_range_next(
	struct pinpool_space *space, struct pinpool_range *range)
{
	if (list_is_last(&range->link, &space->ranges))
		return NULL;
	return list_next_entry(range, link);
}

/* Long work releases the pool's lock after about this many steps. */
#define PINPOOL_SLICE 512

/* Where a search for a hole goes on. It starts as zero. */
struct pinpool_search {
	u64 hole;
	u64 start;
};

void pinpool_space_init(struct pinpool_space *space);
void pinpool_space_extend(struct pinpool_space *space,
			  struct pinpool_span *span, u64 end);
void pinpool_space_trim(struct pinpool_space *space, struct pinpool_span *span,
			u64 end);
void pinpool_space_merge(struct pinpool_space *space, struct pinpool_span *span,
			 struct pinpool_span *next, u64 end);
u64 pinpool_space_top(const struct pinpool_space *space);
u64 pinpool_space_largest(const struct pinpool_space *space);
bool pinpool_space_fits(struct pinpool_space *space, u64 size, u64 align);

int pinpool_range_alloc(struct pinpool_space *space,
			struct pinpool_range *range, u64 size, u64 align,
			struct pinpool_search *search);
int pinpool_range_resize(struct pinpool_space *space,
			 struct pinpool_range *range, u64 size);
void pinpool_range_free(struct pinpool_space *space,
			struct pinpool_range *range);
u64 pinpool_range_span_end(const struct pinpool_range *range);

#endif /* PINPOOL_RANGE_H */
