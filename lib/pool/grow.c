// SPDX-License-Identifier: MIT
/* Changing a pool's size, and what to try when memory is short. */
#include "base/wait.h"
#include "handle/follow.h"
#include "handle/registration.h"
#include "handle/registry.h"
#include "handle/stats.h"
#include "handle/tend.h"
#include "pool/grow.h"

/* A contest in which no more becomes available for this long is lost. */
#define CONTEST_PATIENCE (10 * PP_NS_PER_S)
#define CONTEST_PAUSE (32 * PP_NS_PER_MS)

_Thread_local struct pinpool_shortage pp_last_shortage;

/*
 * Tries for as long as the memory may yet come free. The waiting is done here,
 * and not in the back end, so that it obeys the call's timeout and signals.
 */
static int commit_when_decided(struct pinpool *pool, uint64_t size,
			       uint64_t target, unsigned int flags,
			       struct pp_refusal *refusal)
{
	struct pp_wait wait = {
		.doing = "is taking or freeing the memory that this pool needs",
		.exact = true,
	};
	uint64_t most = 0, waited = 0, pause;
	int err;

	for (;;) {
		err = pp_pool_commit(pool, size, target, flags, refusal);
		if (err >= 0 || !refusal->contested || (flags & PP_GROW_SPARE))
			return err;
		if (refusal->shortage.available > most + PP_MIB) {
			most = refusal->shortage.available;
			waited = 0;
		}
		if (waited > CONTEST_PATIENCE)
			return err;

		/* The back end gets past a stopped rival, so none counts as idle. */
		wait.progress++;
		wait.pid = refusal->rival;
		err = pp_wait_more(&wait);
		if (err && wait.pid)
			return pp_fail_call(err, "grow the pool");
		if (err)
			return pp_fail(
				err,
				"other pools were still growing or being freed, and %s",
				pinpool_last_error());
		/* Rivals that withdrew together must not return together. */
		pause = pp_min(wait.until - wait.checked, CONTEST_PAUSE);
		pause -= pp_now() % (pause / 2 + 1);
		waited += pause;
		if (pp_sleep_until(wait.checked + pause) == -EINTR)
			pp_wait_signalled(&wait);
	}
}

static int grow_from(struct pinpool *pool, uint64_t size, uint64_t target,
		     unsigned int flags)
{
	struct pp_refusal refusal;
	int err = commit_when_decided(pool, size, target, flags, &refusal);
	uint64_t limit = refusal.shortage.limit;

	pp_last_shortage = refusal.shortage;
	if ((flags & PP_GROW_SPARE) || (err != -ENOMEM && err != -EDQUOT) ||
	    (limit && target - size > limit))
		return err;
	/* This process may be all that keeps some pool that it no longer uses. */
	if (pp_sweep())
		err = commit_when_decided(pool, size, target, flags, &refusal);
	pp_last_shortage = refusal.shortage;
	return err;
}

static int grow_in_turn(struct pinpool *pool, uint64_t target,
			unsigned int flags)
{
	struct pinpool_pool_rec rec;
	int err;

	do {
		err = pp_pool_query(pool, &rec);
		if (err || rec.size >= target)
			return err;
		if (pool->read_only)
			return pp_fail_call(EROFS, "grow the pool");
		err = grow_from(pool, rec.size, target, flags);
		if (err != -EBUSY)
			return err;
		err = pp_await_growth(pool, rec.size, target, flags);
	} while (!err);
	return err;
}

int pp_grow_locked(struct pinpool *pool, uint64_t target, unsigned int flags)
{
	int result;

	if (target > pool->max_size)
		return pp_fail(
			EFBIG,
			"cannot grow the pool to %s: its max_size is %s; make one with a larger max_size",
			PP_BYTES(target), PP_BYTES(pool->max_size));
	target = pp_round_up(target, pool->page_size);
	result = grow_in_turn(pool, target, flags);
	if (result < 0)
		errno = -result;
	else if (pool->trim_ms)
		pp_tend(pool); /* A forked child has no such thread yet. */
	return result;
}

int pp_pool_grow(struct pinpool *pool, uint64_t size, unsigned int flags)
{
	int err = pp_grow_lock(pool);

	if (err)
		return err;
	err = pp_grow_locked(pool, size, flags);
	pthread_mutex_unlock(&pool->grow_lock);
	return err < 0 ? err : pp_pool_map(pool);
}

int pinpool_grow(struct pinpool *pool, uint64_t size)
{
	struct pp_patience outer = pp_patience_begin(PINPOOL_FOREVER);
	int err = pp_pool_check(pool) ?: pp_pool_grow(pool, size, 0);

	pp_patience = outer;
	return err;
}

static int shrink_locked(struct pinpool *pool, uint64_t target)
{
	struct pinpool_ioc_shrink arg = { .size = sizeof(arg),
					  .target = target };
	struct pinpool_pool_rec rec;
	struct pp_error error;
	int err = pp_pool_query(pool, &rec);

	if (err || rec.size <= target)
		return err;
	/*
	 * Check first, to avoid unregistering in vain. The back end checks
	 * again.
	 */
	if (rec.members > 1)
		return pp_fail_call(EBUSY, "shrink the pool");

	pthread_mutex_lock(&pool->lock);
	pp_cuda_await(pool, target, UINT64_MAX);
	pool->ready = pp_min(pool->ready, target);
	if (pool->cuda)
		pp_cuda_drop(pool, target);
	err = pp_conn_call(pool->conn, PINPOOL_IOC_SHRINK, &arg);
	if (!err)
		pp_map_trim(pool, target);
	pthread_mutex_unlock(&pool->lock);
	if (!err)
		return 0;
	pp_fail_call(err, "shrink the pool");
	pp_error_save(&error);
	pp_pool_map(pool);
	return pp_error_restore(&error);
}

int pp_pool_shrink(struct pinpool *pool, uint64_t size)
{
	int err;

	if (size >= pool->max_size)
		return 0;
	/* Whoever is stopped in this pool is a reason not to shrink it. */
	err = pp_hurried(pp_grow_lock(pool));
	if (!err) {
		size = pp_round_up(size, pool->page_size);
		err = pp_hurried(shrink_locked(pool, size));
		pthread_mutex_unlock(&pool->grow_lock);
	}
	return pp_is_held_up(err) ? pp_fail_call(EBUSY, "shrink the pool") :
				    err;
}

int64_t pinpool_trim(struct pinpool *pool, uint64_t keep)
{
	int64_t freed;

	if (pp_pool_check(pool) || pp_pool_ready(pool))
		return -errno;
	if (pool->write_protected)
		return pp_fail_call(EROFS, "trim the pool");
	freed = pp_conn_trim(pool->conn, pool->id, keep);
	/* If this fails, the next buffer or tend.c makes up for it. */
	if (freed >= 0 && pool->cuda)
		pp_pool_let_go(pool);
	return freed;
}
