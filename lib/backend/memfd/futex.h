/* SPDX-License-Identifier: MIT */
/* Sleeping on a word of the control file. */
#ifndef PP_MEMFD_FUTEX_H
#define PP_MEMFD_FUTEX_H

#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

/*
 * Sleeps while *@word equals @value, until the monotonic time @until. It
 * prefers futex_waitv(2), from Linux 5.16, which honours SA_RESTART as the
 * module's waits do. A futex(2) wait with a timeout fails with EINTR after any
 * signal handler.
 */
static inline int pp_futex_wait(_Atomic uint32_t *word, uint32_t value,
				uint64_t until)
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
 * Returns whether a thread was asleep on @word. One that is stopped, frozen or
 * dead is not.
 */
static inline bool pp_futex_wake(_Atomic uint32_t *word)
{
	return syscall(SYS_futex, word, FUTEX_WAKE, 1, NULL, NULL, 0) > 0;
}

#endif /* PP_MEMFD_FUTEX_H */
