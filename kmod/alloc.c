// SPDX-License-Identifier: GPL-2.0
/* Finding a place for a new buffer, and waiting for one. */

#include "compat.h"
#include "pinpool.h"

static bool has_time(const struct pinpool_call *call)
{
	return call->arg.alloc.deadline > pinpool_clock();
}

/* Searches the holes, and lets others use the pool if that takes long. */
static int search(struct pinpool_call *call, struct pinpool_request *request,
		  struct pinpool_range *range)
{
	struct pinpool_pool *pool = call->pool;
	struct pinpool_search search = {};
	bool merged = false;
	int ret;

	for (;;) {
		if (pinpool_table_full(pool, buffers))
			return -ENOBUFS;
		if (request->total > pool->space.size - pool->space.used)
			return -ENOSPC;
		ret = pinpool_range_alloc(&pool->space, range, request->size,
					  request->align, &search);
		if (ret == -ENOSPC && !merged) {
			merged = pinpool_segments_merge(pool, request->size,
							request->align);
			if (merged)
				continue;
		}
		if (ret != -EINPROGRESS)
			return ret;
		/* So that it hears of a hole that opens behind the search. */
		if (call->arg.alloc.deadline)
			pinpool_queue_join(call, request);
		pinpool_pool_pause(pool);
		if (fatal_signal_pending(current))
			return -EINTR;
		if (!call->member->live)
			return -ENOTCONN;
	}
}

/* Returns -EBUSY if there is room, but @request is held back. */
static int try_place(struct pinpool_call *call, struct pinpool_request *request,
		     struct pinpool_range *range)
{
	struct pinpool_pool *pool = call->pool;
	bool woken = request->woken;
	int ret;

	request->woken = false;
	ret = search(call, request, range);
	if (woken && ret == -ENOSPC)
		pinpool_queue_pass(pool, request);
	if (ret || woken || list_empty(&pool->queue.requests) ||
	    !request->size || !has_time(call) ||
	    !pinpool_queue_holds_back(pool, request))
		return ret;
	pinpool_range_free(&pool->space, range);
	return -EBUSY;
}

/* Gives @range its place for the ALLOC in @call, waiting as that asks. */
int pinpool_place(struct pinpool_call *call, struct pinpool_range *range)
{
	const struct pinpool_ioc_alloc *arg = &call->arg.alloc;
	struct pinpool_request request __uninitialized;
	bool held_back;
	int ret;

	request.size = ALIGN(arg->length, PINPOOL_MIN_ALIGN);
	request.align = clamp_t(u64, arg->align, PINPOOL_MIN_ALIGN,
				PINPOOL_SIZE_MAX);
	request.total = max(request.size, arg->total);
	request.flags = arg->flags;
	request.member = NULL;
	request.woken = false;

	do {
		ret = try_place(call, &request, range);
		held_back = ret == -EBUSY;
		if (!held_back &&
		    (ret != -ENOSPC || !arg->deadline ||
		     !pinpool_request_waits(call->pool, &request)))
			break;
		pinpool_queue_join(call, &request);
		ret = request.woken && has_time(call) ?
			      0 :
			      pinpool_queue_sleep(call, &request,
						  arg->deadline);
		/* Being held back never makes a call fail. */
	} while (!ret || (held_back && ret == -ETIMEDOUT));
	pinpool_queue_leave(call->pool, &request);
	return ret;
}
