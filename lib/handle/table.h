/* SPDX-License-Identifier: MIT */
/*
 * What this process has registered of a pool. These functions expect the pool's
 * lock to be held.
 *
 * The driver's unregistering waits for all the work on the GPU, which can take
 * any time, so pp_cuda_remove() lets go of the lock meanwhile. The chunks stay
 * in the table, marked as leaving. A thread that is about to copy or register
 * that same memory waits for them in pp_cuda_await(), and no other thread does.
 */
#ifndef PP_HANDLE_TABLE_H
#define PP_HANDLE_TABLE_H

#include "cuda/driver.h"
#include "handle/pool.h"

/* One call of cuMemHostRegister(). Offsets are the pool's. */
struct pp_chunk {
	uint64_t start, end;
	struct CUctx_st *context;
	uint64_t owner; /* a buffer's id, or 0 if it is the pool's own */
	const void *leaving; /* identifies the call that is unregistering it */
	bool continues; /* the same request as the chunk before it */
	bool forced; /* the driver forced a cut here that no block allows */
};

/* How a range is to be registered. */
struct pp_cuda_plan {
	struct CUctx_st *context;
	uint64_t owner;
	uint64_t origin; /* cuts lie whole blocks from here */
	uint64_t block;
	uint64_t chunk; /* the longest registration to try */
	bool cuts_allowed; /* the caller gave the block */
};

/* What pool->cuda points to. */
struct pp_cuda {
	struct pp_chunk *chunks; /* in order, never overlapping */
	size_t count, capacity;
	pthread_cond_t left; /* chunks that were leaving have gone */

	/* For registering the whole pool. */
	struct pp_cuda_plan plan;
	uint64_t done; /* no gap is left below this offset */
	bool by_hand; /* that is not to be done, or cannot be */
};

/* Makes pool->cuda if need be. Needs no driver. */
struct pp_cuda *pp_cuda_table(struct pinpool *pool);

/* The index of the first chunk that ends after @offset, or the count. */
size_t pp_cuda_search(const struct pp_cuda *cuda, uint64_t offset);

/*
 * Waits, without the lock, until no other thread is unregistering a part of the
 * range. Call it before looking at what is to be registered there.
 */
void pp_cuda_await(struct pinpool *pool, uint64_t start, uint64_t end);

/* Needs no lock. EOPNOTSUPP if the pool is read-only and the GPU needs more. */
int pp_cuda_make_plan(struct pp_cuda_plan *plan, const struct pinpool *pool,
		      const struct pinpool_opts *opts);

/* Where the chunk that starts at @start would end, were the range endless. */
uint64_t pp_cuda_next_cut(const struct pp_cuda_plan *plan, uint64_t start);

/*
 * Registers a range that has no chunk in it: all of it, or none. A failure may
 * have let go of the lock, as pp_cuda_remove() does.
 */
int pp_cuda_add(struct pinpool *pool, const struct pp_cuda_plan *plan,
		uint64_t start, uint64_t end);

#define PP_ANY_OWNER UINT64_MAX

/*
 * Unregisters the chunks of @owner that reach into the range, and returns how
 * many there were. Lets go of the lock while it waits for the driver.
 */
size_t pp_cuda_remove(struct pinpool *pool, uint64_t start, uint64_t end,
		      uint64_t owner);

#endif /* PP_HANDLE_TABLE_H */
