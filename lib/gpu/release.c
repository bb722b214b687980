// SPDX-License-Identifier: MIT
/*
 * Releasing a buffer once a stream has finished with it.
 *
 * A stream callback will not do: it stalls the stream, is never called after
 * the context has failed, and may not unregister memory. So each busy stream
 * gets a lane, which is a thread that waits for one CUDA event after another. A
 * forked child never uses its parent's lanes, because it cannot use CUDA once
 * the parent has started it.
 */
#include <stdlib.h>
#include <time.h>

#include "cuda/fence.h"
#include "gpu/range.h"

#define LANES 64 /* further streams share lanes, and delay each other */
#define LINGER_S 1 /* how long an idle lane keeps its thread */

struct pending {
	STAILQ_ENTRY(pending) link;
	struct pinpool_buf *buf;
	struct pp_fence fence;
};

struct lane {
	STAILQ_HEAD(, pending) queue; /* the thread waits for the head */
	size_t count;
	struct pp_stream stream;
	pthread_cond_t filled;
	/* its thread exists; @queue, @stream and @filled are valid */
	bool running;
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
	unsigned int result = pp_fence_wait(&pending->fence);

	/*
	 * Release the buffer even if the context has failed, because it runs no
	 * more work. But if the driver is shutting down at exit, work may still
	 * be running, so leave the buffer for the exit to release.
	 */
	if (result == PP_CU_DEINITIALIZED)
		return;
	if (result)
		pending->buf->flags |= PP_BUF_STREAM_FAILED;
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

/*
 * Returns the lane for @stream. In order of preference that is its own, an idle
 * one that still has a thread, an unused one, or the least busy.
 */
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
		/*
		 * A forked child has no lane, so it would never release this.
		 */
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
