// SPDX-License-Identifier: MIT
/* Questions about which bytes are registered, and where the cuts lie. */
#include "../cuda_hooks.h"
#include "range.h"
#include "table.h"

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

/* The first start or end of a registration after @offset, or UINT64_MAX. */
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
