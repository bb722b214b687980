// SPDX-License-Identifier: MIT
#include "base/wait.h"
#include "gpu/range.h"
#include "growable/worker.h"
#include "pool/grow.h"

/* Prewarming goes in steps, so that an extend waits for no more than one. */
#define STEP (64 * PP_MIB)

/*
 * Each growth uses up one of the pool's segments. Growing by at least 1/128 of
 * the size means that a terabyte of small pieces needs fewer than 2,000 of
 * them.
 */
#define MIN_GROWTH_SHARE 128

void pp_worker_init(struct pp_worker *worker, struct pinpool_buf *buf)
{
	worker->buf = buf;
	pthread_mutex_init(&worker->lock, NULL);
	pthread_cond_init(&worker->changed, NULL);
}

/* Needs worker->lock, and releases it while the pool grows. */
static int grow(struct pp_worker *worker, uint64_t size, unsigned int flags)
{
	struct pinpool *pool = worker->buf->pool;
	uint64_t least = worker->committed, generous;
	int err;

	least += least / MIN_GROWTH_SHARE;
	size = pp_round_up(size, pool->page_size);
	generous = pp_round_up(pp_max(size, least), pool->page_size);
	generous = pp_min(generous, pool->max_size);

	pthread_mutex_unlock(&worker->lock);
	err = pp_pool_grow(pool, generous, flags);
	if (!err)
		size = generous;
	else if (generous > size && (err == -ENOMEM || err == -EDQUOT))
		err = pp_pool_grow(pool, size, flags);
	pthread_mutex_lock(&worker->lock);

	if (!err)
		worker->committed = pp_max(worker->committed, size);
	return err;
}

static void warm(struct pp_worker *worker)
{
	uint64_t size = pp_min(worker->ahead, worker->committed + STEP);
	int err;

	/* A release waits for this thread, so it waits for no stopped process. */
	worker->warming = true;
	err = pp_hurried(grow(worker, size, PP_GROW_QUIET));
	if (err && !pp_is_held_up(err))
		pp_error_save(&worker->error);
	if (err)
		worker->ahead = 0;
	worker->warming = false;
}

static void trim(struct pp_worker *worker)
{
	struct pinpool *pool = worker->buf->pool;
	uint64_t keep = pp_round_up(worker->keep, pool->page_size);
	bool shrink = keep < worker->committed;
	uint64_t cut = worker->cut;
	int err = 0;

	worker->trim = false;
	worker->trimming = true;
	pthread_mutex_unlock(&worker->lock);
	pp_range_drop(worker->buf, cut);
	if (shrink)
		err = pp_pool_shrink(pool, keep);
	pthread_mutex_lock(&worker->lock);
	worker->trimming = false;

	if (err)
		pp_error_save(&worker->error);
	else if (shrink)
		worker->committed = keep;
}

static bool has_work(const struct pp_worker *worker)
{
	return worker->trim || worker->committed < worker->ahead;
}

static void *serve(void *arg)
{
	struct pp_worker *worker = arg;

	pthread_mutex_lock(&worker->lock);
	while (!worker->stop) {
		if (!has_work(worker)) {
			pthread_cond_wait(&worker->changed, &worker->lock);
			continue;
		}
		if (worker->trim)
			trim(worker);
		else
			warm(worker);
		pthread_cond_broadcast(&worker->changed);
	}
	pthread_mutex_unlock(&worker->lock);
	return NULL;
}

/*
 * Hands pending work to the thread, starting it if necessary. Needs
 * worker->lock. If the thread cannot start, this trims in the caller and skips
 * the prewarming.
 */
static void wake(struct pp_worker *worker)
{
	if (!has_work(worker))
		return;
	if (!worker->started)
		worker->started = !pp_thread_start(&worker->thread, serve,
						   worker);
	if (worker->started) {
		pthread_cond_broadcast(&worker->changed);
		return;
	}
	worker->ahead = 0;
	if (worker->trim)
		trim(worker);
}

void pp_worker_destroy(struct pp_worker *worker)
{
	pthread_mutex_lock(&worker->lock);
	worker->stop = true;
	pthread_cond_broadcast(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	if (worker->started)
		pthread_join(worker->thread, NULL);
	pthread_cond_destroy(&worker->changed);
	pthread_mutex_destroy(&worker->lock);
}

uint64_t pp_worker_committed(struct pp_worker *worker)
{
	uint64_t committed;

	pthread_mutex_lock(&worker->lock);
	while (worker->trim || worker->trimming)
		pthread_cond_wait(&worker->changed, &worker->lock);
	committed = worker->committed;
	pthread_mutex_unlock(&worker->lock);
	return committed;
}

int pp_worker_commit(struct pp_worker *worker, uint64_t size)
{
	int err = 0;

	pthread_mutex_lock(&worker->lock);
	if (worker->committed < size)
		err = grow(worker, size, 0);
	pthread_mutex_unlock(&worker->lock);
	return err;
}

void pp_worker_prewarm(struct pp_worker *worker, uint64_t size)
{
	pthread_mutex_lock(&worker->lock);
	worker->ahead = size;
	wake(worker);
	pthread_mutex_unlock(&worker->lock);
}

void pp_worker_trim(struct pp_worker *worker, uint64_t cut, uint64_t keep)
{
	pthread_mutex_lock(&worker->lock);
	worker->cut = cut;
	worker->keep = keep;
	worker->ahead = pp_min(worker->ahead, keep);
	worker->trim = true;
	wake(worker);
	pthread_mutex_unlock(&worker->lock);
}

int pp_worker_settle(struct pp_worker *worker)
{
	int err = 0;

	pthread_mutex_lock(&worker->lock);
	while (has_work(worker) || worker->trimming || worker->warming)
		pthread_cond_wait(&worker->changed, &worker->lock);
	if (worker->error.err)
		err = pp_error_restore(&worker->error);
	worker->error.err = 0;
	pthread_mutex_unlock(&worker->lock);
	return err;
}
