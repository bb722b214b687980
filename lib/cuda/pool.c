// SPDX-License-Identifier: MIT
/* Registering a whole pool, as the core maps it. */
#include <stdlib.h>

#include "../cuda_hooks.h"
#include "range.h"
#include "table.h"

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
	 * The GPU may be using those ranges, so they cannot be registered anew,
	 * and going around them would leave cuts in later buffers for good.
	 */
	if (pool->ranges && !cuda->by_hand)
		return pp_fail(
			EEXIST,
			"cannot register the pool with CUDA: ranges in it are registered by hand; unregister or release those first");
	cuda->plan = plan;
	/* A read-only pool that cannot be registered still works, staged. */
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
	return err ? err : pp_pool_use_cuda(pool, &opts);
}
