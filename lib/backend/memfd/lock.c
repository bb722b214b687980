// SPDX-License-Identifier: MIT
/*
 * Taking and releasing a pool's mutex.
 *
 * Its holder can be stopped, so a waiter has to notice signals and deadlines,
 * which pthread_mutex_timedlock() does not allow. A waiter therefore sleeps on
 * the mutex's futex word itself. Linux defines that word for a robust mutex: the
 * holder's thread id, and FUTEX_WAITERS if the unlock must wake somebody.
 */
#include <linux/futex.h>
#include <time.h>

#include "backend/memfd/futex.h"
#include "backend/memfd/proc.h"
#include "backend/memfd/queue.h"
#include "backend/memfd/visitor.h"
#include "base/wait.h"

/*
 * Spin first: most holders finish in less time than a sleep and wake-up take.
 */
#define SPINS 200

/*
 * A thread has met a crowd when it finds the mutex taken CROWD_COLLISIONS times
 * in a row, each within CROWD_NS of the last. It then sleeps for ASIDE_NS.
 */
#define CROWD_COLLISIONS 3
#define CROWD_NS 4000
#define ASIDE_NS 400000

/* An observer gives up after this long, in case the holder has been stopped. */
#define OBSERVER_TIMEOUT_MS 2000

/* How long, and how often, to sleep while a woken waiter takes the mutex. */
#define HANDOVER_NS 50000
#define HANDOVER_TRIES 10

static _Thread_local unsigned int collisions;
static _Thread_local uint64_t last_collision;

static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

static bool is_held(struct pp_control *ctl)
{
	return *pp_mutex_word(ctl) & FUTEX_TID_MASK;
}

static int trylock(struct pp_memfd *m)
{
	return m->self->token ? pp_visitor_trylock(m) :
				pthread_mutex_trylock(&m->ctl->mutex);
}

/*
 * Sleeps once for the mutex. Returns 0, or a negative errno to give up.
 *
 * The sleep has a timeout even when there is no deadline. An unlock wakes only
 * one waiter, and if that one is killed or stopped, nothing wakes the others.
 */
static int await_holder(struct pp_memfd *m, struct pp_wait *wait)
{
	struct pp_control *ctl = m->ctl;
	uint32_t word = *pp_mutex_word(ctl);
	bool visible = ctl->holder_namespace == m->pid_namespace;
	uint32_t holder = word & PP_VISITOR ? ctl->visitor_pid :
					      word & FUTEX_TID_MASK;
	int err;

	if (!(word & FUTEX_TID_MASK) || pp_visitor_evict(m, word))
		return 0;
	wait->doing = "holds the pool's mutex";
	wait->pid = visible ? (pid_t)holder : 0;
	wait->progress = ctl->turns;
	err = pp_wait_more(wait);
	if (!err &&
	    atomic_compare_exchange_strong(pp_mutex_word(ctl), &word,
					   word | FUTEX_WAITERS) &&
	    pp_futex_wait(pp_mutex_word(ctl), word | FUTEX_WAITERS,
			  wait->until) == -EINTR)
		pp_wait_signalled(wait);
	return err;
}

/*
 * A child that could not take the mutex during fork() relies on this member's
 * references until it has its own. This member must change nothing until then.
 */
static int await_heirs(struct pp_memfd *m, struct pp_wait *wait)
{
	struct pp_control *ctl = m->ctl;
	uint32_t heirs = ctl->heirs;
	int err = 0;

	while (!err && m->self->id && pp_member_has_heir(m)) {
		if (is_held(ctl)) {
			err = await_holder(m, wait);
			continue;
		}
		wait->doing = "is taking over the buffers that it inherited";
		wait->pid = (pid_t)ctl->last_heir;
		err = pp_wait_poll(wait);
	}
	if (!err)
		m->self->heirs_seen = heirs;
	return err;
}

/*
 * Each change of holder moves the tables to another CPU's cache, which takes
 * longer than several calls do. So threads that call without pause get more done
 * in long turns, while all but one of them sleep. A thread that does a few
 * microseconds of other work between its calls never sleeps here.
 */
static void avoid_crowd(struct pp_wait *wait)
{
	atomic_uint unchanging = 0;
	uint64_t now = pp_now();

	collisions = now - last_collision < CROWD_NS ? collisions + 1 : 1;
	last_collision = now;
	if (collisions >= CROWD_COLLISIONS &&
	    pp_futex_wait(&unchanging, 0, now + ASIDE_NS) == -EINTR)
		pp_wait_signalled(wait);
}

/* Returns 0 or EOWNERDEAD with the mutex, or a negative errno without it. */
static PP_COLD int lock_slowly(struct pp_memfd *m)
{
	struct pp_control *ctl = m->ctl;
	struct pp_wait wait = { 0 };
	int spins = 0, err = 0;

	avoid_crowd(&wait);
	if (ctl->heirs != m->self->heirs_seen)
		err = await_heirs(m, &wait);
	while (!err && (err = trylock(m)) == EBUSY) {
		/* Only read, since a failed attempt slows the holder down. */
		do
			relax();
		while (++spins <= SPINS && is_held(ctl));
		err = spins > SPINS ? await_holder(m, &wait) : 0;
	}
	if (err && err != EOWNERDEAD)
		return err < 0 ? err : -err;
	/* The unlock that woke this thread cleared the bit for the others too. */
	if (wait.began)
		*pp_mutex_word(ctl) |= FUTEX_WAITERS;
	return err;
}

static PP_COLD int lock_as_observer(struct pp_memfd *m)
{
	struct pp_patience outer = pp_patience_begin(OBSERVER_TIMEOUT_MS);
	int err = lock_slowly(m);

	pp_patience = outer;
	return err == -ETIMEDOUT ? -EBUSY : err;
}

/*
 * Takes the pool's mutex, waiting as pp_patience allows, or with @hurried as in
 * pp_hurried(). If its last holder died, this rolls back that holder's
 * unfinished step. Returns 0, or a negative errno without the mutex. All but
 * deferred.c call pp_memfd_lock() instead.
 */
int pp_control_lock(struct pp_memfd *m, bool hurried)
{
	struct pp_control *ctl = m->ctl;
	int err = EBUSY;

	if (ctl->heirs == m->self->heirs_seen)
		err = trylock(m);
	if (pp_unlikely(err && err != EOWNERDEAD)) {
		if (m->observer)
			err = lock_as_observer(m);
		else if (hurried)
			err = pp_hurried(lock_slowly(m));
		else
			err = lock_slowly(m);
		if (err < 0)
			return err;
	}
	atomic_store_explicit(&ctl->holder_namespace, m->pid_namespace,
			      memory_order_relaxed);
	atomic_store_explicit(&ctl->turns, ctl->turns + 1,
			      memory_order_relaxed);
	if (pp_unlikely(err)) {
		if (!m->self->token)
			pthread_mutex_consistent(&ctl->mutex);
		pp_rollback(ctl);
		pp_buffer_settle(ctl);
	}
	return 0;
}

/* Commits, wakes the waiters that can now be served, and unlocks. */
void pp_control_unlock(struct pp_control *ctl)
{
	pp_buffer_settle(ctl);
	if (pp_unlikely(ctl->changed && ctl->waiters.first))
		pp_queue_wake(ctl);
	ctl->changed = false;
	if (atomic_load_explicit(pp_mutex_word(ctl), memory_order_relaxed) &
	    PP_VISITOR)
		pp_visitor_unlock(ctl);
	else
		pthread_mutex_unlock(&ctl->mutex);
}

/*
 * Unlocks between two slices of a long job. The mutex is not fair, so if others
 * wait for it, this gives one of them time to take it.
 */
void pp_control_yield(struct pp_control *ctl)
{
	const struct timespec pause = { .tv_nsec = HANDOVER_NS };
	bool wanted = *pp_mutex_word(ctl) & FUTEX_WAITERS;
	uint32_t turns = ctl->turns;
	int tries = 0;

	pp_control_unlock(ctl);
	while (wanted && ctl->turns == turns && tries++ < HANDOVER_TRIES)
		nanosleep(&pause, NULL);
}
