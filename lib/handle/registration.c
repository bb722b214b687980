// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base/wait.h"
#include "handle/buffer.h"
#include "handle/registration.h"

int pp_cuda_enable(struct pinpool *pool, const struct pinpool_opts *opts)
{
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
	cuda->plan = plan;
	/*
	 * A read-only pool that cannot be registered still works, with staged
	 * copies.
	 */
	if (err)
		cuda->by_hand = true;
	return 0;
}

int pp_cuda_register(struct pinpool *pool, uint64_t ready, uint64_t end)
{
	struct pp_cuda *cuda = pool->cuda;
	uint64_t stop;
	int err = 0;

	while (!err && !cuda->by_hand && cuda->done < end) {
		stop = ready < end ? pp_cuda_next_cut(&cuda->plan, cuda->done) :
				     end;
		if (stop > ready)
			break;
		err = pp_cuda_add(pool, &cuda->plan, cuda->done, stop);
		if (!err)
			cuda->done = stop;
	}
	/*
	 * A GPU may report support for read-only memory, yet refuse this
	 * mapping.
	 */
	if (pool->read_only && err && err != -ENOMEM && err != -EEXIST) {
		cuda->by_hand = true;
		return 0;
	}
	return err;
}

void pp_cuda_drop(struct pinpool *pool, uint64_t offset)
{
	struct pp_cuda *cuda = pool->cuda;
	size_t first = pp_cuda_search(cuda, offset);

	if (first < cuda->count)
		offset = pp_min(offset, cuda->chunks[first].start);
	cuda->done = pp_min(cuda->done, offset);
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
