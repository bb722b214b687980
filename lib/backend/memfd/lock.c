// SPDX-License-Identifier: MIT
/* Taking and releasing a pool's mutex, and sleeping until the pool changes. */
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backend/memfd/tables.h"

/* Most holders are done sooner than a sleep and a wake-up would be. */
#define SPINS 200

/* An observer does not wait for ever for a holder that has been stopped. */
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
 * The sleep has a time-out even without a deadline: an unlock wakes one waiter,
 * and if that one is killed the others would never hear of it.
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

/* Commits, too. */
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
 * futex_waitv(2), of Linux 5.16, honours SA_RESTART as the module's waits do.
 * With the older call any signal handler ends a wait that has a time-out.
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
 * Unlocks, and sleeps until something changes, for a tick at the most.
 * Returns 0 or -EINTR, without the mutex.
 */
int pp_control_sleep(struct pp_control *ctl, uint64_t deadline)
{
	uint64_t until = pp_min(pp_now() + PP_TICK_NS, deadline);
	uint32_t seen = ctl->wakeups;

	ctl->sleepers = true;
	pp_control_unlock(ctl);
	return futex_wait(&ctl->wakeups, seen, until) == -EINTR ? -EINTR : 0;
}
