// SPDX-License-Identifier: MIT
/* Allocating buffers: at once, by growing the pool, or by waiting. */
#include <stdlib.h>
#include <string.h>

#include "base/wait.h"
#include "handle/buffer.h"
#include "handle/stats.h"
#include "pool/full.h"
#include "pool/grow.h"

/*
 * A pool grows by doubling, until the step reaches DOUBLING_MAX. Once size /
 * STEP_DIVISOR is larger than that, it becomes the step.
 */
#define DOUBLING_MAX PP_GIB
#define STEP_DIVISOR 4

#define RETRY_MIN (PP_NS_PER_MS / 4)
#define RETRY_MAX (250 * PP_NS_PER_MS)

struct job {
	struct pinpool *pool;
	struct pp_request request;
	struct pinpool_ioc_alloc *args;
	size_t done; /* how many of @args have been allocated */
};

/* Allocates the remaining buffers until one fails. Sets no error message. */
static int attempt(struct job *job)
{
	int err;

	job->done += pp_batch(job->pool, PINPOOL_IOC_ALLOC,
			      job->args + job->done, sizeof(*job->args),
			      job->request.count - job->done, &err);
	return err;
}

/*
 * The same for a job that holds nothing, whose first buffer may wait until
 * @deadline. @flags and @total are as for PINPOOL_IOC_ALLOC.
 */
static int attempt_until(struct job *job, uint64_t deadline, uint32_t flags,
			 uint64_t total)
{
	struct pinpool_ioc_alloc *first = job->args, plain = *first;
	int err;

	first->deadline = deadline;
	first->flags |= flags;
	first->total = total;
	err = attempt(job);
	first->deadline = 0;
	first->flags = plain.flags;
	first->total = 0;
	/* The first release of the module knows neither of those two. */
	return err == -EINVAL || err == -E2BIG ? attempt(job) : err;
}

static void undo(struct job *job)
{
	while (job->done)
		pp_release_id(job->pool, job->args[--job->done].extent.buffer);
}

static PP_COLD int fail(struct job *job, int err)
{
	undo(job);
	if (err == -ENOSPC || (err == -ETIMEDOUT && !pp_patience.gave_up))
		return pp_fail_full(job->pool, &job->request, err);
	return pp_fail_call(err, "allocate %s", PP_BYTES(job->request.lens[0]));
}

/*
 * Returns the offset at which the next @count unallocated buffers would end, if
 * they were laid out from @start.
 */
static uint64_t end_of(const struct job *job, uint64_t start, size_t count)
{
	const size_t *lens = job->request.lens + job->done;
	size_t i;

	for (i = 0; i < count && start <= job->pool->max_size; i++)
		if (lens[i])
			start = pp_round_up(start, job->request.align) +
				lens[i];
	return start;
}

/*
 * Returns the size to grow to, with room to spare for later requests. No buffer
 * spans two segments, so space left over at the end of one may be wasted. The
 * step is therefore a multiple of this request's size. If no such request would
 * fit between the target and max_size, the target becomes max_size.
 */
static uint64_t generous_target(const struct job *job, uint64_t size,
				uint64_t needed)
{
	const struct pinpool *pool = job->pool;
	uint64_t unit = pp_round_up(needed - size, job->request.align);
	uint64_t step = pp_max(pp_min(size, DOUBLING_MAX), size / STEP_DIVISOR);
	uint64_t target;

	step = pp_max(step / unit, 1) * unit;
	target = pp_round_up(size + step, pool->page_size);
	return target + unit > pool->max_size ? pool->max_size : target;
}

/*
 * Grows a pool of @size bytes to fit the remaining buffers. Returns -ENOSPC,
 * without setting the error message, if max_size is in the way.
 */
static int grow_for(struct job *job, uint64_t size)
{
	struct pinpool *pool = job->pool;
	uint64_t needed, target;
	int err;

	if (end_of(job, size, 1) > pool->max_size)
		return -ENOSPC;
	needed = pp_min(end_of(job, size, job->request.count - job->done),
			pool->max_size);
	if (needed <= size)
		return -ENOSPC;
	target = generous_target(job, size, needed);
	if (target > pp_round_up(needed, pool->page_size)) {
		err = pp_grow_locked(pool, target, PP_GROW_SPARE);
		if (err != -ENOMEM && err != -EDQUOT)
			return err;
	}
	return pp_grow_locked(pool, needed, 0);
}

/*
 * Allocates the remaining buffers, growing the pool for as long as it can.
 * Needs pool->grow_lock. Sets the error message, except for -ENOSPC.
 */
static int attempt_growing(struct job *job)
{
	struct pinpool *pool = job->pool;
	struct pinpool_pool_rec rec;
	int err;

	for (;;) {
		/*
		 * Read the size before trying. If another member grows the pool
		 * in between, this one then does not grow it a second time.
		 */
		err = pp_pool_query(pool, &rec);
		if (err)
			return err;
		err = attempt(job);
		if (err != -ENOSPC)
			return err ? fail(job, err) : 0;
		/*
		 * If another member is growing the pool, ask for the same
		 * target. A slightly larger one would only add a tiny segment.
		 */
		err = -ENOMEM;
		if (rec.growth_target > rec.size)
			err = pp_grow_locked(pool, rec.growth_target,
					     PP_GROW_SPARE);
		if (err == -ENOMEM || err == -EDQUOT)
			err = grow_for(job, rec.size);
		if (err == PP_GREW_ANYWAY)
			return pp_fail_call(ECANCELED, "allocate a buffer");
		if (err)
			return err;
	}
}

/*
 * Waits until @deadline for room. A job of several buffers holds none of them
 * while it sleeps, because two such jobs could otherwise deadlock. It sleeps in
 * the back end until enough bytes are free. If they are free but too scattered,
 * it has to poll.
 */
static int wait_for_room(struct job *job, uint64_t deadline)
{
	uint64_t began = pp_now(), total = 0, pause;
	size_t i;
	int err;

	if (job->request.count == 1)
		return attempt_until(job, deadline, 0, 0);
	for (i = 0; i < job->request.count; i++)
		total += pp_round_up(job->request.lens[i], PINPOOL_MIN_ALIGN);
	while ((err = attempt_until(job, deadline, 0, total)) == -ENOSPC) {
		undo(job);
		if (pp_now() >= deadline)
			return -ETIMEDOUT;
		pause = pp_min(RETRY_MIN + (pp_now() - began) / 4, RETRY_MAX);
		err = pp_sleep_until(pp_min(pp_now() + pause, deadline));
		if (err)
			break;
	}
	return err;
}

static PP_COLD int make_room(struct job *job, uint64_t deadline)
{
	struct pinpool *pool = job->pool;
	struct pp_error shortage;
	bool at_max;
	int err;

	err = pp_grow_lock(pool);
	if (!err) {
		err = attempt_growing(job);
		pthread_mutex_unlock(&pool->grow_lock);
	}
	/* A buffer may have been released while another member was growing. */
	if (err == -ETIMEDOUT && !pp_hurried(attempt(job)))
		return 0;
	at_max = err == -ENOSPC;
	if (!at_max && err != -ENOMEM && err != -EDQUOT && err != -ENOBUFS)
		return err;

	errno = -err;
	pp_error_save(&shortage);
	undo(job);
	if (deadline && pp_could_fit(pool, &job->request))
		err = wait_for_room(job, deadline);
	else if (!at_max)
		return pp_error_restore(&shortage);
	if (err == -ETIMEDOUT && !at_max && !pp_patience.gave_up)
		return pp_fail(err, "no buffer was released in time, and %s",
			       shortage.text);
	return err ? fail(job, err) : 0;
}

static int check_request(const struct pinpool *pool,
			 const struct pp_request *request)
{
	size_t align = request->align;
	uint64_t total = 0;
	size_t i;

	if ((align & (align - 1)) || align > PP_ALIGN_MAX)
		return pp_fail(
			EINVAL,
			"cannot align to %zu: that is not a power of two up to 1 GiB",
			align);
	if ((uintptr_t)pool->base & (align - 1))
		return pp_fail(
			EINVAL,
			"cannot align to %s: the pool is mapped at %p; map it at a multiple of that",
			PP_BYTES(align), pool->base);
	if (pool->write_protected)
		return pp_fail(
			EROFS,
			"cannot allocate in the shared copy of a file; make a pool");
	for (i = 0; i < request->count; i++) {
		if (request->lens[i] > pool->max_size - total)
			return pp_fail(
				EFBIG,
				"cannot allocate %s%s: the pool's max_size is %s; make one with a larger max_size",
				PP_BYTES(request->lens[i]),
				i ? " beside the other buffers" : "",
				PP_BYTES(pool->max_size));
		total += request->lens[i];
	}
	return 0;
}

/* Wraps each reference of @job in a handle. On failure, releases them all. */
static int make_handles(struct job *job, unsigned int flags,
			struct pinpool_buf **bufs)
{
	size_t made, i;

	for (made = 0; made < job->done; made++) {
		bufs[made] = pp_buf_new(job->pool, &job->args[made].extent,
					flags & PINPOOL_INHERIT);
		if (!bufs[made])
			break;
		if (flags & PINPOOL_ZERO)
			memset(pp_buf_data(bufs[made]), 0, bufs[made]->length);
	}
	if (made == job->done)
		return 0;
	for (i = made + 1; i < job->done; i++)
		pp_release_id(job->pool, job->args[i].extent.buffer);
	pinpool_release_many(bufs, made);
	for (i = 0; i < made; i++)
		bufs[i] = NULL;
	job->done = 0;
	return -errno;
}

static int allocate(struct job *job, unsigned int flags, uint64_t deadline,
		    struct pinpool_buf **bufs)
{
	size_t i;
	int err;

	for (i = 0; i < job->request.count; i++)
		job->args[i] = (struct pinpool_ioc_alloc){
			.size = sizeof(job->args[i]),
			.length = job->request.lens[i],
			.align = job->request.align,
		};
	if (deadline && job->request.count)
		err = attempt_until(job, deadline, PINPOOL_ALLOC_TURN_ONLY, 0);
	else
		err = attempt(job);
	if (pp_unlikely(err))
		err = err == -ENOSPC ? make_room(job, deadline) :
				       fail(job, err);
	if (!err)
		return make_handles(job, flags, bufs);
	undo(job);
	errno = -err;
	return err;
}

/* @deadline is for the wait for room, as in PINPOOL_IOC_ALLOC. */
static int alloc_many(struct pinpool *pool, const size_t *lens, size_t count,
		      size_t align, unsigned int flags, uint64_t deadline,
		      struct pinpool_buf **bufs)
{
	struct pinpool_ioc_alloc one;
	struct job job = {
		.pool = pool,
		.request = { lens, count, align },
		.args = &one,
	};
	int err;

	if (align < PINPOOL_MIN_ALIGN && !(align & (align - 1)))
		job.request.align = PINPOOL_MIN_ALIGN;
	if (pp_pool_check(pool) || check_request(pool, &job.request) ||
	    pp_pool_ready(pool))
		return -errno;
	if (count <= 1)
		return allocate(&job, flags, deadline, bufs);
	job.args = calloc(count, sizeof(*job.args));
	if (!job.args)
		return pp_fail_no_memory();
	err = allocate(&job, flags, deadline, bufs);
	free(job.args);
	return err;
}

int pinpool_alloc_many(struct pinpool *pool, const size_t *lens, size_t count,
		       size_t align, unsigned int flags, int timeout_ms,
		       struct pinpool_buf **bufs)
{
	struct pp_patience outer;
	int err;

	if (pp_pool_check(pool) || pp_check_many(lens, bufs, count, __func__) ||
	    pp_check_flags(flags, PINPOOL_ZERO | PINPOOL_INHERIT, __func__))
		return -errno;
	outer = pp_patience_begin(timeout_ms);
	pp_patience.interruptible = timeout_ms;
	err = alloc_many(pool, lens, count, align, flags,
			 timeout_ms ? pp_patience.deadline : 0, bufs);
	pp_patience = outer;
	return err;
}

PP_HOT struct pinpool_buf *pinpool_alloc(struct pinpool *pool, size_t len)
{
	struct pinpool_buf *buf = NULL;

	alloc_many(pool, &len, 1, 0, 0, 0, &buf);
	return buf;
}
