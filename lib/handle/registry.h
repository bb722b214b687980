/* SPDX-License-Identifier: MIT */
/*
 * The pools that this process is a member of, and the cache that keeps it a
 * member of some while it has no handle on them.
 */
#ifndef PP_HANDLE_REGISTRY_H
#define PP_HANDLE_REGISTRY_H

#include "handle/pool.h"

struct pp_registry {
	/* Held while a pool is joined or swept, so that each happens once. */
	pthread_mutex_t join_lock;

	/* Guards the rest. */
	pthread_mutex_t lock;
	LIST_HEAD(, pinpool) pools;
	LIST_HEAD(, pinpool_buf) inherited; /* those marked PINPOOL_INHERIT */
	unsigned int cached; /* how many of the pools */
	bool sweeping; /* the thread that sweeps them is running */
	pthread_cond_t none_cached;
};

extern struct pp_registry pp_registry;

/* Empties the cache and forgets its thread, at load time and in a child. */
void pp_registry_reset(void);
void pp_registry_add(struct pinpool *pool);

/* Registers the fork handlers in fork.c, which walk the registry. */
void pp_watch_forks(void);

/*
 * Returns a new reference on a handle, other than @skip, that has the rights
 * that @ticket gives. Prefers a read-write one. Does not check the secret.
 */
struct pinpool *pp_registry_find(const struct pp_ticket *ticket, bool protected,
				 const struct pinpool *skip);

/* Takes another reference, for pp_pool_put() to drop. */
static inline struct pinpool *pp_pool_get(struct pinpool *pool)
{
	atomic_fetch_add_explicit(&pool->refs, 1, memory_order_relaxed);
	return pool;
}

/*
 * Drops a reference. If it is the last and tickets that this process sent may
 * be unclaimed, the cache keeps the pool. Allows NULL, and preserves errno.
 */
void pp_pool_put(struct pinpool *pool);

/* Leaves and frees a pool that is not in the registry. Preserves errno. */
void pp_pool_destroy(struct pinpool *pool);

/*
 * Turns the caller's reference into one for pinpool_close(). If nobody else has
 * the pool open, it takes the progress callback of @opts, which may be NULL.
 */
struct pinpool *pp_pool_open(struct pinpool *pool,
			     const struct pinpool_opts *opts);

/* Keeps this process a member until pp_sweep() sees no more use for that. */
void pp_pool_cache(struct pinpool *pool);

/* Leaves the cached pools that are of no more use. True if there were any. */
bool pp_sweep(void);

#endif /* PP_HANDLE_REGISTRY_H */
