// SPDX-License-Identifier: MIT
/*
 * Releasing a buffer after a stream.
 *
 * A stream callback would stall the stream, is never called once the context
 * has failed, and could not unregister anything. So each busy stream gets a
 * lane: a thread that sleeps on one event after another. Lanes are only used
 * once CUDA has started, so a forked child never comes here.
 */
#include <stdlib.h>
#include <time.h>

#include "cuda/fence.h"
#include "gpu/range.h"

#define LANES 64 /* more busy streams share them, and wait for each other */
#define LINGER_S 1 /* how long an idle lane keeps its thread */

struct pending {
	STAILQ_ENTRY(pending) link;
	struct pinpool_buf *buf;
	struct pp_fence fence;
};

struct lane {
	STAILQ_HEAD(, pending) queue; /* the head is being waited for */
	size_t count;
	struct pp_stream stream;
	pthread_cond_t filled;
	bool running; /* the rest is valid only then */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct lane lanes[LANES];

static struct pending *next_pending(struct lane *lane)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_sec += LINGER_S;
	while (!lane->count &&
	       !pthread_cond_timedwait(&lane->filled, &lock, &until))
		;
	return STAILQ_FIRST(&lane->queue);
}

static void finish(struct pending *pending)
{
	/*
	 * A context that has failed runs nothing more. But a driver that is
	 * shutting down with the process may, so that is left to the kernel.
	 */
	if (pp_fence_wait(&pending->fence) == PP_CU_DEINITIALIZED)
		return;
	pp_fence_clear(&pending->fence);
	pinpool_release(pending->buf);
}

static void *serve(void *arg)
{
	struct lane *lane = arg;
	struct pending *pending;

	pthread_mutex_lock(&lock);
	while ((pending = next_pending(lane))) {
		pthread_mutex_unlock(&lock);
		finish(pending);
		pthread_mutex_lock(&lock);
		STAILQ_REMOVE_HEAD(&lane->queue, link);
		lane->count--;
		free(pending);
	}
	pthread_cond_destroy(&lane->filled);
	lane->running = false;
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* The stream's own lane, else an idle thread, a new one, or the least busy. */
static struct lane *choose(const struct pp_stream *stream)
{
	struct lane *best = lanes, *lane;

	for (lane = lanes; lane < lanes + LANES; lane++) {
		if (lane->running && lane->stream.handle == stream->handle &&
		    lane->stream.context == stream->context)
			return lane;
		if (lane->count < best->count ||
		    (lane->count == best->count && lane->running &&
		     !best->running))
			best = lane;
	}
	return best;
}

static int start(struct lane *lane)
{
	pthread_t thread;
	int err;

	STAILQ_INIT(&lane->queue);
	pthread_cond_init(&lane->filled, NULL);
	err = pp_thread_start(&thread, serve, lane);
	if (err) {
		pthread_cond_destroy(&lane->filled);
		return err;
	}
	pthread_detach(thread);
	lane->running = true;
	return 0;
}

static int enqueue(struct pending *pending, const struct pp_stream *stream)
{
	struct lane *lane;
	int err = 0;

	pthread_mutex_lock(&lock);
	lane = choose(stream);
	if (!lane->running)
		err = start(lane);
	if (!err) {
		/* A forked child has no lane, and would hold it for good. */
		pp_buf_disinherit(pending->buf);
		if (!lane->count++)
			lane->stream = *stream;
		STAILQ_INSERT_TAIL(&lane->queue, pending, link);
		pthread_cond_signal(&lane->filled);
	}
	pthread_mutex_unlock(&lock);
	return err;
}

int pinpool_release_after(struct pinpool_buf *buf, void *handle)
{
	struct pending *pending;
	struct pp_stream stream;
	int err;

	if (!buf)
		return 0;
	err = pp_stream_find(&stream, handle, pp_default_device(buf->pool));
	if (!err)
		err = pp_stream_check_running(&stream);
	if (err)
		return err;

	pending = calloc(1, sizeof(*pending));
	if (!pending)
		return pp_fail(ENOMEM, "cannot release after a stream: %m");
	pending->buf = buf;
	err = pp_fence_set(&pending->fence, &stream);
	if (err) {
		free(pending);
		return err;
	}
	err = enqueue(pending, &stream);
	if (err) {
		pp_fence_clear(&pending->fence);
		free(pending);
		return pp_fail(
			err,
			"cannot start a thread to wait for the stream: %m; raise ulimit -u, or the cgroup's pids.max");
	}
	return 0;
}
