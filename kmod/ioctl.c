// SPDX-License-Identifier: GPL-2.0
/* The table of ioctls: copying arguments in, checking rights, and replying. */

#include <linux/fs.h>
#include <linux/hrtimer.h>
#include <linux/nospec.h>
#include <linux/sizes.h>
#include <linux/time_namespace.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "pinpool.h"

#define ARG_SIZE_MAX SZ_4K

#define OP_MEMBER BIT(0) /* runs with the caller's pool locked */
#define OP_WRITER (BIT(1) | OP_MEMBER)
#define OP_BATCH BIT(2)
#define OP_JOINS BIT(3) /* runs under join_lock, before there is a pool */
#define OP_QUERY BIT(4) /* the device need not be open for writing */
/* Its EBUSY, like any ENOSPC or ENOBUFS, may be due to a departed member. */
#define OP_BLAMES_DEAD BIT(5)

struct pinpool_op {
	int (*run)(struct pinpool_call *call);
	u16 size;
	u16 min_size; /* the struct's size in the first release */
	u32 flags;
	u32 traits;
};

static int pinpool_ioctl_batch(struct pinpool_call *call);

#define OP(name, fn, type, last, valid_flags, op_traits)                  \
	[PINPOOL_IOC_##name - PINPOOL_IOC_INFO] = {                       \
		.run = pinpool_ioctl_##fn,                                \
		.size = sizeof(struct pinpool_ioc_##type),                \
		.min_size = offsetofend(struct pinpool_ioc_##type, last), \
		.flags = valid_flags,                                     \
		.traits = op_traits,                                      \
	}

#define CREATE_FLAGS (PINPOOL_CREATE_REQUIRE_PAGES | PINPOOL_CREATE_FOLLOW)
#define JOIN_FLAGS \
	(PINPOOL_JOIN_READ_ONLY | PINPOOL_JOIN_GUEST | PINPOOL_JOIN_FOLLOW)
#define ALLOC_FLAGS (PINPOOL_ALLOC_AT_MAX | PINPOOL_ALLOC_TURN_ONLY)
#define GROW_FLAGS \
	(PINPOOL_GROW_CANCEL | PINPOOL_GROW_NOWAIT | PINPOOL_GROW_TEST)
#define SEND_FLAGS (PINPOOL_SEND_MOVE | PINPOOL_SEND_NO_GRACE)
#define KEYS_FLAGS \
	(PINPOOL_KEYS_STOP | PINPOOL_KEYS_RELEASE | PINPOOL_KEYS_AT_MAX)

static const struct pinpool_op ops[] = {
	OP(INFO, info, info, max_segments, 0, OP_QUERY),
	OP(LIST, list, list, stride, 0, OP_QUERY),
	OP(CREATE, create, create, name, CREATE_FLAGS, OP_JOINS),
	OP(JOIN, join, join, secret, JOIN_FLAGS, OP_JOINS),
	OP(REJOIN, rejoin, plain, flags, JOIN_FLAGS, 0),
	OP(SELF, self, self, secret_rw, 0, OP_MEMBER),
	OP(OPEN, open, plain, flags, PINPOOL_OPEN_WRITE, OP_MEMBER),
	OP(GROW, grow, grow, restarts, GROW_FLAGS, OP_WRITER),
	OP(SHRINK, shrink, shrink, target, 0, OP_WRITER | OP_BLAMES_DEAD),
	OP(ALLOC, alloc, alloc, extent, ALLOC_FLAGS, OP_WRITER | OP_BATCH),
	OP(HOLD, hold, hold, extent, 0, OP_MEMBER | OP_BATCH | OP_BLAMES_DEAD),
	OP(RELEASE, release, release, buffer, 0, OP_MEMBER | OP_BATCH),
	OP(RESIZE, resize, resize, extent, 0, OP_WRITER | OP_BLAMES_DEAD),
	OP(SEND, send, send, key, SEND_FLAGS, OP_MEMBER | OP_BATCH),
	OP(CLAIM, claim, claim, extent, 0, OP_MEMBER | OP_BATCH),
	OP(REVOKE, revoke, revoke, ticket, 0, OP_MEMBER | OP_BATCH),
	OP(BATCH, batch, batch, stride, 0, 0),
	OP(LABEL, label, label, name, PINPOOL_LABEL_EXCLUSIVE, OP_WRITER),
	OP(LOOKUP, lookup, lookup, extent, 0, OP_MEMBER),
	OP(PERSIST, persist, persist, shortage, PINPOOL_PERSIST_EVICTABLE,
	   OP_WRITER),
	OP(REMOVE, remove, remove, pool, PINPOOL_REMOVE_EVICT, 0),
	OP(LOCK, lock, lock, sequence, 0, OP_WRITER),
	OP(UNLOCK, unlock, unlock, lock, 0, OP_WRITER),
	OP(HEARTBEAT, heartbeat, plain, flags, 0, OP_MEMBER),
	OP(SUBSCRIBE, subscribe, plain, flags, 0, OP_MEMBER),
	OP(EVENT, event, event, lost, 0, OP_MEMBER),
	OP(REGISTER, register, plain, flags, 0, OP_MEMBER),
	OP(TRIM, trim, trim, freed, 0, 0),
	OP(RESUME, resume, resume, anchor, 0, 0),
	OP(QUOTA, quota, quota, cgroup, 0, 0),
	OP(CACHE, cache, cache, tag, 0, OP_WRITER),
	OP(KEYS, keys, keys, layout, KEYS_FLAGS, OP_MEMBER),
	OP(CLEAR, clear, plain, flags, 0, OP_WRITER),
};

static const struct pinpool_op *find_op(unsigned int command)
{
	unsigned int nr = command - PINPOOL_IOC_INFO;
	const struct pinpool_op *op;

	if (nr >= ARRAY_SIZE(ops))
		return NULL;
	op = &ops[array_index_nospec(nr, ARRAY_SIZE(ops))];
	return op->run ? op : NULL;
}

/*
 * Copies call->arg back to user space without faulting. Needs pool->lock.
 *
 * A handler calls this before any step that cannot be undone, so that a bad
 * pointer loses nothing. If the page is absent this returns -EAGAIN, which the
 * handler must return. pinpool_run_locked() then faults the page in, and runs
 * the handler again.
 */
int pinpool_reply(struct pinpool_call *call)
{
	if (copy_to_user_nofault(call->user, &call->arg, call->user_size))
		return -EAGAIN;
	return 0;
}

/*
 * Like pinpool_reply(), but drops and retakes pool->lock so that it can fault.
 */
int pinpool_reply_faulting(struct pinpool_call *call)
{
	int ret = 0;

	mutex_unlock(&call->pool->lock);
	if (copy_to_user(call->user, &call->arg, call->user_size))
		ret = -EFAULT;
	else if (fatal_signal_pending(current))
		ret = -EINTR;
	pinpool_pool_lock(call->pool);
	return ret;
}

/* Returns CLOCK_MONOTONIC in nanoseconds, in the caller's time namespace. */
u64 pinpool_clock(void)
{
	struct timespec64 now;

	ktime_get_ts64(&now);
	timens_add_monotonic(&now);
	return timespec64_to_ns(&now);
}

/*
 * Sleeps on @queue until woken or until @deadline, dropping and retaking
 * pool->lock. Returns 0 if the caller is still a member and should check its
 * condition again, or else a negative errno for the ioctl to return.
 */
int pinpool_wait(struct pinpool_call *call, wait_queue_head_t *queue,
		 u64 deadline)
{
	u64 now = pinpool_clock();
	DEFINE_WAIT(wait);
	ktime_t left;

	if (deadline <= now)
		return -ETIMEDOUT;
	if (signal_pending(current))
		return -ERESTARTSYS;

	left = min_t(u64, deadline - now, KTIME_MAX);
	prepare_to_wait(queue, &wait, TASK_INTERRUPTIBLE);
	mutex_unlock(&call->pool->lock);
	schedule_hrtimeout_range(left == KTIME_MAX ? NULL : &left,
				 current->timer_slack_ns, HRTIMER_MODE_REL);
	finish_wait(queue, &wait);
	pinpool_pool_lock(call->pool);

	if (fatal_signal_pending(current))
		return -EINTR;
	return call->member->live ? 0 : -ENOTCONN;
}

static bool may_blame_the_dead(int ret, bool blames_dead)
{
	return ret == -ENOSPC || ret == -ENOBUFS ||
	       (ret == -EBUSY && blames_dead);
}

/*
 * Takes pool->lock and calls the handler @run. It calls it again if the reply
 * needs a page fault, or if what a departed member has left may be in its way.
 */
int pinpool_run_locked(struct pinpool_call *call,
		       int (*run)(struct pinpool_call *call), bool blames_dead)
{
	int ret;

	if (pinpool_pool_lock_killable(call->pool))
		return -EINTR;
	do {
		ret = call->member->live ? run(call) : -ENOTCONN;
		if (ret == -EAGAIN)
			ret = pinpool_reply_faulting(call);
		else if (may_blame_the_dead(ret, blames_dead) &&
			 pinpool_members_help(call->pool))
			ret = 0;
		else
			break;
	} while (!ret);
	mutex_unlock(&call->pool->lock);
	return ret;
}

static int run_as_member(struct pinpool_call *call, const struct pinpool_op *op)
{
	struct pinpool_member *member = call->member;

	call->pool = pinpool_member_pool(member);
	if (!call->pool || !pinpool_member_is_mine(member))
		return -ENOTCONN;
	if (member->read_only && (op->traits & OP_WRITER) == OP_WRITER)
		return -EROFS;
	return pinpool_run_locked(call, op->run, op->traits & OP_BLAMES_DEAD);
}

static int run_joining(struct pinpool_call *call, const struct pinpool_op *op)
{
	struct pinpool_member *member = call->member;
	int ret;

	mutex_lock(&member->join_lock);
	ret = member->pool ? -EISCONN : op->run(call);
	mutex_unlock(&member->join_lock);
	return ret;
}

static int run_op(struct file *file, const struct pinpool_op *op,
		  void __user *user, u64 room)
{
	struct pinpool_call call __uninitialized;
	u32 size;
	int ret;

	if (get_user(size, (u32 __user *)user))
		return -EFAULT;
	if (size > ARG_SIZE_MAX)
		return -E2BIG;
	if (size < op->min_size || size > room)
		return -EINVAL;
	ret = copy_struct_from_user(&call.arg, op->size, user, size);
	if (ret)
		return ret;
	if (call.arg.plain.flags & ~op->flags)
		return -EINVAL;

	if (!(op->traits & OP_QUERY) && !(file->f_mode & FMODE_WRITE))
		return -EPERM;

	call.file = file;
	call.member = file->private_data;
	call.pool = NULL;
	call.user = user;
	call.user_size = min_t(size_t, size, op->size);

	if (op->traits & OP_MEMBER)
		return run_as_member(&call, op);
	if (op->traits & OP_JOINS)
		return run_joining(&call, op);
	return op->run(&call);
}

static int pinpool_ioctl_batch(struct pinpool_call *call)
{
	const struct pinpool_ioc_batch *arg = &call->arg.batch;
	const struct pinpool_op *op = find_op(arg->command);
	void __user *user = u64_to_user_ptr(arg->args);
	unsigned int done;
	int ret;

	if (!op || !(op->traits & OP_BATCH) || !arg->count ||
	    arg->count > PINPOOL_BATCH_MAX || arg->stride > ARG_SIZE_MAX)
		return -EINVAL;

	for (done = 0; done < arg->count; done++, user += arg->stride) {
		ret = run_op(call->file, op, user, arg->stride);
		if (ret)
			return done ? (int)done : ret;
		cond_resched();
	}
	return done;
}

long pinpool_ioctl(struct file *file, unsigned int command, unsigned long arg)
{
	const struct pinpool_op *op = find_op(command);

	if (!op)
		return -ENOTTY;
	return run_op(file, op, (void __user *)arg, ARG_SIZE_MAX);
}
