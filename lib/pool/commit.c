// SPDX-License-Identifier: MIT
/*
 * One attempt to grow a pool. Several threads ask for the same target, and the
 * back end divides the work among them. The caller's thread is one of them,
 * unless it acts as the watcher, which reports progress and registers the
 * committed part with CUDA.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/cgroup.h"
#include "base/wait.h"
#include "handle/map.h"
#include "handle/registration.h"
#include "pool/grow.h"
#include "pool/headroom.h"

/* Less than this is not worth a thread. */
#define BYTES_PER_THREAD (8 * PP_MIB)
#define WATCH_INTERVAL (10 * PP_NS_PER_MS)

struct growth {
	struct pinpool *pool;
	uint64_t start, target;
	bool report;
	struct pp_cpus cpus;
	atomic_bool stop;
	atomic_bool undone; /* the back end may have rolled it back */

	/* Only the watcher uses these four. */
	uint64_t done;
	bool cancelled;
	bool overlap; /* register with CUDA while the pool grows */
	uint64_t handed; /* the offset registered so far, or 0 */

	/* Guards the rest. */
	pthread_mutex_t lock;
	pthread_cond_t finished;
	unsigned int ended;
	struct pp_error error; /* the first error */
	struct pp_refusal refusal;
};

static int fail_growth(const struct pinpool *pool, uint64_t size,
		       uint64_t target, int err,
		       const struct pinpool_shortage *shortage)
{
	char what[160];
	int used;

	if (size)
		used = snprintf(what, sizeof(what), "grow the pool of %s by %s",
				PP_BYTES(size), PP_BYTES(target - size));
	else
		used = snprintf(what, sizeof(what), "commit %s",
				PP_BYTES(target));
	if (shortage->cause == PINPOOL_CAUSE_HUGE_PAGES ||
	    (shortage->cause && pool->backing == PINPOOL_BACKING_HUGETLB))
		used += snprintf(what + used, sizeof(what) - used,
				 " on pages of %s", PP_BYTES(pool->page_size));
	if (pool->numa == PINPOOL_NUMA_REQUIRE)
		snprintf(what + used, sizeof(what) - used, " on node %u",
			 pool->node);
	return pp_fail_headroom(pool, target - size, err, shortage, what);
}

static int call_grow(struct growth *growth, unsigned int flags,
		     struct pinpool_ioc_grow *arg)
{
	*arg = (struct pinpool_ioc_grow){
		.size = sizeof(*arg),
		.flags = flags,
		.target = growth->target,
		.addr = (uintptr_t)growth->pool->base,
	};
	return pp_call(growth->pool, PINPOOL_IOC_GROW, arg);
}

/* On the thread that failed, which is the one that the back end told why. */
static void describe_failure(struct growth *growth, int err)
{
	struct pp_error before;

	pp_error_save(&before);
	fail_growth(growth->pool, growth->start, growth->target, err,
		    &growth->refusal.shortage);
	pp_error_save(&growth->error);
	pp_error_restore(&before);
}

static void work(struct growth *growth)
{
	struct pinpool_ioc_grow arg = { 0 };
	int err = -EINTR;

	while (err == -EINTR && !growth->stop) {
		err = call_grow(growth, PINPOOL_GROW_NOWAIT, &arg);
		/* The first release of the module does not know that flag. */
		if (err == -EINVAL)
			err = call_grow(growth, 0, &arg);
		if (err || arg.restarts)
			growth->undone = true;
	}
	pthread_mutex_lock(&growth->lock);
	if (err && err != -EINTR && !growth->error.err) {
		growth->stop = true;
		pp_take_exact_cause(&arg.shortage, arg.exact_cause);
		growth->refusal = (struct pp_refusal){ arg.shortage,
						       arg.contested,
						       (pid_t)arg.grower };
		describe_failure(growth, err);
	}
	growth->ended++;
	pthread_cond_signal(&growth->finished);
	pthread_mutex_unlock(&growth->lock);
}

static void *work_in_thread(void *arg)
{
	struct growth *growth = arg;

	if (growth->cpus.chosen)
		sched_setaffinity(0, sizeof(growth->cpus.mask),
				  growth->cpus.mask);
	work(growth);
	return NULL;
}

static void report(struct growth *growth)
{
	const struct pinpool_opts *opts = &growth->pool->opts;

	if (growth->report && !growth->cancelled &&
	    opts->progress(growth->done, growth->target - growth->start,
			   opts->progress_arg)) {
		growth->cancelled = true;
		growth->stop = true;
	}
}

/*
 * Stops registering during the growth, and unregisters the new part. Otherwise
 * the GPU would go on using pages that a rollback has freed.
 */
static void end_overlap(struct growth *growth)
{
	struct pinpool *pool = growth->pool;

	growth->overlap = false;
	if (!growth->handed)
		return;
	growth->handed = 0;
	pthread_mutex_lock(&pool->lock);
	pp_cuda_await(pool, growth->start, UINT64_MAX);
	pool->ready = pp_min(pool->ready, growth->start);
	pp_cuda_drop(pool, growth->start);
	pthread_mutex_unlock(&pool->lock);
}

static void hand_to_cuda(struct growth *growth,
			 const struct pinpool_pool_rec *rec)
{
	const struct pinpool_segment_rec segment = {
		.id = growth->start,
		.bytes = growth->target - growth->start,
		.serial = rec->layout,
	};
	struct pinpool *pool = growth->pool;

	if (growth->undone || rec->growth_done < growth->handed)
		end_overlap(growth);
	/*
	 * Only if alone: another member's growth could be rolled back
	 * unnoticed.
	 */
	if (!growth->overlap || rec->members > 1 ||
	    rec->size != growth->start || rec->growth_done <= growth->start ||
	    rec->growth_done >= growth->target)
		return;
	growth->handed = rec->growth_done;
	pthread_mutex_lock(&pool->lock);
	growth->overlap = !pp_cuda_register(pool, &segment, growth->handed);
	pthread_mutex_unlock(&pool->lock);
}

static void check_on(struct growth *growth)
{
	struct pinpool *pool = growth->pool;
	struct pinpool_pool_rec rec;
	struct pinpool_ioc_grow arg;

	if (!pp_hurried(pp_conn_query(pool->conn, pool->id, &rec)) &&
	    rec.growth_target == growth->target) {
		growth->done = pp_max(growth->done, pp_excess(rec.growth_done,
							      growth->start));
		hand_to_cuda(growth, &rec);
	}
	report(growth);
	/* Cancel on every check, in case a thread has only just begun. */
	if (growth->cancelled)
		call_grow(growth, PINPOOL_GROW_CANCEL, &arg);
}

static void watch(struct growth *growth, unsigned int threads)
{
	pthread_mutex_lock(&growth->lock);
	while (growth->ended < threads) {
		if (!pp_cond_wait_until(&growth->finished, &growth->lock,
					pp_now() + WATCH_INTERVAL))
			continue;
		pthread_mutex_unlock(&growth->lock);
		check_on(growth);
		pthread_mutex_lock(&growth->lock);
	}
	pthread_mutex_unlock(&growth->lock);
}

static void run(struct growth *growth)
{
	const struct pinpool *pool = growth->pool;
	uint64_t bytes = growth->target - growth->start;
	uint64_t wanted = bytes / pp_max(BYTES_PER_THREAD, pool->page_size);
	bool watching = growth->cpus.chosen ||
			((growth->report || growth->overlap) &&
			 bytes > BYTES_PER_THREAD);
	unsigned int started = 0;
	pthread_t *threads;

	if (wanted > 1)
		wanted = pp_min(wanted, pool->opts.threads ?
						pool->opts.threads :
						pp_usable_cpus());
	wanted = pp_max(wanted, 1) - !watching;
	/* If threads cannot be started, the growth is only slower. */
	threads = wanted ? calloc(wanted, sizeof(*threads)) : NULL;
	while (threads && started < wanted &&
	       !pp_thread_start(&threads[started], work_in_thread, growth))
		started++;
	if (watching && started)
		watch(growth, started);
	else
		work(growth);
	while (started--)
		pthread_join(threads[started], NULL);
	free(threads);
}

/*
 * Returns the growth's result. A late thread may have restarted a failed growth
 * and finished it, so after a failure the pool's size decides.
 */
static int conclude(struct growth *growth)
{
	struct pinpool *pool = growth->pool;
	struct pinpool_pool_rec rec;
	bool grown = !growth->stop ||
		     (!pp_hurried(pp_conn_query(pool->conn, pool->id, &rec)) &&
		      rec.size >= growth->target);

	if (growth->undone || !grown)
		end_overlap(growth);
	if (!grown) {
		pthread_mutex_lock(&pool->lock);
		pp_map_trim(pool, pool->mapped);
		pthread_mutex_unlock(&pool->lock);
		if (!growth->cancelled)
			return pp_error_restore(&growth->error);
		return fail_growth(pool, growth->start, growth->target,
				   -ECANCELED, &(struct pinpool_shortage){ 0 });
	}
	growth->done = growth->target - growth->start;
	report(growth);
	return growth->cancelled ? PP_GREW_ANYWAY : 0;
}

int pp_pool_commit(struct pinpool *pool, uint64_t size, uint64_t target,
		   unsigned int flags, struct pp_refusal *refusal)
{
	struct growth growth = {
		.pool = pool,
		.start = size,
		.target = target,
		.report = pool->opts.progress && !(flags & PP_GROW_QUIET),
		.overlap = pool->use_cuda,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	int err = pp_numa_place(pool, &growth.cpus);

	*refusal = growth.refusal;
	if (err)
		return err;
	err = pp_headroom_check(pool, target - size, flags & PP_GROW_SPARE,
				&refusal->shortage);
	if (err)
		return fail_growth(pool, size, target, err, &refusal->shortage);
	pthread_mutex_lock(&pool->lock);
	err = pp_map_open(pool, target);
	pthread_mutex_unlock(&pool->lock);
	if (err)
		return err;

	pp_cond_init(&growth.finished);
	report(&growth);
	if (!growth.cancelled)
		run(&growth);
	pthread_cond_destroy(&growth.finished);
	err = conclude(&growth);
	*refusal = growth.refusal;
	return err;
}
