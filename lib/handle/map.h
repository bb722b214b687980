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
int pp_map_extend(struct pinpool *pool, uint64_t end);
void pp_map_prefault(struct pinpool *pool, uint64_t start, uint64_t end);
void pp_map_trim(struct pinpool *pool, uint64_t end);
int pp_map_lift(struct pinpool *pool, bool writable);

/*
 * Makes the mapping of a PP_PROTECTED handle permanently read-only. Its buffers
 * and tickets then count as read-only too. The member itself stays read-write,
 * because each CUDA registration must briefly make the mapping writable.
 */
int pp_pool_protect(struct pinpool *pool);

#endif /* PP_HANDLE_MAP_H */
