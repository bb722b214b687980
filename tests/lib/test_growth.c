// SPDX-License-Identifier: MIT
/* Growing pools, by hand and on demand. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "pools.h"

#define GROWERS 4

static void growth_keeps_the_address_and_the_data(void **state UNUSED)
{
	struct pinpool *pool =
		create(OPTS(.size = 2 * MIB, .max_size = 8 * MIB));
	struct pinpool_buf *old = filled(pool, 2 * MIB, 9), *new;
	char *base = pinpool_base(pool);

	assert_ok(pinpool_grow(pool, 6 * MIB));
	assert_ok(pinpool_grow(pool, MIB));
	assert_fails(pinpool_grow(pool, 8 * MIB + 1), EFBIG,
		     "max_size is 8 MiB");
	assert_fails(pinpool_grow(pool, UINT64_MAX), EFBIG, "max_size");
	assert_int_equal(stats_of(pool).size, 6 * MIB);
	assert_ptr_equal(pinpool_base(pool), base);
	new = alloc(pool, 4 * MIB);
	assert_true(is_all(old, 9));
	assert_true(is_all(new, 0));
	pinpool_release(old);
	pinpool_release(new);
	pinpool_close(pool);
}

static void demand_grows_a_pool_geometrically(void **state UNUSED)
{
	struct pinpool *pool =
		create(OPTS(.max_size = GIB, .pages = PINPOOL_PAGES_BASE));
	struct pinpool_buf *bufs[1024];
	unsigned int growths = 0;
	uint64_t size = 0;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(bufs); i++) {
		bufs[i] = alloc(pool, 4 * KIB);
		growths += stats_of(pool).size != size;
		size = stats_of(pool).size;
	}
	assert_in_range(growths, 2, 11);
	assert_in_range(size, 4 * MIB, 8 * MIB);
	pinpool_release_many(bufs, ARRAY_SIZE(bufs));
	pinpool_close(pool);
}

static void growing_on_demand_does_not_waste_max_size(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.max_size = 42 * MIB));
	struct pinpool_buf *bufs[7];
	size_t i;

	for (i = 0; i < ARRAY_SIZE(bufs); i++)
		bufs[i] = alloc(pool, 6 * MIB);
	pinpool_release_many(bufs, ARRAY_SIZE(bufs));
	pinpool_close(pool);
}

static void a_buffer_that_no_segment_can_hold_fails_at_once(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.flags = PINPOOL_FIXED_SEGMENTS,
					   .size = 4 * MIB,
					   .max_size = 8 * MIB));
	size_t len = 6 * MIB;
	struct pinpool_buf *buf;

	assert_fails(pinpool_alloc_many(pool, &len, 1, 0, 0, PINPOOL_FOREVER,
					&buf),
		     ENOSPC, "segment");
	assert_said("full size at once");
	assert_int_equal(stats_of(pool).size, 4 * MIB);
	pinpool_close(pool);
}

struct progress {
	pthread_t thread;
	uint64_t done, total;
	unsigned int calls, cancel_at;
};

static int note_progress(uint64_t done, uint64_t total, void *arg)
{
	struct progress *progress = arg;

	assert_true(pthread_equal(pthread_self(), progress->thread));
	assert_in_range(done, progress->done, total);
	progress->done = done;
	progress->total = total;
	return ++progress->calls == progress->cancel_at;
}

static void progress_rises_to_the_total_on_the_caller_s_thread(
	void **state UNUSED)
{
	struct progress progress = { .thread = pthread_self() };
	struct pinpool *pool =
		create(OPTS(.size = 48 * MIB, .progress = note_progress,
			    .progress_arg = &progress, .threads = 3));

	assert_true(progress.calls >= 2);
	assert_int_equal(progress.done, 48 * MIB);
	assert_int_equal(progress.total, 48 * MIB);
	assert_prefaulted(pinpool_base(pool), 48 * MIB);
	pinpool_close(pool);
}

static void a_cancelled_growth_leaves_the_pool_as_it_was(void **state UNUSED)
{
	struct progress progress = { .thread = pthread_self(), .cancel_at = 1 };
	struct pinpool *pool = create(
		OPTS(.max_size = GIB, .pages = PINPOOL_PAGES_BASE,
		     .progress = note_progress, .progress_arg = &progress));

	assert_refused(pinpool_alloc(pool, MIB), ECANCELED, "cancelled");
	/* Under way, this time: a gigabyte takes many intervals. */
	progress.cancel_at = 3;
	assert_fails(pinpool_grow(pool, GIB), ECANCELED, "cancelled");
	assert_int_equal(stats_of(pool).size, 0);
	assert_false(is_writable(pinpool_base(pool)));
	progress.done = 0;
	assert_ok(pinpool_grow(pool, MIB));
	pinpool_close(pool);
}

static void a_cancelled_creation_makes_no_pool(void **state UNUSED)
{
	struct progress progress = { .thread = pthread_self(), .cancel_at = 2 };
	unsigned int fds = count_fds();

	assert_refused(pinpool_create(OPTS(.size = MIB,
					   .progress = note_progress,
					   .progress_arg = &progress)),
		       ECANCELED, "cancelled");
	assert_int_equal(count_fds(), fds);
}

static void grow_and_send(struct child *parent, void *arg UNUSED)
{
	struct pinpool *pool = join_from(parent);

	assert_prefaulted(pinpool_base(pool), 2 * MIB);
	send_to(parent, filled(pool, 4 * MIB, 3), 0, 0);
	child_await(parent);
}

static void another_member_s_growth_is_mapped_when_it_is_met(void **state UNUSED)
{
	struct pinpool_buf *buf;
	struct pinpool *pool;
	struct child child;

	child_start(&child, grow_and_send, NULL);
	pool = create(OPTS(.size = 2 * MIB, .max_size = GIB));
	invite(&child, pool, 0);
	buf = claim_from(&child);
	assert_int_equal(smaps(pinpool_base(pool), 4 * MIB, "Rss"), 4 * MIB);
	assert_true(is_all(buf, 3));
	assert_prefaulted(pinpool_data(buf), 4 * MIB);
	child_step(&child);
	child_finish(&child);
	pinpool_release(buf);
	pinpool_close(pool);
}

static bool old_kernel;

/* Stands in front of the C library's. */
__attribute__((visibility("default"))) int madvise(void *addr, size_t len,
						   int advice)
{
	if (old_kernel && advice > MADV_PAGEOUT)
		advice = -1;
	return (int)syscall(SYS_madvise, addr, len, advice);
}

static void join_on_an_old_kernel(struct child *parent, void *arg UNUSED)
{
	struct pinpool *pool;

	old_kernel = true;
	pool = join_from(parent);
	assert_prefaulted(pinpool_base(pool), MIB);
}

static void a_kernel_that_cannot_populate_still_gets_prefaulted(
	void **state UNUSED)
{
	struct pinpool *pool;
	struct child child;

	child_start(&child, join_on_an_old_kernel, NULL);
	pool = create(OPTS(.size = MIB, .pages = PINPOOL_PAGES_BASE));
	invite(&child, pool, 0);
	child_finish(&child);
	pinpool_close(pool);
}

static void *fill_many(void *pool)
{
	struct pinpool_buf *bufs[16];
	int byte = gettid() & 0xff;
	bool intact = true;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(bufs); i++) {
		bufs[i] = pinpool_alloc(pool, 256 * KIB);
		if (bufs[i])
			memset(pinpool_data(bufs[i]), byte, 256 * KIB);
	}
	for (i = 0; i < ARRAY_SIZE(bufs); i++)
		intact = intact && bufs[i] && is_all(bufs[i], byte);
	pinpool_release_many(bufs, ARRAY_SIZE(bufs));
	return intact ? pool : NULL;
}

static void fill_in_threads(struct child *parent UNUSED, void *pool)
{
	pthread_t threads[GROWERS];
	void *result;
	size_t i;

	for (i = 0; i < GROWERS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, fill_many,
						pool),
				 0);
	for (i = 0; i < GROWERS; i++) {
		pthread_join(threads[i], &result);
		assert_non_null(result);
	}
}

static void threads_and_processes_can_all_grow_one_pool(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.max_size = 32 * MIB));
	struct child child;

	child_start(&child, fill_in_threads, pool);
	fill_in_threads(NULL, pool);
	child_finish(&child);
	assert_int_equal(stats_of(pool).used, 0);
	pinpool_close(pool);
}

static int count_calls(uint64_t done UNUSED, uint64_t total UNUSED, void *calls)
{
	++*(unsigned int *)calls;
	return 0;
}

static void progress_ends_when_its_handle_is_closed(void **state UNUSED)
{
	unsigned int first = 0, second = 0;
	struct pinpool *pool = create(OPTS(.size = 2 * MIB, .max_size = GIB,
					   .progress = count_calls,
					   .progress_arg = &first));
	struct pinpool_buf *buf = alloc(pool, 1);
	struct pinpool_ticket ticket;

	pinpool_close(pinpool_pool_of(buf));
	first = 0;
	assert_ok(pinpool_grow(pool, 4 * MIB));
	assert_true(first);
	pinpool_close(pool);

	first = 0;
	pool = pinpool_pool_of(buf);
	assert_ok(pinpool_grow(pool, 6 * MIB));
	pinpool_close(pool);
	assert_ok(pinpool_send(buf, &ticket));
	pool = pinpool_join(&ticket, OPTS(.progress = count_calls,
					  .progress_arg = &second));
	assert_ok(pinpool_grow(pool, 8 * MIB));
	assert_int_equal(first, 0);
	assert_true(second);
	assert_ok(pinpool_revoke(&ticket));
	pinpool_close(pool);
	pinpool_flush();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(growth_keeps_the_address_and_the_data),
		cmocka_unit_test(demand_grows_a_pool_geometrically),
		cmocka_unit_test(growing_on_demand_does_not_waste_max_size),
		cmocka_unit_test(
			a_buffer_that_no_segment_can_hold_fails_at_once),
		cmocka_unit_test(
			progress_rises_to_the_total_on_the_caller_s_thread),
		cmocka_unit_test(a_cancelled_growth_leaves_the_pool_as_it_was),
		cmocka_unit_test(a_cancelled_creation_makes_no_pool),
		cmocka_unit_test(
			another_member_s_growth_is_mapped_when_it_is_met),
		cmocka_unit_test(
			a_kernel_that_cannot_populate_still_gets_prefaulted),
		cmocka_unit_test(threads_and_processes_can_all_grow_one_pool),
		cmocka_unit_test(progress_ends_when_its_handle_is_closed),
	};

	become_tester();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
