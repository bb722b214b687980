// SPDX-License-Identifier: MIT
/* Changing a pool's size, and what to try when memory is short. */
#include "handle/map.h"
#include "handle/registration.h"
#include "handle/registry.h"
#include "handle/stats.h"
#include "pool/grow.h"
#include "pool/headroom.h"

#define RACE_RETRIES 5

/* Whether the memory that a growth ran out of may have gone to a rival's. */
static bool lost_a_race(struct pinpool *pool, uint64_t bytes,
			const struct pinpool_shortage *shortage)
{
	struct pinpool_ioc_info info;
	uint64_t total;

	if (pool->backing == PINPOOL_BACKING_HUGETLB)
		return pp_hugetlb_free(pool->page_size, &total) >= bytes;
	return shortage->cause != PINPOOL_CAUSE_HUGE_PAGES &&
	       !pp_conn_info(pool->conn, &info) && info.free_bytes >= bytes;
}

static int grow_from(struct pinpool *pool, uint64_t size, uint64_t target,
		     unsigned int flags)
{
	bool spare = flags & PP_GROW_SPARE;
	uint64_t bytes = target - size;
	unsigned int retries = 0;
	bool swept = false;

	for (;;) {
		struct pinpool_shortage shortage;
		uint64_t began = pp_now();
		bool tried;
		int err;

		pp_headroom(pool, &shortage);
		tried = shortage.available / (spare ? 2 : 1) >= bytes;
		if (tried)
			err = pp_pool_commit(pool, size, target, flags,
					     &shortage);
		else
			err = pp_fail_growth(pool, size, target, -ENOMEM,
					     &shortage);
		if (spare || (err != -ENOMEM && err != -EDQUOT))
			return err;

		if (!swept) {
			bool left = pp_sweep();

			swept = true;
			/* The module has waited for frees before it refused. */
			if ((!tried && pp_await_frees(pool->conn)) || left)
				continue;
		}
		/* The module settles races itself. */
		if (!tried || pp_pool_on_module(pool) ||
		    retries++ == RACE_RETRIES)
			return err;
		/*
		 * Rivals that each took a part have all given it back. They
		 * return at different times, so the first gets it all.
		 */
		pp_sleep_until(pp_now() +
			       began % (retries * (pp_now() - began) + 1));
		if (!lost_a_race(pool, bytes, &shortage))
			return err;
	}
}

int pp_grow_locked(struct pinpool *pool, uint64_t target, unsigned int flags)
{
	struct pinpool_pool_rec rec;
	int result, err;

	if (target > pool->max_size)
		return pp_fail(
			EFBIG,
			"cannot grow the pool to %s: its max_size is %s; make one with a larger max_size",
			PP_BYTES(target), PP_BYTES(pool->max_size));
	target = pp_round_up(target, pool->page_size);
	result = pp_pool_query(pool, &rec);
	if (!result && rec.size < target)
		result = pool->read_only ?
				 pp_fail_call(EROFS, "grow the pool") :
				 grow_from(pool, rec.size, target, flags);
	if (result < 0) {
		errno = -result;
		return result;
	}
	err = pp_pool_map(pool, pp_max(rec.size, target));
	return err ? err : result;
}

int pp_pool_grow(struct pinpool *pool, uint64_t size, unsigned int flags)
{
	int err;

	pthread_mutex_lock(&pool->grow_lock);
	err = pp_grow_locked(pool, size, flags);
	pthread_mutex_unlock(&pool->grow_lock);
	return err == PP_GREW_ANYWAY ? 0 : err;
}

int pinpool_grow(struct pinpool *pool, uint64_t size)
{
	int err = pp_pool_check(pool);

	return err ? err : pp_pool_grow(pool, size, 0);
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
	/* Asked first, to spare the registrations. The back end asks again. */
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
	pp_pool_map(pool, rec.size);
	return pp_error_restore(&error);
}

int pp_pool_shrink(struct pinpool *pool, uint64_t size)
{
	int err;

	if (size >= pool->max_size)
		return 0;
	pthread_mutex_lock(&pool->grow_lock);
	err = shrink_locked(pool, pp_round_up(size, pool->page_size));
	pthread_mutex_unlock(&pool->grow_lock);
	return err;
}
