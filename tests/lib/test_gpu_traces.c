// SPDX-License-Identifier: MIT
/*
 * How much a pool commits under seeded traces of sizes. Each trace keeps a number
 * of buffers live, as a DataLoader does, and replaces one at a time.
 */
#include <stdlib.h>

#include "cuda/gpu.h"

#define LARGEST (3 * MIB)
#define STEPS 200
#define LIVE_MAX 10

enum kind {
	RISING,
	RISING_BY_RATIO,
	FALLING,
	ALTERNATING,
	RANDOM,
	RANDOM_IN_SCALE,
	KINDS
};

static const char *const kind_names[KINDS] = {
	"rising",      "rising by ratio", "falling",
	"alternating", "random",	  "random in scale",
};

static size_t size_at(enum kind kind, unsigned int step, unsigned short *seed)
{
	size_t size = LARGEST;

	switch (kind) {
	case RISING:
		return LARGEST * (step + 1) / STEPS;
	case RISING_BY_RATIO:
		for (; step < STEPS; step++)
			size -= size / 100;
		return size;
	case FALLING:
		return LARGEST * (STEPS - step) / STEPS;
	case ALTERNATING:
		return step % 2 ? LARGEST : LARGEST / 20;
	case RANDOM:
		return 1 + nrand48(seed) % LARGEST;
	default:
		return 1 + nrand48(seed) % (LARGEST >> nrand48(seed) % 10);
	}
}

/*
 * Returns the highest ratio that there was, in percent, of the committed bytes
 * less the largest growth so far to the most bytes that had been live at once.
 */
static unsigned int run_trace(enum kind kind, unsigned int live, bool in_order,
			      unsigned int flags)
{
	struct pinpool *pool =
		pinpool_create(OPTS(.flags = flags, .max_size = GIB,
				    .pages = PINPOOL_PAGES_BASE));
	struct pinpool_buf *bufs[LIVE_MAX] = { 0 };
	unsigned short seed[3] = { kind, live, 1 };
	uint64_t size = 0, growth = 0, peak = 0;
	struct pinpool_stats stats;
	unsigned int step, slot, worst = 0;

	assert_non_null(pool);
	for (step = 0; step < STEPS; step++) {
		slot = in_order || step < live ? step % live :
						 nrand48(seed) % live;
		pinpool_release(bufs[slot]);
		bufs[slot] = pinpool_alloc(pool, size_at(kind, step, seed));
		assert_non_null(bufs[slot]);
		assert_int_equal(pinpool_flags(bufs[slot]), flags);
		assert_int_equal(pinpool_cuts(bufs[slot], 0,
					      pinpool_size(bufs[slot]), NULL,
					      0),
				 0);

		stats = stats_of_pool(pool);
		if (stats.used > peak)
			peak = stats.used;
		if (stats.size - size > growth)
			growth = stats.size - size;
		size = stats.size;
		if (100 * (size - growth) / peak > worst)
			worst = 100 * (size - growth) / peak;
	}
	pinpool_release_many(bufs, live);
	pinpool_close(pool);
	return worst;
}

static void check_traces(unsigned int live, bool in_order, unsigned int flags,
			 unsigned int bound)
{
	unsigned int kind, percent;

	for (kind = 0; kind < KINDS; kind++) {
		percent = run_trace(kind, live, in_order, flags);
		print_message("%s, %u live: %u%%\n", kind_names[kind], live,
			      percent);
		assert_in_range(percent, 0, bound);
	}
}

static void check_in_order(unsigned int flags)
{
	static const unsigned int lives[] = { 2, 6, 1, 3, LIVE_MAX };
	/* Committing memory is slow in an emulated machine. */
	size_t count = in_vm() ? 2 : ARRAY_SIZE(lives), i;

	for (i = 0; i < count; i++)
		check_traces(lives[i], true, flags, 150);
}

static void a_pool_commits_at_most_half_more_than_its_peak(void **state UNUSED)
{
	check_in_order(0);
}

static void so_does_a_pool_that_is_registered(void **state UNUSED)
{
	check_in_order(PINPOOL_CUDA);
}

/* Buffers cannot move, so old ones that linger keep small holes apart. */
static void released_in_any_order_it_commits_under_twice(void **state UNUSED)
{
	unsigned int live = in_vm() ? 3 : 6;

	check_traces(live, false, 0, 200);
	check_traces(live, false, PINPOOL_CUDA, 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gpu_test(a_pool_commits_at_most_half_more_than_its_peak),
		gpu_test(so_does_a_pool_that_is_registered),
		gpu_test(released_in_any_order_it_commits_under_twice),
	};

	return cmocka_run_group_tests(tests, gpu_setup, NULL);
}
