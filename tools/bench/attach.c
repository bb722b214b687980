// SPDX-License-Identifier: MIT
/*
 * How long another process takes until it can touch all of a large buffer
 * without a fault. Both sides read a byte of each of their pages, and then
 * prove, outside the time, that no 4 KiB is left to fault.
 */

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bench.h"

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif

struct request {
	enum {
		BY_TICKET,
		BY_SEGMENT,
		BY_FILE
	} way;
	int segment;
	char path[48];
	size_t page_size;
	struct pinpool_ticket ticket;
};

static struct request baseline, by_ticket;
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

static char *map_segment(int segment)
{
	char *data = shmat(segment, NULL, 0);

	if ((intptr_t)data == -1)
		err(EXIT_FAILURE, "shmat");
	return data;
}

static char *map_file(const char *path)
{
	int fd = open(path, O_RDWR | O_CLOEXEC);
	char *data;

	if (fd < 0)
		err(EXIT_FAILURE, "%s", path);
	data = map_aligned(fd, config.size);
	close(fd);
	/* This is faster than a fault for each page, where the kernel has it. */
	madvise(data, config.size, MADV_POPULATE_READ);
	return data;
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
		if (request.way == BY_TICKET) {
			buf = checked(pinpool_claim(&request.ticket, 0));
			data = pinpool_data(buf);
		} else if (request.way == BY_SEGMENT) {
			data = map_segment(request.segment);
		} else {
			data = map_file(request.path);
		}
		touch(data, request.page_size);
		time = now() - start;

		prove_mapped(data);
		if (request.way == BY_TICKET) {
			pinpool_release(buf);
			pinpool_flush();
		} else {
			munmap(data, config.size);
		}
		put_time(link, time);
	}
}

static const char *share_buffer(void)
{
	const char *why = need_memory(2 * config.size);
	struct pinpool_buf *buf;

	if (why)
		return why;
	/* First, so that it inherits neither mapping. */
	peer = start_peer(attach_on_request);

	buf = checked(pinpool_alloc_big(config.size, NULL));
	fill(pinpool_data(buf), config.size);
	check(pinpool_share(buf, 0, &by_ticket.ticket));
	by_ticket.way = BY_TICKET;
	by_ticket.page_size = stats_of(buf).huge_bytes >= config.size ?
				      HUGE_SIZE :
				      4 * KIB;
	return NULL;
}

static const char *attach_setup(void)
{
	const char *why = share_buffer();
	void *data;

	if (why)
		return why;
	baseline.segment = shmget(IPC_PRIVATE, config.size, 0600);
	if (baseline.segment < 0)
		return "System V shared memory of that size is refused";
	data = shmat(baseline.segment, NULL, 0);
	shmctl(baseline.segment, IPC_RMID, NULL);
	if ((intptr_t)data == -1)
		err(EXIT_FAILURE, "shmat");
	fill(data, config.size);
	baseline.way = BY_SEGMENT;
	baseline.page_size = 4 * KIB;
	return NULL;
}

static const char *tuned_setup(void)
{
	const char *why = need_memory(2 * config.size)	 ?:
				  prepare_huge_by_hand() ?:
							   share_buffer();
	void *data;
	int fd;

	if (why)
		return why;
	fd = make_huge_file(config.size);
	data = fault_by_hand(fd, config.size, -1);
	if (!data)
		errx(EXIT_FAILURE, "the baseline did not get its huge pages");
	fill(data, config.size);
	snprintf(baseline.path, sizeof(baseline.path), "/proc/%d/fd/%d",
		 getpid(), fd);
	baseline.way = BY_FILE;
	baseline.page_size = HUGE_SIZE;
	return NULL;
}

static double attach_baseline(void)
{
	put(peer, &baseline, sizeof(baseline));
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
		.max_rounds = 5,
		.setup = attach_setup,
		.baseline = attach_baseline,
		.pinpool = attach_pinpool,
	},
	{
		.name = "attach-tuned",
		.work = "another process joins and can touch all of SIZE",
		.peer = "mmap of a file on the same huge pages, populated",
		.memfd_target = 0.9,
		.setup = tuned_setup,
		.baseline = attach_baseline,
		.pinpool = attach_pinpool,
	},
	{},
};
