// SPDX-License-Identifier: MIT
/*
 * How long another process takes until it can touch all of a large buffer
 * without a fault. Both sides read a byte of each of their pages, and then
 * prove, outside the time, that no 4 KiB is left to fault.
 */

#include <linux/mempolicy.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bench.h"

struct request {
	int segment; /* or -1 for the ticket */
	size_t page_size;
	struct pinpool_ticket ticket;
};

static struct request by_segment, by_ticket;
static int peer;

static void touch(const volatile char *data, size_t step)
{
	size_t at;

	for (at = 0; at < config.size; at += step)
		(void)data[at];
}

static void prove_mapped(const char *data)
{
	struct rusage before, after;

	getrusage(RUSAGE_THREAD, &before);
	touch(data, 4 * KIB);
	getrusage(RUSAGE_THREAD, &after);
	/* The first call can fault in code and stack. */
	if (after.ru_minflt - before.ru_minflt > 2)
		errx(EXIT_FAILURE, "the memory was not all mapped");
}

static void attach_on_request(int link)
{
	struct pinpool_buf *buf = NULL;
	struct request request;
	double start, time;
	char *data;

	/* NUMA balancing would fault on the stack, and that spoil the proof. */
	syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0);
	for (;;) {
		get(link, &request, sizeof(request));
		start = now();
		if (request.segment < 0) {
			buf = checked(pinpool_claim(&request.ticket, 0));
			data = pinpool_data(buf);
		} else {
			data = shmat(request.segment, NULL, 0);
			if ((intptr_t)data == -1)
				err(EXIT_FAILURE, "shmat");
		}
		touch(data, request.page_size);
		time = now() - start;

		prove_mapped(data);
		if (request.segment < 0) {
			pinpool_release(buf);
			pinpool_flush();
		} else {
			shmdt(data);
		}
		put_time(link, time);
	}
}

static const char *attach_setup(void)
{
	const char *why = need_memory(2 * config.size);
	struct pinpool_buf *buf;
	void *data;

	if (why)
		return why;
	/* First, so that it inherits neither mapping. */
	peer = start_peer(attach_on_request);

	by_segment.segment = shmget(IPC_PRIVATE, config.size, 0600);
	if (by_segment.segment < 0)
		return "System V shared memory of that size is refused";
	data = shmat(by_segment.segment, NULL, 0);
	shmctl(by_segment.segment, IPC_RMID, NULL);
	if ((intptr_t)data == -1)
		err(EXIT_FAILURE, "shmat");
	fill(data, config.size);
	by_segment.page_size = 4 * KIB;

	buf = checked(pinpool_alloc_big(config.size, NULL));
	fill(pinpool_data(buf), config.size);
	check(pinpool_share(buf, 0, &by_ticket.ticket));
	by_ticket.segment = -1;
	by_ticket.page_size = stats_of(buf).huge_bytes >= config.size ?
				      HUGE_SIZE :
				      4 * KIB;
	return NULL;
}

static double attach_segment(void)
{
	put(peer, &by_segment, sizeof(by_segment));
	return get_time(peer);
}

static double attach_pinpool(void)
{
	put(peer, &by_ticket, sizeof(by_ticket));
	return get_time(peer);
}

const struct row attach_rows[] = {
	{
		.name = "attach",
		.work = "another process joins and can touch all of SIZE",
		.peer = "shmat of 4 KiB pages, touched",
		.memfd_target = 50,
		.module_target = 50,
		.emulated_target = 15,
		.setup = attach_setup,
		.baseline = attach_segment,
		.pinpool = attach_pinpool,
	},
	{},
};
