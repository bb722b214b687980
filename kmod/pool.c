// SPDX-License-Identifier: GPL-2.0
/* Pools: creating them, deciding what keeps them alive, and freeing them. */

#include <linux/cred.h>
#include <linux/file.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/nodemask.h>
#include <linux/random.h>

#include "pinpool.h"

/* All pools. The index holds a reference to each until its memory is freed. */
static struct pinpool_index pools;
static DEFINE_MUTEX(pools_lock);
static atomic64_t last_pool_id;

static struct workqueue_struct *reap_wq; /* deaths and timers */
static struct workqueue_struct *free_wq;

/*
 * The numbers of dead members that are not yet reaped, and of pools that are
 * being freed. Callers wait for these to reach zero, killably and with a
 * timeout. They do not flush the workqueues, because any user can stall a
 * worker by keeping a pool's lock busy.
 */
static atomic_t nr_dead, nr_freeing;
static DECLARE_WAIT_QUEUE_HEAD(backlog_wait);

#define REAP_PATIENCE HZ
#define FREE_PATIENCE (60 * HZ)

static void backlog_done(atomic_t *count)
{
	if (atomic_dec_and_test(count))
		wake_up_all(&backlog_wait);
}

static bool backlog_over(atomic_t *count, const int *stop)
{
	return !atomic_read_acquire(count) || (stop && READ_ONCE(*stop));
}

static void backlog_wait_for(atomic_t *count, const int *stop, long timeout)
{
	wait_event_killable_timeout(backlog_wait, backlog_over(count, stop),
				    timeout);
}

/* Returns a reference to the first pool whose id is at least @id, or NULL. */
struct pinpool_pool *pinpool_pool_get_from(u64 id)
{
	struct pinpool_pool *pool;

	mutex_lock(&pools_lock);
	pool = pinpool_from(&pools, id, struct pinpool_pool);
	if (pool)
		kref_get(&pool->ref);
	mutex_unlock(&pools_lock);
	return pool;
}

struct pinpool_pool *pinpool_pool_get(u64 id)
{
	struct pinpool_pool *pool = pinpool_pool_get_from(id);

	if (pool && pool->node.id != id) {
		pinpool_pool_put(pool);
		return NULL;
	}
	return pool;
}

static void pool_release(struct kref *ref)
{
	struct pinpool_pool *pool = container_of(ref, struct pinpool_pool, ref);

	pinpool_container_put(pool->home);
	kfree(pool);
}

void pinpool_pool_put(struct pinpool_pool *pool)
{
	kref_put(&pool->ref, pool_release);
}

static void reap_dead(struct pinpool_pool *pool)
{
	if (unlikely(atomic_read(&pool->has_dead)) &&
	    atomic_xchg(&pool->has_dead, 0))
		pinpool_members_reap(pool, false);
}

/*
 * Takes pool->lock, and reaps any dead members. So a caller that has seen a
 * process end also sees its references gone, even if reap_work has not yet run.
 */
void pinpool_pool_lock(struct pinpool_pool *pool)
{
	mutex_lock(&pool->lock);
	reap_dead(pool);
}

int pinpool_pool_lock_killable(struct pinpool_pool *pool)
{
	if (mutex_lock_killable(&pool->lock))
		return -EINTR;
	reap_dead(pool);
	return 0;
}

/* Lets others use the pool, between two slices of a long job. */
void pinpool_pool_pause(struct pinpool_pool *pool)
{
	mutex_unlock(&pool->lock);
	cond_resched();
	pinpool_pool_lock(pool);
}

/*
 * Schedules the reaping of a member that has died and is not yet detached. It
 * may be called from any context.
 */
void pinpool_pool_note_death(struct pinpool_pool *pool)
{
	atomic_inc(&nr_dead);
	atomic_xchg(&pool->has_dead, 1);
	queue_work(reap_wq, &pool->reap_work);
}

/* Has the worker finish what departed members have left. */
void pinpool_pool_note_departed(struct pinpool_pool *pool)
{
	queue_work(reap_wq, &pool->reap_work);
}

void pinpool_pool_note_reaped(void)
{
	backlog_done(&nr_dead);
}

static void end_persistence(struct pinpool_pool *pool)
{
	if (!pool->persistent)
		return;
	pinpool_refund_persistent(pool);
	pool->idle_limit_ms = 0;
	pool->evictable = false;
	/* This is safe in a worker too, because unloading waits for workers. */
	module_put(THIS_MODULE);
}

/*
 * Ends the pool's persistence if it has had no members for idle_limit_ms.
 * Returns the milliseconds until that would happen, or U64_MAX if there is
 * nothing to wait for.
 */
static u64 expire_idle(struct pinpool_pool *pool)
{
	u64 idle = pinpool_ms_since(pool->idle_since);

	if (!pool->idle_limit_ms || pool->members.count)
		return U64_MAX;
	if (idle < pool->idle_limit_ms)
		return pool->idle_limit_ms - idle;
	end_persistence(pool);
	return U64_MAX;
}

/* Returns whether anything but persistence keeps the pool alive. */
static bool is_in_use(const struct pinpool_pool *pool)
{
	return pool->files || pool->members.count || pool->tickets.count ||
	       !list_empty(&pool->departed);
}

/*
 * Call this, with pool->lock held, after removing anything that keeps a pool
 * alive: an open file, a member, a ticket or persistence. It expires tickets
 * and idle persistence, and sets the timer for the next expiry. If nothing
 * keeps the pool alive, it queues free_work, so that an exiting process does
 * not wait for the pages to be freed.
 */
void pinpool_pool_settle(struct pinpool_pool *pool)
{
	u64 next;

	lockdep_assert_held(&pool->lock);
	if (pool->freeing)
		return;

	next = pinpool_tickets_expire(pool);
	next = min(next, expire_idle(pool));
	if (next != U64_MAX) {
		next = min_t(u64, next, PINPOOL_GRACE_MAX_MS);
		mod_delayed_work(reap_wq, &pool->timer_work,
				 msecs_to_jiffies(next));
	}

	if (pool->persistent || is_in_use(pool))
		return;
	pool->freeing = true;
	atomic_inc(&nr_freeing);
	queue_work(free_wq, &pool->free_work);
}

static void pool_tend(struct pinpool_pool *pool)
{
	pinpool_pool_lock(pool);
	while (pinpool_members_help(pool))
		continue;
	pinpool_pool_settle(pool);
	mutex_unlock(&pool->lock);
}

static void pool_reap_work(struct work_struct *work)
{
	pool_tend(container_of(work, struct pinpool_pool, reap_work));
}

static void pool_timer_work(struct work_struct *work)
{
	pool_tend(container_of(work, struct pinpool_pool, timer_work.work));
}

/* Starts the timer of a pool that asked for it and has something to trim. */
void pinpool_pool_schedule_trim(struct pinpool_pool *pool)
{
	lockdep_assert_held(&pool->lock);
	if (pool->trim_ms && pool->space.size > pool->trim_keep)
		queue_delayed_work(reap_wq, &pool->trim_work,
				   msecs_to_jiffies(pool->trim_ms));
}

static void pool_trim_work(struct work_struct *work)
{
	struct pinpool_pool *pool = container_of(work, struct pinpool_pool,
						 trim_work.work);

	pinpool_pool_lock(pool);
	pinpool_trim_idle(pool);
	pinpool_pool_schedule_trim(pool);
	mutex_unlock(&pool->lock);
}

static void pool_free_work(struct work_struct *work)
{
	struct pinpool_pool *pool = container_of(work, struct pinpool_pool,
						 free_work);

	cancel_work_sync(&pool->reap_work);
	cancel_delayed_work_sync(&pool->timer_work);
	cancel_delayed_work_sync(&pool->trim_work);

	mutex_lock(&pool->lock);
	pinpool_labels_drop(pool);
	pinpool_cache_drop(pool);
	pinpool_locks_free(pool);
	WARN_ON_ONCE(pool->buffers.count);
	pinpool_object_free(pool->spares.buffer);
	pinpool_object_free(pool->spares.hold);
	pinpool_object_free(pool->spares.ticket);
	mutex_unlock(&pool->lock);

	pinpool_memory_free(pool);
	WARN_ON_ONCE(pool->charged);
	pinpool_account_del_pool(pool->account);

	mutex_lock(&pools_lock);
	pinpool_index_del(&pools, &pool->node);
	mutex_unlock(&pools_lock);
	pinpool_pool_put(pool);
	backlog_done(&nr_freeing);
}

/*
 * Waits, for a limited time, until dead members are reaped and unused pools are
 * freed. The caller must not hold any pool's lock. To end the wait early, set
 * *@stop and call pinpool_pools_wake(). @stop may be NULL.
 */
void pinpool_pools_flush(const int *stop)
{
	backlog_wait_for(&nr_dead, stop, REAP_PATIENCE);
	backlog_wait_for(&nr_freeing, stop, FREE_PATIENCE);
}

/* Returns whether pinpool_pools_flush() has anything to wait for. */
bool pinpool_pools_have_backlog(void)
{
	return !backlog_over(&nr_dead, NULL) ||
	       !backlog_over(&nr_freeing, NULL);
}

void pinpool_pools_wake(void)
{
	wake_up_all(&backlog_wait);
}

static int check_create(const struct pinpool_ioc_create *arg)
{
	if (arg->max_size > PINPOOL_SIZE_MAX)
		return -EFBIG;
	if (!arg->max_size || arg->grace_ms > PINPOOL_GRACE_MAX_MS ||
	    arg->trim_ms > PINPOOL_TRIM_MAX_MS || !pinpool_name_ends(arg->name))
		return -EINVAL;

	switch (arg->numa) {
	case PINPOOL_NUMA_ANY:
	case PINPOOL_NUMA_INTERLEAVE:
		return arg->node ? -EINVAL : 0;
	case PINPOOL_NUMA_PREFER:
	case PINPOOL_NUMA_REQUIRE:
		if (arg->node >= nr_node_ids ||
		    !node_state(arg->node, N_MEMORY))
			return -ENODEV;
		return 0;
	}
	return -EINVAL;
}

static struct pinpool_pool *pool_alloc(const struct pinpool_ioc_create *arg,
				       u32 page_shift)
{
	struct pinpool_pool *pool;

	pool = kzalloc(struct_size(pool, bytes_by_node, nr_node_ids),
		       PINPOOL_GFP);
	if (!pool)
		return NULL;

	pool->node.id = atomic64_inc_return(&last_pool_id);
	kref_init(&pool->ref);
	pool->owner = current_euid();
	pool->home = pinpool_container_get(pinpool_current_container());
	pool->backing = arg->backing;
	pool->page_shift = page_shift;
	pool->numa = arg->numa;
	pool->numa_node = arg->node;
	pool->require_pages = arg->flags & PINPOOL_CREATE_REQUIRE_PAGES;
	pool->max_size = ALIGN(arg->max_size, BIT_ULL(page_shift));
	if (arg->trim_ms)
		pool->trim_ms = max_t(u64, arg->trim_ms, PINPOOL_TRIM_MIN_MS);
	pool->trim_keep = ALIGN(min(arg->trim_keep, arg->max_size),
				BIT_ULL(page_shift));
	pool->created = get_jiffies_64();
	pool->idle_since = pool->created;
	pool->grace_ms = arg->grace_ms ?: PINPOOL_GRACE_DEFAULT_MS;
	strscpy(pool->name, arg->name, sizeof(pool->name));
	get_random_bytes(pool->secret_ro, sizeof(pool->secret_ro));
	get_random_bytes(pool->secret_rw, sizeof(pool->secret_rw));
	get_random_bytes(&pool->ticket_key, sizeof(pool->ticket_key));

	INIT_WORK(&pool->reap_work, pool_reap_work);
	INIT_DELAYED_WORK(&pool->timer_work, pool_timer_work);
	INIT_DELAYED_WORK(&pool->trim_work, pool_trim_work);
	INIT_WORK(&pool->free_work, pool_free_work);
	init_waitqueue_head(&pool->resize_wait);
	mutex_init(&pool->lock);
	pinpool_space_init(&pool->space);
	INIT_LIST_HEAD(&pool->orphans);
	INIT_LIST_HEAD(&pool->departed);
	INIT_LIST_HEAD(&pool->queue.requests);
	INIT_LIST_HEAD(&pool->subscribers);
	INIT_LIST_HEAD(&pool->payments);
	return pool;
}

int pinpool_ioctl_create(struct pinpool_call *call)
{
	const struct pinpool_ioc_create *arg = &call->arg.create;
	struct pinpool_pool *pool;
	int page_shift, ret;

	ret = check_create(arg);
	if (ret)
		return ret;
	page_shift = pinpool_backing_shift(arg->backing, arg->page_shift);
	if (page_shift < 0)
		return page_shift;
	/*
	 * A pool that is created early in boot needs unpredictable secrets too.
	 */
	ret = wait_for_random_bytes();
	if (ret)
		return ret;

	pool = pool_alloc(arg, page_shift);
	if (!pool)
		return -ENOMEM;

	pool->account = pinpool_account_add_pool();
	if (pool->account == ERR_PTR(-ENOBUFS)) {
		pinpool_pools_flush(NULL);
		pool->account = pinpool_account_add_pool();
	}
	ret = PTR_ERR_OR_ZERO(pool->account);
	if (ret)
		goto err_free;
	pool->account_id = pinpool_account_id(pool->account);

	pool->file = pinpool_backing_create(pool);
	ret = PTR_ERR_OR_ZERO(pool->file);
	if (ret)
		goto err_account;

	/* Once this succeeds, the caller's open file keeps the pool alive. */
	ret = pinpool_member_attach(call->member, pool,
				    arg->flags & PINPOOL_CREATE_FOLLOW ?
					    PINPOOL_JOIN_FOLLOW :
					    0);
	if (ret)
		goto err_file;

	mutex_lock(&pools_lock);
	pinpool_index_add(&pools, &pool->node, pool->node.id);
	mutex_unlock(&pools_lock);
	return 0;

err_file:
	fput(pool->file);
err_account:
	pinpool_account_del_pool(pool->account);
err_free:
	pinpool_pool_put(pool);
	return ret;
}

int pinpool_ioctl_persist(struct pinpool_call *call)
{
	struct pinpool_ioc_persist *arg = &call->arg.persist;
	struct pinpool_pool *pool = call->pool;
	int ret;

	if (arg->idle_limit_ms > PINPOOL_IDLE_MAX_MS)
		return -EINVAL;
	if (!pinpool_may_manage(pool, call->member))
		return -EPERM;
	arg->shortage = (struct pinpool_shortage){};
	arg->exact_cause = PINPOOL_CAUSE_NONE;
	ret = pinpool_reply(call);
	if (ret)
		return ret;

	if (!pool->persistent) {
		ret = pinpool_charge_persistent(pool, &arg->shortage);
		arg->exact_cause = arg->shortage.cause;
		arg->shortage.cause = pinpool_general_cause(arg->exact_cause);
		if (ret)
			return pinpool_reply(call) ?: ret;
		__module_get(THIS_MODULE);
	}
	pool->idle_limit_ms = arg->idle_limit_ms;
	pool->evictable = arg->flags & PINPOOL_PERSIST_EVICTABLE;
	return 0;
}

/* Releases pool->lock between slices of the tickets that expire. */
static void pool_remove(struct pinpool_pool *pool)
{
	end_persistence(pool);
	pool->grace_ms = 0;
	pinpool_pool_settle(pool);
	while (!list_empty(&pool->orphans) && !fatal_signal_pending(current)) {
		pinpool_pool_pause(pool);
		pinpool_pool_settle(pool);
	}
}

/* The pool is being freed before the lock is dropped, so nobody can join it. */
static int pool_evict(struct pinpool_pool *pool)
{
	while (pinpool_members_help(pool))
		continue;
	if (pool->freeing)
		return -ESTALE;
	if (!pool->evictable || is_in_use(pool))
		return -EBUSY;
	pool_remove(pool);
	return 0;
}

int pinpool_ioctl_remove(struct pinpool_call *call)
{
	struct pinpool_pool *pool;
	int ret = -EPERM;

	if (pinpool_member_pool(call->member) && call->member->read_only)
		return -EROFS;
	pool = pinpool_pool_get(call->arg.remove.pool);
	if (!pool)
		return -ESTALE;

	if (pinpool_may_manage(pool, call->member)) {
		pinpool_pool_lock(pool);
		if (call->arg.remove.flags & PINPOOL_REMOVE_EVICT) {
			ret = pool_evict(pool);
		} else {
			ret = pool->freeing ? -ESTALE : 0;
			pool_remove(pool);
		}
		mutex_unlock(&pool->lock);
	}
	pinpool_pool_put(pool);
	return ret;
}

void pinpool_pools_info(struct pinpool_ioc_info *info)
{
	struct pinpool_pool *pool;

	backlog_wait_for(&nr_dead, NULL, REAP_PATIENCE);
	mutex_lock(&pools_lock);
	info->pools = pools.count;
	pinpool_for_each(pool, &pools) {
		info->members += READ_ONCE(pool->members.count);
		info->buffers += READ_ONCE(pool->buffers.count);
		info->tickets += READ_ONCE(pool->tickets.count);
	}
	mutex_unlock(&pools_lock);
}

void pinpool_describe_pool(struct pinpool_node *node, void *record)
{
	struct pinpool_pool *pool = container_of(node, struct pinpool_pool,
						 node);
	struct pinpool_pool_rec *rec = record;
	unsigned int shift;

	rec->size = pool->space.size;
	rec->max_size = pool->max_size;
	rec->used = pool->space.used;
	rec->largest_free = pinpool_space_largest(&pool->space);
	rec->free_ranges = pool->space.nr_holes;
	for (shift = PAGE_SHIFT + 1; shift < PINPOOL_SHIFTS; shift++)
		if (shift >= PMD_SHIFT || shift == pool->page_shift)
			rec->huge_bytes += pool->bytes_by_shift[shift];
	pinpool_growth_progress(pool, rec);

	rec->age_ms = pinpool_ms_since(pool->created);
	if (!pool->members.count)
		rec->idle_ms = pinpool_ms_since(pool->idle_since);
	rec->idle_limit_ms = pool->idle_limit_ms;
	rec->grace_ms = pool->grace_ms;
	rec->layout = pool->layout;
	rec->trim_ms = pool->trim_ms;
	rec->trim_keep = pool->trim_keep;

	rec->state = PINPOOL_POOL_PINNED;
	if (pool->require_pages)
		rec->state |= PINPOOL_POOL_REQUIRE_PAGES;
	if (pool->persistent)
		rec->state |= PINPOOL_POOL_PERSISTENT;
	if (pool->evictable)
		rec->state |= PINPOOL_POOL_EVICTABLE;
	if (pool->cache)
		rec->state |= PINPOOL_POOL_CACHE;
	if (pool->freeing)
		rec->state |= PINPOOL_POOL_FREEING;
	if (pool->registered)
		rec->state |= PINPOOL_POOL_REGISTERED;
	if (pinpool_pool_is_flexible(pool)) {
		rec->state |= PINPOOL_POOL_FLEXIBLE;
		rec->free_tail = rec->size - pinpool_segments_in_use(pool);
	}

	rec->uid = from_kuid_munged(current_user_ns(), pool->owner);
	rec->account = pool->account_id;
	rec->backing = pool->backing;
	rec->page_shift = pool->page_shift;
	rec->numa = pool->numa;
	rec->node = pool->numa_node;
	rec->members = pool->members.count;
	rec->guests = pool->guests;
	rec->buffers = pool->buffers.count;
	rec->tickets = pool->tickets.count;
	rec->labels = pool->labels.count;
	rec->segments = pool->segments.count;
	strscpy_pad(rec->name, pool->name, sizeof(rec->name));
}

int __init pinpool_pool_init(void)
{
	reap_wq = alloc_workqueue("pinpool_reap", WQ_UNBOUND, 0);
	if (!reap_wq)
		return -ENOMEM;
	free_wq = alloc_workqueue("pinpool_free", WQ_UNBOUND, 0);
	if (!free_wq) {
		destroy_workqueue(reap_wq);
		return -ENOMEM;
	}
	return 0;
}

/*
 * Frees the remaining pools at unload, when no descriptor is open and no pool
 * is persistent. They are held only by processes that are exiting, or by
 * tickets that nobody can claim any more.
 */
void pinpool_pool_exit(void)
{
	struct pinpool_pool *pool;
	u64 id = 0;

	while ((pool = pinpool_pool_get_from(id))) {
		mutex_lock(&pool->lock);
		pinpool_members_reap(pool, true);
		do {
			pool_remove(pool);
			pinpool_pool_pause(pool);
		} while (!list_empty(&pool->departed) || pool->tickets.count);
		mutex_unlock(&pool->lock);
		id = pool->node.id + 1;
		pinpool_pool_put(pool);
	}
	destroy_workqueue(free_wq);
	destroy_workqueue(reap_wq);
	WARN_ON_ONCE(pools.count);
}
