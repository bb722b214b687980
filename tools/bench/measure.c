// SPDX-License-Identifier: MIT
/* The figures that have a bound instead of a peer. */

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench.h"
#include "base/util.h"

#define FILL_POOL (256 * MIB)
#define FILL_TRIALS 20

/*
 * All that the system spends on bookkeeping, and all shared memory, which is
 * where the memfd back end keeps its tables. The machine must be quiet.
 */
static double kernel_bytes(void)
{
	int refresh = open("/proc/sys/vm/stat_refresh", O_WRONLY);
	char text[8192];

	/* The counters are gathered from the CPUs each second, or for root. */
	if (refresh < 0 || write(refresh, "1", 1) != 1)
		sleep(2);
	close(refresh);
	if (pp_read_text(text, sizeof(text), "/proc/meminfo") < 0)
		errx(EXIT_FAILURE, "cannot read /proc/meminfo");
	return 1024.0 * (double)(pp_text_field(text, "Slab:") +
				 pp_text_field(text, "PageTables:") +
				 pp_text_field(text, "VmallocUsed:") +
				 pp_text_field(text, "Shmem:"));
}

static double pool_overhead(void)
{
	struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.pages = PINPOOL_PAGES_THP,
	};
	double size = (double)config.size, before;

	/* What a process pays once, such as its threads, is not the pool's. */
	checked(pinpool_alloc_big(64 * MIB, &opts));
	before = kernel_bytes();
	checked(pinpool_alloc_big(config.size, &opts));
	return 100 * (kernel_bytes() - before - size) / size;
}

static double buffer_overhead(void)
{
	struct pinpool *pool = new_pool(512 * config.buffers);
	double before = kernel_bytes();
	uint64_t i;

	for (i = 0; i < config.buffers; i++)
		checked(pinpool_alloc(pool, 64));
	return (kernel_bytes() - before) / (double)config.buffers;
}

/* The keys are as long as a SHA-256 hash, and their own bytes are left out. */
static double key_overhead(void)
{
	struct pinpool *cache = new_cache(64 * config.buffers);
	double before = kernel_bytes();
	uint64_t key[4] = { 0 };

	for (; key[0] < config.buffers; key[0]++)
		check(pinpool_cache_put(cache, key, sizeof(key), key, 1));
	return (kernel_bytes() - before) / (double)config.buffers - sizeof(key);
}

/*
 * Sizes from 1 KiB to 4 MiB, evenly over their logarithm. Nine steps in twenty
 * free a buffer at random, so the pool is well churned before it is full.
 */
static double fill_once(struct pinpool *pool)
{
	static struct pinpool_buf *live[FILL_POOL / KIB];
	size_t count = 0, used = 0, len, i;

	for (;;) {
		if (count && next_random() % 20 < 9) {
			i = next_random() % count;
			used -= pinpool_size(live[i]);
			pinpool_release(live[i]);
			live[i] = live[--count];
			continue;
		}
		len = (size_t)exp2(10 + (double)(next_random() % 12001) / 1000);
		live[count] = pinpool_alloc(pool, len);
		if (!live[count])
			break;
		used += len;
		count++;
	}
	check(errno == ENOSPC ? 0 : -1);
	pinpool_release_many(live, count);
	return 100.0 * (double)used / FILL_POOL;
}

static double fill_quantile(double q)
{
	struct pinpool *pool = new_pool(FILL_POOL);
	double fills[FILL_TRIALS];
	int i;

	for (i = 0; i < FILL_TRIALS; i++)
		fills[i] = fill_once(pool);
	return quantile(fills, FILL_TRIALS, q);
}

static double fill_median(void)
{
	return fill_quantile(0.5);
}

static double fill_worst(void)
{
	return fill_quantile(0);
}

const struct measure measures[] = {
	{ "pool-overhead", "% of the pool", 0.01, false, pool_overhead },
	{ "buffer-overhead", "bytes a buffer", 256, false, buffer_overhead },
	{ "key-overhead", "bytes a key", 400, false, key_overhead },
	{ "fill", "% of the pool", 85, true, fill_median },
	{ "fill-worst", "% of the pool", 85, true, fill_worst },
	{ "hold-listing", "ms", 5, false, hold_in_listing },
	{ "hold-death", "ms", 5, false, hold_in_death },
	{ "idle-waiters", "% of a core", 5, false, idle_waiters },
	{},
};
