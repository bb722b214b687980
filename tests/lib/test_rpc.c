// SPDX-License-Identifier: MIT
/* Request and reply. */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "names.h"
#include "pools.h"

#define MESSAGE(bytes, length)                                         \
	{                                                              \
		.sz = sizeof(struct pinpool_message), .data = (bytes), \
		.len = (length)                                        \
	}

/* Sends back whatever comes, with its descriptor. */
static void echo_once(struct pinpool_server *server)
{
	static char bytes[PINPOOL_MESSAGE_MAX];
	struct pinpool_message message = MESSAGE(bytes, sizeof(bytes));
	struct pinpool_request *request;
	int fd, err;

	message.fd = &fd;
	request = must(pinpool_receive(server, PATIENCE_MS, &message));
	err = pinpool_reply(request, &message);
	assert_true(!err || err == -EPIPE);
	if (fd >= 0)
		close(fd);
}

static void echo(struct child *parent, void *name)
{
	struct pinpool_server *server = must(pinpool_serve(name, 0666));

	child_step(parent);
	for (;;)
		echo_once(server);
}

static void start_echo(struct child *daemon, const char *name)
{
	child_start(daemon, echo, (void *)name);
	child_await(daemon);
}

static int ping(const char *name, unsigned int flags)
{
	char text[8] = "";
	struct pinpool_message request = MESSAGE("ping", 4);
	struct pinpool_message reply = MESSAGE(text, sizeof(text));
	int err = pinpool_call(name, &request, flags, PATIENCE_MS, &reply);

	if (!err)
		assert_string_equal(text, "ping");
	return err;
}

static void ping_once(struct child *parent UNUSED, void *name)
{
	must(ping(name, 0));
}

static int raw_socket(const char *base, int type,
		      int (*attach)(int, __CONST_SOCKADDR_ARG, socklen_t))
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%.100s",
		 names_path(base));
	assert_return_code(attach(fd, (struct sockaddr *)&address,
				  sizeof(address)),
			   errno);
	return fd;
}

static void messages_of_any_size_come_back_whole(void **state UNUSED)
{
	static const size_t sizes[] = { 0, 1, 4097, PINPOOL_MESSAGE_MAX };
	static char sent[PINPOOL_MESSAGE_MAX], got[PINPOOL_MESSAGE_MAX];
	struct child daemon;
	size_t i;

	for (i = 0; i < sizeof(sent); i++)
		sent[i] = (char)(i * 7);
	start_echo(&daemon, "gpu");
	for (i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct pinpool_message request = MESSAGE(sent, sizes[i]);
		struct pinpool_message reply = MESSAGE(got, sizeof(got));

		must(pinpool_call("gpu", &request, 0, PINPOOL_FOREVER, &reply));
		assert_int_equal(reply.len, sizes[i]);
		assert_memory_equal(got, sent, sizes[i]);
		assert_int_equal(reply.pid, daemon.pid);
		assert_int_equal(reply.uid, geteuid());
	}
	must(pinpool_call("gpu", NULL, 0, PATIENCE_MS, NULL));
	child_kill(&daemon);
}

static void a_descriptor_travels_both_ways_and_never_leaks(void **state UNUSED)
{
	struct pinpool_message request = MESSAGE(NULL, 0), reply = request;
	struct child daemon;
	int ends[2], back;
	unsigned int fds;
	char byte;

	start_echo(&daemon, "gpu");
	assert_return_code(pipe(ends), errno);
	fds = count_fds();
	request.fd = &ends[1];
	must(pinpool_call("gpu", &request, 0, PATIENCE_MS, &reply));
	assert_int_equal(count_fds(), fds);

	reply.fd = &back;
	must(pinpool_call("gpu", &request, 0, PATIENCE_MS, &reply));
	assert_int_equal(fcntl(back, F_GETFD), FD_CLOEXEC);
	assert_int_equal(write(back, "x", 1), 1);
	assert_int_equal(read(ends[0], &byte, 1), 1);
	close(back);

	/* The descriptor of a reply that is too long is not kept either. */
	request.data = &byte;
	request.len = 1;
	assert_fails(pinpool_call("gpu", &request, 0, PATIENCE_MS, &reply),
		     EMSGSIZE, "larger than the room");
	assert_int_equal(count_fds(), fds);

	must(pinpool_call("gpu", NULL, 0, PATIENCE_MS, &reply));
	assert_int_equal(back, -1);
	close(ends[0]);
	close(ends[1]);
	child_kill(&daemon);
}

static void expect_too_large(struct child *parent UNUSED, void *arg UNUSED)
{
	assert_fails(ping("gpu", 0), EMSGSIZE, "larger than the room");
	must(pinpool_call("gpu", NULL, 0, PATIENCE_MS, NULL));
}

static void a_message_that_does_not_fit_is_refused_never_cut(void **state UNUSED)
{
	static char bytes[PINPOOL_MESSAGE_MAX + 1];
	struct pinpool_message huge = MESSAGE(bytes, sizeof(bytes));
	struct pinpool_message tiny = MESSAGE(bytes, 3);
	struct pinpool_message four = MESSAGE(bytes, 4);
	struct pinpool_server *server = must(pinpool_serve("gpu", 0));
	struct pinpool_request *request;
	struct child peer;

	assert_fails(pinpool_call("gpu", &huge, 0, 0, NULL), EMSGSIZE, "65536");
	child_start(&peer, expect_too_large, NULL);
	request = must(pinpool_receive(server, PATIENCE_MS, &tiny));
	assert_int_equal(tiny.len, 0);
	assert_int_equal(tiny.pid, peer.pid);
	must(pinpool_reply(request, NULL));
	child_finish(&peer);
	pinpool_server_close(server);

	start_echo(&peer, "gpu");
	tiny.len = 3;
	assert_fails(pinpool_call("gpu", &four, 0, PATIENCE_MS, &tiny),
		     EMSGSIZE, "larger than the room");
	child_kill(&peer);
}

static void call_with_other_sizes(struct child *parent UNUSED, void *arg UNUSED)
{
	char text[8] = "";
	struct pinpool_message older = MESSAGE("ping", 4);
	struct {
		struct pinpool_message known;
		uint64_t unknown;
	} newer = { MESSAGE(text, sizeof(text)), 1 };

	older.sz = offsetof(struct pinpool_message, fd);
	older.fd = MAP_FAILED;
	newer.known.sz = sizeof(newer);
	assert_fails(pinpool_call("gpu", &newer.known, 0, 0, NULL), E2BIG,
		     "upgrade");
	assert_fails(pinpool_call("gpu", &older, 0, 0, &newer.known), E2BIG,
		     "upgrade");
	newer.unknown = 0;
	must(pinpool_call("gpu", &older, 0, PATIENCE_MS, &newer.known));
	assert_string_equal(text, "ping");
	assert_int_equal(newer.known.sz, sizeof(newer));
	assert_int_equal(newer.known.len, 4);
	assert_int_equal(newer.known.pid, getppid());
}

static void a_message_may_be_older_or_newer_than_the_library(void **state UNUSED)
{
	struct pinpool_server *server = must(pinpool_serve("gpu", 0));
	char text[8];
	struct pinpool_message older = MESSAGE(text, sizeof(text));
	struct pinpool_request *request;
	struct child caller;

	older.sz = 0;
	assert_refused(pinpool_receive(server, 0, &older), EINVAL, "sizeof");
	older.sz = offsetof(struct pinpool_message, fd);
	older.fd = MAP_FAILED;
	child_start(&caller, call_with_other_sizes, NULL);
	request = must(pinpool_receive(server, PATIENCE_MS, &older));
	assert_int_equal(older.len, 4);
	assert_ptr_equal(older.fd, MAP_FAILED);
	assert_int_equal(older.pid, 0);
	must(pinpool_reply(request, &older));
	child_finish(&caller);
	pinpool_server_close(server);
}

static void an_absent_or_dead_daemon_is_an_error_at_once(void **state UNUSED)
{
	struct child daemon;

	assert_fails(ping("gpu", 0), ECONNREFUSED, "no daemon");
	start_echo(&daemon, "gpu");
	child_kill(&daemon);
	assert_fails(ping("gpu", 0), ECONNREFUSED, "no daemon");
	start_echo(&daemon, "gpu");
	must(ping("gpu", 0));
	child_kill(&daemon);
}

static void a_call_times_out_and_is_then_not_acted_on(void **state UNUSED)
{
	struct pinpool_server *server = must(pinpool_serve("gpu", 0));
	uint64_t start = now_ms();

	assert_fails(pinpool_call("gpu", NULL, 0, 30, NULL), ETIMEDOUT,
		     "in time");
	assert_true(now_ms() - start >= 30);
	assert_refused(pinpool_receive(server, 0, NULL), ETIMEDOUT, "timeout");
	pinpool_server_close(server);
	assert_int_equal(names_count(""), 0);
}

static void wait_until_interrupted(struct child *parent, void *arg UNUSED)
{
	struct pinpool_server *server = must(pinpool_serve("mine", 0));

	catch_interrupts();
	child_step(parent);
	assert_fails(pinpool_call("gpu", NULL, 0, PINPOOL_FOREVER, NULL), EINTR,
		     "signal");
	assert_refused(pinpool_receive(server, PINPOOL_FOREVER, NULL), EINTR,
		       "signal");
}

static void a_signal_ends_a_wait(void **state UNUSED)
{
	struct pinpool_server *server = must(pinpool_serve("gpu", 0));
	struct child waiter;

	child_start(&waiter, wait_until_interrupted, NULL);
	child_await(&waiter);
	interrupt_until_it_speaks(&waiter);
	child_finish(&waiter);
	pinpool_server_close(server);
}

static void a_name_has_one_daemon_and_nothing_else_is_replaced(
	void **state UNUSED)
{
	struct pinpool_server *server = must(pinpool_serve("gpu", 0));
	struct pinpool *pool = must(open_small("gpu", PINPOOL_CREATE));
	int fd = raw_socket("other.sock", SOCK_STREAM, bind);

	assert_refused(pinpool_serve("gpu", 0), EADDRINUSE, "running daemon");
	assert_return_code(listen(fd, 1), errno);
	assert_refused(pinpool_serve("other", 0), EADDRINUSE, "running daemon");
	assert_fails(ping("other", 0), EPROTO, "protocol");
	put_file(names_path("file.sock"), "precious", 8);
	assert_refused(pinpool_serve("file", 0), EBADMSG, "not a socket");
	assert_int_equal(symlink("gpu.sock", names_path("link.sock")), 0);
	assert_fails(ping("link", 0), ELOOP, "symbolic link");
	assert_refused(pinpool_serve("a\nb", 0), EINVAL, "control character");
	assert_refused(pinpool_serve("m", 660), EINVAL, "0660");
	assert_int_equal(names_count(""), 6);
	close(fd);
	pinpool_close(pool);
	pinpool_server_close(server);
}

static void the_longest_name_in_a_deep_folder_works(void **state UNUSED)
{
	char name[PATH_MAX];
	struct child daemon;

	snprintf(name, sizeof(name), "%.100s%0200d", names_path(""), 1);
	assert_return_code(mkdir(name, 0700), errno);
	snprintf(name + strlen(name), 300, "/%0*d", PINPOOL_NAME_MAX, 2);
	start_echo(&daemon, name);
	must(ping(name, 0));
	child_kill(&daemon);
}

static void silent_and_garbled_callers_hold_nobody_up(void **state UNUSED)
{
	struct pinpool_server *server = must(pinpool_serve("gpu", 0));
	struct pollfd work = { must(pinpool_server_fd(server)), POLLIN, 0 };
	unsigned int i, fds = count_fds();
	struct child caller;
	int silent[300];

	for (i = 0; i < ARRAY_SIZE(silent); i++) {
		silent[i] = raw_socket("gpu.sock", SOCK_SEQPACKET, connect);
		if (i % 10 == 0)
			assert_int_equal(write(silent[i], "nonsense!",
					       i % 9 + 1),
					 i % 9 + 1);
		assert_null(pinpool_receive(server, 0, NULL));
	}
	assert_in_range(count_fds() - fds - ARRAY_SIZE(silent), 250, 256);
	assert_int_equal(poll(&work, 1, 0), 0);

	child_start(&caller, ping_once, "gpu");
	assert_int_equal(poll(&work, 1, PATIENCE_MS), 1);
	echo_once(server);
	child_finish(&caller);
	pinpool_server_close(server);
	for (i = 0; i < ARRAY_SIZE(silent); i++)
		close(silent[i]);
}

/* Takes a request, and leaves a child that lives until the test hangs up. */
static void fork_with_a_request(struct child *parent, void *arg UNUSED)
{
	struct pinpool_server *server = must(pinpool_serve("gpu", 0));
	char byte;

	child_step(parent);
	must(pinpool_receive(server, PATIENCE_MS, NULL));
	if (fork())
		pause();
	assert_refused(pinpool_receive(server, 0, NULL), EBADF, "fork");
	pinpool_server_close(server);
	child_step(parent);
	_exit(read(parent->fd, &byte, 1) != 0);
}

static void expect_reset(struct child *parent UNUSED, void *arg UNUSED)
{
	assert_fails(pinpool_call("gpu", NULL, 0, PINPOOL_FOREVER, NULL),
		     ECONNRESET, "died");
}

static void a_forked_child_does_not_hide_the_daemons_death(void **state UNUSED)
{
	struct child daemon, caller;
	int child_lives;

	child_start(&daemon, fork_with_a_request, NULL);
	child_await(&daemon);
	child_start(&caller, expect_reset, NULL);
	child_await(&daemon);
	assert_int_equal(names_count("gpu.sock"), 2);

	child_lives = dup(daemon.fd);
	child_kill(&daemon);
	child_finish(&caller);
	pinpool_server_close(must(pinpool_serve("gpu", 0)));
	close(child_lives);
}

static void echo_as_tester(struct child *parent, void *name)
{
	become_tester();
	echo(parent, name);
}

static void call_as_other(struct child *parent UNUSED, void *arg UNUSED)
{
	become_user(OTHER_UID);
	must(ping("roots", 0));
	assert_fails(ping("private", 0), EACCES, "0660");
	assert_fails(ping("testers", 0), EPERM, "PINPOOL_ANY_OWNER");
	must(ping("testers", PINPOOL_ANY_OWNER));
}

static void another_users_daemon_is_called_only_knowingly(void **state UNUSED)
{
	struct pinpool_server *private;
	struct child roots, testers;

	skip_unless_root();
	private = must(pinpool_serve("private", 0));
	start_echo(&roots, "roots");
	child_start(&testers, echo_as_tester, "testers");
	child_await(&testers);
	run_in_child(call_as_other, NULL);
	child_kill(&testers);
	child_kill(&roots);
	pinpool_server_close(private);
}

static void traced_caller(struct child *parent UNUSED, void *arg UNUSED)
{
	victim_begin();
	must(ping("gpu", 0));
	victim_end();
}

static void a_daemon_survives_a_caller_killed_at_any_step(void **state UNUSED)
{
	struct child daemon, caller;
	unsigned int step;
	bool more = true;

	start_echo(&daemon, "gpu");
	for (step = 0; more; step++) {
		child_start(&caller, traced_caller, NULL);
		more = victim_run_to(&caller, step);
		must(ping("gpu", 0));
		child_kill(&caller);
		must(ping("gpu", 0));
	}
	assert_true(step > 6);
	child_kill(&daemon);
}

static void traced_daemon(struct child *parent UNUSED, void *arg UNUSED)
{
	struct pinpool_server *server;

	victim_begin();
	server = must(pinpool_serve("gpu", 0));
	echo_once(server);
	pinpool_server_close(server);
	victim_end();
}

static void ping_until_answered(struct child *parent, void *arg UNUSED)
{
	int err;

	for (;;) {
		child_await(parent);
		eventually((err = ping("gpu", 0)) != -ECONNREFUSED &&
			   err != -ECONNRESET);
		must(err);
		child_step(parent);
	}
}

static void a_successor_replaces_a_daemon_killed_at_any_step(void **state UNUSED)
{
	struct child daemon, caller;
	unsigned int step;
	bool more = true;

	child_start(&caller, ping_until_answered, NULL);
	for (step = 0; more; step++) {
		struct pollfd ready[2] = { { caller.fd, POLLIN, 0 } };
		struct pinpool_server *server;

		child_step(&caller);
		child_start(&daemon, traced_daemon, NULL);
		more = victim_run_to(&daemon, step);
		child_kill(&daemon);

		/* Either the caller has had its answer, or it asks again. */
		server = must(pinpool_serve("gpu", 0));
		ready[1] = (struct pollfd){ pinpool_server_fd(server), POLLIN,
					    0 };
		assert_true(poll(ready, 2, PATIENCE_MS) > 0);
		if (!ready[0].revents)
			echo_once(server);
		child_await(&caller);
		pinpool_server_close(server);
		assert_int_equal(names_count(""), 0);
	}
	assert_true(step > 20);
	child_kill(&caller);
}

static void serve_in_two_folders(struct child *parent UNUSED, void *arg UNUSED)
{
	struct pinpool_server *first, *second;

	assert_return_code(chdir(names_path("")), errno);
	assert_return_code(mkdir("sub", 0700), errno);
	first = must(pinpool_serve("./gpu", 0));
	assert_return_code(chdir("sub"), errno);
	second = must(pinpool_serve("./gpu", 0));
	pinpool_server_close(first);
	assert_int_equal(names_count("gpu"), 0);
	assert_int_equal(access("gpu.sock", F_OK) |
				 access("gpu.sock.lock", F_OK),
			 0);

	/* Its folder moves away, and another daemon's takes the place. */
	assert_return_code(chdir(".."), errno);
	assert_return_code(rename("sub", "moved"), errno);
	assert_return_code(mkdir("sub", 0700), errno);
	first = must(pinpool_serve("sub/gpu", 0));
	pinpool_server_close(second);
	assert_int_equal(access("sub/gpu.sock", F_OK) |
				 access("sub/gpu.sock.lock", F_OK),
			 0);
	pinpool_server_close(first);
	pinpool_server_close(must(pinpool_serve("moved/gpu", 0)));
	assert_int_equal(rmdir("sub") | rmdir("moved"), 0);
}

static void a_daemon_deletes_its_own_files_wherever_it_goes(void **state UNUSED)
{
	run_in_child(serve_in_two_folders, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		names_test(messages_of_any_size_come_back_whole),
		names_test(a_descriptor_travels_both_ways_and_never_leaks),
		names_test(a_message_that_does_not_fit_is_refused_never_cut),
		names_test(a_message_may_be_older_or_newer_than_the_library),
		names_test(an_absent_or_dead_daemon_is_an_error_at_once),
		names_test(a_call_times_out_and_is_then_not_acted_on),
		names_test(a_signal_ends_a_wait),
		names_test(a_name_has_one_daemon_and_nothing_else_is_replaced),
		names_test(the_longest_name_in_a_deep_folder_works),
		names_test(silent_and_garbled_callers_hold_nobody_up),
		names_test(a_forked_child_does_not_hide_the_daemons_death),
		names_test(another_users_daemon_is_called_only_knowingly),
		names_test(a_daemon_survives_a_caller_killed_at_any_step),
		names_test(a_successor_replaces_a_daemon_killed_at_any_step),
		names_test(a_daemon_deletes_its_own_files_wherever_it_goes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
