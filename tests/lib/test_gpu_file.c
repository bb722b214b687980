// SPDX-License-Identifier: MIT
/* From a file to the device. */
#include <pthread.h>
#include <unistd.h>

#include "cuda/gpu.h"

#define CUDA PINPOOL_CUDA
#define FILE_SIZE (3 * MIB + 77)
#define PER_THREAD_STREAM ((void *)PP_CU_STREAM_PER_THREAD)

static int fd;

static void a_slice_reaches_both_the_buffer_and_the_device(void **state)
{
	void *streams[] = { new_stream(), NULL, PER_THREAD_STREAM };
	struct pinpool_buf *buf =
		pinpool_alloc_big(4 * MIB,
				  OPTS(.flags = CUDA, .cuda_chunk = 768 * KIB));
	uint64_t device = new_device_memory(FILE_SIZE, 0);
	size_t i, len = FILE_SIZE - 100;

	(void)state;
	for (i = 0; i < ARRAY_SIZE(streams); i++) {
		assert_int_equal(pinpool_read_and_copy(buf, 9, len, fd, i + 1,
						       device, streams[i],
						       READ_OPTS(.threads = 3)),
				 0);
		assert_cu(cu.StreamSynchronize(streams[i]));
		assert_seeded((char *)pinpool_data(buf) + 9, len, 1, i + 1);
		assert_device_seeded(device, len, 1, i + 1);
	}
	assert_device_seeded(device + len, 100, 0, len);
	pinpool_release(buf);
}

static void reading_into_unregistered_memory_reports_staging(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_big(5000, NULL);
	uint64_t device = new_device_memory(5000, 0);

	(void)state;
	assert_int_equal(pinpool_read_and_copy(buf, 0, 5000, fd, 7, device,
					       NULL, NULL),
			 PINPOOL_STAGED);
	assert_device_seeded(device, 5000, 1, 7);
	pinpool_release(buf);
}

static int expect_a_copy_each_time(uint64_t done, uint64_t total, void *arg)
{
	long long *copies = arg, now = counter("copies");

	(void)done;
	(void)total;
	assert_int_equal(now, *copies + 1);
	*copies = now;
	return 0;
}

static void each_window_is_queued_before_the_next_is_read(void **state)
{
	uint64_t device = new_device_memory(FILE_SIZE, 0);
	long long before = counter("copies"), copies = before;
	struct pinpool_buf *buf = pinpool_alloc_big(FILE_SIZE,
						    OPTS(.flags = CUDA));

	(void)state;
	/* The read ends although no copy does. */
	control("paused", 1);
	assert_int_equal(pinpool_read_and_copy(
				 buf, 0, FILE_SIZE, fd, 0, device, NULL,
				 READ_OPTS(.threads = 1,
					   .progress = expect_a_copy_each_time,
					   .progress_arg = &copies)),
			 0);
	assert_true(copies - before >= 3);
	control("paused", 0);
	assert_device_seeded(device, FILE_SIZE, 1, 0);
	pinpool_release(buf);
}

static void a_ring_carries_a_file_many_times_its_size(void **state)
{
	struct pinpool_ring *ring = pinpool_ring_create(256 * KIB, NULL);
	uint64_t device = new_device_memory(FILE_SIZE, 0);
	void *streams[] = { new_stream(), NULL, PER_THREAD_STREAM };
	size_t i, len = FILE_SIZE - 5000;

	(void)state;
	assert_non_null(ring);
	for (i = 0; i < ARRAY_SIZE(streams); i++) {
		assert_int_equal(pinpool_ring_read(ring, len, fd, 2047 * i,
						   device, streams[i],
						   READ_OPTS(.io = i)),
				 0);
		assert_cu(cu.StreamSynchronize(streams[i]));
		assert_device_seeded(device, len, 1, 2047 * i);
	}
	assert_device_seeded(device + len, 5000, 0, len);
	if (on_standin())
		assert_int_equal(counter("registered_bytes"), 256 * KIB);
	pinpool_ring_close(ring);
}

static void freeing_a_ring_waits_for_its_copies(void **state)
{
	struct pinpool_ring *ring = pinpool_ring_create(0, NULL);
	uint64_t device = new_device_memory(FILE_SIZE, 0);
	struct CUstream_st *stream = new_stream();

	(void)state;
	if (on_standin())
		control("delay_us", 100000);
	assert_int_equal(pinpool_ring_read(ring, FILE_SIZE, fd, 0, device,
					   stream, NULL),
			 0);
	pinpool_ring_close(ring);
	assert_cu(cu.StreamQuery(stream));
	assert_device_seeded(device, FILE_SIZE, 1, 0);
	pinpool_ring_close(NULL);
}

struct reader {
	pthread_t thread;
	struct pinpool_ring *ring;
	struct CUstream_st *stream;
	uint64_t device, position;
	int gpu, err;
};

static void *read_through(void *arg)
{
	struct reader *r = arg;

	r->err = pinpool_ring_read(r->ring, 80 * KIB, fd, r->position,
				   r->device, r->stream, NULL);
	return NULL;
}

static void threads_streams_and_gpus_share_one_ring(void **state)
{
	struct pinpool_ring *ring = pinpool_ring_create(64 * KIB, NULL);
	struct reader readers[10], *r, *end = readers + ARRAY_SIZE(readers);
	int i, gpus = pinpool_cuda_devices() > 1 ? 2 : 1;

	(void)state;
	for (r = readers, i = 0; r < end; r++, i++) {
		use_gpu(i % gpus);
		*r = (struct reader){
			.ring = ring,
			.stream = new_stream(),
			.device = new_device_memory(80 * KIB, 0),
			.position = 100003ULL * i,
			.gpu = i % gpus,
		};
	}
	for (r = readers; r < end; r++)
		assert_int_equal(pthread_create(&r->thread, NULL, read_through,
						r),
				 0);
	for (r = readers; r < end; r++)
		pthread_join(r->thread, NULL);
	for (r = readers; r < end; r++) {
		assert_int_equal(r->err, 0);
		use_gpu(r->gpu);
		assert_device_seeded(r->device, 80 * KIB, 1, r->position);
	}
	pinpool_ring_close(ring);
}

static void bad_reads_to_the_device_are_refused(void **state)
{
	struct pinpool_ring *ring = pinpool_ring_create(64 * KIB, NULL);
	struct pinpool_buf *buf = pinpool_alloc_big(100, NULL);
	uint64_t to = new_device_memory(100, 0);

	(void)state;
	assert_refused_null(pinpool_ring_create(1, NULL), EINVAL, "64 KiB");
	assert_refused(pinpool_ring_read(NULL, 1, fd, 0, to, NULL, NULL),
		       EINVAL, "NULL");
	assert_refused(pinpool_ring_read(ring, 1, -1, 0, to, NULL, NULL), EBADF,
		       "not open");
	assert_refused(pinpool_ring_read(ring, 1, fd, 0, 0, NULL, NULL), EINVAL,
		       "device pointer");
	assert_refused(pinpool_ring_read(ring, 2, fd, FILE_SIZE - 1, to, NULL,
					 NULL),
		       ENODATA, "ends at");
	assert_refused(pinpool_read_and_copy(buf, 1, 100, fd, 0, to, NULL,
					     NULL),
		       ERANGE, "only 100");
	assert_int_equal(pinpool_ring_read(ring, 0, fd, 0, 0, NULL, NULL), 0);
	assert_device_seeded(to, 100, 0, 0);
	pinpool_release(buf);
	pinpool_ring_close(ring);
}

static void a_ring_is_sound_after_the_driver_has_failed_it(void **state)
{
	static const char *const faults[] = { "copies_left", "events_left" };
	uint64_t to = new_device_memory(MIB, 0);
	struct CUstream_st *stream = new_stream();
	struct pinpool_ring *ring;
	size_t i;

	(void)state;
	for (i = 0; i < ARRAY_SIZE(faults); i++) {
		control(faults[i], 3);
		ring = pinpool_ring_create(256 * KIB, NULL);
		assert_refused(pinpool_ring_read(ring, MIB, fd, 0, to, stream,
						 NULL),
			       i ? ENOMEM : EIO, "CUDA_ERROR");
		control(faults[i], -1);
		assert_int_equal(pinpool_ring_read(ring, MIB, fd, 5, to, stream,
						   NULL),
				 0);
		assert_device_seeded(to, MIB, 1, 5);

		control("capturing", (intptr_t)stream);
		assert_refused(pinpool_ring_read(ring, 1, fd, 0, to, stream,
						 NULL),
			       EBUSY, "captured");
		control("capturing", 0);
		pinpool_ring_close(ring);
	}
}

static void use_and_free(struct child *parent, void *ring)
{
	(void)parent;
	assert_refused(pinpool_ring_read(ring, 1, fd, 0, 1, NULL, NULL), ECHILD,
		       "forked");
	pinpool_ring_close(ring);
}

static void a_forked_child_can_only_free_a_ring(void **state)
{
	struct pinpool_ring *ring = pinpool_ring_create(64 * KIB, NULL);
	uint64_t to = new_device_memory(100, 0);

	(void)state;
	assert_int_equal(pinpool_ring_read(ring, 100, fd, 0, to, NULL, NULL),
			 0);
	run_in_child(use_and_free, ring);
	assert_int_equal(pinpool_ring_read(ring, 100, fd, 9, to, NULL, NULL),
			 0);
	assert_device_seeded(to, 100, 1, 9);
	pinpool_ring_close(ring);
}

static int setup(void **state)
{
	gpu_setup(state);
	fd = seeded_file(FILE_SIZE, 1);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gpu_test(a_slice_reaches_both_the_buffer_and_the_device),
		gpu_test(reading_into_unregistered_memory_reports_staging),
		gpu_test(each_window_is_queued_before_the_next_is_read),
		gpu_test(a_ring_carries_a_file_many_times_its_size),
		gpu_test(freeing_a_ring_waits_for_its_copies),
		gpu_test(threads_streams_and_gpus_share_one_ring),
		gpu_test(bad_reads_to_the_device_are_refused),
		gpu_test(a_ring_is_sound_after_the_driver_has_failed_it),
		gpu_test(a_forked_child_can_only_free_a_ring),
	};

	return cmocka_run_group_tests(tests, setup, NULL);
}
