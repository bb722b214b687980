// SPDX-License-Identifier: MIT
#include "backend/memfd/memfd.h"
#include "base/wait.h"
#include "handle/follow.h"
#include "handle/tend.h"

#define INTERVAL_MS 1000

static struct {
	pthread_mutex_t lock; /* guards the rest, and each pool's tend_link */
	pthread_cond_t changed;
	LIST_HEAD(, pinpool) pools;
	struct pinpool *busy; /* the one that the thread is using, unlocked */
	uint64_t due; /* when the next round is */
	bool running;
} tender;

void pp_tend_reset(void)
{
	pthread_mutex_init(&tender.lock, NULL);
	pp_cond_init(&tender.changed);
	LIST_INIT(&tender.pools);
	tender.busy = NULL;
	tender.due = UINT64_MAX;
	tender.running = false;
}

static void schedule(const struct pinpool *pool)
{
	uint64_t ms = pp_min(pool->trim_ms ?: INTERVAL_MS, INTERVAL_MS);

	tender.due = pp_min(tender.due, pp_now() + ms * PP_NS_PER_MS);
}

/*
 * Whatever fails here is tried again in the next round. It does not wait for a
 * stopped process, because closing the pool waits for this.
 */
static void look_after(struct pinpool *pool)
{
	struct pinpool_ioc_trim arg = { .size = sizeof(arg),
					.flags = PP_TRIM_IDLE };

	if (pool->trim_ms)
		(void)pp_hurried(pp_call(pool, PINPOOL_IOC_TRIM, &arg));
	if (pool->cuda)
		(void)pp_hurried(pp_pool_let_go(pool));
}

static void make_round(void)
{
	struct pinpool *pool;

	tender.due = UINT64_MAX;
	LIST_FOREACH(pool, &tender.pools, tend_link) {
		tender.busy = pool;
		pthread_mutex_unlock(&tender.lock);
		look_after(pool);
		pthread_mutex_lock(&tender.lock);
		tender.busy = NULL;
		pthread_cond_broadcast(&tender.changed);
		schedule(pool);
	}
}

static void *run(void *unused)
{
	pthread_setname_np(pthread_self(), "pinpool-tend");
	pthread_mutex_lock(&tender.lock);
	while (!LIST_EMPTY(&tender.pools)) {
		if (pp_now() >= tender.due)
			make_round();
		else
			pp_cond_wait_until(&tender.changed, &tender.lock,
					   tender.due);
	}
	tender.running = false;
	pthread_mutex_unlock(&tender.lock);
	return unused;
}

void pp_tend(struct pinpool *pool)
{
	pthread_t thread;

	pthread_mutex_lock(&tender.lock);
	if (!pool->tended) {
		LIST_INSERT_HEAD(&tender.pools, pool, tend_link);
		pool->tended = true;
		schedule(pool);
		pthread_cond_broadcast(&tender.changed);
	}
	if (!tender.running && !pp_thread_start(&thread, run, NULL)) {
		pthread_detach(thread);
		tender.running = true;
	}
	pthread_mutex_unlock(&tender.lock);
}

void pp_tend_stop(struct pinpool *pool)
{
	if (!pool->tended)
		return;
	pthread_mutex_lock(&tender.lock);
	while (tender.busy == pool)
		pthread_cond_wait(&tender.changed, &tender.lock);
	LIST_REMOVE(pool, tend_link);
	if (LIST_EMPTY(&tender.pools))
		pthread_cond_broadcast(&tender.changed);
	pthread_mutex_unlock(&tender.lock);
}
