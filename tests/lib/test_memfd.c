// SPDX-License-Identifier: MIT
/* How a memfd pool is found, and what becomes of it when its processes end. */
#include <fcntl.h>
#include <pinpool.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pools.h"

#define SIZE (64 * KIB)

/* Makes a pool with a word in it, sends its invitation, and waits. */
static void host(struct child *parent, void *arg)
{
	struct pinpool_ticket ticket;
	struct pinpool *pool = create(OPTS(.size = SIZE));

	(void)arg;
	assert_int_equal(pinpool_invite(pool, 0, &ticket), 0);
	memcpy(pinpool_base(pool), "word", sizeof("word"));
	child_write(parent, &ticket, sizeof(ticket));
	child_await(parent);
}

static void start_host(struct child *child, struct pinpool_ticket *ticket)
{
	child_start(child, host, NULL);
	child_read(child, ticket, sizeof(*ticket));
}

static void join_and_wait(struct child *parent, void *ticket)
{
	assert_non_null(pinpool_join(ticket, NULL));
	child_step(parent);
	child_await(parent);
}

static void a_pool_can_be_joined_after_its_creator_has_gone(void **state)
{
	struct pinpool_ticket ticket;
	struct child creator, member;
	struct pinpool *pool;

	(void)state;
	start_host(&creator, &ticket);
	child_start(&member, join_and_wait, &ticket);
	child_await(&member);
	child_kill(&creator);

	pool = pinpool_join(&ticket, NULL);
	assert_non_null(pool);
	assert_string_equal(pinpool_base(pool), "word");
	assert_int_equal(stats_of(pool).members, 2);
	pinpool_close(pool);
	child_kill(&member);
}

/* Returns how many of the process's descriptors are of a pool's memfd. */
static int watch_pool_files(int watcher, pid_t pid)
{
	char path[64], link[64];
	int fd, count = 0;

	for (fd = 0; fd < 64; fd++) {
		snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
		memset(link, 0, sizeof(link));
		if (readlink(path, link, sizeof(link) - 1) < 0)
			continue;
		assert_null(strstr(link, "/dev/shm"));
		if (strstr(link, "/memfd:pinpool-") != link)
			continue;
		assert_return_code(inotify_add_watch(watcher, path,
						     IN_DELETE_SELF),
				   errno);
		count++;
	}
	return count;
}

/* The kernel ends a watch when it destroys the file. */
static int watches_left(int watcher)
{
	char line[256];
	int count = 0;
	FILE *info;

	snprintf(line, sizeof(line), "/proc/self/fdinfo/%d", watcher);
	info = fopen(line, "re");
	assert_non_null(info);
	while (fgets(line, sizeof(line), info))
		count += strstr(line, "inotify wd:") == line;
	fclose(info);
	return count;
}

static void a_pool_is_two_memfds_that_go_with_its_last_process(void **state)
{
	int watcher = inotify_init1(IN_CLOEXEC);
	struct pinpool_ticket ticket;
	struct child creator, member;

	(void)state;
	start_host(&creator, &ticket);
	child_start(&member, join_and_wait, &ticket);
	child_await(&member);
	assert_int_equal(watch_pool_files(watcher, creator.pid), 2);
	child_kill(&creator);
	assert_int_equal(watches_left(watcher), 2);
	child_kill(&member);
	eventually(!watches_left(watcher));
	close(watcher);

	assert_null(pinpool_join(&ticket, NULL));
	assert_int_equal(errno, ESTALE);
}

static void hold_all_and_fork(struct child *parent, void *pool)
{
	assert_non_null(pinpool_alloc(pool, SIZE));
	/* Without the fork handlers, so that the library cannot help. */
	if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) {
		child_step(parent);
		pause();
	}
	_exit(read(parent->fd, &(char){ 0 }, 1) < 0);
}

static void a_child_does_not_keep_its_dead_parents_buffers(void **state)
{
	struct pinpool *pool = create(OPTS(.size = SIZE));
	struct child holder;

	(void)state;
	child_start(&holder, hold_all_and_fork, pool);
	child_await(&holder);
	assert_int_equal(stats_of(pool).used, SIZE);
	kill(holder.pid, SIGKILL);
	assert_int_equal(waitpid(holder.pid, NULL, 0), holder.pid);
	assert_int_equal(stats_of(pool).used, 0);
	close(holder.fd);
	pinpool_close(pool);
}

static void host_undumpable(struct child *parent, void *arg)
{
	become_tester();
	prctl(PR_SET_DUMPABLE, 0);
	host(parent, arg);
}

static void be_refused(struct child *parent, void *ticket)
{
	(void)parent;
	become_tester();
	assert_null(pinpool_join(ticket, NULL));
	assert_int_equal(errno, EACCES);
	assert_non_null(strstr(pinpool_last_error(), "not dumpable"));
}

static void a_pool_that_is_out_of_reach_is_not_called_gone(void **state)
{
	struct pinpool_ticket ticket;
	struct child creator;

	(void)state;
	child_start(&creator, host_undumpable, NULL);
	child_read(&creator, &ticket, sizeof(ticket));
	run_in_child(be_refused, &ticket);
	child_kill(&creator);
}

static void create_past_the_file_size_limit(struct child *parent, void *arg)
{
	(void)parent;
	(void)arg;
	assert_return_code(setrlimit(RLIMIT_FSIZE,
				     &(struct rlimit){ MIB, MIB }),
			   errno);
	assert_refused(pinpool_create(OPTS(.size = 4 * MIB)), EFBIG, "4 MiB");
}

static void the_file_size_limit_is_an_error_and_not_a_signal(void **state)
{
	(void)state;
	run_in_child(create_past_the_file_size_limit, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_pool_can_be_joined_after_its_creator_has_gone),
		cmocka_unit_test(
			a_pool_is_two_memfds_that_go_with_its_last_process),
		cmocka_unit_test(
			a_child_does_not_keep_its_dead_parents_buffers),
		cmocka_unit_test(
			a_pool_that_is_out_of_reach_is_not_called_gone),
		cmocka_unit_test(
			the_file_size_limit_is_an_error_and_not_a_signal),
	};

	setenv("PINPOOL_BACKEND", "memfd", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
