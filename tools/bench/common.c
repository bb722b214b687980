// SPDX-License-Identifier: MIT
/* What the rows share. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "bench.h"
#include "base/util.h"

#define FILL_BYTE 0x5a

struct config config = {
	.size = 2 * GIB,
	.buffers = 1000000,
	.rounds = 9,
};

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* The same sequence in every run. */
uint64_t next_random(void)
{
	static unsigned short state[3] = { 1, 2, 3 };

	return nrand48(state);
}

static int by_value(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

/* Sorts @samples. @q is from 0 to 1. */
double quantile(double *samples, unsigned int count, double q)
{
	double place = q * (count - 1);
	unsigned int i = (unsigned int)place;

	qsort(samples, count, sizeof(*samples), by_value);
	if (i + 1 == count)
		return samples[i];
	return samples[i] + (place - i) * (samples[i + 1] - samples[i]);
}

void check(int ret)
{
	if (ret < 0)
		errx(EXIT_FAILURE, "%s", pinpool_last_error());
}

void *checked(void *result)
{
	check(result ? 0 : -1);
	return result;
}

struct pinpool *new_pool(uint64_t size)
{
	struct pinpool_opts opts = { .sz = sizeof(opts), .size = size };

	return checked(pinpool_create(&opts));
}

/* Other processes get the cache through fork(), so it keeps no name. */
struct pinpool *new_cache(uint64_t size)
{
	struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.flags = PINPOOL_CREATE | PINPOOL_EXCLUSIVE,
		.size = size,
	};
	struct pinpool *made;
	char name[64];

	snprintf(name, sizeof(name), "pinpool-bench-%d", getpid());
	made = checked(pinpool_cache_open(name, NULL, &opts));
	check(pinpool_remove(name, NULL));
	return made;
}

struct pinpool_stats stats_of(struct pinpool_buf *buf)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };
	struct pinpool *pool = checked(pinpool_pool_of(buf));

	check(pinpool_get_stats(pool, &stats));
	pinpool_close(pool);
	return stats;
}

struct pinpool_system system_now(void)
{
	struct pinpool_system system = { .sz = sizeof(system) };

	check(pinpool_get_system(&system));
	return system;
}

const char *need_memory(uint64_t bytes)
{
	return system_now().free_bytes < bytes ? "too little free memory" :
						 NULL;
}

/*
 * The module frees in the background, which would slow the next sample. @bytes
 * is what this user had pinned before.
 */
void wait_until_freed(uint64_t bytes)
{
	double deadline = now() + 30e9;

	while (system_now().user_bytes > bytes && now() < deadline)
		usleep(2000);
}

/*
 * A hypervisor may take back pages that have been free for a second or two, and
 * the first touch of those costs ten times what the kernel spends. So before a
 * sample of either side, as much is used and freed again: once as ordinary
 * memory, and once as pinned memory, which has free lists of its own. Up to half
 * as much again covers what is taken during the sample.
 */
void warm_memory(size_t len)
{
	struct pinpool_system system = system_now();
	char *data;
	size_t at;

	len += pp_min(len, pp_excess(system.free_bytes, len)) / 2;
	pinpool_release(checked(pinpool_alloc_big(len, NULL)));
	wait_until_freed(system.user_bytes);

	data = mmap(NULL, len, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (data == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	madvise(data, len, MADV_HUGEPAGE);
	for (at = 0; at < len; at += 4 * KIB)
		data[at] = 1;
	munmap(data, len);
}

/* The time now, for a sample that takes @len bytes of new memory. */
double start_warm(size_t len)
{
	warm_memory(len);
	return now();
}

void fill(void *data, size_t len)
{
	memset(data, FILL_BYTE, len);
}

/* Reads every byte of what fill() wrote, as fast as libc can. */
void consume(const void *data, size_t len)
{
	if (memchr(data, 0, len))
		errx(EXIT_FAILURE, "the data did not arrive");
}
