// SPDX-License-Identifier: MIT
/* The control file's mapping, its mutex, its undo log and its sleepers. */
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "internal.h"

/* Most holders are done sooner than a sleep and a wake-up would be. */
#define SPINS 200

/* The file starts short and grows into the mapping, which never moves. */
struct pp_control *pp_control_map(int fd)
{
	void *map = mmap(NULL, PP_CONTROL_MAX, PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_NORESERVE, fd, 0);

	if (map == MAP_FAILED)
		return NULL;
	madvise(map, PP_CONTROL_MAX, MADV_DONTDUMP);
	madvise(map, PP_CONTROL_MAX, MADV_NOHUGEPAGE);
	return map;
}

void pp_control_unmap(struct pp_control *ctl)
{
	munmap(ctl, PP_CONTROL_MAX);
}

int pp_control_init(struct pp_control *ctl, int fd)
{
	uint64_t length = pp_round_up(sizeof(*ctl), getpagesize());
	pthread_mutexattr_t attr;
	int err;

	err = pp_file_resize(fd, length);
	if (err)
		return err;
	ctl->cells_used = PP_FIRST_CELL;
	ctl->cells_backed = length / PP_CELL_SIZE;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	err = pthread_mutex_init(&ctl->mutex, &attr);
	pthread_mutexattr_destroy(&attr);
	return -err;
}

/* An entry is dropped only once it is applied, so this can be killed too. */
void pp_rollback(struct pp_control *ctl)
{
	while (ctl->nr_undo) {
		const struct pp_undo *undo = &ctl->undo[ctl->nr_undo - 1];
		void *field = (char *)ctl + undo->offset;

		if (undo->width == sizeof(uint32_t))
			*(uint32_t *)field = undo->value;
		else
			*(uint64_t *)field = undo->value;
		pp_barrier();
		ctl->nr_undo--;
		pp_barrier();
	}
}

static struct timespec to_timespec(uint64_t ns)
{
	return (struct timespec){ .tv_sec = (time_t)(ns / PP_NS_PER_S),
				  .tv_nsec = (long)(ns % PP_NS_PER_S) };
}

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
		until = to_timespec(until.tv_sec * PP_NS_PER_S + until.tv_nsec +
				    PP_TICK_NS);
		err = pthread_mutex_timedlock(&ctl->mutex, &until);
		if (err == ETIMEDOUT)
			err = EBUSY;
	}
	return err;
}

int pp_control_lock(struct pp_control *ctl, uint64_t deadline)
{
	int err = pthread_mutex_trylock(&ctl->mutex);

	if (err == EBUSY)
		err = lock_contended(ctl, deadline);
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
	struct timespec time = to_timespec(until);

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
