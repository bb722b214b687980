/* SPDX-License-Identifier: MIT */
/*
 * Helpers for every cmocka program. They do not use the library, and fail the
 * running test when they cannot do their job.
 */
#ifndef TESTS_TESTING_H
#define TESTS_TESTING_H

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <unistd.h>

#include <cmocka.h>

#define KIB (1ULL << 10)
#define MIB (1ULL << 20)
#define GIB (1ULL << 30)
#define PAGE ((unsigned long long)getpagesize())
#ifndef ARRAY_SIZE
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#endif

#ifndef UNUSED
#define UNUSED __attribute__((unused))
#endif

/* How long anything may take on a loaded, emulated machine. */
#define PATIENCE_MS 180000

#define skip_because(reason)                   \
	do {                                   \
		print_message("%s\n", reason); \
		skip();                        \
	} while (0)

uint64_t now_ms(void);

/* Sleeps a little, or returns false if PATIENCE_MS have passed since @start. */
bool keep_polling(uint64_t start);

/* Polls until @condition holds, and fails the test if it never does. */
#define eventually(condition)                                           \
	do {                                                            \
		uint64_t polling_since = now_ms();                      \
                                                                        \
		while (!(condition))                                    \
			if (!keep_polling(polling_since))               \
				fail_msg("never true: %s", #condition); \
	} while (0)

/* child.c */

/* One end of a link between a parent and its child; @pid is the other end. */
struct child {
	pid_t pid;
	int fd;
};

/*
 * Forks a child that runs @run and exits with 0. It can use cmocka's assertions,
 * which abort it. It is killed when the thread that started it ends.
 */
void child_start(struct child *child,
		 void (*run)(struct child *parent, void *arg), void *arg);

/* These work from either end. A step is one byte, to keep the two in order. */
void child_write(struct child *peer, const void *data, size_t size);
void child_read(struct child *peer, void *data, size_t size);
void child_step(struct child *peer);
void child_await(struct child *peer);

/* These reap it: its wait status; it must exit with 0; SIGKILL. */
int child_wait(struct child *child);
void child_finish(struct child *child);
void child_kill(struct child *child);

/* Starts a child and finishes it. */
void run_in_child(void (*run)(struct child *parent, void *arg), void *arg);

/* Waits until the main thread of @pid sleeps. */
void await_sleep(pid_t pid);

/* user.c */

#define TESTER_UID 61000

/*
 * Root becomes @uid, in the group pinpool if there is one, for good. Anybody's
 * RLIMIT_MEMLOCK drops to 8 MiB.
 */
void become_user(uid_t uid);
void become_tester(void);

/* Whether this is the test VM, where a test may change the system's settings. */
bool in_vm(void);

/* proc.c: paths are given as for printf, and sizes are in bytes. */

uint64_t read_number(const char *fmt, ...)
	__attribute__((format(printf, 1, 2)));
void write_text(const char *text, const char *fmt, ...)
	__attribute__((format(printf, 2, 3)));
void write_number(uint64_t value, const char *fmt, ...)
	__attribute__((format(printf, 2, 3)));

/* The number after @key, which has no colon, on a line of the file. */
uint64_t file_field(const char *path, const char *key);
uint64_t meminfo(const char *key);

/* The sum of @key over this process's mappings that overlap the range. */
uint64_t smaps(const void *start, size_t length, const char *key);

unsigned int count_fds(void);
unsigned int count_threads(void);

/* The page faults of the calling thread so far. */
uint64_t count_faults(void);

/* cgroup.c: only for root in the VM. */

struct test_cgroup {
	char dir[64];
};

/* A cgroup with that memory.max and no swap. */
void cgroup_create(struct test_cgroup *cgroup, uint64_t memory_max);
void cgroup_enter(const struct test_cgroup *cgroup);

/* Fails the test if the OOM killer has struck in it. */
void cgroup_remove(const struct test_cgroup *cgroup);

#endif /* TESTS_TESTING_H */
