// SPDX-License-Identifier: MIT
/*
 * A daemon that owns the memory of some GPUs and lends it to workers, which
 * take turns on it. It reports those that leave, die or stall. A memfd stands
 * in for each device, where a real one would pass on what
 * cuMemExportToShareableHandle() gives.
 *
 *   daemon NAME DEVICES STALL_MS
 */
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol.h"

#define SLOTS 256
#define DEVICE_SIZE (1 << 20)

static struct slot {
	uint64_t member; /* 0 if it is free */
	bool stalled;
} slots[SLOTS];

static struct {
	int fd;
	uint64_t handle;
} devices[DEVICES_MAX];

static unsigned int device_count;
static struct pinpool *pool;

static struct pinpool_member_stats *members;
static size_t member_count;

static void take_snapshot(void)
{
	static size_t room;
	int count;

	while ((count = pinpool_get_members(pool, members, room,
					    sizeof(*members))) > (int)room) {
		room = 2 * (size_t)count;
		free(members);
		members = calloc(room, sizeof(*members));
		if (!members)
			err(EXIT_FAILURE, "cannot list the members");
	}
	if (count < 0)
		die();
	member_count = count;
}

static const struct pinpool_member_stats *find_member(uint64_t id)
{
	size_t i;

	for (i = 0; i < member_count; i++)
		if (members[i].id == id)
			return &members[i];
	return NULL;
}

static int find_slot(uint64_t member)
{
	int i;

	for (i = 0; i < SLOTS; i++)
		if (slots[i].member == member)
			return i;
	return -1;
}

/* Returns 0, or why not as an errno. */
static int admit(const struct registration *wish, struct grant *grant)
{
	int slot = find_slot(wish->member);

	if (wish->device >= device_count)
		return ENODEV;
	/* A worker that has died already would never give its slot back. */
	take_snapshot();
	if (!find_member(wish->member))
		return ESRCH;
	if (slot < 0)
		slot = find_slot(0);
	if (slot < 0)
		return EUSERS;

	slots[slot] = (struct slot){ .member = wish->member };
	grant->daemon = own_id(pool);
	grant->handle = devices[wish->device].handle;
	grant->size = DEVICE_SIZE;
	grant->slot = slot;
	printf("slot %d: registered for device %u\n", slot,
	       (unsigned int)wish->device);
	return 0;
}

static void answer(struct pinpool_server *server)
{
	struct registration wish;
	struct grant grant = { 0 };
	struct pinpool_message in = {
		.sz = sizeof(in),
		.data = &wish,
		.len = sizeof(wish),
	};
	struct pinpool_message out = {
		.sz = sizeof(out),
		.data = &grant,
		.len = sizeof(grant),
	};
	struct pinpool_request *request = pinpool_receive(server, 0, &in);

	if (!request) {
		if (errno != ETIMEDOUT)
			die();
		return;
	}
	grant.error = in.len == sizeof(wish) ? admit(&wish, &grant) : EINVAL;
	if (!grant.error)
		out.fd = &devices[wish.device].fd;
	/* If the worker has died since, an event will free its slot. */
	if (pinpool_reply(request, &out))
		warnx("%s", pinpool_last_error());
}

static void free_vanished(void)
{
	int i;

	take_snapshot();
	for (i = 0; i < SLOTS; i++) {
		if (slots[i].member && !find_member(slots[i].member)) {
			printf("slot %d: gone\n", i);
			slots[i].member = 0;
		}
	}
}

static void handle_event(const struct pinpool_event *event)
{
	int slot = find_slot(event->member), status = (int)event->status;

	if (event->change == PINPOOL_OVERFLOWED) {
		free_vanished();
		return;
	}
	if (slot < 0 || event->change == PINPOOL_JOINED)
		return;
	if (event->change == PINPOOL_LEFT)
		printf("slot %d: left\n", slot);
	else if (WIFSIGNALED(status))
		printf("slot %d: died of signal %d\n", slot, WTERMSIG(status));
	else
		printf("slot %d: died with status %d\n", slot,
		       WEXITSTATUS(status));
	slots[slot].member = 0;
}

/* A lock is never taken from the living: a supervisor would kill this PID. */
static void report_stalls(unsigned int stall_ms)
{
	size_t i;

	take_snapshot();
	for (i = 0; i < member_count; i++) {
		bool stalled = members[i].heartbeat_ms > stall_ms;
		int slot = find_slot(members[i].id);

		if (slot < 0)
			continue;
		if (stalled && !slots[slot].stalled)
			printf("slot %d: stalled%s, PID %u\n", slot,
			       members[i].locks ? " on the device" : "",
			       members[i].pid);
		slots[slot].stalled = stalled;
	}
}

static void open_devices(void)
{
	unsigned int i;
	struct stat st;

	for (i = 0; i < device_count; i++) {
		int fd = memfd_create("device", MFD_CLOEXEC);

		if (fd < 0 || ftruncate(fd, DEVICE_SIZE) || fstat(fd, &st))
			err(EXIT_FAILURE, "cannot make device %u", i);
		devices[i].fd = fd;
		devices[i].handle = st.st_ino;
	}
}

static int catch_stop_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

int main(int argc, char **argv)
{
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.flags = PINPOOL_CREATE,
		.size = 4096,
	};
	struct pinpool_event event = { .sz = sizeof(event) };
	struct pinpool_server *server;
	struct pollfd fds[3];
	unsigned int stall_ms;

	if (argc != 4)
		errx(2, "usage: daemon NAME DEVICES STALL_MS");
	device_count = number(argv[2], "DEVICES", 1, DEVICES_MAX);
	stall_ms = number(argv[3], "STALL_MS", 2UL * HEARTBEAT_MS, 86400000);
	setlinebuf(stdout);
	open_devices();
	fds[0] = (struct pollfd){ catch_stop_signals(), POLLIN, 0 };

	/* After a restart this joins the pool that the workers have kept alive. */
	pool = pinpool_open(argv[1], &opts);
	if (!pool)
		die();
	fds[1] = (struct pollfd){ pinpool_subscribe(pool), POLLIN, 0 };
	server = fds[1].fd < 0 ? NULL : pinpool_serve(argv[1], 0);
	if (!server)
		die();
	fds[2] = (struct pollfd){ pinpool_server_fd(server), POLLIN, 0 };
	printf("serving %u devices\n", device_count);

	while (poll(fds, 3, HEARTBEAT_MS) >= 0 && !fds[0].revents) {
		while (!pinpool_next_event(pool, 0, &event))
			handle_event(&event);
		if (fds[2].revents)
			answer(server);
		report_stalls(stall_ms);
	}
	pinpool_server_close(server);
	pinpool_close(pool);
	return !fds[0].revents;
}
