// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "handle/table.h"

/*
 * The default sizes of a chunk. A CUDA copy cannot span two registrations, so a
 * range is registered in chunks as large as possible. If the caller gave
 * cuda_block, which says where cuts are safe, smaller chunks are used.
 */
#define WHOLE_CHUNK (256 * PP_GIB)
#define BLOCK_CHUNK PP_GIB

static int fail_memory(void)
{
	return pp_fail(ENOMEM, "cannot keep track of a CUDA registration: %m");
}

struct pp_cuda *pp_cuda_table(struct pinpool *pool)
{
	struct pp_cuda *cuda = pool->cuda;

	if (cuda)
		return cuda;
	cuda = calloc(1, sizeof(*cuda));
	if (cuda)
		pthread_cond_init(&cuda->left, NULL);
	else
		fail_memory();
	pool->cuda = cuda;
	return cuda;
}

size_t pp_cuda_search(const struct pp_cuda *cuda, uint64_t offset)
{
	size_t low = 0, high = cuda->count, middle;

	while (low < high) {
		middle = low + (high - low) / 2;
		if (cuda->chunks[middle].end > offset)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

void pp_cuda_await(struct pinpool *pool, uint64_t start, uint64_t end)
{
	struct pp_cuda *cuda = pool->cuda;
	size_t i = cuda ? pp_cuda_search(cuda, start) : 0;

	while (cuda && i < cuda->count && cuda->chunks[i].start < end) {
		if (!cuda->chunks[i++].leaving)
			continue;
		pthread_cond_wait(&cuda->left, &pool->lock);
		i = pp_cuda_search(cuda, start);
	}
}

static int check_read_only(struct CUctx_st *context)
{
	struct pp_cuda_scope scope;
	int device = 0, can = 0;
	unsigned int result;

	result = pp_cuda_enter(&scope, context);
	if (result)
		return pp_cuda_fail(result, "use the GPU's context");
	if (!pp_cu.CtxGetDevice(&device))
		pp_cu.DeviceGetAttribute(&can, PP_CU_ATTR_READ_ONLY, device);
	pp_cuda_leave(&scope);
	if (can)
		return 0;
	return pp_fail(
		EOPNOTSUPP,
		"cannot register read-only memory: GPU %d does not support that; copy from it unregistered, or join the pool read-write",
		device);
}

int pp_cuda_make_plan(struct pp_cuda_plan *plan, const struct pinpool *pool,
		      const struct pinpool_opts *opts)
{
	int err;

	*plan = (struct pp_cuda_plan){
		.block = opts->cuda_block,
		.chunk = opts->cuda_chunk,
		.cuts_allowed = opts->cuda_block,
	};
	if (!plan->chunk)
		plan->chunk = plan->block ? pp_max(plan->block, BLOCK_CHUNK) :
					    WHOLE_CHUNK;
	if (!plan->block)
		plan->block = getpagesize();
	if (plan->chunk < plan->block)
		return pp_fail(
			EINVAL,
			"cannot register in chunks of %s: that is less than a block of %s; raise cuda_chunk",
			PP_BYTES(plan->chunk), PP_BYTES(plan->block));

	err = pp_cuda_home(opts->cuda_device, &plan->context);
	if (!err && pool->read_only)
		err = check_read_only(plan->context);
	return err;
}

uint64_t pp_cuda_next_cut(const struct pp_cuda_plan *plan, uint64_t start)
{
	uint64_t end = start + plan->chunk;

	return end - (end - plan->origin) % plan->block;
}

static unsigned int register_chunk(const struct pinpool *pool,
				   const struct pp_chunk *chunk)
{
	unsigned int flags = PP_CU_REGISTER_PORTABLE | PP_CU_REGISTER_DEVICEMAP;
	struct pp_cuda_scope scope;
	unsigned int result;

	if (pool->read_only)
		flags |= PP_CU_REGISTER_READ_ONLY;
	result = pp_cuda_enter(&scope, chunk->context);
	if (result)
		return result;
	result = pp_cu.MemHostRegister(pool->base + chunk->start,
				       chunk->end - chunk->start, flags);
	pp_cuda_leave(&scope);
	return result;
}

/*
 * Halves plan->chunk after the driver refused @refused bytes, and returns
 * whether to try again. Drivers and kernels have undocumented limits on the
 * size of one registration.
 */
static bool try_less(struct pp_cuda_plan *plan, unsigned int result,
		     uint64_t refused)
{
	if (result != PP_CU_INVALID_VALUE && result != PP_CU_OUT_OF_MEMORY &&
	    result != PP_CU_OPERATING_SYSTEM)
		return false;
	if (refused <= plan->block)
		return false;
	plan->chunk = pp_max(refused / 2, plan->block);
	return true;
}

int pp_cuda_add(struct pinpool *pool, const struct pp_cuda_plan *plan,
		uint64_t start, uint64_t end)
{
	struct pp_chunk next = { .start = start,
				 .context = plan->context,
				 .owner = plan->owner,
				 .serial = plan->serial };
	struct pp_cuda *cuda = pool->cuda;
	size_t i = pp_cuda_search(cuda, start);
	/*
	 * A refusal may be temporary, so shorten the chunks in a copy of the
	 * plan.
	 */
	struct pp_cuda_plan now = *plan;
	unsigned int result = 0;

	while (next.start < end) {
		if (!pp_array_reserve(&cuda->chunks, &cuda->capacity,
				      cuda->count, sizeof(next)))
			break;
		next.end = pp_min(pp_cuda_next_cut(&now, next.start), end);
		result = register_chunk(pool, &next);
		if (result && try_less(&now, result, next.end - next.start))
			continue;
		if (result)
			break;

		memmove(&cuda->chunks[i + 1], &cuda->chunks[i],
			(cuda->count - i) * sizeof(next));
		cuda->chunks[i++] = next;
		cuda->count++;
		pool->ranges += !!next.owner;
		next.start = next.end;
		next.continues = true;
		next.forced = now.chunk != plan->chunk && !plan->cuts_allowed;
	}
	if (next.start >= end)
		return 0;

	pp_cuda_remove(pool, start, next.start, plan->owner);
	if (!result)
		return fail_memory();
	return pp_cuda_fail(result, "register %s with CUDA, even %s at a time",
			    PP_BYTES(end - start),
			    PP_BYTES(next.end - next.start));
}

static void unregister_chunk(struct pinpool *pool, struct pp_chunk chunk)
{
	struct pp_cuda_scope scope;

	pthread_mutex_unlock(&pool->lock);
	/*
	 * This fails only if the context is gone, and the registration with it.
	 */
	if (!pp_cuda_enter(&scope, chunk.context)) {
		pp_cu.MemHostUnregister(pool->base + chunk.start);
		pp_cuda_leave(&scope);
	}
	pthread_mutex_lock(&pool->lock);
}

static bool is_picked(const struct pp_chunk *chunk, uint64_t owner)
{
	if (owner == PP_STALE)
		return chunk->stale;
	return owner == PP_ANY_OWNER || owner == chunk->owner;
}

size_t pp_cuda_remove(struct pinpool *pool, uint64_t start, uint64_t end,
		      uint64_t owner)
{
	struct pp_cuda *cuda = pool->cuda;
	size_t marked = 0, done, kept, i;
	uint64_t at = start;

	pp_cuda_await(pool, start, end);
	for (i = pp_cuda_search(cuda, start);
	     i < cuda->count && cuda->chunks[i].start < end; i++) {
		if (!is_picked(&cuda->chunks[i], owner))
			continue;
		cuda->chunks[i].leaving = &marked;
		marked++;
	}
	if (!marked)
		return 0;

	/*
	 * The table can change while unregister_chunk() has the lock released,
	 * so find each chunk again by its offset.
	 */
	for (done = 0; done < marked; done++) {
		i = pp_cuda_search(cuda, at);
		while (cuda->chunks[i].leaving != &marked)
			i++;
		at = cuda->chunks[i].end;
		unregister_chunk(pool, cuda->chunks[i]);
	}

	kept = pp_cuda_search(cuda, start);
	for (i = kept; i < cuda->count; i++) {
		if (cuda->chunks[i].leaving == &marked)
			pool->ranges -= !!cuda->chunks[i].owner;
		else
			cuda->chunks[kept++] = cuda->chunks[i];
	}
	cuda->count = kept;
	pthread_cond_broadcast(&cuda->left);
	return marked;
}
