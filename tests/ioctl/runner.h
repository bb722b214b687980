/* SPDX-License-Identifier: MIT */
/*
 * The runner of the module's tests. Each test runs in a process of its own,
 * as an ordinary user with 8 MiB of RLIMIT_MEMLOCK, so it need not clean up.
 * It passes only if the module's counters then return to where they began.
 * Assertions work in any of its threads and children.
 */
#ifndef TESTS_IOCTL_RUNNER_H
#define TESTS_IOCTL_RUNNER_H

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/pinpool.h>

#include "testing.h"

#define NS_PER_MS 1000000ULL

void add_test(const char *name, void (*body)(void));

#define TEST(name)                                                \
	static void name(void);                                   \
	__attribute__((constructor)) static void add_##name(void) \
	{                                                         \
		add_test(#name, name);                            \
	}                                                         \
	static void name(void)

_Noreturn void skip_test(const char *reason);

long expect_at(long got, long want, const char *text, const char *file,
	       int line);
long ok_at(long got, const char *text, const char *file, int line);

/* These two take numbers, of which the negative ones are errors. */
#define expect(got, want) expect_at(got, want, #got, __FILE__, __LINE__)
#define ok(got) ok_at(got, #got, __FILE__, __LINE__)

/* Turns a result of the C library into such a number. */
static inline long sys(long result)
{
	return result < 0 ? -errno : result;
}

__u64 monotonic_ns(void);

static inline __u64 in_ms(__u64 ms)
{
	return monotonic_ns() + ms * NS_PER_MS;
}

#endif
