// SPDX-License-Identifier: MIT
/*
 * A worker that takes turns with others on one of the daemon's devices. Each
 * line of its input is a job: how many milliseconds it keeps the device busy.
 *
 *   worker NAME DEVICE
 */
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "protocol.h"

#define CALL_MS 30000

static struct pinpool *pool;
static unsigned int device;

static struct grant grant;
static unsigned char *memory; /* the device's; NULL while there is no daemon */
static bool uploaded; /* to this @memory, at some time */

static void try_to_register(const char *name)
{
	struct registration wish = { own_id(pool), device };
	int fd;
	const struct pinpool_message request = {
		.sz = sizeof(request),
		.data = &wish,
		.len = sizeof(wish),
	};
	struct pinpool_message reply = {
		.sz = sizeof(reply),
		.data = &grant,
		.len = sizeof(grant),
		.fd = &fd,
	};

	if (pinpool_call(name, &request, 0, CALL_MS, &reply)) {
		if (errno == ECONNREFUSED || errno == ECONNRESET)
			return;
		die();
	}
	errno = (int)grant.error;
	if (grant.error)
		err(EXIT_FAILURE, "cannot register for device %u", device);

	/* With a GPU: cuMemImportFromShareableHandle(), then cuMemMap(). */
	memory = mmap(NULL, grant.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
		      0);
	if (memory == MAP_FAILED)
		err(EXIT_FAILURE, "cannot map device %u", device);
	close(fd);
	uploaded = false;
	printf("registered: slot %u, %llu bytes, handle %#llx\n", grant.slot,
	       (unsigned long long)grant.size,
	       (unsigned long long)grant.handle);
}

/* The next daemon has other memory, so the worker registers again. */
static void notice_daemon_gone(void)
{
	struct pinpool_event event = { .sz = sizeof(event) };

	while (!pinpool_next_event(pool, 0, &event)) {
		bool gone = event.member == grant.daemon &&
			    event.change != PINPOOL_JOINED;

		if (memory && (gone || event.change == PINPOOL_OVERFLOWED)) {
			munmap(memory, grant.size);
			memory = NULL;
			printf("waiting for the daemon\n");
		}
	}
}

static void run_job(unsigned int ms)
{
	struct pinpool_turn turn = { .sz = sizeof(turn) };
	unsigned char weights = grant.slot;
	bool in_place;

	/* Waiting for a lock counts as a heartbeat. */
	if (pinpool_lock(pool, device, PINPOOL_FOREVER, &turn))
		die();
	in_place = uploaded && turn.held_last;
	if (!in_place)
		memset(memory, weights, grant.size);
	uploaded = true;
	printf("turn %llu: %s%s\n", (unsigned long long)turn.sequence,
	       in_place ? "weights in place" : "weights uploaded",
	       turn.holder_died ? " after a crash" : "");

	poll(NULL, 0, (int)ms);
	if (memory[0] != weights || memory[grant.size - 1] != weights)
		errx(EXIT_FAILURE, "somebody else has used the device");
	if (pinpool_unlock(pool, device))
		die();
}

int main(int argc, char **argv)
{
	struct pollfd fds[2] = { { .events = POLLIN }, { .events = POLLIN } };
	char line[32];

	if (argc != 3)
		errx(2, "usage: worker NAME DEVICE");
	device = number(argv[2], "DEVICE", 0, DEVICES_MAX - 1);
	setlinebuf(stdout);
	/* poll() would not see a job that waits in a buffer. */
	setvbuf(stdin, NULL, _IONBF, 0);
	pool = pinpool_open(argv[1], NULL);
	fds[0].fd = pool ? pinpool_subscribe(pool) : -1;
	if (fds[0].fd < 0)
		die();

	while (!pinpool_heartbeat(pool)) {
		if (!memory)
			try_to_register(argv[1]);
		fds[1].fd = memory ? STDIN_FILENO : -1;
		poll(fds, 2, HEARTBEAT_MS);
		notice_daemon_gone();
		if (!memory || !fds[1].revents)
			continue;
		if (!fgets(line, sizeof(line), stdin)) {
			pinpool_close(pool);
			return EXIT_SUCCESS;
		}
		line[strcspn(line, "\r\n")] = '\0';
		run_job(number(line, "a job", 0, 86400000));
	}
	die();
}
