// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base/wait.h"
#include "handle/buffer.h"
#include "handle/registration.h"

int pp_cuda_enable(struct pinpool *pool, const struct pinpool_opts *opts)
{
	struct pinpool_ioc_plain arg = { .size = sizeof(arg) };
	struct pp_cuda_plan plan;
	struct pp_cuda *cuda;
	int err;

	err = pp_cuda_make_plan(&plan, pool, opts);
	if (err && err != -EOPNOTSUPP)
		return err;
	cuda = pp_cuda_table(pool);
	if (!cuda)
		return -ENOMEM;
	/*
	 * Ranges that were registered by hand cannot be registered afresh,
	 * because the GPU may be using them. Registering around them would
	 * leave permanent cuts inside the buffers that later use that space.
	 */
	if (pool->ranges && !cuda->by_hand)
		return pp_fail(
			EEXIST,
			"cannot register the pool with CUDA: ranges in it are registered by hand; unregister or release those first");
	if (!err && pool->follows) {
		err = pp_conn_call(pool->conn, PINPOOL_IOC_REGISTER, &arg);
		if (err)
			return pp_fail_call(err, "register the pool");
	}
	cuda->plan = plan;
	/*
	 * A read-only pool that cannot be registered still works, with staged
	 * copies.
	 */
	if (err)
		cuda->by_hand = true;
	return 0;
}

static bool is_stale(const struct pp_chunk *chunk)
{
	return chunk->stale || (chunk->leaving && !chunk->owner);
}

bool pp_cuda_has_stale(const struct pinpool *pool, uint64_t start, uint64_t end)
{
	const struct pp_cuda *cuda = pool->cuda;
	size_t i;

	for (i = pp_cuda_search(cuda, start);
	     i < cuda->count && cuda->chunks[i].start < end; i++)
		if (is_stale(&cuda->chunks[i]))
			return true;
	return false;
}

uint64_t pp_cuda_sound(const struct pinpool *pool, bool whole)
{
	const struct pp_cuda *cuda = pool->cuda;
	uint64_t end = 0;
	size_t i;

	for (i = 0; i < cuda->count; end = cuda->chunks[i++].end) {
		if (whole && cuda->chunks[i].start > end)
			return end;
		if (is_stale(&cuda->chunks[i]))
			return cuda->chunks[i].start;
	}
	return whole ? end : UINT64_MAX;
}

int pp_cuda_register(struct pinpool *pool,
		     const struct pinpool_segment_rec *segment, uint64_t ready)
{
	uint64_t at = segment->id, end = at + segment->bytes, stop;
	struct pp_cuda *cuda = pool->cuda;
	struct pp_cuda_plan plan = cuda->plan;
	size_t i;
	int err;

	for (i = pp_cuda_search(cuda, at);
	     i < cuda->count && cuda->chunks[i].start < end; i++) {
		if (is_stale(&cuda->chunks[i]) ||
		    cuda->chunks[i].serial != segment->serial)
			return 0;
		at = cuda->chunks[i].end;
	}

	plan.serial = segment->serial;
	for (; !cuda->by_hand && at < end; at = stop) {
		stop = ready < end ? pp_cuda_next_cut(&plan, at) : end;
		if (stop > ready)
			break;
		err = pp_cuda_add(pool, &plan, at, stop);
		if (err)
			return err;
	}
	return 0;
}

void pp_cuda_drop(struct pinpool *pool, uint64_t offset)
{
	pp_cuda_remove(pool, offset, UINT64_MAX, PP_ANY_OWNER);
}

void pp_cuda_close(struct pinpool *pool, int forked)
{
	struct pp_cuda *cuda = pool->cuda;

	if (!forked) {
		pthread_mutex_lock(&pool->lock);
		pp_cuda_drop(pool, 0);
		pthread_mutex_unlock(&pool->lock);
		pthread_cond_destroy(&cuda->left);
	}
	pool->ranges = 0;
	pool->cuda = NULL;
	free(cuda->chunks);
	free(cuda);
}

/*
 * Returns how many references this member holds on the buffer @id, or 0 on
 * error. It asks the back end, so that the library needs no count of its own.
 * If a stopped process is in the way, it answers that there are many. The
 * registrations then stay until a later release.
 */
static uint32_t handles(struct pinpool *pool, uint64_t id)
{
	struct pinpool_buffer_rec rec;
	int err = pp_hurried(pp_conn_record(pool->conn, pool->id,
					    PINPOOL_LIST_BUFFERS, pool->member,
					    id, &rec, sizeof(rec)));

	if (pp_is_held_up(err))
		return UINT32_MAX;
	return err ? 0 : rec.held;
}

/* A growth registers ahead of the pool's end, under the serial that it expects. */
static uint64_t serial_at(const struct pp_records *segments, uint64_t offset,
			  uint64_t layout)
{
	const struct pinpool_segment_rec *all = segments->items;
	size_t low = 0, high = segments->count, middle;

	while (low < high) {
		middle = low + (high - low) / 2;
		if (all[middle].id <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || offset - all[low - 1].id >= all[low - 1].bytes)
		return layout;
	return all[low - 1].serial;
}

void pp_cuda_mark_stale(struct pinpool *pool, const struct pp_records *segments,
			uint64_t layout, bool changed)
{
	struct pp_cuda *cuda = pool->cuda;
	uint64_t owner = 0;
	bool held = true;
	size_t i;

	for (i = 0; i < cuda->count; i++) {
		struct pp_chunk *chunk = &cuda->chunks[i];

		if (!chunk->owner) {
			chunk->stale |= chunk->serial != serial_at(segments,
								   chunk->start,
								   layout);
			continue;
		}
		/* This may have outlived its buffer; see pp_cuda_reap(). */
		if (changed && chunk->owner != owner) {
			owner = chunk->owner;
			held = handles(pool, owner);
		}
		chunk->stale |= !held;
	}
}

/*
 * Returns the end offset of the last chunk that @buf owns, or 0 if it owns
 * none. After a truncation, that can be past the end of the buffer.
 */
static uint64_t owned_end(const struct pinpool_buf *buf)
{
	const struct pp_cuda *cuda = buf->pool->cuda;
	uint64_t end = 0;
	size_t i;

	for (i = pp_cuda_search(cuda, buf->offset); i < cuda->count; i++) {
		if (cuda->chunks[i].owner == buf->id)
			end = cuda->chunks[i].end;
		else if (cuda->chunks[i].start >= buf->offset + buf->length)
			break;
	}
	return end;
}

void pp_cuda_release(struct pinpool_buf *buf)
{
	struct pinpool_ioc_release arg = { .size = sizeof(arg),
					   .buffer = buf->id };
	struct pinpool *pool = buf->pool;
	int saved = errno;
	uint64_t end;

	/*
	 * Hold pool->lock from the last count until the release. Otherwise two
	 * threads that release at once could each count two handles, and
	 * neither would unregister the buffer.
	 */
	pthread_mutex_lock(&pool->lock);
	while ((end = owned_end(buf)) && handles(pool, buf->id) <= 1)
		pp_cuda_remove(pool, buf->offset, end, buf->id);
	pp_conn_call(pool->conn, PINPOOL_IOC_RELEASE, &arg);
	pthread_mutex_unlock(&pool->lock);
	errno = saved;
}

void pp_cuda_reap(struct pinpool *pool)
{
	struct pp_cuda *cuda = pool->cuda;
	struct pp_chunk first;
	int saved = errno;
	uint64_t end = 0;
	size_t i;

	pthread_mutex_lock(&pool->lock);
	while ((i = pp_cuda_search(cuda, end)) < cuda->count) {
		first = cuda->chunks[i];
		while (i < cuda->count && cuda->chunks[i].owner == first.owner)
			end = cuda->chunks[i++].end;
		if (first.owner && !first.leaving &&
		    !handles(pool, first.owner))
			pp_cuda_remove(pool, first.start, end, first.owner);
	}
	pthread_mutex_unlock(&pool->lock);
	errno = saved;
}

static bool covers(struct pinpool *pool, uint64_t offset, uint64_t len,
		   bool across_forced_cuts)
{
	uint64_t at = offset, end = offset + len;
	const struct pp_chunk *chunk;
	const struct pp_cuda *cuda;
	bool covered = false;
	size_t i;

	pthread_mutex_lock(&pool->lock);
	cuda = pool->cuda;
	if (cuda) {
		for (i = pp_cuda_search(cuda, at); i < cuda->count && at < end;
		     i++) {
			chunk = &cuda->chunks[i];
			if (chunk->start > at || chunk->leaving ||
			    (chunk->forced && at > offset &&
			     !across_forced_cuts))
				break;
			at = chunk->end;
		}
		covered = len ? at >= end : pool->use_cuda && !cuda->by_hand;
	}
	pthread_mutex_unlock(&pool->lock);
	return covered;
}

bool pp_cuda_covers(struct pinpool *pool, uint64_t offset, uint64_t len)
{
	return covers(pool, offset, len, true);
}

bool pp_cuda_is_pinned(const struct pinpool_buf *buf)
{
	return covers(buf->pool, buf->offset, buf->length, false);
}
