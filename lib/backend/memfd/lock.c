// SPDX-License-Identifier: MIT
/* Taking and releasing a pool's mutex, and sleeping until the pool changes. */
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backend/memfd/tables.h"

/*
 * Spin first: most holders finish in less time than a sleep and wake-up take.
 */
#define SPINS 200

/* An observer gives up after this long, in case the holder has been stopped. */
#define OBSERVER_PATIENCE_NS (2 * PP_NS_PER_S)

static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/*
 * Waits for the pool's mutex until @deadline. Returns a pthread error number,
 * which is EBUSY if the deadline passed.
 *
 * Each sleep has a timeout even when there is no deadline. An unlock wakes only
 * one waiter, and if that waiter is killed, nothing would wake the others.
 */
static int lock_contended(struct pp_control *ctl, uint64_t deadline)
{
	struct timespec until;
	int spins, err = EBUSY;

	for (spins = 0; spins < SPINS && err == EBUSY; spins++) {
		relax();
		err = pthread_mutex_trylock(&ctl->mutex);
	}
	while (err == EBUSY && pp_now() < deadline) {
		clock_gettime(CLOCK_REALTIME, &until);
		until = pp_timespec(until.tv_sec * PP_NS_PER_S + until.tv_nsec +
				    PP_TICK_NS);
		err = pthread_mutex_timedlock(&ctl->mutex, &until);
		if (err == ETIMEDOUT)
			err = EBUSY;
	}
	return err;
}

/*
 * Takes the pool's mutex. If its last holder died, this rolls back that
 * holder's unfinished step. Returns 0, or a negative errno without the mutex.
 */
int pp_memfd_lock(struct pp_memfd *m)
{
	struct pp_control *ctl = m->ctl;
	int err = pthread_mutex_trylock(&ctl->mutex);

	if (err == EBUSY)
		err = lock_contended(ctl,
				     m->observer ?
					     pp_now() + OBSERVER_PATIENCE_NS :
					     PINPOOL_NO_DEADLINE);
	if (err != EOWNERDEAD)
		return -err;

	pthread_mutex_consistent(&ctl->mutex);
	pp_rollback(ctl);
	pp_buffer_settle(ctl);
	return 0;
}

/*
 * Commits, unlocks the pool's mutex, and wakes any sleepers if the pool
 * changed.
 */
void pp_control_unlock(struct pp_control *ctl)
{
	bool wake;

	pp_buffer_settle(ctl);
	wake = ctl->changed && ctl->sleepers;
	ctl->changed = false;
	if (wake) {
		ctl->sleepers = false;
		ctl->wakeups++;
	}
	pthread_mutex_unlock(&ctl->mutex);
	if (wake)
		syscall(SYS_futex, &ctl->wakeups, FUTEX_WAKE, INT_MAX, NULL,
			NULL, 0);
}

/*
 * Sleeps while *@word equals @value, until the monotonic time @until. It
 * prefers futex_waitv(2), from Linux 5.16, which honours SA_RESTART as the
 * module's waits do. A futex(2) wait with a timeout fails with EINTR after any
 * signal handler.
 */
static int futex_wait(_Atomic uint32_t *word, uint32_t value, uint64_t until)
{
	struct timespec time = pp_timespec(until);

#if defined(SYS_futex_waitv) && defined(FUTEX_32) && defined(__LP64__)
	struct futex_waitv waiter = {
		.val = value,
		.uaddr = (uintptr_t)word,
		.flags = FUTEX_32,
	};

	if (syscall(SYS_futex_waitv, &waiter, 1, 0, &time, CLOCK_MONOTONIC) >=
	    0)
		return 0;
	if (errno != ENOSYS && errno != EPERM)
		return -errno;
#endif
	if (syscall(SYS_futex, word, FUTEX_WAIT_BITSET, value, &time, NULL,
		    FUTEX_BITSET_MATCH_ANY))
		return -errno;
	return 0;
}

/*
 * Unlocks the pool's mutex, and sleeps until the pool changes, @deadline passes
 * or PP_TICK_NS has elapsed. Returns 0 or -EINTR, and does not retake the
 * mutex.
 */
int pp_control_sleep(struct pp_control *ctl, uint64_t deadline)
{
	uint64_t until = pp_min(pp_now() + PP_TICK_NS, deadline);
	uint32_t seen = ctl->wakeups;

	ctl->sleepers = true;
	pp_control_unlock(ctl);
	return futex_wait(&ctl->wakeups, seen, until) == -EINTR ? -EINTR : 0;
}
