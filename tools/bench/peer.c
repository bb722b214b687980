// SPDX-License-Identifier: MIT
/* The other process of a row, and the messages to and from it. */

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

/* Forks a process that runs @serve and dies with this one. */
int start_peer(void (*serve)(int link))
{
	int links[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, links))
		err(EXIT_FAILURE, "socketpair");
	pid = fork();
	if (pid < 0)
		err(EXIT_FAILURE, "fork");
	close(links[pid ? 1 : 0]);
	if (pid)
		return links[0];

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	serve(links[1]);
	exit(EXIT_SUCCESS);
}

/* For a peer that returns by itself. */
void end_peer(int link)
{
	int status;

	close(link);
	if (wait(&status) < 0 || status)
		errx(EXIT_FAILURE, "the other process failed");
}

void put(int link, const void *message, size_t len)
{
	if (send(link, message, len, MSG_NOSIGNAL) < 0)
		err(EXIT_FAILURE, "send");
}

/* If the other end has gone, it has said why, or had no more to ask. */
void get(int link, void *message, size_t len)
{
	if (recv(link, message, len, 0) != (ssize_t)len)
		_exit(EXIT_FAILURE);
}

double get_time(int link)
{
	double time;

	get(link, &time, sizeof(time));
	return time;
}

void put_time(int link, double time)
{
	put(link, &time, sizeof(time));
}
