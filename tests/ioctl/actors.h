/* SPDX-License-Identifier: MIT */
/* Other processes and threads that take part in a test. */
#ifndef TESTS_IOCTL_ACTORS_H
#define TESTS_IOCTL_ACTORS_H

#include <pthread.h>
#include <stdatomic.h>

#include "calls.h"

/*
 * Forks, and returns true in the child, which must not return from the test.
 * Unlike child_start()'s, this child outlives its parent.
 */
bool in_child(struct child *child);
void tell(struct child *peer, __u64 value);
__u64 hear(struct child *peer);
/* For the child: tells @value, and lives until it is killed. */
_Noreturn void tell_and_stay(struct child *peer, __u64 value);

/* Returns once the thread sleeps in an ioctl. */
void await_ioctl(pid_t thread);

/* For another thread of the same process. */
void await_first_threads_end(void);

/* One ioctl on a thread of its own. */
struct pending {
	pthread_t thread;
	atomic_int tid;
	int fd;
	unsigned long command;
	void *arg;
	atomic_long result;
};

void start_call(struct pending *pending, int fd, unsigned long command,
		void *arg);
/* The same, and returns once that call waits. */
void start_wait(struct pending *pending, int fd, unsigned long command,
		void *arg);
long finish_call(struct pending *pending);
/* Sends the thread a signal that is handled, and returns the call's result. */
long interrupt_call(struct pending *pending);

/* Four processes each ask for @size at once, where there is room for one. */
void race_for(__u64 size, __u32 backing, long error);

#endif
