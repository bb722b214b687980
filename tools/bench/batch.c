// SPDX-License-Identifier: MIT
/*
 * A batch is filled, handed to another process, read and freed. Every method
 * sends one message of the same size, and waits for one answer.
 */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench.h"

struct message {
	enum {
		BY_PINPOOL,
		BY_SEGMENT,
		BY_RING
	} method;
	struct pinpool_ticket ticket;
};

static struct pinpool *pool;
static char segment_name[32];
static size_t batch_len;
static void *ring;
static int peer;

static void *map_segment(int flags)
{
	int fd = shm_open(segment_name, flags, 0600);
	void *data;

	if (fd < 0 || ((flags & O_CREAT) && ftruncate(fd, (off_t)batch_len)))
		err(EXIT_FAILURE, "%s", segment_name);
	data = mmap(NULL, batch_len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (data == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	close(fd);
	return data;
}

static void consume_batches(int link)
{
	struct message message;
	struct pinpool_buf *buf;
	void *data;

	for (;;) {
		get(link, &message, sizeof(message));
		switch (message.method) {
		case BY_PINPOOL:
			buf = checked(pinpool_claim(&message.ticket, 0));
			consume(pinpool_data(buf), batch_len);
			pinpool_release(buf);
			break;
		case BY_SEGMENT:
			data = map_segment(O_RDWR);
			shm_unlink(segment_name);
			consume(data, batch_len);
			munmap(data, batch_len);
			break;
		case BY_RING:
			consume(ring, batch_len);
			break;
		}
		put_time(link, 0);
	}
}

static void deliver(const struct message *message)
{
	put(peer, message, sizeof(*message));
	get_time(peer);
}

static void by_pinpool(void)
{
	struct pinpool_buf *buf = checked(pinpool_alloc(pool, batch_len));
	struct message message = { .method = BY_PINPOOL };

	fill(pinpool_data(buf), batch_len);
	check(pinpool_send(buf, &message.ticket));
	deliver(&message);
}

static void by_segment(void)
{
	struct message message = { .method = BY_SEGMENT };
	void *data = map_segment(O_RDWR | O_CREAT | O_EXCL);

	fill(data, batch_len);
	munmap(data, batch_len);
	deliver(&message);
}

/* One slot, which is kindest to the cache: only one batch is under way. */
static void by_ring(void)
{
	struct message message = { .method = BY_RING };

	fill(ring, batch_len);
	deliver(&message);
}

static void batch_start(size_t len)
{
	batch_len = len;
	snprintf(segment_name, sizeof(segment_name), "/pinpool-bench-%d",
		 getpid());
	peer = start_peer(consume_batches);
	pool = new_pool(4 * len);
}

/* The mean of the batches that fit in a tenth of a second. */
static double batch_time(void (*hand_over)(void))
{
	double start = now(), time;
	unsigned int count = 0;

	do {
		hand_over();
		count++;
		time = now() - start;
	} while (time < 100e6);
	return time / count;
}

static double batch_pinpool(void)
{
	return batch_time(by_pinpool);
}

static double batch_segment(void)
{
	return batch_time(by_segment);
}

static double batch_ring(void)
{
	return batch_time(by_ring);
}

static const char *small_setup(void)
{
	batch_start(MIB);
	return NULL;
}

static const char *large_setup(void)
{
	batch_start(32 * MIB);
	return NULL;
}

static const char *ring_setup(void)
{
	if (!prepare_huge_by_hand())
		ring = map_huge_by_hand(32 * MIB);
	if (!ring)
		ring = map_populated(32 * MIB);
	return large_setup();
}

const struct row batch_rows[] = {
	{
		.name = "batch-1m",
		.work = "1 MiB filled, handed to another process, read, freed",
		.peer = "a fresh POSIX segment each time",
		.memfd_target = 10,
		.module_target = 10,
		.setup = small_setup,
		.baseline = batch_segment,
		.pinpool = batch_pinpool,
	},
	{
		.name = "batch-32m",
		.work = "32 MiB filled, handed to another process, read, freed",
		.peer = "a fresh POSIX segment each time",
		.memfd_target = 4,
		.setup = large_setup,
		.baseline = batch_segment,
		.pinpool = batch_pinpool,
	},
	{
		.name = "batch-limit",
		.work = "32 MiB filled, handed to another process, read, freed",
		.peer = "a ring that is already mapped, with no safety",
		.memfd_target = 0.95,
		.module_target = 0.9,
		.setup = ring_setup,
		.baseline = batch_ring,
		.pinpool = batch_pinpool,
	},
	{},
};
