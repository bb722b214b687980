// SPDX-License-Identifier: MIT
/* Registering a whole pool, as the core maps it. */
#include <stdlib.h>

#include "../cuda_hooks.h"
#include "range.h"
#include "table.h"

int pp_cuda_enable(struct pinpool *pool)
{
	struct pp_cuda_plan plan;
	struct pp_cuda *cuda;
	int err;

	err = pp_cuda_make_plan(&plan, pool, &pool->opts);
	if (err && err != -EOPNOTSUPP)
		return err;
	cuda = pp_cuda_table(pool);
	if (!cuda)
		return -ENOMEM;
	cuda->plan = plan;
	/* A read-only pool that cannot be registered still works, staged. */
	if (err)
		cuda->by_hand = true;
	return 0;
}

/*
 * Moves cuda->done on by a chunk. What was registered by hand may be in use by
 * the GPU, so it stays as it is, and becomes the pool's.
 */
static int advance(struct pinpool *pool, uint64_t end)
{
	struct pp_cuda *cuda = pool->cuda;
	size_t i = pp_cuda_search(cuda, cuda->done);
	int err;

	if (i < cuda->count && cuda->chunks[i].start <= cuda->done) {
		cuda->chunks[i].owner = NULL;
		cuda->done = cuda->chunks[i].end;
		return 0;
	}
	if (i < cuda->count)
		end = pp_min(end, cuda->chunks[i].start);
	err = pp_cuda_add(pool, &cuda->plan, cuda->done, end);
	if (!err)
		cuda->done = end;
	return err;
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
		err = advance(pool, stop);
	}
	/* A GPU may claim to take read-only memory, and refuse this mapping. */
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
	pp_cuda_remove(pool, first, cuda->count);
}

void pp_cuda_close(struct pinpool *pool, int forked)
{
	struct pp_cuda *cuda = pool->cuda;

	if (!forked)
		pp_cuda_drop(pool, 0);
	pool->cuda = NULL;
	free(cuda->chunks);
	free(cuda);
}

int pp_cuda_only_by_hand(struct pinpool *pool)
{
	struct pp_cuda *cuda;

	pthread_mutex_lock(&pool->lock);
	cuda = pp_cuda_table(pool);
	if (cuda)
		cuda->by_hand = true;
	pthread_mutex_unlock(&pool->lock);
	return cuda ? 0 : -ENOMEM;
}

int pinpool_register_pool(struct pinpool *pool, const struct pinpool_opts *from)
{
	struct pinpool_opts opts;
	int err;

	if (!pool)
		return pp_fail(EINVAL, "cannot register a pool: it is NULL");
	err = pp_opts_load(&opts, from, PINPOOL_CUDA, __func__);
	if (!err)
		err = pp_pool_ready(pool);
	if (err)
		return err;

	pthread_mutex_lock(&pool->lock);
	if (from && !pool->use_cuda) {
		pool->opts.cuda_block = opts.cuda_block;
		pool->opts.cuda_chunk = opts.cuda_chunk;
		pool->opts.cuda_device = opts.cuda_device;
	}
	pthread_mutex_unlock(&pool->lock);
	return pp_pool_use_cuda(pool);
}
