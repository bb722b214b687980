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
 * A flexible pool grows by size / STEP_DIVISOR, and a small one doubles until the
 * step reaches STEP_MIN. Fixed segments must be large enough for later requests
 * from the start, so a pool that has them doubles for longer.
 */
#define STEP_DIVISOR 8
#define STEP_MIN (2 * PP_MIB)
#define SLACK_DIVISOR 8
#define FIXED_STEP_DIVISOR 4
#define FIXED_STEP_MIN PP_GIB

/* How often to try again, rather than grow, if others take the room first. */
#define LOST_RACES_MAX 4

#define SHORTAGE_WAIT PP_NS_PER_S
#define RETRY_MIN (PP_NS_PER_MS / 4)
#define RETRY_MAX (250 * PP_NS_PER_MS)

struct job {
	struct pinpool *pool;
	struct pp_request request;
	struct pinpool_ioc_alloc *args;
	size_t done; /* how many of @args have been allocated */
	bool at_max; /* the pool is flexible, and has been grown to its max_size */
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
 * Returns the size to grow to, with room to spare for later requests. The
 * remaining buffers would lie from @start to @needed.
 */
static uint64_t generous_target(const struct job *job,
				const struct pinpool_pool_rec *rec,
				uint64_t start, uint64_t needed)
{
	bool fixed = !(rec->state & PINPOOL_POOL_FLEXIBLE);
	uint64_t unit = pp_round_up(needed - start, job->request.align);
	uint64_t size = rec->size, step, target;

	step = pp_max(pp_min(size, fixed ? FIXED_STEP_MIN : STEP_MIN),
		      size / (fixed ? FIXED_STEP_DIVISOR : STEP_DIVISOR));
	/*
	 * Where the growth becomes a segment, space that is left over at its end
	 * is wasted, so it is made a whole number of such requests. In a flexible
	 * pool each gets some slack, so that slowly rising sizes fit for a while.
	 */
	if (!fixed)
		unit += unit / SLACK_DIVISOR;
	if (fixed || (rec->state & PINPOOL_POOL_REGISTERED))
		target = start + pp_max((size + step - start) / unit, 1) * unit;
	else
		target = pp_max(size + step, needed);
	target = pp_round_up(target, job->pool->page_size);
	/* A fixed segment that is too short for another request is useless. */
	return target + (fixed ? unit : 0) > rec->max_size ? rec->max_size :
							     target;
}

/*
 * Grows the pool to fit the remaining buffers. Returns -ENOSPC, without setting
 * the error message, if max_size is in the way.
 */
static int grow_for(struct job *job, const struct pinpool_pool_rec *rec)
{
	uint64_t start = rec->size - rec->free_tail, needed, target;
	size_t count = job->request.count - job->done;
	struct pinpool *pool = job->pool;
	int err;

	/* Others keep taking the free end first, so do not count on it. */
	if (end_of(job, start, 1) <= rec->size)
		start = rec->size;
	if (end_of(job, start, 1) > pool->max_size)
		return -ENOSPC;
	needed = pp_min(end_of(job, start, count), pool->max_size);
	if (needed <= rec->size)
		return -ENOSPC;
	target = generous_target(job, rec, start, needed);
	if (target > pp_round_up(needed, pool->page_size)) {
		err = pp_grow_locked(pool, target, PP_GROW_SPARE);
		if (err != -ENOMEM && err != -EDQUOT)
			return err;
	}
	return pp_grow_locked(pool, needed, 0);
}

/* Returns whether the next buffer, which did not fit a moment ago, may fit now. */
static bool has_room(const struct job *job, const struct pinpool_pool_rec *rec)
{
	return job->request.lens[job->done] <= rec->largest_free ||
	       end_of(job, rec->size - rec->free_tail, 1) <= rec->size;
}

/*
 * Allocates the remaining buffers, growing the pool for as long as it can.
 * Needs pool->grow_lock. Sets the error message, except for -ENOSPC, with which
 * @rec describes the pool.
 */
static int attempt_growing(struct job *job, struct pinpool_pool_rec *rec)
{
	struct pinpool *pool = job->pool;
	unsigned int lost = 0;
	int err;

	for (;;) {
		err = attempt(job);
		if (err != -ENOSPC)
			return err ? fail(job, err) : 0;
		err = pp_pool_query(pool, rec);
		if (err)
			return err;
		if (has_room(job, rec) && lost++ < LOST_RACES_MAX)
			continue;
		lost = 0;
		/*
		 * If another member is growing the pool, ask for the same
		 * target. A slightly larger one would only add a tiny segment.
		 */
		err = -ENOMEM;
		if (rec->growth_target > rec->size)
			err = pp_grow_locked(pool, rec->growth_target,
					     PP_GROW_SPARE);
		if (err == -ENOMEM || err == -EDQUOT)
			err = grow_for(job, rec);
		if (err == PP_GREW_ANYWAY)
			return pp_fail_call(ECANCELED, "allocate a buffer");
		if (err)
			return err;
	}
}

/*
 * Buffers that fit one after the other may not fit in segments that are merged
 * for one at a time. So this has one segment made for them all.
 */
static int attempt_as_one(struct job *job)
{
	struct pinpool_ioc_alloc all = { .size = sizeof(all),
					 .align = job->request.align };

	undo(job);
	all.length = end_of(job, 0, job->request.count);
	if (pp_call(job->pool, PINPOOL_IOC_ALLOC, &all))
		return -ENOSPC;
	pp_release_id(job->pool, all.extent.buffer);
	return attempt(job);
}

/*
 * Like attempt_growing(), but takes the lock. Where the request does not fit
 * after the pool's last buffer, it may still fit there once that buffer has been
 * released. The back end cannot grow the pool then, so a caller that @will_wait
 * commits the rest now, which is less than the request.
 */
static int attempt_all_ways(struct job *job, bool will_wait)
{
	bool many = job->request.count > 1, flexible;
	struct pinpool *pool = job->pool;
	struct pinpool_pool_rec rec = { 0 };
	int err;

	err = pp_grow_lock(pool);
	if (err)
		return err;
	err = attempt_growing(job, &rec);
	flexible = err == -ENOSPC && (rec.state & PINPOOL_POOL_FLEXIBLE);
	if (flexible && (will_wait || many) && rec.size < rec.max_size)
		err = pp_grow_locked(pool, rec.max_size, 0) ?: -ENOSPC;
	pthread_mutex_unlock(&pool->grow_lock);
	if (err == PP_GREW_ANYWAY)
		return pp_fail_call(ECANCELED, "allocate a buffer");
	job->at_max = flexible && err == -ENOSPC;
	if (!job->at_max || !many)
		return err;
	err = attempt_as_one(job);
	return err && err != -ENOSPC ? fail(job, err) : err;
}

/*
 * Waits until @deadline for room. A job of several buffers holds none of them
 * while it sleeps, because two such jobs could otherwise deadlock. It sleeps in
 * the back end until enough bytes are free. If they are free but too scattered,
 * it has to poll, less often the longer ago it @began. Returns -ENOSPC if the
 * caller is to start again, because the pool may have been trimmed.
 */
static int wait_for_room(struct job *job, uint64_t began, uint64_t deadline)
{
	uint32_t flags = job->at_max ? PINPOOL_ALLOC_AT_MAX : 0;
	uint64_t total = 0, pause;
	size_t i;
	int err;

	if (job->request.count == 1)
		return attempt_until(job, deadline, flags, 0);
	for (i = 0; i < job->request.count; i++)
		total += pp_round_up(job->request.lens[i], PINPOOL_MIN_ALIGN);
	while ((err = attempt_until(job, deadline, flags, total)) == -ENOSPC) {
		undo(job);
		if (pp_now() >= deadline)
			return -ETIMEDOUT;
		pause = pp_min(RETRY_MIN + (pp_now() - began) / 4, RETRY_MAX);
		err = pp_sleep_until(pp_min(pp_now() + pause, deadline));
		if (err || job->at_max)
			return err ?: -ENOSPC;
	}
	return err;
}

static PP_COLD int make_room(struct job *job, uint64_t deadline)
{
	uint64_t began = pp_now(), until;
	struct pp_error shortage;
	bool full;
	int err;

	do {
		err = attempt_all_ways(job, deadline);
		/* A buffer may have been released while another member grew. */
		if (err == -ETIMEDOUT && !pp_hurried(attempt(job)))
			return 0;
		full = err == -ENOSPC;
		if (!full && err != -ENOMEM && err != -EDQUOT &&
		    err != -ENOBUFS)
			return err;

		errno = -err;
		pp_error_save(&shortage);
		undo(job);
		if (!deadline ||
		    !pp_could_fit(job->pool, &job->request, job->at_max))
			return full ? fail(job, err) :
				      pp_error_restore(&shortage);
		/* When memory is short, the pool may yet grow, or be trimmed. */
		until = full ? deadline :
			       pp_min(deadline, pp_now() + SHORTAGE_WAIT);
		err = wait_for_room(job, began, until);
	} while (err == -ENOSPC || (err == -ETIMEDOUT && until < deadline &&
				    !pp_patience.gave_up));
	if (err == -ETIMEDOUT && !full && !pp_patience.gave_up)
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
					job->args[made].layout,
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
