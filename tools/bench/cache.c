// SPDX-License-Identifier: MIT
/* Storing blocks in a cache that is full, against the copy alone. */

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench.h"

#define BLOCK (2 * MIB)
#define PROCESSES 4

static struct pinpool *cache;
static char *ring, *source;
static size_t slots;
static int links[PROCESSES];

static void put_blocks(size_t count)
{
	static uint64_t key[2];

	for (key[0] = getpid(); count--; key[1]++)
		if (pinpool_cache_put(cache, key, sizeof(key), source, BLOCK) !=
		    1)
			errx(EXIT_FAILURE, "a block was not stored: %s",
			     pinpool_last_error());
}

static void copy_blocks(size_t first, size_t count)
{
	while (count--)
		memcpy(ring + first++ * BLOCK, source, BLOCK);
}

static double limit_copy(void)
{
	double start = now();

	copy_blocks(0, slots);
	return (now() - start) / (double)slots;
}

static double limit_put(void)
{
	double start = now();

	put_blocks(slots);
	return (now() - start) / (double)slots;
}

static const char *limit_setup(void)
{
	const char *why = prepare_huge_by_hand();

	if (why)
		return why;
	slots = PROCESSES * (config.size / 4 / BLOCK / PROCESSES ?: 1);
	ring = map_huge_by_hand(slots * BLOCK);
	source = map_huge_by_hand(BLOCK);
	if (!ring || !source)
		return "too few huge pages";
	fill(source, BLOCK);
	cache = new_cache(slots * BLOCK);
	put_blocks(slots);
	return NULL;
}

static void store_on_request(int link)
{
	size_t share = slots / PROCESSES;
	int place;

	for (;;) {
		get(link, &place, sizeof(place));
		if (place < 0)
			put_blocks(share);
		else
			copy_blocks(place * share, share);
		put_time(link, 0);
	}
}

static const char *many_setup(void)
{
	const char *why = limit_setup();
	int i;

	for (i = 0; i < PROCESSES && !why; i++)
		links[i] = start_peer(store_on_request);
	return why;
}

static double time_many(bool in_cache)
{
	double start = now();
	int i;

	for (i = 0; i < PROCESSES; i++)
		put(links[i], &(int){ in_cache ? -1 : i }, sizeof(int));
	for (i = 0; i < PROCESSES; i++)
		get_time(links[i]);
	return (now() - start) / (double)slots;
}

static double many_copy(void)
{
	return time_many(false);
}

static double many_put(void)
{
	return time_many(true);
}

const struct row cache_rows[] = {
	{
		.name = "cache-limit",
		.work = "2 MiB put into a full cache",
		.peer = "memcpy into mapped huge pages",
		.memfd_target = 0.9,
		.setup = limit_setup,
		.baseline = limit_copy,
		.pinpool = limit_put,
	},
	{
		.name = "cache-limit-many",
		.work = "2 MiB put into a full cache by four processes at once",
		.peer = "memcpy into mapped huge pages, by as many",
		.setup = many_setup,
		.baseline = many_copy,
		.pinpool = many_put,
	},
	{},
};
