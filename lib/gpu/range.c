// SPDX-License-Identifier: MIT
/* Registering memory with CUDA when the program asks, and finding the cuts. */

#include "gpu/range.h"
#include "handle/options.h"
#include "handle/registration.h"

int pp_range_check(const struct pinpool_buf *buf, size_t offset, size_t len,
		   bool write, const char *verb)
{
	int err = pp_buf_check(buf);
	size_t size;

	if (err)
		return err;
	size = buf->length;
	if (offset > size || len > size - offset)
		return pp_fail(
			ERANGE,
			"cannot %s %zu bytes at offset %zu: the buffer has only %zu",
			verb, len, offset, size);
	if (write &&
	    ((buf->flags & PINPOOL_READ_ONLY) || buf->pool->write_protected))
		return pp_fail(EROFS,
			       "cannot %s %zu bytes: the buffer is read-only",
			       verb, len);
	return 0;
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

static int add_by_hand(struct pinpool *pool, struct pp_cuda_plan *plan,
		       uint64_t len)
{
	struct pp_cuda *cuda = pp_cuda_table(pool);
	uint64_t start = plan->origin;
	size_t i;

	if (!cuda)
		return -ENOMEM;
	pp_cuda_await(pool, start, start + len);
	i = pp_cuda_search(cuda, start);
	if (i < cuda->count && cuda->chunks[i].start < start + len)
		return pp_fail(
			EEXIST, "cannot register %s with CUDA: %s",
			PP_BYTES(len),
			cuda->chunks[i].owner ?
				"some of it is registered already; unregister that first" :
				"the whole pool is registered already");
	if (pool->use_cuda && !cuda->by_hand)
		return pp_fail(
			EEXIST,
			"cannot register %s with CUDA: the whole pool is to be registered, and the driver has refused this part so far",
			PP_BYTES(len));
	if (pool->write_protected && !pool->read_only)
		return pp_fail(
			EROFS,
			"cannot register part of a write-protected pool; use pinpool_register_pool()");
	return pp_cuda_add(pool, plan, start, start + len);
}

int pp_range_register(struct pinpool_buf *buf, uint64_t offset, uint64_t len,
		      const struct pinpool_opts *opts)
{
	struct pinpool *pool = buf->pool;
	struct pp_cuda_plan plan;
	int err;

	err = pp_cuda_make_plan(&plan, pool, opts);
	if (err || !len)
		return err;
	plan.owner = buf->id;
	plan.origin = buf->offset + offset;

	pthread_mutex_lock(&pool->lock);
	err = add_by_hand(pool, &plan, len);
	pthread_mutex_unlock(&pool->lock);
	return err;
}

int pinpool_register(struct pinpool_buf *buf, size_t offset, size_t len,
		     const struct pinpool_opts *from)
{
	struct pinpool_opts opts;
	int err;

	err = pp_range_check(buf, offset, len, false, "register");
	if (!err)
		err = pp_opts_load(&opts, from, PINPOOL_CUDA, __func__);
	if (err)
		return err;
	pthread_mutex_lock(&buf->pool->lock);
	pp_opts_inherit_cuda(&opts, &buf->pool->opts);
	pthread_mutex_unlock(&buf->pool->lock);
	return pp_range_register(buf, offset, len, &opts);
}

/*
 * Returns whether the pool offset @offset is strictly inside a range that one
 * call registered for @buf. Needs pool->lock.
 */
static bool crosses(const struct pinpool_buf *buf, uint64_t offset)
{
	const struct pp_cuda *cuda = buf->pool->cuda;
	size_t i = pp_cuda_search(cuda, offset);
	const struct pp_chunk *chunk;

	if (i == cuda->count)
		return false;
	chunk = &cuda->chunks[i];
	if (chunk->owner != buf->id)
		return false;
	/*
	 * A chunk past a truncated buffer's end is about to go, so ignore it.
	 */
	return chunk->start < offset ||
	       (chunk->start == offset && chunk->continues &&
		offset < buf->offset + buf->length);
}

int pinpool_unregister(struct pinpool_buf *buf, size_t offset, size_t len)
{
	int err = pp_range_check(buf, offset, len, false, "unregister");
	struct pinpool *pool;
	uint64_t start;

	if (err || !len)
		return err;
	pool = buf->pool;
	start = buf->offset + offset;

	pthread_mutex_lock(&pool->lock);
	if (pool->cuda && (crosses(buf, start) || crosses(buf, start + len)))
		err = pp_fail(
			EINVAL,
			"cannot unregister %zu bytes at offset %zu: that is only part of a registration; give all of it",
			len, offset);
	else if (!pool->cuda ||
		 !pp_cuda_remove(pool, start, start + len, buf->id))
		err = pp_fail(
			ENOENT,
			"cannot unregister %zu bytes at offset %zu: none of them was registered by hand",
			len, offset);
	pthread_mutex_unlock(&pool->lock);
	return err;
}

/* Registers @chunk's range again, up to @end. */
static int add_again(struct pinpool *pool, const struct pp_chunk *chunk,
		     uint64_t end)
{
	struct pp_cuda *cuda = pool->cuda;
	struct pp_cuda_plan plan = {
		.context = chunk->context,
		.owner = chunk->owner,
		.origin = chunk->start,
		.block = end - chunk->start,
		.chunk = end - chunk->start,
	};
	int err = pp_cuda_add(pool, &plan, chunk->start, end);
	struct pp_chunk *added;

	if (err)
		return err;
	added = &cuda->chunks[pp_cuda_search(cuda, chunk->start)];
	added->continues = chunk->continues;
	added->forced = chunk->forced;
	return 0;
}

int pp_range_cut(struct pinpool_buf *buf, uint64_t offset)
{
	struct pinpool *pool = buf->pool;
	struct pp_error error;
	struct pp_chunk chunk;
	struct pp_cuda *cuda;
	int err = 0;
	size_t i;

	offset += buf->offset;
	pthread_mutex_lock(&pool->lock);
	cuda = pool->cuda;
	pp_cuda_await(pool, offset, offset);
	i = pp_cuda_search(cuda, offset);
	if (i < cuda->count && cuda->chunks[i].start < offset) {
		chunk = cuda->chunks[i];
		pp_cuda_remove(pool, chunk.start, chunk.end, chunk.owner);
		err = add_again(pool, &chunk, offset);
	}
	if (err) {
		pp_error_save(&error);
		add_again(pool, &chunk, chunk.end);
		pp_error_restore(&error);
	}
	pthread_mutex_unlock(&pool->lock);
	return err;
}

void pp_range_drop(struct pinpool_buf *buf, uint64_t offset)
{
	pthread_mutex_lock(&buf->pool->lock);
	pp_cuda_drop(buf->pool, buf->offset + offset);
	pthread_mutex_unlock(&buf->pool->lock);
}

/* Returns the first start or end of a chunk after @offset, or UINT64_MAX. */
static uint64_t next_edge(const struct pp_cuda *cuda, uint64_t offset)
{
	size_t i = cuda ? pp_cuda_search(cuda, offset) : 0;

	if (!cuda || i == cuda->count)
		return UINT64_MAX;
	return cuda->chunks[i].start > offset ? cuda->chunks[i].start :
						cuda->chunks[i].end;
}

int pinpool_cuts(struct pinpool_buf *buf, size_t offset, size_t len,
		 size_t *cuts, size_t capacity)
{
	int err = pp_range_check(buf, offset, len, false, "look for cuts in");
	uint64_t at, end;
	size_t count = 0;

	if (err)
		return err;
	if (capacity && !cuts)
		return pp_fail(
			EINVAL,
			"cannot list the cuts: the place for them is NULL");
	at = buf->offset + offset;
	end = at + len;

	pthread_mutex_lock(&buf->pool->lock);
	for (; (at = next_edge(buf->pool->cuda, at)) < end; count++)
		if (count < capacity)
			cuts[count] = at - buf->offset;
	pthread_mutex_unlock(&buf->pool->lock);
	return (int)count;
}
