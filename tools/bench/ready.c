// SPDX-License-Identifier: MIT
/* How long it takes to get a lot of memory, faulted in. Freeing is not timed. */

#include <stdlib.h>
#include <sys/mman.h>

#include "bench.h"

#define PROCESSES 4
#define SCALE 10

static int links[PROCESSES];

static double time_pinpool(size_t len)
{
	uint64_t pinned = system_now().user_bytes;
	double start = start_warm(len), time;
	struct pinpool_buf *buf = checked(pinpool_alloc_big(len, NULL));

	time = now() - start;
	pinpool_release(buf);
	wait_until_freed(pinned);
	return time;
}

static double time_mapping(void *(*map)(size_t len))
{
	double start = start_warm(config.size), time;
	void *data = map(config.size);

	time = now() - start;
	if (!data)
		errx(EXIT_FAILURE, "the baseline did not get its huge pages");
	munmap(data, config.size);
	return time;
}

static const char *ready_setup(void)
{
	return need_memory(config.size);
}

static const char *tuned_setup(void)
{
	return ready_setup() ?: prepare_huge_by_hand();
}

static const char *limit_setup(void)
{
	return tuned_setup() ?: prepare_seeding();
}

static double ready_pinpool(void)
{
	return time_pinpool(config.size);
}

static double ready_populate(void)
{
	return time_mapping(map_populated);
}

static double ready_by_hand(void)
{
	return time_mapping(map_huge_by_hand);
}

static const char *scale_setup(void)
{
	return need_memory(8 * config.size);
}

static double scale_small(void)
{
	return SCALE * time_pinpool(8 * config.size / SCALE);
}

static double scale_large(void)
{
	return time_pinpool(8 * config.size);
}

static void allocate_on_request(int link)
{
	size_t len = config.size / PROCESSES;
	bool use_pinpool;
	void *got;

	for (;;) {
		get(link, &use_pinpool, sizeof(use_pinpool));
		got = use_pinpool ? checked(pinpool_alloc_big(len, NULL)) :
				    map_populated(len);
		put_time(link, 0);
		get_time(link);
		if (use_pinpool)
			pinpool_release(got);
		else
			munmap(got, len);
		put_time(link, 0);
	}
}

static const char *many_setup(void)
{
	int i;

	for (i = 0; i < PROCESSES; i++)
		links[i] = start_peer(allocate_on_request);
	return ready_setup();
}

static double time_many(bool use_pinpool)
{
	uint64_t pinned = system_now().user_bytes;
	double start = start_warm(config.size), time;
	int i;

	for (i = 0; i < PROCESSES; i++)
		put(links[i], &use_pinpool, sizeof(use_pinpool));
	for (i = 0; i < PROCESSES; i++)
		get_time(links[i]);
	time = now() - start;

	for (i = 0; i < PROCESSES; i++) {
		put_time(links[i], 0);
		get_time(links[i]);
	}
	wait_until_freed(pinned);
	return time;
}

static double many_populate(void)
{
	return time_many(false);
}

static double many_pinpool(void)
{
	return time_many(true);
}

const struct row ready_rows[] = {
	{
		.name = "ready",
		.work = "SIZE allocated and faulted in",
		.peer = "shared anonymous MAP_POPULATE",
		.memfd_target = 4,
		.module_target = 4,
		.max_rounds = 3,
		.setup = ready_setup,
		.baseline = ready_populate,
		.pinpool = ready_pinpool,
	},
	{
		.name = "ready-tuned",
		.work = "SIZE allocated and faulted in",
		.peer = "the same kind of pages, faulted by threads, by hand",
		.memfd_target = 1.2,
		.module_target = 0.9,
		.setup = tuned_setup,
		.baseline = ready_by_hand,
		.pinpool = ready_pinpool,
	},
	{
		.name = "ready-limit",
		.work = "SIZE allocated and faulted in",
		.peer = "pinpool's own system calls, with nothing counted",
		.setup = limit_setup,
		.baseline = ready_by_hand,
		.pinpool = ready_pinpool,
	},
	{
		.name = "ready-many",
		.work = "four processes allocate a quarter of SIZE each, at once",
		.peer = "shared anonymous MAP_POPULATE",
		.max_rounds = 3,
		.setup = many_setup,
		.baseline = many_populate,
		.pinpool = many_pinpool,
	},
	{
		.name = "ready-scale",
		.work = "eight times SIZE allocated and faulted in",
		.peer = "ten times the time for a tenth of that",
		.memfd_target = 1,
		.module_target = 1,
		.max_rounds = 3,
		.setup = scale_setup,
		.baseline = scale_small,
		.pinpool = scale_large,
	},
	{},
};
