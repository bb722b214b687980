// SPDX-License-Identifier: MIT
/* Pools that follow the work: serving any size, and giving memory back. */
#include "pools.h"

#define TRIM_MS 100

static struct pinpool *base_pool(uint64_t size, uint64_t max_size)
{
	return create(OPTS(.size = size, .max_size = max_size,
			   .pages = PINPOOL_PAGES_BASE));
}

static void an_empty_pool_serves_any_buffer_up_to_max_size(void **state UNUSED)
{
	struct pinpool *pool =
		create(OPTS(.size = 2 * MIB, .max_size = 64 * MIB));
	size_t len;

	for (len = MIB; len < 64 * MIB; len += len / 50)
		pinpool_release(alloc(pool, len));
	pinpool_release(alloc(pool, 64 * MIB));
	pinpool_close(pool);
}

static void a_growth_adds_to_the_free_end_of_the_pool(void **state UNUSED)
{
	struct pinpool *pool = base_pool(4 * MIB, 8 * MIB);
	struct pinpool_buf *bufs[] = { alloc(pool, MIB), alloc(pool, 7 * MIB) };

	assert_prefaulted(pinpool_data(bufs[1]), 7 * MIB);
	pinpool_release_many(bufs, 2);
	pinpool_close(pool);
}

static void a_trim_frees_all_that_lies_after_the_last_buffer(void **state UNUSED)
{
	struct pinpool *pool = base_pool(8 * MIB, 0);
	struct pinpool_buf *first = alloc(pool, MIB),
			   *kept = filled(pool, MIB, 1);

	pinpool_release(first);
	assert_int_equal(pinpool_trim(pool, UINT64_MAX), 0);
	assert_int_equal(pinpool_trim(pool, 6 * MIB - 1), 2 * MIB);
	assert_int_equal(pinpool_trim(pool, 0), 4 * MIB);
	assert_int_equal(pinpool_trim(pool, 0), 0);
	assert_int_equal(stats_of(pool).size, 2 * MIB);
	assert_int_equal(smaps(pinpool_base(pool), 8 * MIB, "Rss"), 2 * MIB);
	assert_true(is_all(kept, 1));

	pinpool_release(kept);
	assert_int_equal(pinpool_trim(pool, 0), 2 * MIB);
	assert_fails(pinpool_trim(NULL, 0), EINVAL, "NULL");
	pinpool_close(pool);
}

static void the_figures_of_a_trimmed_pool_add_up(void **state UNUSED)
{
	struct pinpool *pool =
		create(OPTS(.size = 4 * MIB, .max_size = 8 * MIB));
	struct pinpool_stats stats;

	assert_ok(pinpool_grow(pool, 8 * MIB));
	assert_int_equal(pinpool_trim(pool, 2 * MIB), 6 * MIB);
	stats = stats_of(pool);
	assert_int_equal(stats.largest_free, 2 * MIB);
	assert_int_equal(pinpool_bytes_on_pages(pool, getpagesize()) +
				 stats.huge_bytes,
			 2 * MIB);
	pinpool_close(pool);
}

static void trim_and_use_again(struct child *parent, void *arg UNUSED)
{
	struct pinpool *pool = join_from(parent);
	struct pinpool_buf *buf;

	assert_int_equal(pinpool_trim(pool, 0), 4 * MIB);
	buf = alloc(pool, 4 * MIB);
	assert_true(is_all(buf, 0));
	memset(pinpool_data(buf), 2, 4 * MIB);
	send_to(parent, buf, 0, 0);
	child_await(parent);
}

static void a_member_that_missed_a_trim_sees_the_new_pages(void **state UNUSED)
{
	struct pinpool_buf *buf;
	struct pinpool *pool;
	struct child child;

	child_start(&child, trim_and_use_again, NULL);
	pool = base_pool(4 * MIB, 0);
	pinpool_release(filled(pool, 4 * MIB, 1));
	invite(&child, pool, 0);
	buf = claim_from(&child);
	assert_int_equal(smaps(pinpool_data(buf), 4 * MIB, "Rss"), 4 * MIB);
	assert_true(is_all(buf, 2));
	child_step(&child);
	child_finish(&child);
	pinpool_release(buf);
	pinpool_close(pool);
}

static void allocate_late(struct child *parent, void *pool)
{
	child_await(parent);
	assert_true(is_all(alloc(pool, 4 * MIB), 0));
}

static void a_child_forked_before_a_trim_can_use_the_pool(void **state UNUSED)
{
	struct pinpool *pool = base_pool(4 * MIB, 0);
	struct child child;

	pinpool_release(filled(pool, 4 * MIB, 1));
	child_start(&child, allocate_late, pool);
	assert_int_equal(pinpool_trim(pool, 0), 4 * MIB);
	child_step(&child);
	child_finish(&child);
	pinpool_close(pool);
}

static void stay_with_flags(struct child *parent, void *flags)
{
	struct pinpool_ticket ticket = read_ticket(parent);
	struct pinpool *pool =
		pinpool_join(&ticket, OPTS(.flags = *(unsigned int *)flags));

	assert_worked(pool);
	if (*(unsigned int *)flags & PINPOOL_READ_ONLY)
		assert_fails(pinpool_trim(pool, 0), EROFS, "read-only");
	child_step(parent);
	child_await(parent);
}

static void a_member_with_fixed_segments_is_named_as_in_the_way(
	void **state UNUSED)
{
	unsigned int flags = PINPOOL_FIXED_SEGMENTS | PINPOOL_READ_ONLY;
	struct pinpool_ticket ticket;
	struct pinpool *pool;
	struct child child;
	char pid[32];

	child_start(&child, stay_with_flags, &flags);
	snprintf(pid, sizeof(pid), "pid %d", child.pid);
	pool = base_pool(MIB, 2 * MIB);
	invite(&child, pool, 0);
	child_await(&child);
	assert_ok(pinpool_grow(pool, 2 * MIB));
	assert_fails(pinpool_trim(pool, 0), EBUSY, pid);
	assert_refused(pinpool_alloc(pool, 2 * MIB), ENOSPC, pid);

	child_kill(&child);
	pinpool_release(alloc(pool, 2 * MIB));
	assert_int_equal(pinpool_trim(pool, 0), 2 * MIB);
	assert_ok(pinpool_invite(pool, 0, &ticket));
	assert_refused(pinpool_join(&ticket,
				    OPTS(.flags = PINPOOL_FIXED_SEGMENTS)),
		       EEXIST, "already");
	pinpool_close(pool);
}

static void wait_for_everything(struct child *parent, void *count)
{
	const size_t lens[] = { 3 * MIB, MIB };
	struct pinpool *pool = join_from(parent);
	struct pinpool_buf *bufs[2];

	assert_ok(pinpool_alloc_many(pool, lens, *(size_t *)count, 0, 0,
				     PINPOOL_FOREVER, bufs));
}

static void a_waiter_is_served_though_the_pool_is_trimmed(void **state UNUSED)
{
	struct pinpool_buf *buf;
	struct pinpool *pool;
	struct child child;
	size_t count;

	for (count = 1; count <= 2; count++) {
		child_start(&child, wait_for_everything, &count);
		pool = base_pool(2 * MIB, 4 * MIB);
		buf = alloc(pool, 2 * MIB);
		invite(&child, pool, 0);
		eventually(stats_of(pool).size == 4 * MIB);
		await_sleep(child.pid);
		eventually(pinpool_trim(pool, 0) == 2 * MIB);
		pinpool_release(buf);
		child_finish(&child);
		pinpool_close(pool);
	}
}

static struct pinpool *idling_pool(void)
{
	return create(OPTS(.size = MIB, .max_size = 8 * MIB,
			   .pages = PINPOOL_PAGES_BASE,
			   .trim_after_ms = TRIM_MS));
}

static void unused_memory_goes_back_by_itself_down_to_size(void **state UNUSED)
{
	struct pinpool *pool = idling_pool();
	struct pinpool_buf *kept = filled(pool, 2 * MIB, 1);

	pinpool_release(alloc(pool, 6 * MIB));
	eventually(stats_of(pool).size == 2 * MIB);
	assert_true(is_all(kept, 1));
	pinpool_release(kept);
	eventually(stats_of(pool).size == MIB);
	usleep(3 * TRIM_MS * 1000);
	assert_int_equal(stats_of(pool).size, MIB);
	pinpool_close(pool);
}

/* The size is read while the buffer is free, when a plain trim would take it. */
static void memory_that_is_in_regular_use_stays(void **state UNUSED)
{
	struct pinpool *pool = idling_pool();
	uint64_t start = now_ms(), used, size;

	do {
		used = now_ms();
		pinpool_release(alloc(pool, 4 * MIB));
		usleep(TRIM_MS * 1000 / 10);
		size = stats_of(pool).size;
		assert_true(size >= 4 * MIB || now_ms() - used >= TRIM_MS);
	} while (now_ms() - start < 5 * TRIM_MS);
	pinpool_close(pool);
}

static void outlive_the_maker(struct child *parent, void *pool)
{
	struct pinpool_buf *buf = alloc(pool, 4 * MIB);

	child_step(parent);
	child_await(parent);
	pinpool_release(buf);
	eventually(stats_of(pool).size == MIB);
}

static void idle_trimming_goes_on_after_the_maker_has_left(void **state UNUSED)
{
	struct pinpool *pool = idling_pool();
	struct child child;

	child_start(&child, outlive_the_maker, pool);
	child_await(&child);
	pinpool_close(pool);
	child_step(&child);
	child_finish(&child);
	eventually(SANITIZED || count_threads() == 1);
}

static void bad_times_for_trimming_are_refused(void **state UNUSED)
{
	assert_refused(pinpool_create(
			       OPTS(.size = MIB,
				    .trim_after_ms = 24 * 3600 * 1000 + 1)),
		       EINVAL, "trim_after_ms");
	assert_refused(pinpool_create(OPTS(.size = MIB,
					   .trim_after_ms = TRIM_MS,
					   .flags = PINPOOL_FIXED_SEGMENTS)),
		       EINVAL, "fixed segments");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			an_empty_pool_serves_any_buffer_up_to_max_size),
		cmocka_unit_test(a_growth_adds_to_the_free_end_of_the_pool),
		cmocka_unit_test(
			a_trim_frees_all_that_lies_after_the_last_buffer),
		cmocka_unit_test(the_figures_of_a_trimmed_pool_add_up),
		cmocka_unit_test(
			a_member_that_missed_a_trim_sees_the_new_pages),
		cmocka_unit_test(a_child_forked_before_a_trim_can_use_the_pool),
		cmocka_unit_test(
			a_member_with_fixed_segments_is_named_as_in_the_way),
		cmocka_unit_test(a_waiter_is_served_though_the_pool_is_trimmed),
		cmocka_unit_test(
			unused_memory_goes_back_by_itself_down_to_size),
		cmocka_unit_test(memory_that_is_in_regular_use_stays),
		cmocka_unit_test(
			idle_trimming_goes_on_after_the_maker_has_left),
		cmocka_unit_test(bad_times_for_trimming_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
