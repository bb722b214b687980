// SPDX-License-Identifier: MIT
/* Segments that change: extending, merging and trimming. */
#include "actors.h"
#include "kinds.h"

#define STEP SMALL_POOL

static void make_flexible_pool(struct pool *pool)
{
	make_small_pool(pool);
	follow(pool);
}

/* Gives a pool with @count segments of STEP bytes, and room for SMALL_MAX. */
static void make_registered_pool(struct pool *pool, int count)
{
	int i;

	make_flexible_pool(pool);
	ok(plain(pool->fd, PINPOOL_IOC_REGISTER, 0));
	for (i = 2; i <= count; i++)
		ok(grow(pool, i * STEP));
	expect(pool_rec(pool->fd).segments, count);
}

static struct pinpool_segment_rec segment_at(int fd, __u64 offset)
{
	struct pinpool_segment_rec rec[1];

	expect(list(fd, SEGMENTS, rec, .start = offset), 1);
	expect(rec[0].id, offset);
	return rec[0];
}

/* Returns the bytes freed, or a negative errno. */
static long trim(int fd, const struct pool *pool, __u64 keep)
{
	struct pinpool_ioc_trim arg = ARG(trim, .pool = pool->id, .keep = keep);

	return call(fd, PINPOOL_IOC_TRIM, &arg) ?: (long)arg.freed;
}

TEST(a_growth_extends_the_last_segment_even_if_that_is_in_use)
{
	struct pinpool_extent extent;
	struct pool pool;

	make_flexible_pool(&pool);
	alloc(pool.fd, PAGE);
	expect(pool_rec(pool.fd).free_tail, STEP - PAGE);
	ok(grow(&pool, 2 * STEP));
	extent = alloc(pool.fd, 2 * STEP - PAGE);
	expect(extent.segment_start, 0);
	expect(extent.segment_end, 2 * STEP);
	expect(pool_rec(pool.fd).layout, 0);
}

TEST(nothing_changes_while_a_member_does_not_follow)
{
	struct pool pool;
	int old;

	make_flexible_pool(&pool);
	old = join(&pool, PINPOOL_JOIN_READ_ONLY);
	ok(grow(&pool, 2 * STEP));
	expect(pool_rec(pool.fd).state & PINPOOL_POOL_FLEXIBLE, 0);
	expect(pool_rec(pool.fd).free_tail, 0);
	expect(ioc(pool.fd, alloc, .length = STEP + 1), -ENOSPC);
	expect(trim(pool.fd, &pool, 0), -EBUSY);
	expect(trim(pool.fd, &pool, 2 * STEP), 0);
	expect(pool_rec(pool.fd).segments, 2);

	close(old);
	expect(alloc(pool.fd, STEP + 1).segment_end, 2 * STEP);
}

TEST(a_registered_segment_keeps_its_bounds_while_it_holds_a_buffer)
{
	struct pool pool;

	make_registered_pool(&pool, 2);
	expect(alloc(pool.fd, 1).offset, 0);
	expect(pool_rec(pool.fd).free_tail, STEP);
	expect(ioc(pool.fd, alloc, .length = STEP + 1), -ENOSPC);
	expect(pool_rec(pool.fd).layout, 0);

	expect(trim(pool.fd, &pool, 0), STEP);
	expect(segment_at(pool.fd, 0).bytes, STEP);
	expect(segment_at(pool.fd, 0).serial, 0);
}

TEST(empty_registered_segments_merge_as_far_as_the_request_needs)
{
	struct pinpool_ioc_alloc arg = ARG(alloc, .length = 2 * STEP);
	const __u64 end = 3 * STEP + arg.length / 8;
	struct pool pool;

	make_registered_pool(&pool, 5);
	alloc(pool.fd, STEP);
	ok(call(pool.fd, PINPOOL_IOC_ALLOC, &arg));
	expect(arg.extent.segment_start, STEP);
	expect(arg.extent.segment_end, end);
	expect(arg.layout, 1);
	expect(segment_at(pool.fd, 0).serial, 0);
	expect(segment_at(pool.fd, STEP).serial, 1);
	expect(segment_at(pool.fd, end).serial, 1);
	expect(segment_at(pool.fd, end).bytes, 4 * STEP - end);
	expect(segment_at(pool.fd, 4 * STEP).serial, 0);
}

TEST(a_merge_makes_room_for_the_alignment)
{
	struct pinpool_ioc_alloc arg = ARG(alloc, .length = STEP + 1,
					   .align = 2 * STEP);
	struct pool pool;

	make_registered_pool(&pool, 3);
	alloc(pool.fd, 1);
	expect(call(pool.fd, PINPOOL_IOC_ALLOC, &arg), -ENOSPC);
	ok(grow(&pool, 4 * STEP));
	ok(call(pool.fd, PINPOOL_IOC_ALLOC, &arg));
	expect(arg.extent.offset, 2 * STEP);
}

TEST(a_pool_is_registered_only_until_that_member_leaves)
{
	struct pool pool;
	int gpu;

	make_flexible_pool(&pool);
	gpu = join(&pool, PINPOOL_JOIN_FOLLOW | PINPOOL_JOIN_READ_ONLY);
	ok(plain(gpu, PINPOOL_IOC_REGISTER, 0));
	ok(plain(gpu, PINPOOL_IOC_REGISTER, 0));
	assert_true(self_of(gpu).state & PINPOOL_MEMBER_REGISTERED);
	alloc(pool.fd, 1);
	ok(grow(&pool, 2 * STEP));
	expect(ioc(pool.fd, alloc, .length = STEP + 1), -ENOSPC);
	close(gpu);
	expect(alloc(pool.fd, STEP + 1).offset, PINPOOL_MIN_ALIGN);
}

TEST(every_call_that_gives_an_extent_gives_the_layout)
{
	struct pinpool_ioc_lookup found = ARG(lookup, .name = "a");
	struct pinpool_ioc_resize resized = ARG(resize, .length = 2);
	struct pinpool_ioc_claim claimed = ARG(claim);
	struct pinpool_ioc_hold held = ARG(hold);
	struct pinpool_ioc_send ticket;
	struct pool pool;

	make_flexible_pool(&pool);
	held.buffer = alloc(pool.fd, 1).buffer;
	resized.buffer = held.buffer;
	ticket = send_buffer(pool.fd, held.buffer, 0, 0);
	claimed.ticket = ticket.ticket;
	claimed.key = ticket.key;
	ok(set_label(pool.fd, "a", held.buffer, 0));
	expect(trim(pool.fd, &pool, 2 * PAGE), STEP - 2 * PAGE);
	expect(trim(pool.fd, &pool, 0), PAGE);

	ok(call(pool.fd, PINPOOL_IOC_HOLD, &held));
	ok(call(pool.fd, PINPOOL_IOC_RESIZE, &resized));
	ok(call(pool.fd, PINPOOL_IOC_CLAIM, &claimed));
	ok(call(pool.fd, PINPOOL_IOC_LOOKUP, &found));
	expect(held.layout, 2);
	expect(resized.layout, 2);
	expect(claimed.layout, 2);
	expect(found.layout, 2);
}

TEST_EACH_KIND(memory_that_was_trimmed_comes_back_zeroed_for_every_member)
{
	struct child other;
	__u64 serial;

	follow(pool);
	alloc(pool->fd, 1);
	memset(pool->base, 0x5a, KIND_POOL);
	serial = segment_at(pool->fd, 0).serial;
	if (in_child(&other)) {
		join(pool, PINPOOL_JOIN_FOLLOW);
		tell(&other, all_bytes_are(pool->base, KIND_POOL, 0x5a));
		hear(&other);
		assert_true(all_bytes_are(pool->base, HUGE_PAGE, 0x5a));
		assert_true(
			all_bytes_are(pool->base + HUGE_PAGE, HUGE_PAGE, 0));
		_exit(0);
	}
	assert_true(hear(&other));
	expect(trim(pool->fd, pool, HUGE_PAGE), HUGE_PAGE);
	expect(module_info().bytes, HUGE_PAGE);
	ok(grow(pool, KIND_POOL));
	assert_true(segment_at(pool->fd, 0).serial > serial);
	tell(&other, 0);
	child_finish(&other);
}

TEST(the_owner_may_trim_a_pool_without_joining_it)
{
	struct pool pool;
	int fd = open_device();

	make_small_pool(&pool);
	ok(ioc(pool.fd, persist));
	drop_pool(&pool);
	expect(trim(fd, &pool, PAGE + 1), STEP - 2 * PAGE);
	expect(module_info().persistent_bytes, 2 * PAGE);
	ok(ioc(fd, remove, .pool = pool.id));
	eventually(trim(fd, &pool, 0) == -ESTALE);
}

TEST(another_user_trims_only_as_a_member_and_each_gets_its_own_refund)
{
	struct child other;
	struct pool pool;

	make_flexible_pool(&pool);
	if (in_child(&other)) {
		become(STRANGER_UID);
		expect(trim(open_device(), &pool, 0), -EPERM);
		expect(trim(pool.fd, &pool, 0), -EPERM);
		pool.fd = join(&pool, PINPOOL_JOIN_FOLLOW);
		ok(grow(&pool, 3 * STEP));
		expect(pool_rec(pool.fd).segments, 1);
		expect(trim(pool.fd, &pool, 2 * STEP), STEP);
		expect(module_info().user_bytes, STEP);
		expect(trim(pool.fd, &pool, PAGE), 2 * STEP - PAGE);
		expect(module_info().user_bytes, 0);
		_exit(0);
	}
	child_finish(&other);
	expect(module_info().user_bytes, PAGE);
}

TEST(a_trim_sends_a_waiter_back_to_grow_the_pool)
{
	struct pinpool_ioc_alloc arg = ARG(alloc, .flags = PINPOOL_ALLOC_AT_MAX,
					   .length = SMALL_MAX,
					   .deadline = FOREVER);
	struct pending waiter;
	struct pool pool;

	make_flexible_pool(&pool);
	alloc(pool.fd, 1);
	expect(call(pool.fd, PINPOOL_IOC_ALLOC, &arg), -ENOSPC);
	ok(grow(&pool, SMALL_MAX));
	start_wait(&waiter, pool.fd, PINPOOL_IOC_ALLOC, &arg);
	expect(trim(pool.fd, &pool, 0), SMALL_MAX - PAGE);
	expect(finish_call(&waiter), -ENOSPC);
}

TEST(a_trim_leaves_the_room_of_a_waiter_that_will_not_grow_the_pool)
{
	struct pinpool_ioc_alloc arg = ARG(alloc, .length = STEP,
					   .deadline = FOREVER);
	struct pending waiter;
	struct pool pool;
	__u64 buffer;

	make_flexible_pool(&pool);
	buffer = alloc(pool.fd, 1).buffer;
	start_wait(&waiter, pool.fd, PINPOOL_IOC_ALLOC, &arg);
	expect(trim(pool.fd, &pool, 0), 0);
	ok(release(pool.fd, buffer));
	ok(finish_call(&waiter));
}

TEST(a_waiter_is_served_by_segments_that_become_empty)
{
	struct pinpool_ioc_alloc arg = ARG(alloc, .length = 2 * STEP,
					   .deadline = FOREVER);
	struct pending waiter;
	struct pool pool;
	__u64 buffer;

	make_registered_pool(&pool, 2);
	buffer = alloc(pool.fd, 1).buffer;
	start_wait(&waiter, pool.fd, PINPOOL_IOC_ALLOC, &arg);
	ok(release(pool.fd, buffer));
	ok(finish_call(&waiter));
}

TEST(unused_memory_goes_back_by_itself_if_the_maker_asked)
{
	struct pinpool_pool_rec rec[1];
	int fd = open_device();
	struct pool pool;
	__u64 buffer;

	expect(create_base(fd, .max_size = MIB,
			   .trim_ms = PINPOOL_TRIM_MAX_MS + 1),
	       -EINVAL);
	make_pool(&pool, .backing = PINPOOL_BACKING_BASE, .max_size = SMALL_MAX,
		  .flags = PINPOOL_CREATE_FOLLOW, .trim_ms = 1,
		  .trim_keep = STEP);
	expect(pool_rec(pool.fd).trim_ms, PINPOOL_TRIM_MIN_MS);
	/* A slow guest could lose the growth before the buffer is made. */
	fd = join(&pool, 0);
	ok(grow(&pool, SMALL_MAX));
	buffer = alloc(pool.fd, 2 * STEP).buffer;
	usleep(3 * PINPOOL_TRIM_MIN_MS * 1000);
	expect(pool_rec(pool.fd).size, SMALL_MAX);
	close(fd);
	eventually(pool_rec(pool.fd).size == 2 * STEP);

	ok(ioc(pool.fd, persist));
	ok(release(pool.fd, buffer));
	drop_pool(&pool);
	fd = open_device();
	eventually(list(fd, POOLS, rec, .pool = pool.id) == 1 &&
		   rec[0].size == STEP);
	ok(ioc(fd, remove, .pool = pool.id));
}
