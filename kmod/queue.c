// SPDX-License-Identifier: GPL-2.0
/*
 * The queue of threads that wait for room: whom to wake, and when to hold small
 * requests back for a large one. docs/architecture.md has the rules, under
 * "Waiting for room".
 *
 * A waiter that is stopped or frozen has been sent a signal, so it has left the
 * queue. Every waiter that is woken therefore comes.
 */

#include <linux/ktime.h>

#include "pinpool.h"

#define CALM_MS 50 /* the least time before a favour */
#define FAVOUR_MIN_MS 100U
#define FAVOUR_MAX_MS 6400U

/* Each waiter that is woken wakes more, so one call need not wake many. */
#define WAKES_MAX 8

static u64 free_bytes(const struct pinpool_pool *pool)
{
	return pool->space.size - pool->space.used;
}

static void start_epoch(struct pinpool_pool *pool)
{
	pool->queue.epoch = pool->last_id;
	pool->queue.overtaken = 0;
}

static void start_phase(struct pinpool_queue *queue,
			struct pinpool_request *favoured, unsigned int ms)
{
	queue->favoured = favoured;
	queue->phase_end = ktime_get_ns() + (u64)ms * NSEC_PER_MSEC;
}

/* Returns whether @request would wait for room, and not only for its turn. */
bool pinpool_request_waits(const struct pinpool_pool *pool,
			   const struct pinpool_request *request)
{
	if (request->flags & PINPOOL_ALLOC_TURN_ONLY)
		return false;
	return !(request->flags & PINPOOL_ALLOC_AT_MAX) ||
	       pool->space.size == pool->max_size;
}

/* Returns whether a request would go on waiting if the pool became smaller. */
bool pinpool_queue_needs_size(const struct pinpool_pool *pool)
{
	const struct pinpool_request *request;

	list_for_each_entry(request, &pool->queue.requests, link)
		if (!(request->flags &
		      (PINPOOL_ALLOC_AT_MAX | PINPOOL_ALLOC_TURN_ONLY)))
			return true;
	return false;
}

/* The free space that one round of wake-ups has yet to promise. */
struct supply {
	u64 bytes;
	u64 largest;
};

/* Wakes @request if there may be room for it, or it will not wait for room. */
static bool offer(struct pinpool_pool *pool, struct pinpool_request *request,
		  struct supply *left)
{
	if (request->total <= left->bytes && request->size <= left->largest) {
		if (pinpool_space_fits(&pool->space, request->size,
				       request->align))
			left->bytes -= request->total;
	} else if (pinpool_request_waits(pool, request)) {
		return false;
	}
	request->woken = true;
	wake_up(&request->wait);
	return true;
}

/* Wakes the requests after @after, as far as the free space can serve them. */
static void wake_from(struct pinpool_pool *pool, struct list_head *after)
{
	struct supply left = { free_bytes(pool),
			       pinpool_segments_largest(pool) };
	struct pinpool_queue *queue = &pool->queue;
	struct pinpool_request *request;
	unsigned int woken = 0;

	if (queue->favoured) {
		if (offer(pool, queue->favoured, &left) || queue->overtaken)
			return;
		start_phase(queue, NULL, CALM_MS);
		after = &queue->requests;
	}
	request = list_entry(after, struct pinpool_request, link);
	list_for_each_entry_continue(request, &queue->requests, link) {
		if (!request->woken && offer(pool, request, &left) &&
		    ++woken == WAKES_MAX)
			break;
	}
}

/* Called after space has become free. */
void pinpool_queue_wake(struct pinpool_pool *pool)
{
	struct pinpool_queue *queue = &pool->queue;

	lockdep_assert_held(&pool->lock);
	if (!list_empty(&queue->requests) && !queue->muted)
		wake_from(pool, &queue->requests);
}

/* Wakes the threads of a member that has left. */
void pinpool_queue_wake_member(struct pinpool_member *member)
{
	struct pinpool_request *request;

	list_for_each_entry(request, &member->pool->queue.requests, link)
		if (request->member == member)
			wake_up(&request->wait);
}

/* Has no effect if @request is in the queue already. */
void pinpool_queue_join(struct pinpool_call *call,
			struct pinpool_request *request)
{
	struct pinpool_queue *queue = &call->pool->queue;

	if (request->member)
		return;
	if (list_empty(&queue->requests)) {
		start_epoch(call->pool);
		start_phase(queue, NULL, CALM_MS);
	}
	request->member = call->member;
	request->favour_ms = FAVOUR_MIN_MS;
	init_waitqueue_head(&request->wait);
	list_add_tail(&request->link, &queue->requests);
}

/* Has no effect if @request never joined. */
void pinpool_queue_leave(struct pinpool_pool *pool,
			 struct pinpool_request *request)
{
	if (!request->member)
		return;
	if (pool->queue.favoured == request)
		start_phase(&pool->queue, NULL, CALM_MS);
	list_del(&request->link);
	/* Others may have been left asleep because this one was woken. */
	pinpool_queue_wake(pool);
}

/* Favours the oldest request before @last that only overtakers keep waiting. */
static void start_favour(struct pinpool_pool *pool,
			 const struct pinpool_request *last)
{
	struct pinpool_queue *queue = &pool->queue;
	u64 reach = free_bytes(pool) + last->size + queue->overtaken;
	struct pinpool_request *request;

	list_for_each_entry(request, &queue->requests, link) {
		if (request == last)
			return;
		if (!queue->overtaken || request->woken ||
		    !pinpool_request_waits(pool, request) ||
		    request->total > reach)
			continue;
		start_phase(queue, request, request->favour_ms);
		/* It ends the favour, so it must go back to sleep with a timer. */
		wake_up(&request->wait);
		return;
	}
	start_phase(queue, NULL, CALM_MS);
}

/*
 * Returns whether @request, which has been given its range, must give that back
 * and wait, for the sake of one that is starving.
 */
bool pinpool_queue_holds_back(struct pinpool_pool *pool,
			      struct pinpool_request *request)
{
	struct pinpool_queue *queue = &pool->queue;

	if (!queue->favoured && ktime_get_ns() >= queue->phase_end)
		start_favour(pool, request);
	return queue->favoured && queue->favoured != request;
}

/* Ends a favour that has run out of time, and lengthens the request's next. */
static void expire_favour(struct pinpool_pool *pool,
			  struct pinpool_request *request)
{
	start_phase(&pool->queue, NULL, request->favour_ms);
	request->favour_ms = min(2 * request->favour_ms, FAVOUR_MAX_MS);
	start_epoch(pool);
	pinpool_queue_wake(pool);
}

/*
 * Sleeps in the queue, as pinpool_wait() does. On 0 the caller looks for room
 * again, and @request->woken says whether it was told of some.
 */
int pinpool_queue_sleep(struct pinpool_call *call,
			struct pinpool_request *request, u64 deadline)
{
	struct pinpool_pool *pool = call->pool;
	struct pinpool_queue *queue = &pool->queue;
	u64 now = ktime_get_ns(), until = deadline;
	int ret;

	if (queue->favoured == request && now >= queue->phase_end) {
		expire_favour(pool, request);
		return 0;
	}
	if (queue->favoured == request)
		until = min(until, pinpool_clock() + queue->phase_end - now);
	ret = pinpool_wait(call, &request->wait, until);
	return ret == -ETIMEDOUT && until != deadline ? 0 : ret;
}

/* Passes on a wake-up that @request, which is in the queue, could not use. */
void pinpool_queue_pass(struct pinpool_pool *pool,
			struct pinpool_request *request)
{
	if (pool->queue.favoured != request)
		wake_from(pool, &request->link);
}
