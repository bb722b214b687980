// SPDX-License-Identifier: MIT
/*
 * A release has no timeout and cannot fail, and neither can fork(). When a
 * stopped process holds the pool's mutex, their work is queued in this process.
 * The member's next call runs the queue before anything else, so the member
 * sees its calls take effect in order. A thread runs it if no call comes.
 */
#include <unistd.h>

#include "backend/memfd/deferred.h"
#include "backend/memfd/proc.h"
#include "backend/memfd/tables.h"
#include "base/array.h"
#include "base/wait.h"

/* How often the thread tries the mutex. */
#define RETRY_NS (20 * PP_NS_PER_MS)

struct pp_task {
	pp_task_fn *run;
	uint64_t arg;
};

static int run_task(struct pp_memfd *m, struct pp_task task)
{
	int err = task.run(m, task.arg);

	if (err)
		pp_rollback(m->ctl);
	return err;
}

static void forget_tasks(struct pp_deferred *queue)
{
	free(queue->tasks);
	queue->tasks = NULL;
	queue->capacity = 0;
	queue->done = 0;
	queue->count = 0;
	pp_tether_cut(&queue->ancestors);
}

/* Runs one slice of the queue, and returns whether that was the last. */
static PP_COLD bool run_slice(struct pp_memfd *m)
{
	struct pp_deferred *queue = &m->self->deferred;
	size_t end;
	bool last;

	pthread_mutex_lock(&queue->lock);
	end = pp_min(queue->count, queue->done + PP_SLICE);
	while (queue->done < end) {
		run_task(m, queue->tasks[queue->done++]);
		pp_buffer_settle(m->ctl);
	}
	last = end == queue->count;
	if (last)
		forget_tasks(queue);
	pthread_mutex_unlock(&queue->lock);
	return last;
}

static int lock(struct pp_memfd *m, bool hurried)
{
	int err;

	while (!(err = pp_control_lock(m, hurried)) &&
	       pp_unlikely(m->self->deferred.count) && !run_slice(m))
		pp_control_yield(m->ctl);
	return err;
}

int pp_memfd_lock(struct pp_memfd *m)
{
	return lock(m, false);
}

int pp_memfd_lock_member(struct pp_memfd *m)
{
	int err = lock(m, false);

	if (err || m->self->member)
		return err;
	pp_control_unlock(m->ctl);
	return -ENOTCONN;
}

static void *run_when_possible(void *arg)
{
	struct pp_memfd *m = arg;
	struct pp_deferred *queue = &m->self->deferred;

	pthread_setname_np(pthread_self(), "pinpool-finish");
	pthread_mutex_lock(&queue->lock);
	while (queue->count) {
		if (!pp_cond_wait_until(&queue->changed, &queue->lock,
					pp_now() + RETRY_NS))
			continue;
		pthread_mutex_unlock(&queue->lock);
		if (!lock(m, true))
			pp_control_unlock(m->ctl);
		pthread_mutex_lock(&queue->lock);
	}
	queue->running = false;
	pthread_cond_signal(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

/* If the thread cannot start, the queue waits for the member's next call. */
static void start_thread(struct pp_memfd *m)
{
	struct pp_deferred *queue = &m->self->deferred;
	pthread_t thread;

	pp_cond_init(&queue->changed);
	queue->running = !pp_thread_start(&thread, run_when_possible, m);
	if (queue->running)
		pthread_detach(thread);
}

/* Tells the ancestors of this process that it relies on their references. */
static bool hold_ancestors(struct pp_memfd *m)
{
	if (pp_lifeline_extend(m, &m->self->deferred.ancestors))
		return false;
	m->ctl->last_heir = getpid();
	m->ctl->heirs++;
	return true;
}

static PP_COLD bool defer(struct pp_memfd *m, struct pp_task task,
			  bool inherits)
{
	struct pp_deferred *queue = &m->self->deferred;
	bool queued;

	pthread_mutex_lock(&queue->lock);
	queued = pp_array_reserve(&queue->tasks, &queue->capacity, queue->count,
				  sizeof(task)) &&
		 (!inherits || pp_tether_is_tied(&queue->ancestors) ||
		  hold_ancestors(m));
	if (queued) {
		queue->tasks[queue->count] = task;
		queue->count++;
		if (!queue->running)
			start_thread(m);
	}
	pthread_mutex_unlock(&queue->lock);
	return queued;
}

static int finish(struct pp_memfd *m, struct pp_task task, bool inherits)
{
	const struct pp_deferred *queue = &m->self->deferred;
	int err;

	/* Only the first of many tasks takes the time to see the holder stall. */
	err = pp_unlikely(queue->count) && queue->running ? -ETIMEDOUT :
							    lock(m, true);
	/* Without the memory to queue the task, all that is left is to wait. */
	while (pp_unlikely(pp_is_held_up(err))) {
		if (defer(m, task, inherits))
			return PP_DEFERRED;
		err = lock(m, true);
	}
	if (err)
		return err;
	err = run_task(m, task);
	pp_control_unlock(m->ctl);
	return err;
}

int pp_memfd_finish(struct pp_memfd *m, pp_task_fn *run, uint64_t arg)
{
	return finish(m, (struct pp_task){ run, arg }, false);
}

int pp_memfd_inherit(struct pp_memfd *m, pp_task_fn *run, uint64_t arg)
{
	return finish(m, (struct pp_task){ run, arg }, true);
}

void pp_deferred_drop(struct pp_memfd *m)
{
	struct pp_deferred *queue = &m->self->deferred;

	pthread_mutex_lock(&queue->lock);
	forget_tasks(queue);
	while (queue->running) {
		pthread_cond_signal(&queue->changed);
		pthread_cond_wait(&queue->changed, &queue->lock);
	}
	pthread_mutex_unlock(&queue->lock);
}
