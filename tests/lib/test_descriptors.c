// SPDX-License-Identifier: MIT
/*
 * A program that closes descriptors that it did not open, as a daemon does, and
 * then reuses their numbers. Each test runs in a child for each way to do that.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "names.h"
#include "pools.h"

#define SIZE (64 * KIB)
#define FIRST (STDERR_FILENO + 1)
#define END 32 /* the library's descriptors in these tests lie below this */

#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#define UNSHARE (1U << 1)

enum way {
	LOOP,
	RANGE,
	UNSHARED_RANGE,
	DUP2_FILE,
	DUP2_EPOLL,
	WAYS
};

static enum way way;
static struct stat programs; /* the file that has taken the numbers over */

static void close_all(void)
{
	int fd;

	if (way == RANGE || way == UNSHARED_RANGE)
		assert_return_code(syscall(SYS_close_range, FIRST, END - 1,
					   way == RANGE ? 0 : UNSHARE),
				   errno);
	for (fd = FIRST; way == LOOP && fd < END; fd++)
		close(fd);
}

/* Gives every number to a file of the program's own. */
static void take_over(struct child *parent)
{
	int fd, file;

	parent->fd = fcntl(parent->fd, F_DUPFD_CLOEXEC, 2 * END);
	close_all();
	file = way == DUP2_EPOLL ? epoll_create1(0) : memfd_create("log", 0);
	assert_return_code(fstat(file, &programs), errno);
	for (fd = FIRST; fd < END; fd++)
		assert_int_equal(dup2(file, fd), fd);
}

static void assert_untouched(struct child *parent UNUSED, void *arg UNUSED)
{
	struct stat st;
	int fd;

	for (fd = FIRST; fd < END; fd++) {
		assert_return_code(fstat(fd, &st), errno);
		assert_int_equal(st.st_ino, programs.st_ino);
		assert_int_equal(st.st_size, 0);
	}
}

static void hold_and_go_on(struct child *parent, void *pool)
{
	struct pinpool_buf *held = filled(pool, SIZE, 'm');

	take_over(parent);
	child_step(parent);
	child_await(parent);
	assert_true(is_all(held, 'm'));

	pinpool_release(held);
	assert_ok(pinpool_grow(pool, 2 * SIZE));
	send_to(parent, filled(pool, SIZE, 's'), 0, 0);
	child_await(parent);
	pinpool_close(pool);
	pinpool_flush();
	assert_untouched(NULL, NULL);
	child_step(parent);
	child_await(parent);
}

static void a_member_keeps_its_buffers_and_goes_on_working(void **state UNUSED)
{
	struct pinpool_buf *buf;
	struct pinpool *pool;
	struct child daemon;

	for (way = 0; way < WAYS; way++) {
		pool = create(OPTS(.size = SIZE, .max_size = 2 * SIZE));
		child_start(&daemon, hold_and_go_on, pool);
		child_await(&daemon);
		assert_int_equal(stats_of(pool).used, SIZE);
		child_step(&daemon);

		buf = claim_from(&daemon);
		assert_true(is_all(buf, 's'));
		assert_int_equal(stats_of(pool).used, SIZE);
		child_step(&daemon);
		child_await(&daemon);
		assert_int_equal(stats_of(pool).members, 1);
		child_step(&daemon);
		child_finish(&daemon);
		pinpool_release(buf);
		pinpool_close(pool);
	}
}

static void close_before_first_use(struct child *parent, void *pool)
{
	take_over(parent);
	assert_int_equal(stats_of(pool).members, 2);
	pinpool_release(alloc(pool, SIZE));
	pinpool_close(pool);
	assert_untouched(NULL, NULL);
}

static void a_child_that_closes_what_it_inherited_still_joins(
	void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = SIZE));

	for (way = 0; way < WAYS; way++)
		run_in_child(close_before_first_use, pool);
	pinpool_close(pool);
}

/* The second pool gets the numbers that the first one had. */
static void make_another_pool(struct child *parent, void *first)
{
	struct pinpool_buf *old = filled(first, SIZE, '1'), *new;
	struct pinpool *second;

	parent->fd = fcntl(parent->fd, F_DUPFD_CLOEXEC, 2 * END);
	close_all();
	do
		second = create(OPTS(.size = SIZE));
	while (count_fds() < END / 2);
	new = filled(second, SIZE, '2');
	assert_int_not_equal(stats_of(first).id, stats_of(second).id);
	pinpool_release(old);
	assert_int_equal(stats_of(first).used, 0);
	pinpool_close(first);
	assert_int_equal(stats_of(second).used, SIZE);
	assert_true(is_all(new, '2'));
}

static void join_again(struct child *parent, void *arg UNUSED)
{
	struct pinpool_ticket ticket = read_ticket(parent);
	struct pinpool *reader, *writer;
	unsigned int fds;

	reader = must(pinpool_join(&ticket, OPTS(.flags = PINPOOL_READ_ONLY)));
	parent->fd = fcntl(parent->fd, F_DUPFD_CLOEXEC, 2 * END);
	close_all();
	writer = join(&ticket);
	fds = count_fds();
	pinpool_close(reader);
	assert_int_equal(count_fds(), fds);
	assert_ok(pinpool_grow(writer, 2 * SIZE));
}

static void numbers_that_the_library_reuses_are_not_mixed_up(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = SIZE, .max_size = MIB));
	struct child daemon;

	way = LOOP;
	run_in_child(make_another_pool, pool);
	child_start(&daemon, join_again, NULL);
	invite(&daemon, pool, 0);
	child_finish(&daemon);
	pinpool_close(pool);
}

static void be_the_only_member(struct child *parent, void *arg UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = SIZE, .max_size = MIB));
	struct pinpool_buf *held = filled(pool, SIZE / 2, 'm');

	take_over(parent);
	filled(pool, SIZE / 2, 'n');
	if (on_module())
		assert_ok(pinpool_grow(pool, 2 * SIZE));
	else
		assert_fails(pinpool_grow(pool, 2 * SIZE), ENOTCONN,
			     "has closed the pool's descriptors");
	assert_true(is_all(held, 'm'));
	assert_untouched(NULL, NULL);
}

static void a_sole_member_keeps_its_pool(void **state UNUSED)
{
	for (way = 0; way < WAYS; way++)
		run_in_child(be_the_only_member, NULL);
}

static void hold_a_copy(struct child *parent, void *arg UNUSED)
{
	struct pinpool_buf *copy = must(load_with(names_path("file"), 0));

	take_over(parent);
	assert_pattern(copy, SIZE, 1);
	pinpool_release(copy);
	copy = must(load_with(names_path("file"), 0));
	assert_pattern(copy, SIZE, 1);
	pinpool_release(copy);
	assert_untouched(NULL, NULL);
}

static void a_copy_of_a_file_stays_readable(void **state UNUSED)
{
	write_pattern(names_path("file"), SIZE, 1);
	for (way = 0; way < WAYS; way++)
		run_in_child(hold_a_copy, NULL);
}

static void subscribe_and_lock(struct child *parent, void *pool)
{
	struct pollfd events = { .events = POLLIN };

	must(pinpool_subscribe(pool));
	must(pinpool_lock(pool, 0, 0, NULL));
	take_over(parent);
	child_step(parent);
	child_await(parent);
	events.fd = must(pinpool_subscribe(pool));
	assert_true(events.fd >= END);
	assert_int_equal(poll(&events, 1, 0), 1);
	assert_ok(pinpool_unlock(pool, 0));
}

static void come_and_go(struct child *parent UNUSED, void *pool)
{
	assert_fails(pinpool_lock(pool, 0, 0, NULL), EBUSY, "");
}

static void a_member_keeps_its_locks_and_events(void **state UNUSED)
{
	struct pinpool *pool;
	struct child daemon;

	skip_without_module();
	pool = create(OPTS(.size = SIZE));
	for (way = 0; way < WAYS; way++) {
		child_start(&daemon, subscribe_and_lock, pool);
		child_await(&daemon);
		run_in_child(come_and_go, pool);
		child_step(&daemon);
		child_finish(&daemon);
	}
	pinpool_close(pool);
}

static void ask(struct child *parent UNUSED, void *arg UNUSED)
{
	assert_fails(pinpool_call("daemon", NULL, 0, PATIENCE_MS, NULL),
		     ECONNRESET, "before it replied");
}

static void serve(struct child *parent, void *arg UNUSED)
{
	struct pinpool_server *server = must(pinpool_serve("daemon", 0)), *next;
	struct pinpool_request *request;

	child_step(parent);
	request = must(pinpool_receive(server, PATIENCE_MS, NULL));
	take_over(parent);
	run_in_child(assert_untouched, NULL);
	assert_fails(pinpool_reply(request, NULL), EBADF, "reply");
	assert_refused(pinpool_receive(server, 0, NULL), EBADF, "has closed");
	assert_fails(pinpool_server_fd(server), EBADF, "has closed");

	/* The name is free, and the old server must leave the new one alone. */
	next = must(pinpool_serve("daemon", 0));
	pinpool_server_close(server);
	assert_int_equal(names_count("daemon.sock"), 2);
	assert_refused(pinpool_serve("daemon", 0), EADDRINUSE, "running");
	pinpool_server_close(next);
	assert_untouched(NULL, NULL);
}

static void a_server_says_so_and_harms_no_file(void **state UNUSED)
{
	struct child daemon;

	for (way = 0; way < WAYS; way++) {
#ifdef __SANITIZE_THREAD__
		/* TSan's own thread would keep the old table, and so the name. */
		if (way == UNSHARED_RANGE)
			continue;
#endif
		child_start(&daemon, serve, NULL);
		child_await(&daemon);
		run_in_child(ask, NULL);
		child_finish(&daemon);
	}
}

static void start_without_streams(struct child *parent UNUSED, void *arg UNUSED)
{
	close(STDIN_FILENO);
	create(OPTS(.size = SIZE));
	must(pinpool_serve("daemon", 0));
	assert_int_equal(fcntl(STDIN_FILENO, F_GETFD), -1);
}

static void nothing_is_kept_under_a_standard_streams_number(void **state UNUSED)
{
	run_in_child(start_without_streams, NULL);
}

static void a_child_that_skipped_the_fork_handlers_is_refused(
	void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = SIZE));
	pid_t pid = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	int status;

	if (!pid)
		_exit(pinpool_alloc(pool, 1) ? 0 : errno);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, ENOTCONN << 8);
	pinpool_close(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		names_test(a_member_keeps_its_buffers_and_goes_on_working),
		names_test(a_child_that_closes_what_it_inherited_still_joins),
		names_test(numbers_that_the_library_reuses_are_not_mixed_up),
		names_test(a_sole_member_keeps_its_pool),
		names_test(a_copy_of_a_file_stays_readable),
		names_test(a_member_keeps_its_locks_and_events),
		names_test(a_server_says_so_and_harms_no_file),
		names_test(nothing_is_kept_under_a_standard_streams_number),
		names_test(a_child_that_skipped_the_fork_handlers_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
