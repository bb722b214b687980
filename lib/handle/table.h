/* SPDX-License-Identifier: MIT */
/*
 * The table of the CUDA registrations that this process has made in a pool.
 * These functions need pool->lock, unless their comment says otherwise.
 *
 * cuMemHostUnregister() waits for all work on the GPU, which can take any
 * length of time, so pp_cuda_remove() releases the lock around it. Meanwhile
 * the chunks stay in the table, marked as leaving. Only a thread that is about
 * to copy or register that same memory waits for them, in pp_cuda_await().
 */
#ifndef PP_HANDLE_TABLE_H
#define PP_HANDLE_TABLE_H

#include "cuda/driver.h"
#include "handle/pool.h"

/*
 * A chunk is one cuMemHostRegister() call. Its offsets are from pool->base. A
 * cut is the boundary between two chunks, which one CUDA copy cannot cross.
 */
struct pp_chunk {
	uint64_t start, end;
	struct CUctx_st *context;
	uint64_t owner; /* a buffer's id, or 0 if it is the pool's own */
	uint64_t serial; /* of its segment, if it is the pool's own */
	/* Its pages or its bounds are no longer the pool's. It must not be used. */
	bool stale;
	const void *leaving; /* identifies the call that is unregistering it */
	bool continues; /* it was registered together with the previous chunk */
	/*
	 * The driver's limits forced a cut at @start, and the caller gave no
	 * cuda_block to allow one.
	 */
	bool forced;
};

/* How a range is to be registered. */
struct pp_cuda_plan {
	struct CUctx_st *context;
	uint64_t owner, serial;
	uint64_t origin; /* cuts are at multiples of @block from here */
	uint64_t block;
	uint64_t chunk; /* the longest registration to try */
	bool cuts_allowed; /* the caller set cuda_block */
};

/* What pool->cuda points to. */
struct pp_cuda {
	struct pp_chunk *chunks; /* in order, never overlapping */
	size_t count, capacity;
	pthread_cond_t left; /* signalled when leaving chunks have gone */

	/* For registering the whole pool. */
	struct pp_cuda_plan plan;
	/* do not register the whole pool, only requested ranges */
	bool by_hand;
};

/* Returns pool->cuda, allocating it on first use, or NULL. Needs no driver. */
struct pp_cuda *pp_cuda_table(struct pinpool *pool);

/*
 * Returns the index of the first chunk that ends after @offset, or cuda->count.
 */
size_t pp_cuda_search(const struct pp_cuda *cuda, uint64_t offset);

/*
 * Waits until no other thread is unregistering any part of the range, releasing
 * pool->lock while it sleeps. Call it before deciding what to register there.
 */
void pp_cuda_await(struct pinpool *pool, uint64_t start, uint64_t end);

/*
 * Fills in @plan from @opts. Needs no lock. Returns -EOPNOTSUPP if the pool is
 * read-only and the GPU cannot register read-only memory.
 */
int pp_cuda_make_plan(struct pp_cuda_plan *plan, const struct pinpool *pool,
		      const struct pinpool_opts *opts);

/*
 * Returns the furthest end that @plan allows for a chunk that starts at @start.
 */
uint64_t pp_cuda_next_cut(const struct pp_cuda_plan *plan, uint64_t start);

/*
 * Registers a range that overlaps no chunk. On failure nothing stays
 * registered, and pool->lock may have been released for a time, as in
 * pp_cuda_remove().
 */
int pp_cuda_add(struct pinpool *pool, const struct pp_cuda_plan *plan,
		uint64_t start, uint64_t end);

/* In place of an owner, these pick all chunks, or those that are stale. */
#define PP_ANY_OWNER UINT64_MAX
#define PP_STALE (UINT64_MAX - 1)

/*
 * Unregisters every chunk of @owner that overlaps the range, including any part
 * of it outside the range, and returns how many there were. PP_ANY_OWNER
 * matches all chunks. Releases pool->lock while it waits for the driver.
 * pool->cuda must not be NULL.
 */
size_t pp_cuda_remove(struct pinpool *pool, uint64_t start, uint64_t end,
		      uint64_t owner);

#endif /* PP_HANDLE_TABLE_H */
