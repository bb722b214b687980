// SPDX-License-Identifier: MIT
/* Allocating, holding and releasing buffers, and waiting for room. */
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include "pools.h"

static void a_buffer_has_its_asked_and_its_mapped_length(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *first = alloc(pool, 1), *second = alloc(pool, 65);

	assert_int_equal(pinpool_size(second), 65);
	assert_int_equal(pinpool_mapped_size(second), 128);
	assert_int_equal((uintptr_t)pinpool_data(second) % 64, 0);
	assert_int_not_equal(pinpool_id(first), pinpool_id(second));
	assert_int_equal(pinpool_flags(first), 0);
	pinpool_release(first);
	pinpool_release(second);
	pinpool_close(pool);
}

static void an_empty_buffer_is_legal_even_in_an_empty_pool(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.max_size = MIB));
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;

	assert_ok(pinpool_send(alloc(pool, 0), &ticket));
	buf = claim(&ticket);
	assert_non_null(pinpool_data(buf));
	assert_int_equal(pinpool_mapped_size(buf), 0);
	assert_int_equal(stats_of(pool).size, 0);
	pinpool_release(buf);
	pinpool_close(pool);

	buf = pinpool_alloc_big(0, NULL);
	assert_worked(buf);
	assert_int_equal(pinpool_size(buf), 0);
	pinpool_release(buf);
}

static void one_call_makes_a_big_buffer_that_takes_its_pool_along(
	void **state UNUSED)
{
	unsigned int fds = count_fds();
	struct pinpool_buf *buf = pinpool_alloc_big(3 * MIB + 1, NULL);
	struct pinpool *pool;

	assert_worked(buf);
	pool = pinpool_pool_of(buf);
	assert_int_equal(pinpool_size(buf), 3 * MIB + 1);
	assert_int_equal(pinpool_mapped_size(buf), stats_of(pool).size);
	assert_true(is_all(buf, 0));
	assert_prefaulted(pinpool_data(buf), pinpool_mapped_size(buf));
	pinpool_close(pool);
	pinpool_release(buf);
	assert_int_equal(count_fds(), fds);
	assert_refused(pinpool_alloc_big(1, OPTS(.size = 1)), EINVAL, "size");
	assert_refused(pinpool_alloc_big(SIZE_MAX, NULL), EFBIG, "the most is");
}

static void alignments_hold_as_addresses(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.max_size = 32 * MIB));
	struct pinpool_buf *bufs[24];
	size_t len = 100, i;

	for (i = 0; i < ARRAY_SIZE(bufs); i++) {
		size_t align = i ? 1UL << (i - 1) : GIB;

		assert_ok(pinpool_alloc_many(pool, &len, 1, align, 0, 0,
					     &bufs[i]));
		assert_int_equal((uintptr_t)pinpool_data(bufs[i]) % align, 0);
	}
	pinpool_release_many(bufs, ARRAY_SIZE(bufs));
	assert_fails(pinpool_alloc_many(pool, &len, 1, 24, 0, 0, bufs), EINVAL,
		     "power of two");
	assert_fails(pinpool_alloc_many(pool, &len, 1, 2 * GIB, 0, 0, bufs),
		     EINVAL, "1 GiB");
	pinpool_close(pool);
}

static void a_reused_buffer_is_zeroed_only_on_request(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *buf;
	size_t len = MIB;

	pinpool_release(filled(pool, len, 5));
	buf = alloc(pool, len);
	assert_true(is_all(buf, 5));
	pinpool_release(buf);
	assert_ok(pinpool_alloc_many(pool, &len, 1, 0, PINPOOL_ZERO, 0, &buf));
	assert_true(is_all(buf, 0));
	pinpool_release(buf);
	pinpool_close(pool);
}

static void a_buffer_lives_until_its_last_hold_goes(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *first = filled(pool, 100, 4);
	uint64_t id = pinpool_id(first);
	struct pinpool_buf *second = pinpool_hold(pool, id, 0);

	assert_ptr_equal(pinpool_data(second), pinpool_data(first));
	pinpool_release(first);
	assert_int_equal(stats_of(pool).buffers, 1);
	pinpool_release(second);
	first = alloc(pool, 100);
	assert_refused(pinpool_hold(pool, id, 0), ESTALE, "no longer exists");
	pinpool_release(first);
	pinpool_close(pool);
}

static void many_buffers_come_all_or_none(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *blocker = alloc(pool, 300 * KIB);
	static struct pinpool_buf *bufs[2500];
	static size_t lens[2500];
	size_t i;

	for (i = 0; i < ARRAY_SIZE(lens); i++)
		lens[i] = 320;
	assert_fails(pinpool_alloc_many(pool, lens, 2500, 0, 0, 0, bufs),
		     ENOSPC, "2500 buffers");
	assert_int_equal(stats_of(pool).buffers, 1);
	pinpool_release(blocker);
	assert_ok(pinpool_alloc_many(pool, lens, 2500, 0, 0, 0, bufs));
	assert_int_equal(stats_of(pool).used, 2500 * 320);
	pinpool_release_many(bufs, 2500);
	assert_int_equal(stats_of(pool).used, 0);
	assert_ok(pinpool_alloc_many(pool, NULL, 0, 0, 0, 0, NULL));
	assert_fails(pinpool_alloc_many(pool, lens, SIZE_MAX, 0, 0, 0, bufs),
		     E2BIG, "1048576");
	pinpool_close(pool);
}

static void one_call_releases_buffers_of_several_pools(void **state UNUSED)
{
	struct pinpool *a = create(OPTS(.size = 1)),
		       *b = create(OPTS(.size = 1));
	struct pinpool_buf *bufs[] = { alloc(a, 1), alloc(a, 1), NULL,
				       alloc(b, 1), alloc(a, 1) };

	pinpool_release_many(bufs, ARRAY_SIZE(bufs));
	assert_int_equal(stats_of(a).buffers + stats_of(b).buffers, 0);
	pinpool_close(a);
	pinpool_close(b);
}

static void sizes_that_overflow_are_refused(void **state UNUSED)
{
	const size_t lens[] = { 64, SIZE_MAX - 63 };
	struct pinpool *pool = create(OPTS(.max_size = MIB));
	struct pinpool_buf *bufs[2];

	assert_refused(pinpool_alloc(pool, SIZE_MAX), EFBIG,
		       "max_size is 1 MiB");
	assert_refused(pinpool_alloc(pool, MIB + 1), EFBIG, "max_size");
	assert_fails(pinpool_alloc_many(pool, lens, 2, 0, 0, PINPOOL_FOREVER,
					bufs),
		     EFBIG, "max_size");
	assert_int_equal(stats_of(pool).size, 0);
	pinpool_close(pool);
}

static void a_full_pool_names_its_holders(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *buf = alloc(pool, 768 * KIB);
	struct pinpool_ticket ticket;
	char holder[64];

	assert_ok(pinpool_send(alloc(pool, 256 * KIB), &ticket));
	assert_refused(pinpool_alloc(pool, 1), ENOSPC, "1 MiB of 1 MiB in use");
	snprintf(holder, sizeof(holder), "\"test_buffer\" (pid %d, 768 KiB)",
		 getpid());
	assert_said(holder);
	assert_said("1 unclaimed ticket (256 KiB");
	usleep(1050 * 1000);
	assert_refused(pinpool_alloc(pool, 1), ENOSPC,
		       "(256 KiB, the oldest sent ");
	assert_said("larger max_size");
	assert_ok(pinpool_revoke(&ticket));
	pinpool_release(buf);
	pinpool_close(pool);
}

static const size_t quarters[] = { 256 * KIB, 256 * KIB, 256 * KIB };

static void wait_for_quarters(struct child *parent, void *pool)
{
	struct pinpool_buf *bufs[3];
	size_t count;

	child_read(parent, &count, sizeof(count));
	stats_of(pool);
	child_step(parent);
	assert_ok(pinpool_alloc_many(pool, quarters, count, 0, 0,
				     PINPOOL_FOREVER, bufs));
}

static void a_wait_ends_when_room_is_released_or_time_is_up(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *bufs[3], *blocker;
	struct child child;
	size_t count;

	for (count = 1; count <= 3; count += 2) {
		uint64_t start = now_ms();

		blocker = alloc(pool, count == 1 ? MIB : MIB / 2);
		assert_fails(pinpool_alloc_many(pool, quarters, count, 0, 0, 30,
						bufs),
			     ETIMEDOUT, "test_buffer");
		assert_true(now_ms() - start >= 30);
		assert_int_equal(stats_of(pool).buffers, 1);

		child_start(&child, wait_for_quarters, pool);
		child_write(&child, &count, sizeof(count));
		child_await(&child);
		await_sleep(child.pid);
		pinpool_release(blocker);
		child_finish(&child);
	}
	pinpool_close(pool);
}

static void a_wait_that_cannot_succeed_does_not_begin(void **state UNUSED)
{
	const size_t lens[] = { 3 * MIB, 3 * MIB / 2, 3 * MIB / 2 };
	struct pinpool *pool = create(OPTS(.flags = PINPOOL_FIXED_SEGMENTS,
					   .size = 2 * MIB,
					   .max_size = 6 * MIB));
	const size_t thirds[] = { 1400 * KIB, 1400 * KIB, 1400 * KIB,
				  1400 * KIB };
	struct pinpool_buf *bufs[4];

	assert_ok(pinpool_grow(pool, 4 * MIB));
	assert_ok(pinpool_grow(pool, 6 * MIB));
	assert_fails(pinpool_alloc_many(pool, lens, 3, 0, 0, PINPOOL_FOREVER,
					bufs),
		     ENOSPC, "fixed segments");
	assert_fails(pinpool_alloc_many(pool, thirds, 4, 0, 0, PINPOOL_FOREVER,
					bufs),
		     ENOSPC, "fixed segments");
	pinpool_close(pool);
}

static void on_alarm(int signal UNUSED)
{
}

static void wait_through_signals(struct child *parent UNUSED, void *pool)
{
	const struct itimerval often = { { 0, 10000 }, { 0, 10000 } };
	struct sigaction action = { .sa_handler = on_alarm };
	struct pinpool_buf *bufs[2];
	size_t count;

	for (count = 1; count <= 2; count++) {
		action.sa_flags = 0;
		sigaction(SIGALRM, &action, NULL);
		setitimer(ITIMER_REAL, &often, NULL);
		assert_fails(pinpool_alloc_many(pool, quarters, count, 0, 0,
						PINPOOL_FOREVER, bufs),
			     EINTR, "signal");
		action.sa_flags = SA_RESTART;
		sigaction(SIGALRM, &action, NULL);
		assert_fails(pinpool_alloc_many(pool, quarters, count, 0, 0, 50,
						bufs),
			     ETIMEDOUT, "timeout");
	}
}

static void only_a_handler_without_restart_ends_a_wait(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *blocker = alloc(pool, MIB);

	run_in_child(wait_through_signals, pool);
	pinpool_release(blocker);
	pinpool_close(pool);
}

static void *fail_in_a_thread(void *unused)
{
	return *pinpool_last_error() || pinpool_base(NULL) ? "wrong" : unused;
}

static void each_thread_has_its_own_last_error(void **state UNUSED)
{
	pthread_t thread;
	void *wrong;

	assert_refused(pinpool_data(NULL), EINVAL, "the buffer");
	assert_int_equal(pthread_create(&thread, NULL, fail_in_a_thread, NULL),
			 0);
	pthread_join(thread, &wrong);
	assert_null(wrong);
	assert_said("the buffer");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_buffer_has_its_asked_and_its_mapped_length),
		cmocka_unit_test(
			an_empty_buffer_is_legal_even_in_an_empty_pool),
		cmocka_unit_test(
			one_call_makes_a_big_buffer_that_takes_its_pool_along),
		cmocka_unit_test(alignments_hold_as_addresses),
		cmocka_unit_test(a_reused_buffer_is_zeroed_only_on_request),
		cmocka_unit_test(a_buffer_lives_until_its_last_hold_goes),
		cmocka_unit_test(many_buffers_come_all_or_none),
		cmocka_unit_test(one_call_releases_buffers_of_several_pools),
		cmocka_unit_test(sizes_that_overflow_are_refused),
		cmocka_unit_test(a_full_pool_names_its_holders),
		cmocka_unit_test(
			a_wait_ends_when_room_is_released_or_time_is_up),
		cmocka_unit_test(a_wait_that_cannot_succeed_does_not_begin),
		cmocka_unit_test(only_a_handler_without_restart_ends_a_wait),
		cmocka_unit_test(each_thread_has_its_own_last_error),
	};

	become_tester();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
