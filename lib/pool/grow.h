/* SPDX-License-Identifier: MIT */
/* Changing a pool's size: grow.c, and under it commit.c, turn.c and numa.c. */
#ifndef PP_POOL_GROW_H
#define PP_POOL_GROW_H

#include <sched.h>

#include "handle/pool.h"

#define PP_GROW_QUIET (1U << 0) /* do not call opts.progress */
/* The memory is not needed yet: do not retry, or take the last that is free. */
#define PP_GROW_SPARE (1U << 1)

/*
 * A return value: the progress callback cancelled too late, so the pool grew.
 */
#define PP_GREW_ANYWAY 1

/*
 * Grows the pool to at least @size bytes, and maps it. Returns -EFBIG if @size
 * is above max_size. @flags are PP_GROW_*.
 */
int pp_pool_grow(struct pinpool *pool, uint64_t size, unsigned int flags);

/*
 * Like pp_pool_grow(), but needs pool->grow_lock, and may return
 * PP_GREW_ANYWAY. It leaves the mapping to the caller, because that can wait for
 * the GPU, which must not happen under this lock.
 */
int pp_grow_locked(struct pinpool *pool, uint64_t target, unsigned int flags);

/*
 * Unregisters and frees everything past @size, rounded up to pages. Fails with
 * EBUSY if the pool has another member, or a buffer lies there.
 */
int pp_pool_shrink(struct pinpool *pool, uint64_t size);

/* Why an attempt to grow ran short. It is all zero after any other result. */
struct pp_refusal {
	struct pinpool_shortage shortage;
	bool contested; /* it may fit once other pools have grown or been freed */
	pid_t rival; /* a process that is growing one, or 0 */
};

/* The limit that refused this thread's last growth, if one did. */
extern _Thread_local struct pinpool_shortage pp_last_shortage;

/* Makes one attempt to grow the pool from @size to @target, with grow_lock held. */
int pp_pool_commit(struct pinpool *pool, uint64_t size, uint64_t target,
		   unsigned int flags, struct pp_refusal *refusal);

/*
 * Takes pool->grow_lock. Its holder may be waiting for another process, so this
 * waits as pp_patience allows.
 */
int pp_grow_lock(struct pinpool *pool);

/*
 * Waits, as pp_patience allows, until no other member's growth is in the way of
 * @target. Meanwhile opts.progress can cancel it, unless @flags forbid that.
 */
int pp_await_growth(struct pinpool *pool, uint64_t size, uint64_t target,
		    unsigned int flags);

struct pp_cpus {
	bool chosen;
	cpu_set_t mask[PP_CPUS_MAX / CPU_SETSIZE];
};

/*
 * Applies the pool's NUMA placement to its mapping. If mbind(2) is forbidden,
 * it chooses @cpus on the node instead, for the committing threads to run on.
 */
int pp_numa_place(const struct pinpool *pool, struct pp_cpus *cpus);

#endif /* PP_POOL_GROW_H */
