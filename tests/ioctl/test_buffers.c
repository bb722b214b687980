// SPDX-License-Identifier: MIT
/* Allocating, holding, releasing and resizing buffers. */
#include "actors.h"

TEST(a_buffer_takes_its_length_rounded_to_64_bytes_and_no_more)
{
	struct pinpool_extent extent;
	struct pool pool;

	make_small_pool(&pool);
	extent = alloc(pool.fd, SMALL_POOL / 2 + 1);
	expect(extent.length, SMALL_POOL / 2 + 1);
	expect(pool_rec(pool.fd).used, SMALL_POOL / 2 + PINPOOL_MIN_ALIGN);
	alloc(pool.fd, SMALL_POOL / 2 - PINPOOL_MIN_ALIGN);
	expect(ioc(pool.fd, alloc, .length = 1), -ENOSPC);
}

TEST(every_power_of_two_aligns)
{
	struct pinpool_ioc_alloc arg;
	struct pool pool;
	__u64 align;

	make_small_pool(&pool);
	expect(alloc(pool.fd, 1).offset, 0);
	for (align = 1; align < SMALL_POOL; align *= 2) {
		arg = ARG(alloc, .length = 1, .align = align);
		ok(call(pool.fd, PINPOOL_IOC_ALLOC, &arg));
		expect(arg.extent.offset % align, 0);
		expect(arg.extent.offset % PINPOOL_MIN_ALIGN, 0);
		ok(release(pool.fd, arg.extent.buffer));
	}
	expect(ioc(pool.fd, alloc, .length = 1, .align = SMALL_POOL), -ENOSPC);
	expect(ioc(pool.fd, alloc, .length = 1, .align = 96), -EINVAL);
}

TEST(a_length_that_would_overflow_is_refused)
{
	const __u64 lengths[] = { PINPOOL_SIZE_MAX + 1, 1ULL << 63, -63ULL,
				  ~0ULL };
	struct pool pool;
	__u64 buffer;
	size_t i;

	make_small_pool(&pool);
	buffer = alloc(pool.fd, 1).buffer;
	for (i = 0; i < ARRAY_SIZE(lengths); i++) {
		expect(ioc(pool.fd, alloc, .length = lengths[i]), -EFBIG);
		expect(ioc(pool.fd, resize, .buffer = buffer,
			   .length = lengths[i]),
		       -EFBIG);
	}
	expect(ioc(pool.fd, alloc, .length = SMALL_MAX + 1,
		   .deadline = FOREVER),
	       -EFBIG);
}

TEST(an_empty_buffer_is_legal_even_in_an_empty_pool)
{
	struct pinpool_ioc_send ticket;
	struct pinpool_extent extent;
	struct pool pool;

	make_pool(&pool, .max_size = MIB);
	extent = alloc(pool.fd, 0);
	assert_true(extent.buffer);
	expect(extent.offset, 0);
	expect(extent.segment_end, extent.segment_start);
	ticket = send_buffer(pool.fd, extent.buffer, 0, PINPOOL_SEND_MOVE);
	ok(claim(pool.fd, &ticket));
	ok(release(pool.fd, extent.buffer));
	expect(pool_rec(pool.fd).buffers, 0);
}

TEST(free_neighbours_merge)
{
	__u64 buffers[SMALL_POOL / PAGE];
	struct pool pool;
	size_t i;

	make_small_pool(&pool);
	for (i = 0; i < ARRAY_SIZE(buffers); i++)
		buffers[i] = alloc(pool.fd, PAGE).buffer;
	for (i = 0; i < ARRAY_SIZE(buffers); i += 2)
		ok(release(pool.fd, buffers[i]));
	expect(pool_rec(pool.fd).free_ranges, ARRAY_SIZE(buffers) / 2);
	expect(pool_rec(pool.fd).largest_free, PAGE);
	for (i = 1; i < ARRAY_SIZE(buffers); i += 2)
		ok(release(pool.fd, buffers[i]));
	expect(pool_rec(pool.fd).free_ranges, 1);
	alloc(pool.fd, SMALL_POOL);
}

TEST(no_new_buffer_lies_across_two_segments)
{
	struct pinpool_extent extent;
	struct pool pool;

	make_small_pool(&pool);
	ok(grow(&pool, 3 * SMALL_POOL));
	expect(ioc(pool.fd, alloc, .length = 2 * SMALL_POOL + 1), -ENOSPC);
	extent = alloc(pool.fd, SMALL_POOL + 1);
	expect(extent.segment_start, SMALL_POOL);
	expect(extent.segment_end, 3 * SMALL_POOL);
	assert_in_range(extent.offset, SMALL_POOL, 2 * SMALL_POOL - 1);
}

TEST(reused_memory_keeps_its_bytes_but_not_its_id)
{
	struct pinpool_extent old;
	struct pool pool;

	make_small_pool(&pool);
	old = alloc(pool.fd, SMALL_POOL);
	memset(pool.base, 0x5a, SMALL_POOL);
	ok(release(pool.fd, old.buffer));
	assert_int_not_equal(alloc(pool.fd, SMALL_POOL).buffer, old.buffer);
	assert_true(all_bytes_are(pool.base, SMALL_POOL, 0x5a));
	expect(hold(pool.fd, old.buffer), -ESTALE);
	expect(release(pool.fd, old.buffer), -EPERM);
}

TEST(a_buffer_lives_until_every_hold_is_released)
{
	struct pinpool_ioc_hold arg = ARG(hold);
	struct pinpool_extent extent;
	struct pool pool;
	int other;

	make_small_pool(&pool);
	other = join(&pool, 0);
	extent = alloc(pool.fd, 100);
	arg.buffer = extent.buffer;
	ok(call(other, PINPOOL_IOC_HOLD, &arg));
	assert_memory_equal(&arg.extent, &extent, sizeof(extent));
	ok(hold(other, extent.buffer));
	expect(refs_of(pool.fd, extent.buffer), 2);

	ok(release(pool.fd, extent.buffer));
	ok(release(other, extent.buffer));
	expect(refs_of(pool.fd, extent.buffer), 1);
	ok(release(other, extent.buffer));
	expect(refs_of(pool.fd, extent.buffer), 0);
}

TEST(of_two_threads_that_release_one_reference_one_succeeds)
{
	struct pinpool_ioc_release arg = ARG(release);
	struct pending thread;
	struct pool pool;
	long mine;

	make_small_pool(&pool);
	for (int round = 0; round < 50; round++) {
		arg.buffer = alloc(pool.fd, 1).buffer;
		start_call(&thread, pool.fd, PINPOOL_IOC_RELEASE, &arg);
		mine = release(pool.fd, arg.buffer);
		expect(mine + finish_call(&thread), -EPERM);
	}
}

/* Fills the pool, starts a call that waits for room, and returns the filler. */
static __u64 wait_for_room(struct pool *pool, struct pending *waiter)
{
	static struct pinpool_ioc_alloc arg;
	__u64 filler;

	make_small_pool(pool);
	filler = alloc(pool->fd, SMALL_POOL).buffer;
	arg = ARG(alloc, .length = PAGE, .deadline = FOREVER);
	start_wait(waiter, join(pool, 0), PINPOOL_IOC_ALLOC, &arg);
	return filler;
}

TEST(a_release_wakes_an_allocation)
{
	struct pending waiter;
	struct pool pool;
	__u64 filler = wait_for_room(&pool, &waiter);

	ok(release(pool.fd, filler));
	ok(finish_call(&waiter));
}

TEST(a_growth_wakes_an_allocation)
{
	struct pending waiter;
	struct pool pool;

	wait_for_room(&pool, &waiter);
	ok(grow(&pool, SMALL_MAX));
	ok(finish_call(&waiter));
}

TEST(a_shortened_buffer_wakes_an_allocation)
{
	struct pending waiter;
	struct pool pool;
	__u64 filler = wait_for_room(&pool, &waiter);

	ok(ioc(pool.fd, resize, .buffer = filler, .length = PAGE));
	ok(finish_call(&waiter));
}

TEST(a_leaving_holder_wakes_an_allocation)
{
	struct pending waiter;
	struct pool pool;

	wait_for_room(&pool, &waiter);
	close(pool.fd);
	ok(finish_call(&waiter));
}

TEST(a_signal_or_the_deadline_ends_the_wait_for_room)
{
	struct pending waiter;
	struct pool pool;
	__u64 deadline;

	wait_for_room(&pool, &waiter);
	expect(interrupt_call(&waiter), -EINTR);
	deadline = in_ms(20);
	expect(ioc(pool.fd, alloc, .length = 1, .deadline = deadline),
	       -ETIMEDOUT);
	assert_true(monotonic_ns() >= deadline);
	expect(pool_rec(pool.fd).buffers, 1);
}

TEST(a_call_can_wait_for_more_free_bytes_than_it_takes)
{
	struct pinpool_ioc_alloc arg = ARG(alloc, .length = 1,
					   .total = SMALL_POOL);
	struct pending waiter;
	struct pool pool;
	__u64 buffer;

	make_small_pool(&pool);
	buffer = alloc(pool.fd, 1).buffer;
	expect(call(pool.fd, PINPOOL_IOC_ALLOC, &arg), -ENOSPC);
	arg.deadline = PINPOOL_NO_DEADLINE;
	start_wait(&waiter, pool.fd, PINPOOL_IOC_ALLOC, &arg);
	ok(release(pool.fd, buffer));
	ok(finish_call(&waiter));
	expect(pool_rec(pool.fd).used, PINPOOL_MIN_ALIGN);
}

TEST(a_call_that_needs_more_free_bytes_than_there_can_be_does_not_wait)
{
	struct pool pool;

	make_small_pool(&pool);
	expect(ioc(pool.fd, alloc, .length = 1, .total = SMALL_MAX), -ENOSPC);
	expect(ioc(pool.fd, alloc, .length = 1, .total = SMALL_MAX + 1,
		   .deadline = FOREVER),
	       -EFBIG);
}

TEST(later_calls_are_held_back_for_a_starving_one_but_never_fail_for_it)
{
	struct pinpool_ioc_alloc large = ARG(alloc, .length = SMALL_POOL,
					     .deadline = PINPOOL_NO_DEADLINE);
	struct pinpool_ioc_alloc small = ARG(alloc, .length = 1,
					     .flags = PINPOOL_ALLOC_TURN_ONLY);
	struct pending waiter;
	__u64 older, newer;
	struct pool pool;

	make_small_pool(&pool);
	older = alloc(pool.fd, 1).buffer;
	start_wait(&waiter, pool.fd, PINPOOL_IOC_ALLOC, &large);
	newer = alloc(pool.fd, 1).buffer;
	ok(release(pool.fd, older));
	usleep(100000);

	small.deadline = in_ms(60);
	ok(call(pool.fd, PINPOOL_IOC_ALLOC, &small));
	assert_true(monotonic_ns() >= small.deadline);
	ok(release(pool.fd, small.extent.buffer));
	ok(release(pool.fd, newer));
	ok(finish_call(&waiter));

	small.deadline = PINPOOL_NO_DEADLINE;
	expect(call(pool.fd, PINPOOL_IOC_ALLOC, &small), -ENOSPC);
}

TEST(a_resize_works_in_place_and_across_segments)
{
	struct pinpool_ioc_resize arg = ARG(resize, .length = SMALL_POOL + 1);
	struct pool pool;

	make_small_pool(&pool);
	arg.buffer = alloc(pool.fd, 1).buffer;
	expect(call(pool.fd, PINPOOL_IOC_RESIZE, &arg), -ENOSPC);
	ok(grow(&pool, 2 * SMALL_POOL));
	ok(call(pool.fd, PINPOOL_IOC_RESIZE, &arg));
	expect(arg.extent.offset, 0);
	expect(arg.extent.length, SMALL_POOL + 1);
	expect(arg.extent.segment_start, 0);
	expect(arg.extent.segment_end, 2 * SMALL_POOL);
	expect(member_rec(pool.fd, pool.self.member).bytes, SMALL_POOL + 1);

	ok(release(pool.fd, arg.buffer));
	expect(pool_rec(pool.fd).free_ranges, 2);
	expect(pool_rec(pool.fd).largest_free, SMALL_POOL);
}

TEST(a_buffer_can_be_resized_to_nothing_and_back)
{
	struct pool pool;
	__u64 buffer;

	make_small_pool(&pool);
	buffer = alloc(pool.fd, 0).buffer;
	ok(ioc(pool.fd, resize, .buffer = buffer, .length = SMALL_POOL));
	expect(pool_rec(pool.fd).used, SMALL_POOL);
	ok(ioc(pool.fd, resize, .buffer = buffer, .length = 0));
	expect(pool_rec(pool.fd).used, 0);
	ok(ioc(pool.fd, resize, .buffer = buffer, .length = 1));
}

TEST(a_resize_takes_nothing_from_a_neighbour_or_another_holder)
{
	struct pool pool;
	__u64 buffer;
	int other;

	make_small_pool(&pool);
	other = join(&pool, 0);
	buffer = alloc(pool.fd, PAGE).buffer;
	expect(ioc(other, resize, .buffer = buffer, .length = 1), -EPERM);
	ok(hold(other, buffer));
	expect(ioc(pool.fd, resize, .buffer = buffer, .length = 1), -EBUSY);
	ok(ioc(pool.fd, resize, .buffer = buffer, .length = 2 * PAGE));
	expect(member_rec(other, self_of(other).member).bytes, 2 * PAGE);

	alloc(other, SMALL_POOL - 2 * PAGE);
	expect(ioc(pool.fd, resize, .buffer = buffer, .length = 2 * PAGE + 1),
	       -ENOSPC);
}
