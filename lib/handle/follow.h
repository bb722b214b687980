/* SPDX-License-Identifier: MIT */
/*
 * Keeping this process's mapping and CUDA registrations in step with the pool.
 *
 * Other members can add segments, and merge or free those that hold no buffer,
 * without asking this one. That is safe because a program uses only buffers that
 * it holds, and gets each one through pp_pool_reach(). With the buffer, the back
 * end returns the pool's layout counter. If that has risen, this process lists
 * the segments, and replaces what it had registered for the ones that changed.
 *
 * Call these functions with no lock held, because they may wait for the GPU.
 */
#ifndef PP_HANDLE_FOLLOW_H
#define PP_HANDLE_FOLLOW_H

#include "handle/map.h"

/*
 * Makes all of the pool accessible, faults it in, and registers it with CUDA if
 * pool->use_cuda is set.
 */
int pp_pool_map(struct pinpool *pool);

/* The same, but it leaves the registrations alone. */
int pp_pool_map_for_cpu(struct pinpool *pool);

/* pp_pool_map() with pool->lock held, for a pool that is about to use CUDA. */
int pp_pool_map_for_cuda(struct pinpool *pool);

/* Unregisters the memory that the pool no longer has, or has divided anew. */
int pp_pool_let_go(struct pinpool *pool);

int pp_pool_catch_up(struct pinpool *pool, const struct pinpool_extent *extent);

/*
 * Does what pp_pool_map() does, as far as a buffer needs it. @extent and @layout
 * are what the back end returned for the buffer.
 */
static inline int pp_pool_reach(struct pinpool *pool,
				const struct pinpool_extent *extent,
				uint64_t layout)
{
	/* In this order: pool->ready is lowered before pool->layout rises. */
	if (pp_unlikely(layout > pool->layout ||
			extent->segment_end > pool->ready))
		return pp_pool_catch_up(pool, extent);
	return 0;
}

/*
 * After pp_pool_reach() has failed, returns whether the buffer can be used all
 * the same, as memory that is not registered.
 */
bool pp_pool_is_usable(struct pinpool *pool,
		       const struct pinpool_extent *extent, uint64_t layout);

#endif /* PP_HANDLE_FOLLOW_H */
