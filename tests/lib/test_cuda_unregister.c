// SPDX-License-Identifier: MIT
/*
 * Unregistering waits for the whole GPU. These tests keep the GPU busy, and let
 * one thread unregister while the main thread goes on with its own work.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "cuda/gpu.h"

#define CUDA PINPOOL_CUDA
#define SIZE (256 * KIB)

struct call {
	void (*function)(void *arg);
	void *arg;
	pthread_t thread;
	atomic_int tid;
	atomic_bool returned;
};

static struct gate gate;

static void *run_call(void *arg)
{
	struct call *call = arg;

	call->tid = gettid();
	call->function(call->arg);
	call->returned = true;
	return NULL;
}

static void start_call(struct call *call, void (*function)(void *), void *arg)
{
	*call = (struct call){ .function = function, .arg = arg };
	assert_int_equal(pthread_create(&call->thread, NULL, run_call, call),
			 0);
	eventually(call->tid);
}

static void start_unregistering(struct call *call, void (*function)(void *),
				void *arg)
{
	gate_shut(&gate, new_stream());
	start_call(call, function, arg);
	eventually(counter("unregistering"));
}

/* The gate opens by itself in the end, so a thread that waited finds it open. */
static void finish_unregistering(struct call *call)
{
	assert_true(counter("unregistering"));
	gate_open(&gate);
	pthread_join(call->thread, NULL);
	gate_finish(&gate);
}

static void do_nothing(struct child *parent, void *arg)
{
	(void)parent;
	(void)arg;
}

static void join_flush_and_fork(void)
{
	struct pinpool *pool = pinpool_create(OPTS(.size = MIB)), *joined;
	struct pinpool_ticket ticket;

	assert_int_equal(pinpool_invite(pool, 0, &ticket), 0);
	joined = pinpool_join(&ticket, NULL);
	assert_non_null(joined);
	pinpool_close(joined);
	pinpool_close(pool);
	pinpool_flush();
	run_in_child(do_nothing, NULL);
}

static void offer_a_buffer(struct child *parent, void *arg)
{
	struct pinpool_ticket ticket;

	(void)arg;
	assert_int_equal(pinpool_send(pinpool_alloc_big(SIZE, NULL), &ticket),
			 0);
	child_write(parent, &ticket, sizeof(ticket));
	child_await(parent);
}

static void flush(void *arg)
{
	(void)arg;
	pinpool_flush();
}

static void leaving_a_pool_holds_up_no_join_and_no_fork(void **state)
{
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	struct child child;
	struct call call;

	(void)state;
	child_start(&child, offer_a_buffer, NULL);
	child_read(&child, &ticket, sizeof(ticket));
	buf = pinpool_claim(&ticket, CUDA);
	assert_true(pinpool_flags(buf) & CUDA);
	pinpool_release(buf);

	start_unregistering(&call, flush, NULL);
	join_flush_and_fork();
	finish_unregistering(&call);
	child_step(&child);
	child_finish(&child);
}

static void release(void *buf)
{
	pinpool_release(buf);
}

static void unregister(void *buf)
{
	assert_int_equal(pinpool_unregister(buf, 0, SIZE), 0);
	pinpool_release(buf);
}

static void send_and_revoke(void *buf)
{
	struct pinpool_ticket ticket;

	assert_int_equal(pinpool_send(buf, &ticket), 0);
	assert_int_equal(pinpool_revoke(&ticket), 0);
}

static void unregistering_a_range_holds_up_no_other_buffer(void **state)
{
	void (*const ways[])(void *) = { release, unregister, send_and_revoke };
	struct pinpool_buf *going, *kept, *other;
	struct pinpool *pool;
	struct call call;
	uint64_t device;
	size_t i;

	(void)state;
	device = new_device_memory(SIZE, 0);
	for (i = 0; i < ARRAY_SIZE(ways); i++) {
		pool = pinpool_create(OPTS(.size = MIB, .max_size = 64 * MIB));
		kept = pinpool_alloc(pool, SIZE);
		going = pinpool_alloc(pool, SIZE);
		assert_int_equal(pinpool_register(going, 0, SIZE, NULL), 0);

		start_unregistering(&call, ways[i], going);
		assert_int_equal(pinpool_register(kept, 0, SIZE, NULL), 0);
		assert_true(pinpool_flags(kept) & CUDA);
		assert_int_equal(pinpool_copy_to_device(kept, 0, SIZE, device,
							NULL),
				 0);
		other = pinpool_alloc(pool, 8 * MIB);
		assert_non_null(other);
		pinpool_release(other);
		join_flush_and_fork();
		finish_unregistering(&call);

		assert_true(is_registered(pinpool_data(kept)));
		assert_int_equal(counter("registrations"), 1);
		pinpool_release(kept);
		pinpool_close(pool);
	}
}

static void register_whole(void *buf)
{
	assert_int_equal(pinpool_register(buf, 0, SIZE, NULL), 0);
}

static void memory_that_is_leaving_is_registered_again_afterwards(void **state)
{
	struct pinpool_buf *buf, *again;
	struct call first, second;
	struct pinpool *pool;

	(void)state;
	pool = pinpool_create(OPTS(.size = MIB));
	buf = pinpool_alloc(pool, SIZE);
	again = pinpool_hold(pool, pinpool_id(buf), 0);
	register_whole(buf);

	start_unregistering(&first, unregister, buf);
	assert_false(pinpool_flags(again) & CUDA);
	start_call(&second, register_whole, again);
	await_sleep(second.tid);
	assert_false(second.returned);
	finish_unregistering(&first);
	pthread_join(second.thread, NULL);

	assert_true(is_registered(pinpool_data(again)));
	assert_true(pinpool_flags(again) & CUDA);
	pinpool_release(again);
	pinpool_close(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gpu_test(leaving_a_pool_holds_up_no_join_and_no_fork),
		gpu_test(unregistering_a_range_holds_up_no_other_buffer),
		gpu_test(memory_that_is_leaving_is_registered_again_afterwards),
	};

	return cmocka_run_group_tests(tests, gpu_setup, NULL);
}
