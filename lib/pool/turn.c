// SPDX-License-Identifier: MIT
/*
 * Waiting for one's turn to grow a pool. The wait is here, on the caller's own
 * thread, because the threads that commit pages have no signals and no deadline.
 */
#include <unistd.h>

#include "base/wait.h"
#include "handle/map.h"
#include "pool/grow.h"

#define GROWING "is growing the pool"

/* Returns -EBUSY if another member is in the way, and describes it in @wait. */
static int find_grower(struct pinpool *pool, uint64_t target,
		       struct pp_wait *wait)
{
	struct pinpool_ioc_grow arg = {
		.size = sizeof(arg),
		.flags = PINPOOL_GROW_TEST,
		.target = target,
	};
	int err = pp_call(pool, PINPOOL_IOC_GROW, &arg);
	struct pinpool_pool_rec rec;

	if (err != -EBUSY)
		return err;
	wait->pid = (pid_t)arg.grower;
	/* A stop takes effect only after the module has finished a growth. */
	if (pp_pool_on_module(pool))
		wait->progress++;
	else if (!arg.grower &&
		 !pp_hurried(pp_conn_query(pool->conn, pool->id, &rec)))
		wait->progress = rec.growth_done;
	return err;
}

static int await_thread(struct pp_wait *wait, void *arg)
{
	struct pinpool *pool = arg;
	int err = find_grower(pool, pool->max_size, wait);

	if (pp_is_held_up(err))
		return err;
	if (err != -EBUSY) {
		wait->pid = getpid();
		wait->progress++;
	}
	return pp_wait_poll(wait);
}

int pp_grow_lock(struct pinpool *pool)
{
	struct pp_wait wait = { .doing = GROWING, .exact = true };
	int err = pp_wait_for_mutex(&pool->grow_lock, &wait, await_thread,
				    pool);

	return err ? pp_fail_call(err, "grow the pool") : 0;
}

int pp_await_growth(struct pinpool *pool, uint64_t size, uint64_t target,
		    unsigned int flags)
{
	struct pp_wait wait = { .doing = GROWING, .exact = true };
	const struct pinpool_opts *opts = &pool->opts;
	int err;

	while ((err = find_grower(pool, target, &wait)) == -EBUSY) {
		if (opts->progress && !(flags & PP_GROW_QUIET) &&
		    opts->progress(0, target - size, opts->progress_arg))
			err = -ECANCELED;
		else
			err = pp_wait_poll(&wait);
		if (err)
			break;
	}
	return err ? pp_fail_call(err, "grow the pool") : 0;
}
