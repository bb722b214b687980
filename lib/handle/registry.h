/* SPDX-License-Identifier: MIT */
/*
 * The registry lists the pools that this process is a member of. Its cache is
 * an extra reference on some of them, which keeps the process a member after
 * the program has dropped its last handle.
 *
 * The functions here take the registry's locks themselves.
 */
#ifndef PP_HANDLE_REGISTRY_H
#define PP_HANDLE_REGISTRY_H

#include "handle/pool.h"

#define PP_REGISTRY_BUCKETS 1024

struct pp_registry {
	/*
	 * Held while joining or sweeping, so that no pool is joined or left
	 * twice.
	 */
	pthread_mutex_t join_lock;

	/* Guards the fields below. */
	pthread_mutex_t lock;
	LIST_HEAD(, pinpool) pools;
	LIST_HEAD(, pinpool) by_id[PP_REGISTRY_BUCKETS]; /* the same, hashed */
	LIST_HEAD(, pinpool) packs; /* those marked PP_PACK, the newest first */
	atomic_size_t count; /* of @pools; it may be read without the lock */
	LIST_HEAD(, pinpool_buf) inherited; /* those marked PINPOOL_INHERIT */
	unsigned int cached; /* the number of pools in the cache */
	bool sweeping; /* the "pinpool-sweep" thread is running */
	pthread_cond_t none_cached;
};

extern struct pp_registry pp_registry;

/*
 * Resets the cache's count and its thread's state, at load time and after fork.
 */
void pp_registry_reset(void);

/* Lists @pool until its last reference is dropped. Takes no reference. */
void pp_registry_add(struct pinpool *pool);

/* Registers the fork handlers in fork.c, which walk the registry. */
void pp_watch_forks(void);

/*
 * Returns a new reference to a handle for @ticket's pool, or NULL. The handle
 * is not @skip, and is read-write unless @ticket is read-only. Its PP_PROTECTED
 * flag is set if @protected is true, and clear otherwise. A read-write handle
 * is preferred. This function does not check the ticket's secret, or set the
 * error message.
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
 * Drops a reference. If it is the last, this process has sent a ticket, and the
 * pool still has unclaimed tickets, then the pool moves to the cache instead of
 * being freed. It is a no-op for NULL, and preserves errno.
 */
void pp_pool_put(struct pinpool *pool);

/* Leaves and frees a pool that is not in the registry. Preserves errno. */
void pp_pool_destroy(struct pinpool *pool);

/*
 * Counts the caller's reference as an open handle, which the program drops with
 * pinpool_close(), and returns @pool. If no other handle is open and @opts is
 * not NULL, the pool takes its progress callback from @opts.
 */
struct pinpool *pp_pool_open(struct pinpool *pool,
			     const struct pinpool_opts *opts);

/*
 * Adds @pool to the cache, unless it is already there. The cache takes its own
 * reference, which pp_sweep() or pinpool_flush() drops. Starts a thread that
 * calls pp_sweep() every second while any pool is cached.
 */
void pp_pool_cache(struct pinpool *pool);

/*
 * Leaves each pool that only the cache holds and that has no unclaimed tickets.
 * A guest, which is a member that joined by claiming a ticket, also stays for
 * as long as more tickets may come. Returns whether it left any pool.
 */
bool pp_sweep(void);

#endif /* PP_HANDLE_REGISTRY_H */
