// SPDX-License-Identifier: GPL-2.0
/*
 * Growing a pool.
 *
 * The first thread to ask for a target size is the leader. It charges the
 * limits, sets room aside, and finally publishes the new segment or rolls the
 * growth back. Other threads of the same member that ask for the same target
 * help it. They all take chunks to pin from one shared cursor.
 */

#include <linux/mm.h>
#include <linux/pid.h>

#include "pinpool.h"
#include "trace.h"

/*
 * A thread that is in PINPOOL_IOC_GROW, whether it is leading, helping or
 * waiting. The struct is on that thread's stack.
 */
struct grower {
	struct list_head link; /* in member->growers */
	u64 target;
	int stop; /* if nonzero, the error to return; set under pool->lock */
};

/* A growth in progress, guarded by pool->lock. Its last thread frees it. */
struct pinpool_growth {
	struct pinpool_member *member;
	struct grower *leader; /* valid until @done is set */
	unsigned int threads;
	unsigned int restarts;
	u64 target;
	u64 cursor; /* the offset of the next chunk to take */
	u64 pinned;
	struct list_head busy; /* chunks being pinned, lowest first */
	bool open; /* chunks may be taken */
	bool done;
	int error;
	struct pinpool_shortage shortage;
	bool hopeless; /* a retry cannot cure @shortage */
	bool try_later; /* the caller asked to do its own waiting */
	bool uncontested; /* no other growth has a part in it */
	/* Valid while @open is set. room.c has its locking. */
	struct pinpool_promise promise;
};

struct busy_chunk {
	struct list_head link;
	u64 start;
};

static void fail_growth(struct pinpool_growth *growth, int error,
			const struct pinpool_shortage *shortage)
{
	if (growth->error)
		return;
	growth->error = error;
	if (shortage)
		growth->shortage = *shortage;
}

static void refuse_growth(struct pinpool_growth *growth, int error,
			  const struct pinpool_bound *bound)
{
	fail_growth(growth, error,
		    pinpool_bound_fits(bound) ? NULL : &bound->least);
	growth->hopeless = bound->hopeless;
	growth->uncontested = bound->uncontested;
}

/* Call this without pool->lock. */
static int pin_chunk(struct pinpool_call *call, struct pinpool_promise *promise,
		     u64 start, u64 end, struct pinpool_shortage *shortage)
{
	struct pinpool_pool *pool = call->pool;
	unsigned long base = call->arg.grow.addr;
	int ret;

	*shortage = (struct pinpool_shortage){};
	ret = pinpool_room_recheck(promise, pool, base, start, shortage);
	if (ret)
		return ret;
	return pinpool_pin(pool, base, start, end, promise, &shortage->cause);
}

static void take_chunks(struct pinpool_call *call,
			struct pinpool_growth *growth)
{
	struct pinpool_pool *pool = call->pool;
	struct pinpool_shortage shortage;
	struct busy_chunk chunk;
	u64 end;
	int ret;

	while (growth->open && !growth->error &&
	       growth->cursor < growth->target) {
		chunk.start = growth->cursor;
		end = ALIGN(chunk.start + 1, pinpool_chunk_size(pool));
		end = min(end, growth->target);
		growth->cursor = end;
		list_add_tail(&chunk.link, &growth->busy);
		mutex_unlock(&pool->lock);

		ret = pin_chunk(call, &growth->promise, chunk.start, end,
				&shortage);

		pinpool_pool_lock(pool);
		list_del(&chunk.link);
		if (list_empty(&growth->busy))
			wake_up_all(&pool->resize_wait);
		if (ret) {
			fail_growth(growth, ret, &shortage);
			break;
		}
		growth->pinned += end - chunk.start;
	}
}

/* Returns whether the room was promised. Any failure is in growth->error. */
static bool commit_pages(struct pinpool_call *call,
			 struct pinpool_growth *growth)
{
	struct pinpool_pool *pool = call->pool;
	u64 start = pool->space.size;
	struct pinpool_bound bound = pinpool_bound(growth->target - start);
	int ret;

	mutex_unlock(&pool->lock);
	/* Resize first, as that can free huge pages that the growth needs. */
	pinpool_backing_resize(pool, start, growth->target);
	ret = pinpool_room_promise(&growth->promise, pool, call->arg.grow.addr,
				   start, &bound);
	pinpool_pool_lock(pool);
	if (ret) {
		refuse_growth(growth, ret, &bound);
		return false;
	}

	growth->open = true;
	wake_up_all(&pool->resize_wait);
	take_chunks(call, growth);

	/*
	 * Wait for the helpers' chunks. This is needed even after a fatal
	 * signal, and is then brief, because the signal stops the helpers too.
	 */
	while (!list_empty(&growth->busy))
		pinpool_resize_sleep(pool, fatal_signal_pending(current) ?
						   TASK_UNINTERRUPTIBLE :
						   TASK_KILLABLE);
	growth->open = false;
	return true;
}

static int attempt(struct pinpool_call *call, struct pinpool_growth *growth,
		   struct pinpool_payment *payment)
{
	struct pinpool_pool *pool = call->pool;
	u64 start = pool->space.size, bytes = growth->target - start;
	struct pinpool_bound bound = pinpool_bound(bytes);
	bool promised;

	growth->shortage = (struct pinpool_shortage){};
	growth->uncontested = false;
	growth->error = growth->leader->stop;
	if (growth->error)
		return growth->error;
	growth->cursor = start;
	growth->pinned = 0;

	payment->account = pinpool_charge(pool, &bound);
	if (IS_ERR(payment->account)) {
		refuse_growth(growth, PTR_ERR(payment->account), &bound);
		return growth->error;
	}

	promised = commit_pages(call, growth);
	if (growth->error) {
		if (growth->shortage.cause)
			growth->shortage.available += growth->pinned;
		growth->cursor = start;
		pinpool_give_back(pool, start);
		pinpool_refund(pool, payment->account, bytes);
	}
	/* After the rollback, so that a rival can tell that pages may come back. */
	if (promised)
		pinpool_room_release(&growth->promise);
	return growth->error;
}

/* Hands the new pages to the allocator. Takes over @segment and @payment. */
static void publish(struct pinpool_pool *pool, struct pinpool_segment *segment,
		    struct pinpool_payment *payment, u64 end)
{
	struct list_head *payments = &pool->payments;

	payment->start = pool->space.size;
	if (!list_empty(payments) &&
	    list_last_entry(payments, struct pinpool_payment, link)->account ==
		    payment->account)
		kfree(payment);
	else
		list_add_tail(&payment->link, payments);
	pinpool_segments_add(pool, segment, end);
	pinpool_charge_overhang(pool, pinpool_pinned_overhang(pool));
	pinpool_pool_schedule_trim(pool);
	pinpool_queue_wake(pool);
}

static int lead(struct pinpool_call *call, struct pinpool_growth *growth)
{
	struct pinpool_pool *pool = call->pool;
	struct pinpool_segment *segment;
	struct pinpool_payment *payment;
	struct pinpool_race race;
	int ret = -ENOMEM;
	bool again;

	segment = kzalloc(sizeof(*segment), PINPOOL_GFP);
	payment = kzalloc(sizeof(*payment), PINPOOL_GFP);
	if (!segment || !payment)
		goto err_free;

	pinpool_race_enter(&race);
	do {
		ret = attempt(call, growth, payment);
		pinpool_race_leave();
		if (!growth->shortage.cause || growth->hopeless)
			break;
		if ((call->arg.grow.flags & PINPOOL_GROW_NOWAIT) &&
		    !growth->pinned) {
			growth->try_later =
				pinpool_race_is_open(&race,
						     growth->uncontested);
			break;
		}
		mutex_unlock(&pool->lock);
		again = pinpool_race_again(&race, growth->uncontested,
					   &growth->leader->stop);
		pinpool_pool_lock(pool);
		growth->restarts += again;
	} while (again);

	if (ret)
		goto err_free;
	publish(pool, segment, payment, growth->target);
	return 0;

err_free:
	kfree(payment);
	kfree(segment);
	return ret;
}

/*
 * Copies the growth's results to this thread's reply, and drops its reference
 * to @growth. Returns @ret.
 */
static int leave_growth(struct pinpool_call *call,
			struct pinpool_growth *growth, int ret)
{
	call->arg.grow.shortage = growth->shortage;
	call->arg.grow.restarts = growth->restarts;
	call->arg.grow.contested = growth->try_later;
	if (!--growth->threads)
		kfree(growth);
	return ret;
}

static int start_growth(struct pinpool_call *call, struct grower *leader)
{
	struct pinpool_pool *pool = call->pool;
	struct pinpool_growth *growth;
	u64 start = pool->space.size;

	if (pinpool_table_full(pool, segments))
		return -ENOBUFS;
	growth = kzalloc(sizeof(*growth), PINPOOL_GFP);
	if (!growth)
		return -ENOMEM;
	growth->member = call->member;
	growth->leader = leader;
	growth->threads = 1;
	growth->target = leader->target;
	INIT_LIST_HEAD(&growth->busy);

	pool->resizing = true;
	pool->growth = growth;
	growth->error = lead(call, growth);
	growth->done = true;
	pool->growth = NULL;
	pinpool_resize_end(pool);

	trace_pinpool_grow(pool, start, growth->target, growth->error,
			   growth->shortage.cause);
	return leave_growth(call, growth, growth->error);
}

static int help_growth(struct pinpool_call *call, struct pinpool_growth *growth)
{
	int ret = 0;

	growth->threads++;
	while (!ret && !growth->done) {
		take_chunks(call, growth);
		ret = pinpool_resize_wait(call);
	}
	return leave_growth(call, growth, ret ?: growth->error);
}

/* Returns the member whose growth the caller would have to wait for, or NULL. */
static struct pinpool_member *rival(const struct pinpool_call *call, u64 target)
{
	const struct pinpool_growth *growth = call->pool->growth;

	if (!growth || growth->member == call->member ||
	    call->pool->space.size >= target)
		return NULL;
	return growth->member;
}

static int test_growth(struct pinpool_call *call, u64 target)
{
	const struct pinpool_member *member = rival(call, target);

	call->arg.grow.grower = member ? pid_vnr(member->process) : 0;
	return pinpool_reply(call) ?: member ? -EBUSY : 0;
}

static int grow(struct pinpool_call *call, struct grower *grower)
{
	struct pinpool_pool *pool = call->pool;
	struct pinpool_growth *growth;
	int ret;

	while (pool->space.size < grower->target) {
		if (grower->stop)
			return grower->stop;
		if (!pool->resizing)
			return start_growth(call, grower);
		growth = pool->growth;
		if (growth && growth->member == call->member &&
		    growth->target == grower->target)
			return help_growth(call, growth);
		if ((call->arg.grow.flags & PINPOOL_GROW_NOWAIT) &&
		    rival(call, grower->target))
			return -EBUSY;
		ret = pinpool_resize_wait(call);
		if (ret)
			return ret;
	}
	return 0;
}

/*
 * Makes the member's GROW calls for @target fail with @error. A @target of
 * U64_MAX stops all of them.
 */
static void stop_growers(struct pinpool_member *member, u64 target, int error)
{
	struct pinpool_growth *growth = member->pool->growth;
	struct grower *grower;

	lockdep_assert_held(&member->pool->lock);
	list_for_each_entry(grower, &member->growers, link) {
		if (target != U64_MAX && grower->target != target)
			continue;
		WRITE_ONCE(grower->stop, error);
		if (growth && growth->leader == grower) {
			fail_growth(growth, error, NULL);
			pinpool_race_wake();
		}
	}
	wake_up_all(&member->pool->resize_wait);
}

/* Stops all the GROW calls of a member that is leaving. */
void pinpool_growths_stop(struct pinpool_member *member)
{
	stop_growers(member, U64_MAX, -ENOTCONN);
}

int pinpool_ioctl_grow(struct pinpool_call *call)
{
	struct pinpool_ioc_grow *arg = &call->arg.grow;
	struct pinpool_pool *pool = call->pool;
	struct grower grower = {};
	int ret;

	if (arg->target > pool->max_size)
		return -EFBIG;
	grower.target = ALIGN(arg->target, BIT_ULL(pool->page_shift));

	if (arg->flags & PINPOOL_GROW_CANCEL) {
		stop_growers(call->member, grower.target, -ECANCELED);
		return 0;
	}

	if (arg->flags & PINPOOL_GROW_TEST)
		return test_growth(call, grower.target);

	if (!PAGE_ALIGNED(arg->addr) || arg->addr > U64_MAX - grower.target)
		return -EFAULT;
	arg->shortage = (struct pinpool_shortage){};
	arg->restarts = 0;
	arg->grower = 0;
	arg->contested = 0;
	arg->exact_cause = PINPOOL_CAUSE_NONE;
	ret = pinpool_reply(call);
	if (ret)
		return ret;

	list_add(&grower.link, &call->member->growers);
	ret = grow(call, &grower);
	list_del(&grower.link);
	if (ret == -ENOMEM && !arg->shortage.cause)
		arg->shortage.cause = PINPOOL_CAUSE_MEMORY;
	arg->exact_cause = arg->shortage.cause;
	arg->shortage.cause = pinpool_general_cause(arg->exact_cause);
	if (arg->shortage.cause || arg->restarts)
		return pinpool_reply_faulting(call) ?: ret;
	return ret;
}

void pinpool_growth_progress(const struct pinpool_pool *pool,
			     struct pinpool_pool_rec *rec)
{
	struct pinpool_growth *growth = pool->growth;
	struct busy_chunk *lowest;

	if (!growth)
		return;
	rec->growth_target = growth->target;
	lowest = list_first_entry_or_null(&growth->busy, struct busy_chunk,
					  link);
	if (growth->error)
		rec->growth_done = pool->space.size;
	else
		rec->growth_done = lowest ? lowest->start : growth->cursor;
}
