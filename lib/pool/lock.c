// SPDX-License-Identifier: MIT
/* Numbered locks. */

#include "handle/map.h"

static int check_lock(const struct pinpool *pool, unsigned int lock)
{
	if (lock >= PINPOOL_LOCKS_MAX)
		return pp_fail(EINVAL, "there is no lock %u; the last is %d",
			       lock, PINPOOL_LOCKS_MAX - 1);
	return pp_pool_check(pool);
}

static int fail_held(int err, struct pinpool *pool, unsigned int lock)
{
	struct pinpool_member_rec holder;
	struct pinpool_lock_rec rec;

	if (pp_conn_record(pool->conn, pool->id, PINPOOL_LIST_LOCKS, 0, lock,
			   &rec, sizeof(rec)) ||
	    pp_conn_record(pool->conn, pool->id, PINPOOL_LIST_MEMBERS, 0,
			   rec.holder, &holder, sizeof(holder)))
		return pp_fail_call(err, "take lock %u", lock);
	return pp_fail(
		err,
		"cannot take lock %u: %s (PID %u) has held it for %llu ms, and %u wait for it; wait longer, or kill that process if it has stalled",
		lock, PP_QUOTE(holder.comm), holder.pid, rec.held_ms,
		rec.waiters);
}

int pinpool_lock(struct pinpool *pool, unsigned int lock, int timeout_ms,
		 struct pinpool_turn *turn)
{
	struct pinpool_ioc_lock arg = {
		.size = sizeof(arg),
		.lock = lock,
		.deadline = pp_deadline(timeout_ms),
	};
	struct pinpool_turn ours = { .sz = sizeof(ours) };
	int err;

	/*
	 * Check @turn first, so that a bad struct does not leave the lock held.
	 */
	err = check_lock(pool, lock);
	if (!err && turn)
		err = pp_sized_store(turn, &ours, sizeof(ours), __func__);
	if (err)
		return err;
	err = pp_call(pool, PINPOOL_IOC_LOCK, &arg);
	if (err == -EBUSY || err == -ETIMEDOUT)
		return fail_held(err, pool, lock);
	if (err)
		return pp_fail_call(err, "take lock %u", lock);

	ours.sequence = arg.sequence;
	ours.previous = arg.previous;
	ours.already_held = !!(arg.state & PINPOOL_LOCKED_ALREADY);
	ours.held_last = !!(arg.state & PINPOOL_LOCKED_AGAIN);
	ours.holder_died = !!(arg.state & PINPOOL_LOCKED_HOLDER_DIED);
	return turn ? pp_sized_store(turn, &ours, sizeof(ours), __func__) : 0;
}

int pinpool_unlock(struct pinpool *pool, unsigned int lock)
{
	struct pinpool_ioc_unlock arg = { .size = sizeof(arg), .lock = lock };
	int err;

	err = check_lock(pool, lock);
	if (err)
		return err;
	err = pp_call(pool, PINPOOL_IOC_UNLOCK, &arg);
	if (err == -EPERM)
		return pp_fail(
			err,
			"cannot unlock lock %u: this process does not hold it",
			lock);
	return err ? pp_fail_call(err, "unlock lock %u", lock) : 0;
}
