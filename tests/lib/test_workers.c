// SPDX-License-Identifier: MIT
/* The example daemon and worker, run as their users would run them. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "names.h"
#include "pools.h"

static void run_example(struct child *parent, void *arg)
{
	char path[PATH_MAX] = "", **argv = arg;
	int fd;

	/* From tests/lib/test_workers to examples/workers, in any build folder. */
	assert_return_code(readlink("/proc/self/exe", path, PATH_MAX - 64),
			   errno);
	snprintf(strrchr(path, '/'), 64, "/../../examples/workers/%s", argv[0]);
	for (fd = 0; fd < 3; fd++)
		dup2(parent->fd, fd);
	execv(path, argv);
	fail_msg("cannot run %s", path);
}

/* Reads lines until one has @words in it. */
static void expect(struct child *program, const char *words)
{
	char line[1024];
	size_t len;

	do {
		for (len = 0; !len || line[len - 1] != '\n'; len++) {
			assert_true(len < sizeof(line) - 1);
			child_read(program, &line[len], 1);
		}
		line[len] = '\0';
	} while (!strstr(line, words));
}

static void start_daemon(struct child *daemon)
{
	child_start(daemon, run_example,
		    (char *[]){ "daemon", "gpus", "2", "200", NULL });
}

static void start_worker(struct child *worker, char *device, const char *says)
{
	child_start(worker, run_example,
		    (char *[]){ "worker", "gpus", device, NULL });
	expect(worker, says);
}

static void give_job(struct child *worker, const char *line)
{
	child_write(worker, line, strlen(line));
}

static void workers_take_turns_and_outlast_a_stalled_one(void **state UNUSED)
{
	struct child daemon, first, second, third;

	start_daemon(&daemon);
	if (!on_module()) {
		expect(&daemon, "needs the pinpool module");
		assert_int_equal(WEXITSTATUS(child_wait(&daemon)), 1);
	}
	skip_without_module();
	expect(&daemon, "serving 2 devices");
	start_worker(&first, "1", "slot 0, 1048576 bytes");
	start_worker(&second, "1", "slot 1, 1048576 bytes");
	start_worker(&third, "2", "No such device");
	assert_int_equal(WEXITSTATUS(child_wait(&third)), 1);

	give_job(&second, "0\n0\n");
	expect(&second, "turn 1: weights uploaded");
	expect(&second, "turn 2: weights in place");
	give_job(&first, "600000\n");
	expect(&first, "turn 3: weights uploaded");
	give_job(&second, "0\n");
	expect(&daemon, "slot 0: stalled on the device");
	child_kill(&first);
	expect(&daemon, "slot 0: died of signal 9");
	expect(&second, "turn 4: weights uploaded after a crash");

	shutdown(second.fd, SHUT_WR);
	child_finish(&second);
	expect(&daemon, "slot 1: left");
	kill(daemon.pid, SIGTERM);
	child_finish(&daemon);
	assert_int_equal(names_count("gpus.sock"), 0);
}

static void a_worker_registers_again_with_a_restarted_daemon(void **state UNUSED)
{
	struct child daemon, worker;

	skip_without_module();
	start_daemon(&daemon);
	expect(&daemon, "serving");
	start_worker(&worker, "0", "registered");
	give_job(&worker, "0\n");
	expect(&worker, "turn 1: weights uploaded");

	child_kill(&daemon);
	expect(&worker, "waiting for the daemon");
	give_job(&worker, "0\n");
	start_daemon(&daemon);
	expect(&worker, "turn 2: weights uploaded");
	child_kill(&worker);
	expect(&daemon, "slot 0: died of signal 9");
	child_kill(&daemon);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		names_test(workers_take_turns_and_outlast_a_stalled_one),
		names_test(a_worker_registers_again_with_a_restarted_daemon),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
