// SPDX-License-Identifier: MIT
/* PINPOOL_IOC_ALLOC, and its wait for room. */
#include <time.h>

#include "backend/memfd/call.h"
#include "backend/memfd/deferred.h"
#include "backend/memfd/futex.h"
#include "backend/memfd/keys.h"
#include "backend/memfd/queue.h"
#include "base/wait.h"

/*
 * Nothing announces a death, so the waiters take turns to look for one. Between
 * them they wake about once in PATROL_NS, however many they are, and they spend
 * at most one part in PATROL_SHARE of the time looking.
 */
#define PATROL_NS (10 * PP_NS_PER_MS)
#define PATROL_SHARE 100
#define SLEEP_MAX_NS (2 * PP_NS_PER_S)

/* Results of attempt(), besides 0 and the errors of the ioctl. */
#define UNFINISHED (-EAGAIN) /* the search for a range goes on */
#define HELD_BACK (-EBUSY)

struct request {
	struct pp_memfd *m;
	struct pinpool_ioc_alloc *arg;
	struct pp_need need;
	struct pp_search search;
	struct pp_waiter *waiter; /* NULL until it first sleeps */
	bool swept; /* since it last slept */
};

static bool has_time(const struct request *r)
{
	return r->arg->deadline && pp_now() < r->arg->deadline &&
	       !pp_patience.signalled;
}

static int attempt(struct request *r)
{
	struct pp_control *ctl = r->m->ctl;
	struct pp_block *range = NULL, *buffer;
	int err;

	if (ctl->nr_buffers - pp_keys_count(ctl) >= PP_MAX_BUFFERS)
		return pp_table_full(PP_MAX_BUFFERS, "buffers in a pool",
				     "release some, or use several pools");
	if (r->need.span) {
		range = pp_space_find(ctl, &r->need, &r->search);
		if (pp_unlikely(!range) && !r->search.span &&
		    pp_segments_merge(ctl, &r->need))
			range = pp_space_find(ctl, &r->need, &r->search);
		if (!range)
			return r->search.span ? UNFINISHED : -ENOSPC;
		if (pp_unlikely(ctl->waiters.first) && has_time(r) &&
		    pp_queue_holds_back(ctl, r->waiter))
			return HELD_BACK;
	}
	err = pp_cells_reserve(r->m);
	if (err)
		return err;
	buffer = pp_space_take(ctl, range, &r->need);
	pp_set(ctl, buffer->length, r->arg->length);
	pp_add(ctl, ctl->nr_buffers, 1);
	return pp_buffer_hold(r->m, buffer, &r->arg->extent, &r->arg->layout);
}

static bool is_waiting(const struct request *r, int err)
{
	const struct pp_control *ctl = r->m->ctl;

	if (err != -ENOSPC || !r->arg->deadline)
		return err == HELD_BACK;
	/* A waiter sees a trim when it next wakes to look for the dead. */
	if ((r->arg->flags & PINPOOL_ALLOC_AT_MAX) &&
	    ctl->size < ctl->made.max_size)
		return false;
	return !(r->arg->flags & PINPOOL_ALLOC_TURN_ONLY);
}

static bool should_sweep(const struct request *r, int err)
{
	if (r->swept || err == HELD_BACK || !pp_may_blame_the_dead(err))
		return false;
	return !r->waiter || !is_waiting(r, err) || !has_time(r) ||
	       pp_now() >= r->m->ctl->next_patrol_ns;
}

static uint64_t thread_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * PP_NS_PER_S + time.tv_nsec;
}

/* Releases the pool's mutex. */
static int patrol(struct request *r)
{
	struct pp_control *ctl = r->m->ctl;
	uint64_t began = pp_now(), cost;
	int err;

	ctl->next_patrol_ns = began + PATROL_NS / 2;
	pp_control_unlock(ctl);
	r->swept = true;
	cost = thread_time();
	err = pp_members_sweep(r->m);
	cost = pp_min((thread_time() - cost) * PATROL_SHARE, SLEEP_MAX_NS / 4);
	ctl->next_patrol_ns = began + pp_max(cost, PATROL_NS / 2);
	return err;
}

/* Releases the pool's mutex. Returns 0 to try again, or a negative errno. */
static int sleep_in_queue(struct request *r)
{
	struct pp_control *ctl = r->m->ctl;
	uint64_t now = pp_now(), period, until;
	int err = r->waiter ? 0 : pp_cells_reserve(r->m);

	if (err) {
		pp_control_unlock(ctl);
		return err;
	}
	if (!r->waiter)
		r->waiter = pp_queue_join(ctl, r->m->self->member, &r->need);
	/* The room that it was woken for may serve another waiter. */
	ctl->changed |= r->waiter->woken;
	r->waiter->woken = false;

	/* A random part keeps waiters that came together from waking together. */
	period = pp_min(ctl->nr_waiters * PATROL_NS, SLEEP_MAX_NS);
	until = now + period - pp_scramble(ctl, now) % (period / 2);
	if (ctl->favoured) {
		until = pp_min(until, ctl->phase_end_ns);
		/* The unlock then ends a favour that has run out of time. */
		ctl->changed |= now >= ctl->phase_end_ns;
	}
	pp_control_unlock(ctl);

	r->swept = false;
	err = pp_futex_wait(&r->waiter->woken, false,
			    pp_min(until, r->arg->deadline));
	return err == -EINTR ? err : 0;
}

static int leave_queue(struct pp_memfd *m, uint64_t waiter)
{
	pp_queue_leave(m->ctl, pp_cell(m->ctl, waiter));
	return 0;
}

/* Handles the failure @err, and releases the mutex. Returns 0 to try again. */
static PP_COLD int prepare_retry(struct request *r, int err)
{
	struct pp_control *ctl = r->m->ctl;

	pp_rollback(ctl);
	if (err == UNFINISHED) {
		pp_control_yield(ctl);
		return 0;
	}
	if (should_sweep(r, err))
		return patrol(r);
	if (is_waiting(r, err) && has_time(r))
		return sleep_in_queue(r);
	pp_control_unlock(ctl);
	if (err == HELD_BACK)
		return 0;
	if (is_waiting(r, err))
		return pp_now() < r->arg->deadline ? -EINTR : -ETIMEDOUT;
	return err;
}

int pp_memfd_alloc(struct pp_memfd *m, void *arg)
{
	struct pinpool_ioc_alloc *alloc = arg;
	struct request r = { .m = m, .arg = alloc };
	struct pp_control *ctl = m->ctl;
	int err;

	if (pp_max(alloc->length, alloc->total) > ctl->made.max_size)
		return -EFBIG;
	r.need.span = pp_span(alloc->length);
	r.need.align = pp_max(alloc->align, PINPOOL_MIN_ALIGN);
	r.need.total = pp_max(r.need.span, alloc->total);

	while (!(err = pp_memfd_lock_member(m))) {
		err = attempt(&r);
		if (!err) {
			if (r.waiter)
				pp_queue_leave(ctl, r.waiter);
			pp_control_unlock(ctl);
			return 0;
		}
		err = prepare_retry(&r, err);
		if (err)
			break;
	}
	if (r.waiter)
		pp_memfd_finish(m, leave_queue, pp_index(ctl, r.waiter));
	return err;
}
