// SPDX-License-Identifier: MIT
/* The cost of the bookkeeping alone: alloc, send, claim and release. */

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "bench.h"

#define FEW 1000
#define PROCESSES 4

static struct pinpool *quiet_pool, *crowded_pool;
static int links[PROCESSES];
static int null;

static unsigned int repeats(void)
{
	return config.emulated ? 4000 : 100000;
}

/* 64 to 512 bytes, so that the search for a hole varies. */
static size_t length_for(uint64_t n)
{
	return 64 * (1 + n % 8);
}

static double time_ops(struct pinpool *pool)
{
	unsigned int i, count = repeats();
	struct pinpool_ticket ticket;
	double start = now();

	for (i = 0; i < count; i++) {
		check(pinpool_send(checked(pinpool_alloc(pool, length_for(i))),
				   &ticket));
		pinpool_release(checked(pinpool_claim(&ticket, 0)));
	}
	return (now() - start) / count;
}

/* /dev/null has no ioctl, so this is the way into the kernel and out again. */
static double time_empty_ioctls(void)
{
	unsigned int i, count = repeats();
	double start = now();

	for (i = 0; i < 4 * count; i++)
		ioctl(null, _IO(0xB9, 0), 0);
	return (now() - start) / count;
}

/* Leaves @count live buffers, with holes among them. They are never freed. */
static void populate(struct pinpool *pool, uint64_t count)
{
	struct pinpool_buf **gaps = calloc(count / 4 + 1, sizeof(void *));
	uint64_t i;

	if (!gaps)
		err(EXIT_FAILURE, "calloc");
	for (i = 0; i < count; i++) {
		checked(pinpool_alloc(pool, length_for(next_random())));
		if (!(i % 4))
			gaps[i / 4] = checked(
				pinpool_alloc(pool, length_for(next_random())));
	}
	pinpool_release_many(gaps, (count + 3) / 4);
	free(gaps);
}

static const char *op_setup(void)
{
	null = open("/dev/null", O_RDONLY);
	if (null < 0)
		err(EXIT_FAILURE, "/dev/null");
	quiet_pool = new_pool(HUGE_SIZE);
	return NULL;
}

static const char *scale_setup(void)
{
	quiet_pool = new_pool(HUGE_SIZE);
	populate(quiet_pool, FEW);
	crowded_pool = new_pool(512 * config.buffers);
	populate(crowded_pool, config.buffers);
	return NULL;
}

static double op_quiet(void)
{
	return time_ops(quiet_pool);
}

static double op_crowded(void)
{
	return time_ops(crowded_pool);
}

static void operate_on_request(int link)
{
	struct pinpool *own = new_pool(HUGE_SIZE);
	bool shared;

	for (;;) {
		get(link, &shared, sizeof(shared));
		put_time(link, time_ops(shared ? crowded_pool : own));
	}
}

static const char *many_setup(void)
{
	int i;

	crowded_pool = new_pool(HUGE_SIZE);
	for (i = 0; i < PROCESSES; i++)
		links[i] = start_peer(operate_on_request);
	return NULL;
}

static double time_many(bool shared)
{
	double start = now();
	int i;

	for (i = 0; i < PROCESSES; i++)
		put(links[i], &shared, sizeof(shared));
	for (i = 0; i < PROCESSES; i++)
		get_time(links[i]);
	return (now() - start) / repeats() / PROCESSES;
}

static double many_apart(void)
{
	return time_many(false);
}

static double many_together(void)
{
	return time_many(true);
}

const struct row op_rows[] = {
	{
		.name = "op",
		.work = "alloc, send, claim and release",
		.peer = "four empty ioctls",
		.memfd_target = 0.25,
		.module_target = 0.25,
		.setup = op_setup,
		.baseline = time_empty_ioctls,
		.pinpool = op_quiet,
	},
	{
		.name = "op-scale",
		.work = "alloc, send, claim and release among BUFFERS live ones",
		.peer = "the same among 1,000",
		.memfd_target = 0.5,
		.module_target = 0.5,
		.setup = scale_setup,
		.baseline = op_quiet,
		.pinpool = op_crowded,
	},
	{
		.name = "op-many",
		.work = "alloc, send, claim and release by four processes at once",
		.peer = "the same with a pool for each",
		.memfd_target = 0.45,
		.setup = many_setup,
		.baseline = many_apart,
		.pinpool = many_together,
	},
	{},
};
