// SPDX-License-Identifier: GPL-2.0
/*
 * Numbered locks, first come first served.
 *
 * An unlocked lock is reserved for the first waiter, which takes it when it
 * next runs. It is not handed over directly, because that could make a waiter
 * that has just been killed the holder.
 */

#include "pinpool.h"

/* A lock that has ever been taken keeps its history until the pool is freed. */
struct pinpool_lock {
	struct pinpool_node node;
	struct pinpool_member *holder;
	struct list_head waiters;
	unsigned int nr_waiters;
	bool previous_died;
	u64 previous;
	u64 sequence;
	u64 taken;
};

/* On the stack of a waiting thread. */
struct pinpool_waiter {
	struct pinpool_node node;
	struct list_head link;
	struct pinpool_lock *lock;
	struct pinpool_member *member;
	u64 since;
};

static struct pinpool_lock *lock_get(struct pinpool_member *member, u32 number)
{
	struct pinpool_pool *pool = member->pool;
	struct pinpool_lock *lock;

	lock = pinpool_find(&pool->locks, number, struct pinpool_lock);
	if (lock)
		return lock;
	lock = pinpool_object_new(member, sizeof(*lock));
	if (IS_ERR(lock))
		return lock;
	INIT_LIST_HEAD(&lock->waiters);
	pinpool_index_add(&pool->locks, &lock->node, number);
	return lock;
}

static void lock_free(struct pinpool_pool *pool, struct pinpool_lock *lock)
{
	pinpool_index_del(&pool->locks, &lock->node);
	pinpool_object_free(lock);
}

static void wake_next(struct pinpool_lock *lock)
{
	struct pinpool_waiter *next;

	next = list_first_entry_or_null(&lock->waiters, struct pinpool_waiter,
					link);
	if (next && !lock->holder)
		wake_up_all(&next->member->wait);
}

/*
 * Takes the lock if it is free and @waiter is first in line, and writes the
 * reply. It also succeeds if the member already holds it. Otherwise returns
 * -EBUSY.
 */
static int try_take(struct pinpool_call *call, struct pinpool_waiter *waiter)
{
	struct pinpool_ioc_lock *arg = &call->arg.lock;
	struct pinpool_member *member = call->member;
	struct pinpool_lock *lock = waiter->lock;
	bool mine = lock->holder == member;
	int ret;

	if (!mine &&
	    (lock->holder || !list_is_first(&waiter->link, &lock->waiters)))
		return -EBUSY;

	arg->state = mine ? PINPOOL_LOCKED_ALREADY : 0;
	if (lock->previous == member->node.id)
		arg->state |= PINPOOL_LOCKED_AGAIN;
	if (lock->previous_died)
		arg->state |= PINPOOL_LOCKED_HOLDER_DIED;
	arg->previous = lock->previous;
	arg->sequence = lock->sequence + !mine;
	ret = pinpool_reply(call);
	if (ret || mine)
		return ret;

	lock->holder = member;
	lock->sequence++;
	lock->taken = get_jiffies_64();
	member->nr_locks++;
	/* Other threads of this member may be waiting for the same lock. */
	wake_up_all(&member->wait);
	return 0;
}

/*
 * Sleeps until the lock may be free. A waiter cannot send heartbeats, and is
 * not the one that has stalled, so this refreshes its heartbeat afterwards.
 * That does not apply if it holds another lock.
 */
static int sleep_in_line(struct pinpool_call *call)
{
	struct pinpool_member *member = call->member;
	int ret;

	member->nr_sleepers++;
	ret = pinpool_wait(call, &member->wait, call->arg.lock.deadline);
	member->nr_sleepers--;
	if (!member->nr_locks)
		member->heartbeat = get_jiffies_64();
	return ret;
}

static int wait_and_take(struct pinpool_call *call,
			 struct pinpool_waiter *waiter)
{
	int ret;

	do {
		ret = call->member->live ? try_take(call, waiter) : -ENOTCONN;
		if (ret == -EBUSY && call->arg.lock.deadline)
			ret = sleep_in_line(call);
		else if (ret == -EAGAIN) /* fault here, to stay in line */
			ret = pinpool_reply_faulting(call);
		else
			break;
	} while (!ret);
	return ret;
}

int pinpool_ioctl_lock(struct pinpool_call *call)
{
	struct pinpool_pool *pool = call->pool;
	struct pinpool_waiter waiter;
	struct pinpool_lock *lock;
	int ret;

	if (call->arg.lock.lock >= PINPOOL_LOCKS_MAX)
		return -EINVAL;
	lock = lock_get(call->member, call->arg.lock.lock);
	if (IS_ERR(lock))
		return PTR_ERR(lock);

	waiter.lock = lock;
	waiter.member = call->member;
	waiter.since = get_jiffies_64();
	pinpool_index_add(&pool->waiters, &waiter.node, ++pool->last_id);
	list_add_tail(&waiter.link, &lock->waiters);
	lock->nr_waiters++;

	ret = wait_and_take(call, &waiter);

	lock->nr_waiters--;
	list_del(&waiter.link);
	pinpool_index_del(&pool->waiters, &waiter.node);
	wake_next(lock);
	if (!lock->sequence && !lock->nr_waiters)
		lock_free(pool, lock);
	return ret;
}

static void unlock(struct pinpool_lock *lock, bool died)
{
	lock->holder->nr_locks--;
	lock->previous = lock->holder->node.id;
	lock->previous_died = died;
	lock->holder = NULL;
	wake_next(lock);
}

int pinpool_ioctl_unlock(struct pinpool_call *call)
{
	u64 number = call->arg.unlock.lock;
	struct pinpool_lock *lock;

	if (number >= PINPOOL_LOCKS_MAX)
		return -EINVAL;
	lock = pinpool_find(&call->pool->locks, number, struct pinpool_lock);
	if (!lock || lock->holder != call->member)
		return -EPERM;
	unlock(lock, false);
	return 0;
}

void pinpool_locks_drop(struct pinpool_member *member, bool died)
{
	struct pinpool_lock *lock;

	pinpool_for_each(lock, &member->pool->locks)
		if (lock->holder == member)
			unlock(lock, died);
}

void pinpool_locks_free(struct pinpool_pool *pool)
{
	struct pinpool_lock *lock;

	while ((lock = pinpool_first(&pool->locks, struct pinpool_lock)))
		lock_free(pool, lock);
}

void pinpool_describe_lock(struct pinpool_node *node, void *record)
{
	struct pinpool_lock *lock = container_of(node, struct pinpool_lock,
						 node);
	struct pinpool_lock_rec *rec = record;

	if (lock->holder) {
		rec->holder = lock->holder->node.id;
		rec->held_ms = pinpool_ms_since(lock->taken);
	}
	rec->previous = lock->previous;
	rec->sequence = lock->sequence;
	rec->waiters = lock->nr_waiters;
	rec->state = lock->previous_died ? PINPOOL_LOCKED_HOLDER_DIED : 0;
}

void pinpool_describe_waiter(struct pinpool_node *node, void *record)
{
	struct pinpool_waiter *waiter =
		container_of(node, struct pinpool_waiter, node);
	struct pinpool_waiter_rec *rec = record;

	rec->lock = waiter->lock->node.id;
	rec->member = waiter->member->node.id;
	rec->waited_ms = pinpool_ms_since(waiter->since);
}
