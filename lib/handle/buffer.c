// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>

#include "handle/buffer.h"
#include "handle/registration.h"
#include "handle/registry.h"

#define RELEASES_AT_ONCE 256

size_t pp_batch_many(struct pinpool *pool, unsigned int command, void *args,
		     size_t stride, size_t count, int *err)
{
	size_t done = 0;

	/*
	 * A batch that stops early returns only its count. The next batch
	 * starts with the item that failed, and so returns the error.
	 */
	while (done < count) {
		struct pinpool_ioc_batch arg = {
			.size = sizeof(arg),
			.args = (uintptr_t)args + done * stride,
			.command = command,
			.count = pp_min(count - done, PINPOOL_BATCH_MAX),
			.stride = stride,
		};

		*err = pp_call(pool, PINPOOL_IOC_BATCH, &arg);
		if (*err < 0)
			return done;
		done += *err;
	}
	*err = 0;
	return done;
}

int pp_hold_id(struct pinpool *pool, uint64_t id, struct pinpool_ioc_hold *hold)
{
	*hold = (struct pinpool_ioc_hold){ .size = sizeof(*hold),
					   .buffer = id };
	return pp_call(pool, PINPOOL_IOC_HOLD, hold);
}

void pp_released(struct pinpool *pool)
{
	if (pp_unlikely(pool->ranges))
		pp_cuda_reap(pool);
}

void pp_release_id(struct pinpool *pool, uint64_t id)
{
	struct pinpool_ioc_release arg = { .size = sizeof(arg), .buffer = id };
	int saved = errno;

	if (pp_call(pool, PINPOOL_IOC_RELEASE, &arg))
		errno = saved;
	pp_released(pool);
}

void pp_buf_init(struct pinpool_buf *buf, struct pinpool *pool,
		 const struct pinpool_extent *extent, unsigned int flags)
{
	*buf = (struct pinpool_buf){
		.pool = pp_pool_get(pool),
		.id = extent->buffer,
		.offset = extent->offset,
		.length = extent->length,
		.origin = (uintptr_t)pool->base + extent->offset,
		.flags = flags | (pool->read_only ? PINPOOL_READ_ONLY : 0),
		.generation = pp_generation,
	};
	if (flags & PINPOOL_INHERIT) {
		pthread_mutex_lock(&pp_registry.lock);
		LIST_INSERT_HEAD(&pp_registry.inherited, buf, link);
		pthread_mutex_unlock(&pp_registry.lock);
	}
}

PP_HOT struct pinpool_buf *pp_buf_new(struct pinpool *pool,
				      const struct pinpool_extent *extent,
				      uint64_t layout, unsigned int flags)
{
	struct pinpool_buf *buf = malloc(sizeof(*buf));

	if (buf ? pp_pool_reach(pool, extent, layout) : pp_fail_no_memory()) {
		free(buf);
		pp_release_id(pool, extent->buffer);
		return NULL;
	}
	pp_buf_init(buf, pool, extent, flags);
	return buf;
}

int pp_fail_buf(const struct pinpool_buf *buf)
{
	if (!buf)
		return pp_fail(EINVAL, "the buffer is NULL");
	return pp_fail(
		ENOTCONN,
		"cannot use buffer %" PRIu64
		": this process inherited its handle through fork() and does not hold it; mark it PINPOOL_INHERIT, or pass a ticket",
		buf->id);
}

int pp_buf_resize(struct pinpool_buf *buf, uint64_t length)
{
	struct pinpool_ioc_resize arg = { .size = sizeof(arg),
					  .length = length };
	int err = pp_buf_check(buf);

	if (err)
		return err;
	arg.buffer = buf->id;
	err = pp_call(buf->pool, PINPOOL_IOC_RESIZE, &arg);
	if (err)
		return pp_fail_call(err, "resize the buffer to %s",
				    PP_BYTES(length));
	err = pp_pool_reach(buf->pool, &arg.extent, arg.layout);
	if (err) {
		arg.length = buf->length;
		pp_call(buf->pool, PINPOOL_IOC_RESIZE, &arg);
		errno = -err;
		return err;
	}
	if (buf->offset != arg.extent.offset)
		buf->offset = arg.extent.offset;
	buf->length = length;
	return 0;
}

struct pinpool_buf *pinpool_hold(struct pinpool *pool, uint64_t id,
				 unsigned int flags)
{
	struct pinpool_ioc_hold hold;
	int err;

	if (pp_pool_check(pool) ||
	    pp_check_flags(flags, PINPOOL_INHERIT, __func__) ||
	    pp_pool_ready(pool))
		return NULL;
	err = pp_hold_id(pool, id, &hold);
	if (err) {
		pp_fail_call(err, "hold buffer %" PRIu64, id);
		return NULL;
	}
	return pp_buf_new(pool, &hold.extent, hold.layout, flags);
}

void pp_buf_disinherit(struct pinpool_buf *buf)
{
	if (buf->flags & PINPOOL_INHERIT) {
		pthread_mutex_lock(&pp_registry.lock);
		LIST_REMOVE(buf, link);
		buf->flags &= ~PINPOOL_INHERIT;
		pthread_mutex_unlock(&pp_registry.lock);
	}
}

/*
 * Runs @buf's release callback, and takes it off the list of inherited buffers.
 */
static void detach(struct pinpool_buf *buf)
{
	if (pp_unlikely(buf->on_release)) {
		int saved = errno;

		buf->on_release(buf);
		errno = saved;
	}
	pp_buf_disinherit(buf);
}

static void discard(struct pinpool_buf *buf)
{
	struct pinpool *pool = buf->pool;

	free(buf);
	pp_pool_put(pool);
}

PP_HOT void pp_buf_free(struct pinpool_buf *buf)
{
	detach(buf);
	discard(buf);
}

PP_HOT void pinpool_release(struct pinpool_buf *buf)
{
	if (!buf)
		return;
	detach(buf);
	if (buf->generation == pp_generation) {
		if (pp_unlikely(buf->pool->ranges))
			pp_cuda_release(buf);
		else
			pp_release_id(buf->pool, buf->id);
	}
	discard(buf);
}

/*
 * Releases bufs[0], and the handles of the same pool that directly follow it,
 * in one batch. Returns how many entries of @bufs it consumed.
 */
static size_t release_run(struct pinpool_buf *const *bufs, size_t count)
{
	struct pinpool_ioc_release args[RELEASES_AT_ONCE];
	struct pinpool *pool = pp_pool_get(bufs[0]->pool);
	size_t taken, held = 0, done;
	int err;

	count = pp_min(count, RELEASES_AT_ONCE);
	for (taken = 0; taken < count; taken++) {
		struct pinpool_buf *buf = bufs[taken];

		if (!buf || buf->pool != pool)
			break;
		if (pp_unlikely(pool->ranges)) {
			pinpool_release(buf);
			continue;
		}
		if (buf->generation == pp_generation)
			args[held++] = (struct pinpool_ioc_release){
				.size = sizeof(args[0]),
				.buffer = buf->id,
			};
		pp_buf_free(buf);
	}
	/* If one release fails, skip it and go on with the rest. */
	for (done = 0; done < held; done++)
		done += pp_batch(pool, PINPOOL_IOC_RELEASE, args + done,
				 sizeof(args[0]), held - done, &err);
	if (held)
		pp_released(pool);
	pp_pool_put(pool);
	return taken;
}

void pinpool_release_many(struct pinpool_buf *const *bufs, size_t count)
{
	int saved = errno;
	size_t done = 0;

	while (bufs && done < count)
		done += bufs[done] ? release_run(bufs + done, count - done) : 1;
	errno = saved;
}

void *pinpool_data(const struct pinpool_buf *buf)
{
	return pp_buf_check(buf) ? NULL : pp_buf_data(buf);
}

size_t pinpool_size(const struct pinpool_buf *buf)
{
	return buf ? buf->length : 0;
}

size_t pinpool_mapped_size(const struct pinpool_buf *buf)
{
	if (!buf)
		return 0;
	return pp_round_up(buf->length, buf->flags & PP_BUF_WHOLE_PAGES ?
						buf->pool->page_size :
						PINPOOL_MIN_ALIGN);
}

uint64_t pinpool_id(const struct pinpool_buf *buf)
{
	return buf ? buf->id : 0;
}

unsigned int pinpool_flags(const struct pinpool_buf *buf)
{
	unsigned int flags;

	if (!buf)
		return 0;
	flags = buf->flags &
		(PINPOOL_READ_ONLY | PINPOOL_INHERIT | PINPOOL_PRIVATE);
	if (buf->pool->write_protected)
		flags |= PINPOOL_READ_ONLY;
	if (buf->pool->cuda && pp_cuda_is_pinned(buf))
		flags |= PINPOOL_CUDA;
	return flags;
}

struct pinpool *pinpool_pool_of(const struct pinpool_buf *buf)
{
	if (!buf) {
		pp_buf_check(buf);
		return NULL;
	}
	return pp_pool_open(pp_pool_get(buf->pool), NULL);
}

void *pinpool_translate(const struct pinpool_buf *buf, uint64_t address)
{
	uint64_t offset;

	if (pp_buf_check(buf))
		return NULL;
	offset = address - buf->origin;
	if (offset < buf->length || !offset)
		return pp_buf_data(buf) + offset;
	pp_fail(ERANGE,
		"cannot translate %#" PRIx64
		": the ticket's maker has the buffer from %#" PRIx64
		" up to %#" PRIx64,
		address, buf->origin, buf->origin + buf->length);
	return NULL;
}
