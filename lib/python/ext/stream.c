// SPDX-License-Identifier: MIT
/*
 * Streams as holders of a buffer. pinpool_release_after() consumes a handle,
 * but ours may have views, so each stream is given a second handle.
 *
 * Some code has to know whether streams still hold anything. For that, a stream
 * is also given an empty buffer of a "gauge" pool, which it releases right
 * after the real one. Counting the gauge's buffers then gives the answer, to
 * other processes as well, and a process that dies leaves no count behind.
 */
#include "binding.h"

struct pinpool *_Atomic py_gauge;

int py_hold_take(struct py_hold *hold, const struct py_handle *handle)
{
	hold->pool = pinpool_pool_of(handle->pointer);
	if (!hold->pool)
		return -errno;
	hold->growable = handle->growable;
	hold->buf = pinpool_cache_hold(handle->pointer);
	/* Buffer handles keep the pool alive, so hold->pool stays valid. */
	pinpool_close(hold->pool);
	return hold->buf ? 0 : -errno;
}

/* If this fails, others merely stop waiting for the stream too soon. */
static struct pinpool_buf *new_mark(struct pinpool *gauge)
{
	/* A process that is stopped in the gauge must not hold up every pool. */
	int patience_ms = pinpool_set_patience(0);
	struct pinpool_buf *mark = pinpool_alloc(gauge, 0);

	pinpool_set_patience(patience_ms);
	return mark;
}

int py_hold_give(const struct py_hold *hold, void *stream)
{
	/* A growable buffer is alone in its pool, so that pool is its gauge. */
	struct pinpool *gauge = hold->growable ? hold->pool : py_gauge;
	struct pinpool_buf *mark = gauge ? new_mark(gauge) : NULL;
	int err = pinpool_release_after(hold->buf, stream);

	if (err || pinpool_release_after(mark, stream))
		pinpool_release(mark);
	return err;
}
