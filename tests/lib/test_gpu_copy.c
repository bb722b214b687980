// SPDX-License-Identifier: MIT
/* Copies, and release after a stream. */
#include <pthread.h>
#include <unistd.h>

#include "cuda/gpu.h"

#define CUDA PINPOOL_CUDA
#define SIZE (256 * KIB)

static struct pinpool_buf *seeded_buf(const struct pinpool_opts *opts)
{
	struct pinpool_buf *buf = pinpool_alloc_big(SIZE, opts);

	assert_non_null(buf);
	fill_seeded(pinpool_data(buf), SIZE, 1, 0);
	return buf;
}

/* Copies all but the first and last byte there, and other bytes back. */
static void assert_round_trip(struct pinpool_buf *buf,
			      struct CUstream_st *stream, int expected)
{
	uint64_t to = new_device_memory(SIZE, 0);
	uint64_t from = new_device_memory(SIZE, 2);
	char *data = pinpool_data(buf);

	fill_seeded(data, SIZE, 1, 0);
	assert_int_equal(pinpool_copy_to_device(buf, 1, SIZE - 2, to, stream),
			 expected);
	assert_int_equal(pinpool_copy_from_device(buf, 1, SIZE - 2, from,
						  stream),
			 expected);
	assert_cu(cu.StreamSynchronize(stream));
	assert_device_seeded(to, SIZE - 2, 1, 1);
	assert_device_seeded(to + SIZE - 2, 2, 0, SIZE - 2);
	assert_seeded(data, 1, 1, 0);
	assert_seeded(data + 1, SIZE - 2, 2, 0);
	assert_seeded(data + SIZE - 1, 1, 1, SIZE - 1);
}

static void copies_are_split_between_registrations(void **state)
{
	struct pinpool_buf *buf =
		seeded_buf(OPTS(.flags = CUDA, .cuda_chunk = 64 * KIB));

	(void)state;
	assert_round_trip(buf, new_stream(), 0);
	pinpool_release(buf);
}

static void unregistered_parts_are_staged_and_that_is_reported(void **state)
{
	struct pinpool_buf *buf = seeded_buf(NULL);

	(void)state;
	assert_round_trip(buf, NULL, PINPOOL_STAGED);
	assert_int_equal(pinpool_register(buf, 64 * KIB, 64 * KIB, NULL), 0);
	assert_round_trip(buf, NULL, PINPOOL_STAGED);
	pinpool_release(buf);
}

static void a_copy_is_queued_on_the_callers_stream(void **state)
{
	struct CUstream_st *streams[] = { new_stream(), NULL };
	struct pinpool_buf *buf = seeded_buf(OPTS(.flags = CUDA));
	uint64_t device = new_device_memory(SIZE, 0);
	struct gate gate;
	unsigned int i;

	(void)state;
	for (i = 0; i < ARRAY_SIZE(streams); i++) {
		gate_shut(&gate, streams[i]);
		assert_int_equal(pinpool_copy_to_device(buf, 0, SIZE, device,
							streams[i]),
				 0);
		fill_seeded(pinpool_data(buf), SIZE, 5 + i, 0);
		gate_open(&gate);
		gate_finish(&gate);
		assert_device_seeded(device, SIZE, 5 + i, 0);
	}
	pinpool_release(buf);
}

static void one_registration_serves_every_gpu(void **state)
{
	struct CUstream_st *stream;
	struct pinpool_buf *buf;
	uint64_t device;

	(void)state;
	use_gpu(1);
	stream = new_stream();
	device = new_device_memory(SIZE, 0);
	use_gpu(0);
	buf = seeded_buf(OPTS(.flags = CUDA));
	assert_int_equal(pinpool_copy_to_device(buf, 0, SIZE, device, stream),
			 0);
	use_gpu(1);
	assert_true(is_registered(pinpool_data(buf)));
	assert_device_seeded(device, SIZE, 1, 0);
	assert_round_trip(buf, NULL, 0);
	pinpool_release(buf);
}

static void a_thread_with_no_context_uses_the_pools_gpu(void **state)
{
	struct pinpool_buf *buf = seeded_buf(OPTS(.flags = CUDA));
	uint64_t device = new_device_memory(SIZE, 0);

	(void)state;
	assert_cu(cu.CtxSetCurrent(NULL));
	assert_int_equal(pinpool_copy_to_device(buf, 0, SIZE, device, NULL), 0);
	use_gpu(0);
	assert_device_seeded(device, SIZE, 1, 0);
	pinpool_release(buf);
}

static void bad_copies_are_refused(void **state)
{
	struct pinpool_buf *buf = seeded_buf(OPTS(.flags = CUDA));
	uint64_t device = new_device_memory(SIZE, 0);

	(void)state;
	assert_refused(pinpool_copy_to_device(buf, 1, SIZE, device, NULL),
		       ERANGE, "only");
	assert_refused(pinpool_copy_from_device(buf, SIZE_MAX, 2, device, NULL),
		       ERANGE, "only");
	assert_refused(pinpool_copy_to_device(buf, 0, 1, 0, NULL), EINVAL,
		       "not a device pointer");
	assert_refused(pinpool_copy_to_device(buf, 0, 2, UINT64_MAX, NULL),
		       EINVAL, "not a device pointer");
	assert_refused(pinpool_copy_to_device(NULL, 0, 1, device, NULL), EINVAL,
		       "NULL");
	assert_int_equal(pinpool_copy_to_device(buf, SIZE, 0, 0, NULL), 0);
	if (on_standin()) {
		control("copies_left", 0);
		assert_refused(pinpool_copy_to_device(buf, 0, 1, device, NULL),
			       EIO, "CUDA_ERROR_LAUNCH_FAILED");
	}
	pinpool_release(buf);
}

static void share_read_only(struct child *parent, void *arg)
{
	struct pinpool_buf *buf = seeded_buf(NULL);
	struct pinpool_ticket ticket;

	(void)arg;
	assert_int_equal(pinpool_share(buf, PINPOOL_READ_ONLY, &ticket), 0);
	child_write(parent, &ticket, sizeof(ticket));
	child_await(parent);
	pinpool_release(buf);
}

/* Returns whether the driver has it registered. */
static bool copy_from_a_read_only_pool(void)
{
	uint64_t device = new_device_memory(SIZE, 0);
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	struct child child;
	bool can;

	child_start(&child, share_read_only, NULL);
	child_read(&child, &ticket, sizeof(ticket));
	buf = pinpool_claim(&ticket, CUDA);
	assert_non_null(buf);

	can = is_registered(pinpool_data(buf));
	assert_int_equal(pinpool_flags(buf) & CUDA, can ? CUDA : 0);
	assert_int_equal(pinpool_copy_to_device(buf, 0, SIZE, device, NULL),
			 can ? 0 : PINPOOL_STAGED);
	assert_device_seeded(device, SIZE, 1, 0);
	assert_refused(pinpool_copy_from_device(buf, 0, 1, device, NULL), EROFS,
		       "read-only");
	if (on_standin() && !counter("read_only"))
		assert_refused(pinpool_register(buf, 0, 1, NULL), EOPNOTSUPP,
			       "read-only");
	pinpool_release(buf);
	child_step(&child);
	child_finish(&child);
	return can;
}

static void read_only_memory_is_staged_unless_the_gpu_can_register_it(
	void **state)
{
	int can;

	(void)state;
	assert_cu(cu.DeviceGetAttribute(&can, PP_CU_ATTR_READ_ONLY, 0));
	assert_int_equal(copy_from_a_read_only_pool(), can);
	if (!on_standin())
		return;
	assert_false(can);
	control("read_only", 1);
	assert_true(copy_from_a_read_only_pool());
	control("max_register", 0);
	assert_false(copy_from_a_read_only_pool());
}

static void a_buffer_is_held_until_its_stream_has_finished(void **state)
{
	struct pinpool *pool =
		pinpool_create(OPTS(.flags = CUDA, .size = SIZE));
	struct CUstream_st *streams[] = { new_stream(), NULL };
	uint64_t device = new_device_memory(SIZE, 0);
	struct pinpool_buf *buf;
	struct gate gate;
	unsigned int i;

	(void)state;
	for (i = 0; i < ARRAY_SIZE(streams); i++) {
		buf = pinpool_alloc(pool, SIZE);
		fill_seeded(pinpool_data(buf), SIZE, 5 + i, 0);
		gate_shut(&gate, streams[i]);
		assert_int_equal(pinpool_copy_to_device(buf, 0, SIZE, device,
							streams[i]),
				 0);
		assert_int_equal(pinpool_release_after(buf, streams[i]), 0);
		assert_true(pinpool_alloc_many(pool, &(size_t){ SIZE }, 1, 0, 0,
					       50, &buf) < 0);

		/* No further call of the library or the driver is needed. */
		gate_open(&gate);
		eventually(!stats_of_pool(pool).buffers);
		gate_finish(&gate);
		assert_device_seeded(device, SIZE, 5 + i, 0);
	}
	assert_int_equal(pinpool_release_after(NULL, NULL), 0);
	pinpool_close(pool);
}

static void the_last_release_after_a_stream_unregisters_the_pool(void **state)
{
	struct pinpool_buf *buf = seeded_buf(OPTS(.flags = CUDA));
	uint64_t device = new_device_memory(SIZE, 0);
	struct CUstream_st *stream = new_stream();
	void *data = pinpool_data(buf);

	(void)state;
	assert_int_equal(pinpool_copy_to_device(buf, 0, SIZE, device, stream),
			 0);
	assert_int_equal(pinpool_release_after(buf, stream), 0);
	assert_cu(cu.StreamDestroy(stream));
	eventually(!is_registered(data));
	assert_device_seeded(device, SIZE, 1, 0);
}

static void a_stalled_stream_holds_up_no_other(void **state)
{
	struct CUstream_st *stalled = new_stream(), *running = new_stream();
	struct pinpool *pool;
	struct gate gate;

	(void)state;
	/* A GPU's streams share queues, and so can hold each other up. */
	need_standin();
	pool = pinpool_create(OPTS(.size = SIZE));
	gate_shut(&gate, stalled);
	assert_int_equal(pinpool_release_after(pinpool_alloc(pool, 1), stalled),
			 0);
	assert_int_equal(pinpool_release_after(pinpool_alloc(pool, 1), running),
			 0);
	eventually(stats_of_pool(pool).buffers == 1);
	gate_open(&gate);
	eventually(!stats_of_pool(pool).buffers);
	gate_finish(&gate);
	pinpool_close(pool);
}

static void any_number_of_streams_is_served_by_few_threads_that_end(void **state)
{
	struct CUstream_st *streams[66];
	uint64_t device = new_device_memory(ARRAY_SIZE(streams), 0);
	struct pinpool_buf *buf;
	struct pinpool *pool;
	unsigned int threads;
	size_t i;

	(void)state;
	control("paused", 1);
	pool = pinpool_create(OPTS(.flags = CUDA, .size = SIZE));
	for (i = 0; i < ARRAY_SIZE(streams); i++)
		streams[i] = new_stream();
	threads = count_threads();
	for (i = 0; i < ARRAY_SIZE(streams); i++) {
		buf = pinpool_alloc(pool, 1);
		assert_int_equal(pinpool_copy_to_device(buf, 0, 1, device + i,
							streams[i]),
				 0);
		assert_int_equal(pinpool_release_after(buf, streams[i]), 0);
	}
	assert_true(count_threads() <= threads + 64);
	assert_int_equal(stats_of_pool(pool).buffers, ARRAY_SIZE(streams));
	control("paused", 0);
	eventually(!stats_of_pool(pool).buffers && count_threads() <= threads);
	for (i = 0; i < ARRAY_SIZE(streams); i++)
		assert_cu(cu.StreamDestroy(streams[i]));
	pinpool_close(pool);
}

static void a_failed_release_leaves_the_caller_its_buffer(void **state)
{
	struct CUstream_st *stream = new_stream();
	struct pinpool_buf *buf;

	(void)state;
	control("events_left", 0);
	buf = seeded_buf(NULL);
	assert_refused(pinpool_release_after(buf, stream), ENOMEM, "an event");
	control("capturing", (intptr_t)stream);
	assert_refused(pinpool_release_after(buf, stream), EBUSY, "captured");
	assert_seeded(pinpool_data(buf), SIZE, 1, 0);
	pinpool_release(buf);
}

static void a_capture_from_another_stream_is_not_disturbed(void **state)
{
	struct CUstream_st *captured = new_stream(), *stream = new_stream();
	uint64_t device = new_device_memory(SIZE, 0);
	struct pinpool_buf *buf;

	(void)state;
	control("capturing", (intptr_t)captured);
	buf = seeded_buf(OPTS(.flags = CUDA));
	assert_int_equal(pinpool_copy_to_device(buf, 0, SIZE, device, stream),
			 0);
	assert_int_equal(pinpool_release_after(buf, stream), 0);
	eventually(!counter("registrations"));
	/* The thread's own mode is back, and forbids this. */
	assert_int_equal(cu.CtxSynchronize(), PP_CU_CAPTURE_UNSUPPORTED);
}

#define BATCHES 12
#define BATCH (64 * KIB)

struct feeder {
	pthread_t thread;
	struct pinpool *pool;
	struct CUstream_st *stream;
	uint64_t device;
	unsigned int seed;
	int err;
};

static void *feed(void *arg)
{
	struct feeder *f = arg;
	struct pinpool_buf *buf;
	size_t len = BATCH, at;

	for (at = 0; at < BATCHES * BATCH && !f->err; at += BATCH) {
		f->err = pinpool_alloc_many(f->pool, &len, 1, 0, 0, PATIENCE_MS,
					    &buf);
		if (f->err < 0)
			break;
		fill_seeded(pinpool_data(buf), len, f->seed, at);
		f->err = pinpool_copy_to_device(buf, 0, len, f->device + at,
						f->stream);
		f->err |= pinpool_release_after(buf, f->stream);
	}
	return NULL;
}

static void threads_that_reuse_a_small_pool_corrupt_no_copy(void **state)
{
	struct pinpool *pool =
		pinpool_create(OPTS(.flags = CUDA, .size = SIZE));
	struct feeder feeders[3], *f;
	unsigned int i;

	(void)state;
	for (i = 0; i < ARRAY_SIZE(feeders); i++) {
		f = &feeders[i];
		*f = (struct feeder){
			.pool = pool,
			.stream = new_stream(),
			.device = new_device_memory(BATCHES * BATCH, 0),
			.seed = i + 1,
		};
		assert_int_equal(pthread_create(&f->thread, NULL, feed, f), 0);
	}
	for (i = 0; i < ARRAY_SIZE(feeders); i++)
		pthread_join(feeders[i].thread, NULL);
	for (f = feeders; f < feeders + ARRAY_SIZE(feeders); f++) {
		assert_int_equal(f->err, 0);
		assert_device_seeded(f->device, BATCHES * BATCH, f->seed, 0);
	}
	eventually(!stats_of_pool(pool).buffers);
	pinpool_close(pool);
}

static void idle(struct child *parent, void *arg)
{
	(void)arg;
	child_await(parent);
}

static void a_child_inherits_no_buffer_that_awaits_its_release(void **state)
{
	struct pinpool *pool = pinpool_create(OPTS(.size = SIZE));
	struct pinpool_stats stats = { .sz = sizeof(stats) };
	struct CUstream_st *stream = new_stream();
	struct pinpool_buf *buf;
	struct child child;
	size_t len = SIZE;
	struct gate gate;

	(void)state;
	assert_int_equal(pinpool_alloc_many(pool, &len, 1, 0, PINPOOL_INHERIT,
					    0, &buf),
			 0);
	gate_shut(&gate, stream);
	assert_int_equal(pinpool_release_after(buf, stream), 0);
	child_start(&child, idle, NULL);
	gate_open(&gate);
	gate_finish(&gate);
	assert_int_equal(pinpool_get_stats(pool, &stats), 0);
	assert_int_equal(stats.members, 1);
	eventually(!pinpool_get_stats(pool, &stats) && !stats.buffers);
	child_step(&child);
	child_finish(&child);
	pinpool_close(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gpu_test(copies_are_split_between_registrations),
		gpu_test(unregistered_parts_are_staged_and_that_is_reported),
		gpu_test(a_copy_is_queued_on_the_callers_stream),
		gpu_test(one_registration_serves_every_gpu),
		gpu_test(a_thread_with_no_context_uses_the_pools_gpu),
		gpu_test(bad_copies_are_refused),
		gpu_test(
			read_only_memory_is_staged_unless_the_gpu_can_register_it),
		gpu_test(a_buffer_is_held_until_its_stream_has_finished),
		gpu_test(the_last_release_after_a_stream_unregisters_the_pool),
		gpu_test(a_stalled_stream_holds_up_no_other),
		gpu_test(
			any_number_of_streams_is_served_by_few_threads_that_end),
		gpu_test(a_failed_release_leaves_the_caller_its_buffer),
		gpu_test(a_capture_from_another_stream_is_not_disturbed),
		gpu_test(threads_that_reuse_a_small_pool_corrupt_no_copy),
		gpu_test(a_child_inherits_no_buffer_that_awaits_its_release),
	};

	return cmocka_run_group_tests(tests, gpu_setup, NULL);
}
