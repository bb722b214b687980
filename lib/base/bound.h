/* SPDX-License-Identifier: MIT */
/* The limits on memory that apply to a caller, and what each of them leaves. */
#ifndef PP_BASE_BOUND_H
#define PP_BASE_BOUND_H

#include "base/errors.h"
#include "base/util.h"

/* A limit is shared by all processes whose bounds have the same scope. */
#define PP_SCOPE_NONE 0
#define PP_SCOPE_NODES 1
#define PP_SCOPE_CGROUP 2 /* plus the inode number of its folder */

struct pp_bound {
	struct pinpool_shortage left;
	uint64_t at_best; /* what it would leave if all else were freed */
	uint64_t scope;
};

#define PP_BOUNDS_MAX 16

struct pp_bounds {
	/* Reading stops early, and so reports less, once this much is found. */
	uint64_t enough;
	/*
	 * The growth is under way. It may then use half of each fixed margin, so
	 * that one which barely fitted is not ended by noise in the counters.
	 */
	bool begun;
	size_t count;
	struct pp_bound items[PP_BOUNDS_MAX];
};

/*
 * The margin is a @fixed part, for whatever runs next, and a share of what is
 * free, which pays for the page tables and the other records of the new pages.
 */
static inline uint64_t pp_less_margin(const struct pp_bounds *bounds,
				      uint64_t bytes, uint64_t fixed)
{
	return pp_excess(bytes,
			 (bounds->begun ? fixed / 2 : fixed) + bytes / 128);
}

/* If the table is full, its last entry is the tightest of those that came last. */
static inline void pp_bounds_add(struct pp_bounds *bounds,
				 struct pp_bound bound)
{
	struct pp_bound *last = &bounds->items[PP_BOUNDS_MAX - 1];

	if (bounds->count < PP_BOUNDS_MAX)
		bounds->items[bounds->count++] = bound;
	else if (bound.left.available < last->left.available)
		*last = bound;
}

/*
 * Returns the bound that leaves the least. One that could never allow @bytes
 * comes first, since freeing memory elsewhere would not help.
 */
static inline struct pp_bound pp_bounds_tightest(const struct pp_bounds *bounds,
						 uint64_t bytes)
{
	struct pp_bound least = { .left.available = UINT64_MAX,
				  .at_best = UINT64_MAX };
	size_t i;

	for (i = 0; i < bounds->count; i++) {
		const struct pp_bound *bound = &bounds->items[i];
		bool hopeless = bytes > bound->at_best;

		if (hopeless == (bytes > least.at_best) ?
			    bound->left.available < least.left.available :
			    hopeless)
			least = *bound;
	}
	return least;
}

#endif /* PP_BASE_BOUND_H */
