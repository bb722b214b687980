// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <sys/mman.h>

#include "base/wait.h"
#include "handle/registration.h"
#include "handle/registry.h"
#include "handle/tend.h"

#define SWEEP_INTERVAL PP_NS_PER_S

struct pp_registry pp_registry = {
	.join_lock = PTHREAD_MUTEX_INITIALIZER,
	.lock = PTHREAD_MUTEX_INITIALIZER,
};

void pp_registry_reset(void)
{
	pp_cond_init(&pp_registry.none_cached);
	pp_registry.sweeping = false;
	pp_registry.cached = 0;
}

/* The module's ids are consecutive, and those of memfd are random. */
#define BUCKET(id) (&pp_registry.by_id[(id) % PP_REGISTRY_BUCKETS])

void pp_registry_add(struct pinpool *pool)
{
	pthread_mutex_lock(&pp_registry.lock);
	LIST_INSERT_HEAD(&pp_registry.pools, pool, link);
	LIST_INSERT_HEAD(BUCKET(pool->id), pool, id_link);
	if (pool->opts.flags & PP_PACK)
		LIST_INSERT_HEAD(&pp_registry.packs, pool, pack_link);
	pp_registry.count++;
	pthread_mutex_unlock(&pp_registry.lock);
}

static void unlist(struct pinpool *pool)
{
	LIST_REMOVE(pool, link);
	LIST_REMOVE(pool, id_link);
	if (pool->opts.flags & PP_PACK)
		LIST_REMOVE(pool, pack_link);
	pp_registry.count--;
}

struct pinpool *pp_registry_find(const struct pp_ticket *ticket, bool protected,
				 const struct pinpool *skip)
{
	struct pinpool *pool, *found = NULL;

	pthread_mutex_lock(&pp_registry.lock);
	LIST_FOREACH(pool, BUCKET(ticket->pool), id_link) {
		if (pool->id != ticket->pool || pool == skip ||
		    pool->conn->backend->id != ticket->backend ||
		    !!(pool->opts.flags & PP_PROTECTED) != protected ||
		    (pool->read_only && !ticket->read_only))
			continue;
		found = pool;
		if (!pool->read_only)
			break;
	}
	if (found)
		pp_pool_get(found);
	pthread_mutex_unlock(&pp_registry.lock);
	return found;
}

void pp_pool_destroy(struct pinpool *pool)
{
	int saved = errno;

	pp_tend_stop(pool);
	if (pool->cuda)
		pp_cuda_close(pool, 0);
	if (pool->base)
		munmap(pool->base, pool->max_size);
	pp_conn_close(pool->conn);
	pthread_mutex_destroy(&pool->grow_lock);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
	errno = saved;
}

/*
 * Drops a reference, destroys the pool if it was the last, and returns true.
 * There is one exception: if @stay is set, the reference is the last and
 * pool->sent is set, it clears pool->sent, keeps the reference and returns
 * false. The caller then checks for unclaimed tickets.
 */
static bool drop(struct pinpool *pool, bool stay)
{
	size_t refs = atomic_load_explicit(&pool->refs, memory_order_relaxed);
	bool last;

	while (refs > 1)
		if (atomic_compare_exchange_weak(&pool->refs, &refs, refs - 1))
			return true;

	pthread_mutex_lock(&pp_registry.lock);
	stay = stay && pool->refs == 1 && atomic_exchange(&pool->sent, false);
	last = !stay && --pool->refs == 0;
	if (last)
		unlist(pool);
	pthread_mutex_unlock(&pp_registry.lock);
	if (last)
		pp_pool_destroy(pool);
	return !stay;
}

static PP_COLD void stay_for_tickets(struct pinpool *pool)
{
	struct pinpool_pool_rec rec;
	int saved = errno;
	int err = pp_hurried(pp_conn_query(pool->conn, pool->id, &rec));

	if (err ? pp_is_held_up(err) : rec.tickets)
		pp_pool_cache(pool);
	errno = saved;
}

void pp_pool_put(struct pinpool *pool)
{
	while (pool && !drop(pool, true))
		stay_for_tickets(pool);
}

struct pinpool *pp_pool_open(struct pinpool *pool,
			     const struct pinpool_opts *opts)
{
	pthread_mutex_lock(&pp_registry.lock);
	if (!pool->opens++ && opts) {
		pool->opts.progress = opts->progress;
		pool->opts.progress_arg = opts->progress_arg;
	}
	pthread_mutex_unlock(&pp_registry.lock);
	return pool;
}

void pinpool_close(struct pinpool *pool)
{
	if (!pool)
		return;
	/*
	 * Buffers or the cache may keep the pool alive after the caller has
	 * freed progress_arg, so the last close removes the callback.
	 */
	pthread_mutex_lock(&pp_registry.lock);
	if (!--pool->opens)
		pool->opts.progress = NULL;
	pthread_mutex_unlock(&pp_registry.lock);
	drop(pool, false);
}

/*
 * Returns whether this member is the keeper of any ticket. Leaving would end
 * such a ticket, or start its grace period.
 */
static bool has_own_tickets(struct pinpool *pool)
{
	struct pinpool_member_rec rec;
	int err = pp_conn_record(pool->conn, pool->id, PINPOOL_LIST_MEMBERS, 0,
				 pool->member, &rec, sizeof(rec));

	return err ? pp_is_held_up(err) : rec.tickets;
}

static bool should_leave(struct pinpool *pool, bool flush)
{
	struct pinpool_pool_rec rec;

	if (pool->generation != pp_generation)
		return true;
	if (flush && pool->guest)
		return !has_own_tickets(pool);
	if (pp_conn_query(pool->conn, pool->id, &rec) || rec.tickets)
		return false;
	/*
	 * The pool has no tickets, so a sender has no reason to stay. A guest
	 * stays while more tickets may come, which is while the pool has a
	 * member that is not a guest, has more buffers than labels, or is
	 * persistent.
	 */
	return !pool->guest ||
	       (rec.members == rec.guests && rec.buffers <= rec.labels &&
		!(rec.state & PINPOOL_POOL_PERSISTENT));
}

/*
 * Drops the caller's reference to @pool, and returns a reference to the next
 * pool that only the cache holds, or NULL. A NULL @pool starts the walk.
 */
static struct pinpool *next_idle(struct pinpool *pool)
{
	struct pinpool *next;

	pthread_mutex_lock(&pp_registry.lock);
	next = pool ? LIST_NEXT(pool, link) : LIST_FIRST(&pp_registry.pools);
	if (!pp_registry.cached)
		next = NULL;
	while (next && !(next->cached && next->refs == 1))
		next = LIST_NEXT(next, link);
	if (next)
		pp_pool_get(next);
	pthread_mutex_unlock(&pp_registry.lock);
	pp_pool_put(pool);
	return next;
}

static bool uncache(struct pinpool *pool)
{
	bool idle;

	pthread_mutex_lock(&pp_registry.lock);
	/*
	 * Expect the cache's reference and the caller's. A claim may add more.
	 */
	idle = pool->refs == 2;
	if (idle) {
		pool->cached = false;
		pool->refs--;
		if (!--pp_registry.cached)
			pthread_cond_signal(&pp_registry.none_cached);
	}
	pthread_mutex_unlock(&pp_registry.lock);
	return idle;
}

static bool sweep(bool flush)
{
	struct pinpool *pool = NULL;
	bool left = false;

	pthread_mutex_lock(&pp_registry.join_lock);
	while ((pool = next_idle(pool))) {
		/*
		 * Clear this before asking about tickets: a later send sets it
		 * again.
		 */
		pool->sent = false;
		/* A pool that a stopped process blocks is left for next time. */
		if (!pp_hurried(should_leave(pool, flush)) || !uncache(pool))
			continue;
		left = true;
		if (!pool->cuda)
			continue;
		/*
		 * Destroying this pool unregisters it, which waits for the GPU.
		 * Release join_lock so that joins and forks do not wait too.
		 */
		pthread_mutex_unlock(&pp_registry.join_lock);
		pp_pool_put(pool);
		pthread_mutex_lock(&pp_registry.join_lock);
		pool = NULL;
	}
	pthread_mutex_unlock(&pp_registry.join_lock);
	return left;
}

bool pp_sweep(void)
{
	return sweep(false);
}

void pinpool_flush(void)
{
	sweep(true);
}

static void *sweep_while_cached(void *unused)
{
	pthread_setname_np(pthread_self(), "pinpool-sweep");
	pthread_mutex_lock(&pp_registry.lock);
	while (pp_registry.cached) {
		if (!pp_cond_wait_until(&pp_registry.none_cached,
					&pp_registry.lock,
					pp_now() + SWEEP_INTERVAL))
			continue;
		pthread_mutex_unlock(&pp_registry.lock);
		pp_sweep();
		pthread_mutex_lock(&pp_registry.lock);
	}
	pp_registry.sweeping = false;
	pthread_mutex_unlock(&pp_registry.lock);
	return unused;
}

void pp_pool_cache(struct pinpool *pool)
{
	pthread_t thread;

	pthread_mutex_lock(&pp_registry.lock);
	if (!pool->cached) {
		pp_pool_get(pool)->cached = true;
		pp_registry.cached++;
	}
	/*
	 * If the thread cannot start, joins and growths still sweep the cache.
	 */
	if (!pp_registry.sweeping &&
	    !pp_thread_start(&thread, sweep_while_cached, NULL)) {
		pthread_detach(thread);
		pp_registry.sweeping = true;
	}
	pthread_mutex_unlock(&pp_registry.lock);
}
