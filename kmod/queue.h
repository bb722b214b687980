/* SPDX-License-Identifier: GPL-2.0 */
/* The threads that wait for room in a pool. Everything is under pool->lock. */
#ifndef PINPOOL_QUEUE_H
#define PINPOOL_QUEUE_H

#include <linux/list.h>
#include <linux/types.h>
#include <linux/wait.h>

struct pinpool_call;
struct pinpool_member;
struct pinpool_pool;

/* One ALLOC, on its caller's stack. */
struct pinpool_request {
	u64 size;
	u64 align;
	u64 total; /* the free bytes that it needs in all; at least @size */
	u32 flags; /* PINPOOL_ALLOC_* */

	/* The rest is set when it joins the queue. */
	struct pinpool_member *member; /* NULL until then */
	struct list_head link;
	wait_queue_head_t wait;
	unsigned int favour_ms; /* how long others may next be held back */
	bool woken; /* it has been told of room, and has not looked yet */
};

struct pinpool_queue {
	struct list_head requests; /* oldest first */
	struct pinpool_request *favoured; /* others are held back for it */
	u64 phase_end; /* of that favour, or of the calm before one, in ns */
	u64 epoch; /* the buffers with higher ids have overtaken the waiters */
	u64 overtaken; /* the bytes of those that are still live */
	bool muted; /* many buffers are being freed, and one wake-up follows */
};

bool pinpool_request_waits(const struct pinpool_pool *pool,
			   const struct pinpool_request *request);
bool pinpool_queue_needs_size(const struct pinpool_pool *pool);
void pinpool_queue_join(struct pinpool_call *call,
			struct pinpool_request *request);
void pinpool_queue_leave(struct pinpool_pool *pool,
			 struct pinpool_request *request);
bool pinpool_queue_holds_back(struct pinpool_pool *pool,
			      struct pinpool_request *request);
int pinpool_queue_sleep(struct pinpool_call *call,
			struct pinpool_request *request, u64 deadline);
void pinpool_queue_pass(struct pinpool_pool *pool,
			struct pinpool_request *request);
void pinpool_queue_wake(struct pinpool_pool *pool);
void pinpool_queue_wake_member(struct pinpool_member *member);

#endif /* PINPOOL_QUEUE_H */
