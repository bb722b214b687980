/* SPDX-License-Identifier: MIT */
/* Keeping a handle's membership and mapping up to date. */
#ifndef PP_HANDLE_MAP_H
#define PP_HANDLE_MAP_H

#include "handle/pool.h"

int pp_pool_rejoin(struct pinpool *pool);

/*
 * Makes a forked child a member on its first use of the pool. Otherwise it is a
 * no-op. Returns 0 or a negative errno.
 */
static inline int pp_pool_ready(struct pinpool *pool)
{
	if (pp_unlikely(pool->generation != pp_generation))
		return pp_pool_rejoin(pool);
	return 0;
}

/*
 * Runs an ioctl as this process's member, rejoining first after a fork. Returns
 * the ioctl's result or a negative errno. The caller sets the error message,
 * with pp_fail_call(), and must not hold pool->lock.
 */
static inline int pp_call(struct pinpool *pool, unsigned int command, void *arg)
{
	int err = pp_pool_ready(pool);

	return err ? err : pp_conn_call(pool->conn, command, arg);
}

/* Maps all of the pool's max_size, with no access, and sets pool->base. */
int pp_map_reserve(struct pinpool *pool);

/* These are called with pool->lock held. */
int pp_map_open(struct pinpool *pool, uint64_t end);
void pp_map_trim(struct pinpool *pool, uint64_t end);

/*
 * Makes the pool accessible below the offset @end, faults it in, and registers
 * it with CUDA if pool->use_cuda is set. Takes pool->lock.
 */
int pp_pool_map(struct pinpool *pool, uint64_t end);

/* Like pp_pool_map(), with an inline fast path for a part that is ready. */
static inline int pp_pool_reach(struct pinpool *pool, uint64_t end)
{
	return pp_unlikely(end > pool->ready) ? pp_pool_map(pool, end) : 0;
}

/*
 * Registers the pool with CUDA, now and as it grows. Calling it a second time
 * has no effect. On success the pool keeps the cuda_* fields that are set in
 * @opts, which may be NULL.
 */
int pp_pool_use_cuda(struct pinpool *pool, const struct pinpool_opts *opts);

/*
 * Makes the mapping of a PP_PROTECTED handle permanently read-only. Its buffers
 * and tickets then count as read-only too. The member itself stays read-write,
 * because each CUDA registration must briefly make the mapping writable.
 */
int pp_pool_protect(struct pinpool *pool);

#endif /* PP_HANDLE_MAP_H */
