// SPDX-License-Identifier: MIT
/* Forked children, and waiting for things. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "testing.h"

uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000ULL + now.tv_nsec / 1000000;
}

bool keep_polling(uint64_t start)
{
	uint64_t waited = now_ms() - start;

	usleep(waited < 20 ? 1000 : 10000);
	return waited < PATIENCE_MS;
}

/* cmocka's last words lack their newline, which would hide a line of TAP. */
static void end_the_line(int signal UNUSED)
{
	if (write(STDERR_FILENO, "\n", 1) < 0)
		_exit(1);
}

/* cmocka would jump back into its list of tests, and run them in the child. */
static void leave_the_runner(void)
{
	static const int caught[] = { SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS };
	const struct rlimit no_core = { 0, 0 };
	size_t i;

	setenv("CMOCKA_TEST_ABORT", "1", 1);
	signal(SIGABRT, end_the_line);
	setrlimit(RLIMIT_CORE, &no_core);
	for (i = 0; i < ARRAY_SIZE(caught); i++)
		signal(caught[i], SIG_DFL);
}

void child_start(struct child *child,
		 void (*run)(struct child *parent, void *arg), void *arg)
{
	struct child parent = { .pid = getpid() };
	int fds[2];

	assert_return_code(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0,
				      fds),
			   errno);
	fflush(NULL);
	child->pid = fork();
	assert_return_code(child->pid, errno);
	if (!child->pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		leave_the_runner();
		close(fds[0]);
		parent.fd = fds[1];
		run(&parent, arg);
		fflush(NULL);
		_exit(0);
	}
	close(fds[1]);
	child->fd = fds[0];
}

void child_write(struct child *peer, const void *data, size_t size)
{
	assert_int_equal(send(peer->fd, data, size, MSG_NOSIGNAL), size);
}

void child_read(struct child *peer, void *data, size_t size)
{
	struct pollfd wanted = { .fd = peer->fd, .events = POLLIN };
	size_t done = 0;

	while (done < size) {
		ssize_t got;

		if (!TEMP_FAILURE_RETRY(poll(&wanted, 1, PATIENCE_MS)))
			fail_msg("process %d says nothing", peer->pid);
		got = read(peer->fd, (char *)data + done, size - done);
		if (got <= 0)
			fail_msg("process %d has gone", peer->pid);
		done += got;
	}
}

void child_step(struct child *peer)
{
	child_write(peer, "", 1);
}

void child_await(struct child *peer)
{
	char step;

	child_read(peer, &step, 1);
}

int child_wait(struct child *child)
{
	int status = 0;

	eventually(waitpid(child->pid, &status, WNOHANG) == child->pid);
	close(child->fd);
	return status;
}

void child_finish(struct child *child)
{
	int status = child_wait(child);

	assert_int_equal(status, 0);
}

void child_kill(struct child *child)
{
	int status;

	assert_return_code(kill(child->pid, SIGKILL), errno);
	status = child_wait(child);
	assert_int_equal(status, SIGKILL);
}

void run_in_child(void (*run)(struct child *parent, void *arg), void *arg)
{
	struct child child;

	child_start(&child, run, arg);
	child_finish(&child);
}

static bool sleeps(pid_t pid)
{
	char text[512] = "";
	FILE *file;

	snprintf(text, sizeof(text), "/proc/%d/stat", pid);
	file = fopen(text, "re");
	assert_non_null(file);
	assert_non_null(fgets(text, sizeof(text), file));
	fclose(file);
	return strstr(text, ") S ");
}

void await_sleep(pid_t pid)
{
	eventually(sleeps(pid));
}
