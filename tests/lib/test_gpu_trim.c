// SPDX-License-Identifier: MIT
/*
 * Merging and trimming a pool that is registered with CUDA. A copy through pages
 * that have been replaced brings the wrong bytes on a GPU, and aborts on the
 * stand-in. A copy across two registrations fails on both.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "cuda/gpu.h"

#define CUDA PINPOOL_CUDA
#define STEP (256 * KIB)
#define THREADS 3
#define ROUNDS 150

/* The other member's requests: a length to allocate and send, or this. */
#define TRIM 0

static uint64_t device;

static struct pinpool *pool_of_segments(unsigned int count, uint64_t max_size)
{
	struct pinpool *pool =
		pinpool_create(OPTS(.flags = CUDA, .max_size = max_size,
				    .pages = PINPOOL_PAGES_BASE));
	unsigned int i;

	assert_non_null(pool);
	for (i = 1; i <= count; i++)
		assert_int_equal(pinpool_grow(pool, i * STEP), 0);
	return pool;
}

/* With the driver's own call, which does not split a copy as the library does. */
static void assert_copies_whole(struct pinpool_buf *buf, unsigned int seed)
{
	assert_true(pinpool_flags(buf) & CUDA);
	assert_cu(cu.MemcpyHtoD(device, pinpool_data(buf), pinpool_size(buf)));
	assert_device_seeded(device, pinpool_size(buf), seed, 0);
}

static struct pinpool_buf *seeded(struct pinpool *pool, size_t len)
{
	struct pinpool_buf *buf = pinpool_alloc(pool, len);

	if (!buf)
		fail_msg("%s", pinpool_last_error());
	fill_seeded(pinpool_data(buf), len, len, 0);
	return buf;
}

static void check_and_release(struct pinpool_buf *buf)
{
	assert_copies_whole(buf, pinpool_size(buf));
	pinpool_release(buf);
}

static void serve(struct child *parent, void *pool)
{
	struct pinpool_ticket ticket;
	int64_t freed;
	size_t len;

	for (;;) {
		child_read(parent, &len, sizeof(len));
		if (len == TRIM) {
			freed = pinpool_trim(pool, 0);
			child_write(parent, &freed, sizeof(freed));
		} else {
			assert_int_equal(pinpool_send(seeded(pool, len),
						      &ticket),
					 0);
			child_write(parent, &ticket, sizeof(ticket));
		}
	}
}

static int64_t trimmed_by(struct child *other)
{
	size_t request = TRIM;
	int64_t freed;

	child_write(other, &request, sizeof(request));
	child_read(other, &freed, sizeof(freed));
	return freed;
}

static struct pinpool_ticket ticket_from(struct child *other, size_t len)
{
	struct pinpool_ticket ticket;

	child_write(other, &len, sizeof(len));
	child_read(other, &ticket, sizeof(ticket));
	return ticket;
}

static struct pinpool_buf *buffer_from(struct child *other, size_t len)
{
	struct pinpool_ticket ticket = ticket_from(other, len);
	struct pinpool_buf *buf = pinpool_claim(&ticket, 0);

	assert_non_null(buf);
	return buf;
}

static void an_empty_pool_serves_any_buffer_in_one_piece(void **state UNUSED)
{
	struct pinpool *pool = pool_of_segments(0, 8 * STEP);
	size_t len;

	for (len = STEP / 4; len < 8 * STEP; len += len / 10)
		check_and_release(seeded(pool, len));
	check_and_release(seeded(pool, 8 * STEP));
	pinpool_close(pool);
}

static void an_empty_pool_serves_buffers_that_add_up_to_it(void **state UNUSED)
{
	const size_t lens[] = { 5 * STEP / 2, 3 * STEP, 5 * STEP / 2 };
	struct pinpool *pool = pool_of_segments(7, 8 * STEP);
	struct pinpool_buf *bufs[3];

	assert_int_equal(pinpool_alloc_many(pool, lens, 3, 0, 0, 0, bufs), 0);
	pinpool_release_many(bufs, 3);
	pinpool_close(pool);
}

static void a_merge_by_another_member_is_registered_anew(void **state UNUSED)
{
	struct pinpool *pool = pool_of_segments(4, 4 * STEP);
	struct pinpool_buf *held = seeded(pool, STEP);
	struct child other;

	child_start(&other, serve, pool);
	check_and_release(buffer_from(&other, 2 * STEP));
	check_and_release(buffer_from(&other, 3 * STEP));
	check_and_release(held);
	child_kill(&other);
	pinpool_close(pool);
}

static void pages_that_another_member_replaced_are_never_copied(
	void **state UNUSED)
{
	struct pinpool *pool = pool_of_segments(2, 2 * STEP);
	struct pinpool_buf *held = seeded(pool, 100);
	struct child other;
	int round;

	/* The segment comes back with the same bounds each time. */
	child_start(&other, serve, pool);
	for (round = 0; round < 3; round++) {
		assert_int_equal(trimmed_by(&other), STEP);
		check_and_release(buffer_from(&other, STEP - round));
	}
	check_and_release(held);
	child_kill(&other);
	pinpool_close(pool);
}

static void a_trim_unregisters_what_it_frees(void **state UNUSED)
{
	struct pinpool *pool = pool_of_segments(3, 3 * STEP);
	char *base = pinpool_base(pool);

	assert_int_equal(pinpool_trim(pool, STEP / 2), 3 * STEP - STEP / 2);
	assert_false(is_registered(base + STEP / 2));
	assert_false(is_registered(base + 2 * STEP));
	check_and_release(seeded(pool, STEP / 2));
	pinpool_close(pool);
}

static void a_member_that_makes_no_call_lets_trimmed_pages_go(
	void **state UNUSED)
{
	struct pinpool *pool = pool_of_segments(2, 2 * STEP);
	struct pinpool_buf *held = seeded(pool, 1);
	struct child other;

	child_start(&other, serve, pool);
	assert_int_equal(trimmed_by(&other), STEP);
	eventually(!is_registered((char *)pinpool_base(pool) + STEP));
	check_and_release(held);
	child_kill(&other);
	pinpool_close(pool);
}

static void steady_work_registers_nothing_again(void **state UNUSED)
{
	struct pinpool_buf *bufs[4] = { 0 };
	struct pinpool *pool;
	long long calls = 0;
	unsigned int i;

	need_standin();
	pool = pool_of_segments(0, 64 * STEP);
	for (i = 0; i < 400; i++) {
		if (i == 200)
			calls = counter("register_calls");
		pinpool_release(bufs[i % 4]);
		bufs[i % 4] = pinpool_alloc(pool, STEP * (1 + i % 7) / 7);
		assert_non_null(bufs[i % 4]);
	}
	assert_int_equal(counter("register_calls"), calls);
	pinpool_release_many(bufs, 4);
	pinpool_close(pool);
}

static void *claim_and_keep(void *ticket)
{
	return pinpool_claim(ticket, 0);
}

static void waiting_to_register_anew_holds_up_no_other_buffer(
	void **state UNUSED)
{
	struct pinpool_ticket ticket;
	struct pinpool_buf *small;
	struct pinpool *pool;
	struct child other;
	pthread_t thread;
	struct gate gate;
	void *large;

	need_standin();
	pool = pool_of_segments(3, 64 * STEP);
	small = seeded(pool, 1);
	child_start(&other, serve, pool);
	ticket = ticket_from(&other, 2 * STEP);
	gate_shut(&gate, new_stream());
	assert_int_equal(pthread_create(&thread, NULL, claim_and_keep, &ticket),
			 0);
	eventually(counter("unregistering"));

	/* The gate opens by itself in the end, if one of these waits for it. */
	pinpool_release(seeded(pool, 1));
	pinpool_release(seeded(pool, 4 * STEP));
	assert_true(counter("unregistering"));
	gate_open(&gate);
	pthread_join(thread, &large);
	gate_finish(&gate);
	check_and_release(large);
	check_and_release(small);
	child_kill(&other);
	pinpool_close(pool);
}

static struct pinpool_ticket sent;

static void *send_away(void *buf)
{
	pinpool_send(buf, &sent);
	return NULL;
}

static void a_range_is_not_trimmed_until_it_is_unregistered(void **state UNUSED)
{
	struct pinpool_buf *buf;
	struct pinpool *pool;
	struct child other;
	pthread_t sender;
	struct gate gate;

	need_standin();
	pool = pinpool_create(OPTS(.size = STEP, .pages = PINPOOL_PAGES_BASE));
	child_start(&other, serve, pool);
	buf = seeded(pool, STEP);
	assert_int_equal(pinpool_register(buf, 0, STEP, NULL), 0);
	gate_shut(&gate, new_stream());
	assert_int_equal(pthread_create(&sender, NULL, send_away, buf), 0);
	eventually(counter("unregistering"));
	assert_int_equal(pinpool_revoke(&sent), 0);
	assert_int_equal(trimmed_by(&other), 0);

	gate_open(&gate);
	pthread_join(sender, NULL);
	gate_finish(&gate);
	assert_int_equal(trimmed_by(&other), STEP);
	child_kill(&other);
	pinpool_close(pool);
}

static void trim_for_ever(struct child *parent UNUSED, void *pool)
{
	for (;;) {
		assert_true(pinpool_trim(pool, 0) >= 0);
		usleep(500);
	}
}

static void *churn(void *pool)
{
	static atomic_ushort threads;
	unsigned short seed[3] = { threads++ };
	struct pinpool_buf *buf;
	uint64_t own;
	int round;

	use_gpu(0);
	own = new_device_memory(STEP, 0);
	for (round = 0; round < ROUNDS; round++) {
		size_t len = 1 + nrand48(seed) % STEP;

		buf = seeded(pool, len);
		assert_true(pinpool_flags(buf) & CUDA);
		assert_cu(cu.MemcpyHtoD(own, pinpool_data(buf), len));
		assert_device_seeded(own, len, len, 0);
		pinpool_release(buf);
	}
	assert_cu(cu.MemFree(own));
	return NULL;
}

static void threads_copy_right_while_another_member_trims(void **state UNUSED)
{
	struct pinpool *pool = pool_of_segments(0, 64 * STEP);
	pthread_t threads[THREADS];
	struct child other;
	int i;

	if (on_standin())
		control("delay_us", 0);
	child_start(&other, trim_for_ever, pool);
	for (i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, churn, pool),
				 0);
	for (i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	child_kill(&other);
	pinpool_close(pool);
}

static int setup(void **state)
{
	gpu_setup(state);
	device = new_device_memory(8 * STEP, 0);
	return 0;
}

/* Unlike gpu_teardown(), this allows memory to go before its registration. */
static int teardown(void **state UNUSED)
{
	pinpool_flush();
	if (on_standin())
		eventually(!counter("registrations"));
	return 0;
}

#define trim_test(test) cmocka_unit_test_teardown(test, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		trim_test(an_empty_pool_serves_any_buffer_in_one_piece),
		trim_test(an_empty_pool_serves_buffers_that_add_up_to_it),
		trim_test(a_merge_by_another_member_is_registered_anew),
		trim_test(pages_that_another_member_replaced_are_never_copied),
		trim_test(a_trim_unregisters_what_it_frees),
		trim_test(a_member_that_makes_no_call_lets_trimmed_pages_go),
		trim_test(steady_work_registers_nothing_again),
		trim_test(waiting_to_register_anew_holds_up_no_other_buffer),
		trim_test(a_range_is_not_trimmed_until_it_is_unregistered),
		trim_test(threads_copy_right_while_another_member_trims),
	};

	return cmocka_run_group_tests(tests, setup, NULL);
}
