// SPDX-License-Identifier: MIT
/* Registering pools and ranges. */
#include <unistd.h>

#include "cuda/gpu.h"

#define CUDA PINPOOL_CUDA

static void a_pool_is_registered_as_it_grows(void **state)
{
	struct pinpool *pool = pinpool_create(
		OPTS(.flags = CUDA, .size = 2 * MIB, .max_size = 64 * MIB));
	struct pinpool_buf *buf = pinpool_alloc(pool, 3 * MIB);
	char *base = pinpool_base(pool);

	(void)state;
	assert_non_null(buf);
	assert_true(pinpool_flags(buf) & CUDA);
	assert_true(is_registered(base));
	assert_true(is_registered((char *)pinpool_data(buf) + 3 * MIB - 1));
	pinpool_release(buf);
	pinpool_close(pool);
	assert_false(is_registered(base));
}

static void a_pool_is_registered_only_when_asked(void **state)
{
	struct pinpool *pool = pinpool_create(OPTS(.size = 64 * KIB));
	struct pinpool_buf *buf = pinpool_alloc(pool, 100);

	(void)state;
	assert_false(is_registered(pinpool_data(buf)));
	assert_false(pinpool_flags(buf) & CUDA);
	assert_int_equal(pinpool_register_pool(pool, NULL), 0);
	assert_int_equal(pinpool_register_pool(pool, NULL), 0);
	assert_true(is_registered(pinpool_data(buf)));
	assert_true(pinpool_flags(buf) & CUDA);
	pinpool_release(buf);
	pinpool_close(pool);
}

static void the_steady_state_registers_nothing(void **state)
{
	long long calls = counter("register_calls");
	struct pinpool *pool = pinpool_create(OPTS(.flags = CUDA, .size = MIB));
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	int i;

	(void)state;
	for (i = 0; i < 20; i++) {
		assert_int_equal(pinpool_send(pinpool_alloc(pool, 9), &ticket),
				 0);
		buf = pinpool_claim(&ticket, CUDA);
		assert_non_null(buf);
		pinpool_release(buf);
	}
	assert_int_equal(counter("register_calls") - calls, 1);
	pinpool_close(pool);
}

static void grow_and_send(struct child *parent, void *pool)
{
	struct pinpool_buf *buf = pinpool_alloc(pool, 3 * MIB);
	struct pinpool_ticket ticket;

	assert_non_null(buf);
	assert_false(pinpool_flags(buf) & CUDA);
	fill_seeded(pinpool_data(buf), 3 * MIB, 1, 0);
	assert_int_equal(pinpool_send(buf, &ticket), 0);
	child_write(parent, &ticket, sizeof(ticket));
	child_await(parent);
	pinpool_close(pool);
}

static void a_segment_that_another_member_added_is_registered(void **state)
{
	struct pinpool *pool = pinpool_create(
		OPTS(.flags = CUDA, .size = 2 * MIB, .max_size = 64 * MIB));
	uint64_t device = new_device_memory(3 * MIB, 0);
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	struct child child;

	(void)state;
	child_start(&child, grow_and_send, pool);
	child_read(&child, &ticket, sizeof(ticket));
	buf = pinpool_claim(&ticket, CUDA);
	child_step(&child);
	child_finish(&child);

	assert_non_null(buf);
	assert_true(is_registered(pinpool_data(buf)));
	assert_cu(cu.MemcpyHtoDAsync(device, pinpool_data(buf), 3 * MIB, NULL));
	assert_device_seeded(device, 3 * MIB, 1, 0);
	pinpool_release(buf);
	pinpool_close(pool);
}

static void a_refused_registration_loses_no_ticket_of_a_batch(void **state)
{
	struct pinpool *pool = pinpool_create(
		OPTS(.flags = CUDA, .size = 2 * MIB, .max_size = 64 * MIB));
	struct pinpool_ticket tickets[3];
	struct pinpool_buf *bufs[3];
	struct child child;
	size_t i;

	(void)state;
	for (i = 0; i < ARRAY_SIZE(tickets); i++) {
		child_start(&child, grow_and_send, pool);
		child_read(&child, &tickets[i], sizeof(tickets[i]));
		child_step(&child);
		child_finish(&child);
	}
	control("registers_left", 0);
	assert_int_equal(pinpool_claim_many(tickets, 3, CUDA, bufs), 3);
	control("registers_left", -1);
	for (i = 0; i < ARRAY_SIZE(bufs); i++) {
		assert_false(pinpool_flags(bufs[i]) & CUDA);
		assert_seeded(pinpool_data(bufs[i]), 3 * MIB, 1, 0);
	}
	pinpool_release_many(bufs, 3);
	pinpool_close(pool);
}

static void the_memory_takes_a_long_term_pin(void **state)
{
	/* Aligned, so as not to share a page with what the file maps. */
	static _Alignas(64 * KIB) char plain[4096];
	struct pinpool_buf *buf;
	long long pinned;

	(void)state;
	need_standin();
	assert_cu(cu.MemHostRegister(plain, sizeof(plain), 0));
	pinned = counter("pinned_bytes");
	assert_cu(cu.MemHostUnregister(plain));
	if (!pinned)
		skip_because("io_uring cannot pin anything here");

	buf = pinpool_alloc_big(2 * MIB, OPTS(.flags = CUDA));
	assert_non_null(buf);
	pinned = counter("pinned_bytes");
	pinpool_release(buf);
	if (!pinned)
		skip_because(
			"io_uring pins no shared memory before Linux 5.14, or is at its limit");
	assert_int_equal(pinned, 2 * MIB);
}

static void a_range_is_registered_and_unregistered_by_hand(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_big(MIB, NULL);
	char *data = pinpool_data(buf);

	(void)state;
	assert_int_equal(pinpool_register(buf, 0, 256 * KIB, NULL), 0);
	assert_int_equal(pinpool_register(buf, 512 * KIB, 256 * KIB, NULL), 0);
	assert_true(is_registered(data) && is_registered(data + 512 * KIB));
	assert_false(is_registered(data + 384 * KIB));
	assert_false(pinpool_flags(buf) & CUDA);

	assert_int_equal(pinpool_unregister(buf, 0, 256 * KIB), 0);
	assert_false(is_registered(data));
	assert_true(is_registered(data + 512 * KIB));
	assert_int_equal(pinpool_unregister(buf, 0, MIB), 0);
	assert_false(is_registered(data + 512 * KIB));

	assert_int_equal(pinpool_register(buf, 0, MIB, NULL), 0);
	assert_true(pinpool_flags(buf) & CUDA);
	pinpool_release(buf);
}

static void bad_ranges_are_refused_and_change_nothing(void **state)
{
	const struct pinpool_opts *chunks = OPTS(.cuda_chunk = 128 * KIB);
	struct pinpool_buf *buf = pinpool_alloc_big(MIB, NULL);

	(void)state;
	assert_refused(pinpool_unregister(buf, 0, 1), ENOENT, "none of them");
	assert_int_equal(pinpool_register(buf, 0, 256 * KIB, chunks), 0);
	assert_int_equal(pinpool_register(buf, MIB, 0, NULL), 0);

	assert_refused(pinpool_register(buf, 1, MIB, NULL), ERANGE, "only");
	assert_refused(pinpool_register(buf, 2, SIZE_MAX, NULL), ERANGE,
		       "only");
	assert_refused(pinpool_register(NULL, 0, 1, NULL), EINVAL, "NULL");
	assert_refused(pinpool_register_pool(NULL, NULL), EINVAL, "NULL");
	assert_refused(pinpool_register(buf, 256 * KIB - 1, 9, NULL), EEXIST,
		       "registered already");
	assert_refused(pinpool_register(buf, MIB - 1, 1,
					OPTS(.cuda_block = 9, .cuda_chunk = 8)),
		       EINVAL, "less than a block");
	assert_refused(pinpool_register(buf, MIB - 1, 1,
					OPTS(.cuda_device = 9999)),
		       ENODEV, "GPU 9999");
	assert_refused(pinpool_unregister(buf, 1, MIB - 1), EINVAL, "part of");
	assert_refused(pinpool_unregister(buf, 0, 128 * KIB), EINVAL,
		       "part of");
	assert_true(is_registered(pinpool_data(buf)));
	pinpool_release(buf);
}

static void a_buffer_takes_only_its_own_registrations_along(void **state)
{
	struct pinpool *pool = pinpool_create(OPTS(.size = MIB));
	struct pinpool_buf *sent = pinpool_alloc(pool, 256 * KIB);
	struct pinpool_buf *kept = pinpool_alloc(pool, 256 * KIB);
	char *in_sent = (char *)pinpool_data(sent) + 128 * KIB;
	char *in_kept = (char *)pinpool_data(kept) + 128 * KIB;
	struct pinpool_ticket ticket;

	(void)state;
	assert_int_equal(pinpool_register(sent, 0, 256 * KIB, NULL), 0);
	assert_int_equal(pinpool_register(kept, 0, 256 * KIB, NULL), 0);
	assert_int_equal(pinpool_send(sent, &ticket), 0);
	assert_false(is_registered(in_sent));
	assert_true(is_registered(in_kept));
	pinpool_release(kept);
	assert_false(is_registered(in_kept));
	assert_int_equal(pinpool_revoke(&ticket), 0);
	pinpool_close(pool);
}

/* The driver itself copies each block, which it would not across two chunks. */
static void assert_blocks_are_whole(struct pinpool_buf *buf, size_t block)
{
	size_t at, len = pinpool_size(buf);
	uint64_t device = new_device_memory(len, 0);
	char *data = pinpool_data(buf);

	fill_seeded(data, len, 1, 0);
	for (at = 0; at < len; at += block) {
		assert_true(is_registered(data + at));
		assert_cu(cu.MemcpyHtoDAsync(device + at, data + at, block,
					     NULL));
	}
	assert_device_seeded(device, len, 1, 0);
}

static void chunks_are_cut_between_blocks(void **state)
{
	struct pinpool_buf *buf =
		pinpool_alloc_big(20 * (96 * KIB),
				  OPTS(.flags = CUDA, .cuda_block = 96 * KIB,
				       .cuda_chunk = 512 * KIB));

	(void)state;
	assert_non_null(buf);
	assert_blocks_are_whole(buf, 96 * KIB);
	if (on_standin())
		assert_true(counter("registrations") >= 4);
	pinpool_release(buf);
}

static void smaller_chunks_are_tried_where_the_driver_refuses(void **state)
{
	struct pinpool_buf *buf;

	(void)state;
	control("max_register", 300000);
	buf = pinpool_alloc_big(1000000, NULL);
	assert_int_equal(pinpool_register(buf, 0, 1000000,
					  OPTS(.cuda_block = 50000)),
			 0);
	assert_int_equal(counter("registrations"), 4);
	assert_blocks_are_whole(buf, 50000);

	assert_int_equal(pinpool_unregister(buf, 0, 1000000), 0);
	assert_refused(pinpool_register(buf, 0, 1000000,
					OPTS(.cuda_block = 500000)),
		       EINVAL, "CUDA_ERROR_INVALID_VALUE");
	pinpool_release(buf);
}

static void a_registration_that_fails_at_any_chunk_is_rolled_back(void **state)
{
	const struct pinpool_opts *opts = OPTS(.flags = CUDA,
					       .cuda_chunk = 512 * KIB);
	struct pinpool_buf *buf;
	int chunk;

	(void)state;
	need_standin();
	buf = pinpool_alloc_big(2 * MIB, NULL);
	for (chunk = 0; chunk < 4; chunk++) {
		control("registers_left", chunk);
		assert_refused(pinpool_register(buf, 0, 2 * MIB, opts), ENOMEM,
			       "CUDA_ERROR_OUT_OF_MEMORY");
		assert_int_equal(counter("registrations"), 0);
		control("registers_left", chunk);
		assert_refused_null(pinpool_alloc_big(2 * MIB, opts), ENOMEM,
				    "CUDA_ERROR_OUT_OF_MEMORY");
		assert_int_equal(counter("registrations"), 0);
	}
	pinpool_release(buf);
}

static int cancel_once_registering(uint64_t done, uint64_t total, void *arg)
{
	(void)arg;
	return done < total && counter("registrations");
}

static void registering_overlaps_committing(void **state)
{
	const struct pinpool_opts *opts =
		OPTS(.flags = CUDA, .pages = PINPOOL_PAGES_BASE, .threads = 1,
		     .cuda_chunk = 2 * MIB,
		     .progress = cancel_once_registering);
	struct pinpool_buf *buf;
	size_t size = 16 * MIB;

	(void)state;
	need_standin();
	/* A fast machine may finish before the library has looked. */
	while ((buf = pinpool_alloc_big(size, opts))) {
		pinpool_release(buf);
		size *= 2;
		assert_true(size <= 2 * GIB);
	}
	assert_int_equal(errno, ECANCELED);
	assert_int_equal(counter("registrations"), 0);
	/* The rollback takes the pages first: nobody has been given them. */
	control("stale_unregisters", 0);
}

static void the_threads_context_is_left_as_it_was(void **state)
{
	struct CUctx_st *contexts[] = { NULL, use_gpu(0) }, *now;
	struct pinpool_buf *buf;
	size_t i;

	(void)state;
	for (i = 0; i < ARRAY_SIZE(contexts); i++) {
		assert_cu(cu.CtxSetCurrent(contexts[i]));
		buf = pinpool_alloc_big(4096, OPTS(.flags = CUDA));
		assert_non_null(buf);
		pinpool_release(buf);
		assert_cu(cu.CtxGetCurrent(&now));
		assert_ptr_equal(now, contexts[i]);
	}
}

static void the_device_pointer_is_the_drivers(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_big(MIB, NULL);
	unsigned long long expected;
	uint64_t pointer;

	(void)state;
	assert_refused(pinpool_device_pointer(buf, 0, 0, &pointer), ENOENT,
		       "not registered");
	assert_int_equal(pinpool_register(buf, 0, MIB, NULL), 0);
	assert_cu(cu.MemHostGetDevicePointer(&expected, pinpool_data(buf), 0));
	assert_int_equal(pinpool_device_pointer(buf, 100, 0, &pointer), 0);
	assert_int_equal(pointer, expected + 100);

	assert_refused(pinpool_device_pointer(buf, MIB, 0, &pointer), ERANGE,
		       "only");
	assert_refused(pinpool_device_pointer(buf, 0, 9999, &pointer), ENODEV,
		       "GPU 9999");
	assert_refused(pinpool_device_pointer(buf, 0, 0, NULL), EINVAL, "NULL");
	pinpool_release(buf);
}

static void a_pool_can_lie_on_its_gpus_node(void **state)
{
	int node = pinpool_cuda_node(0);
	struct pinpool *pool;

	(void)state;
	if (node == -ENODATA)
		skip_because("the GPU has no NUMA node");
	assert_true(node >= 0);
	pool = pinpool_create(OPTS(.flags = PINPOOL_NEAR_GPU, .size = 2 * MIB));
	assert_non_null(pool);
	/* A container may forbid that node, or the asking. */
	if (on_standin())
		assert_int_equal(pinpool_bytes_on_node(pool, node), 2 * MIB);
	pinpool_close(pool);
}

static void the_node_is_the_gpus_or_any_if_it_has_none(void **state)
{
	const struct pinpool_opts *near = OPTS(.flags = PINPOOL_NEAR_GPU);
	struct pinpool_buf *buf;
	int answer;

	(void)state;
	control("node", 63);
	assert_int_equal(pinpool_cuda_node(1), 63);
	assert_refused(pinpool_cuda_node(2), ENODEV, "sees 2");
	assert_refused_null(
		pinpool_alloc_big(1, OPTS(.flags = PINPOOL_NEAR_GPU,
					  .placement = PINPOOL_PLACE_REQUIRE)),
		ENODEV, "63");
	for (answer = -2; answer < 0; answer++) {
		control("node", answer);
		assert_refused(pinpool_cuda_node(0), ENODATA, "names none");
		buf = pinpool_alloc_big(1, near);
		assert_non_null(buf);
		pinpool_release(buf);
	}
}

static void a_passing_refusal_does_not_cut_later_segments(void **state)
{
	struct pinpool_buf *buf;
	struct pinpool *pool;

	(void)state;
	control("max_register", MIB);
	pool = pinpool_create(
		OPTS(.flags = CUDA, .size = 2 * MIB, .max_size = 64 * MIB));
	assert_int_equal(counter("registrations"), 2);
	control("max_register", GIB);
	buf = pinpool_alloc(pool, 4 * MIB);
	assert_blocks_are_whole(buf, 4 * MIB);
	pinpool_release(buf);
	pinpool_close(pool);
}

static void a_pool_is_registered_whole_or_by_hand_never_both(void **state)
{
	struct pinpool *pool = pinpool_create(OPTS(.size = MIB));
	struct pinpool_buf *buf = pinpool_alloc(pool, 4 * KIB), *claimed;
	struct pinpool_ticket ticket;

	(void)state;
	assert_int_equal(pinpool_register(buf, 0, 4 * KIB, NULL), 0);
	assert_refused(pinpool_register_pool(pool, OPTS(.cuda_chunk = PAGE)),
		       EEXIST, "by hand");
	assert_int_equal(pinpool_send(pinpool_alloc(pool, 64 * KIB), &ticket),
			 0);
	claimed = pinpool_claim(&ticket, CUDA);
	assert_non_null(claimed);
	assert_false(pinpool_flags(claimed) & CUDA);
	assert_int_equal(pinpool_unregister(buf, 0, 4 * KIB), 0);
	pinpool_release(claimed);
	pinpool_release(buf);

	assert_int_equal(pinpool_send(pinpool_alloc(pool, MIB), &ticket), 0);
	buf = pinpool_claim(&ticket, CUDA);
	assert_blocks_are_whole(buf, MIB);
	assert_refused(pinpool_unregister(buf, 0, MIB), ENOENT, "by hand");
	assert_refused(pinpool_register(buf, 0, 1, NULL), EEXIST, "whole pool");
	pinpool_release(buf);
	pinpool_close(pool);
}

static void a_pool_that_the_driver_refuses_keeps_its_options(void **state)
{
	struct pinpool_buf *buf;
	struct pinpool *pool;

	(void)state;
	control("registers_left", 0);
	pool = pinpool_create(OPTS(.size = MIB));
	assert_refused(pinpool_register_pool(pool,
					     OPTS(.cuda_chunk = 64 * KIB)),
		       ENOMEM, "CUDA_ERROR_OUT_OF_MEMORY");
	control("registers_left", -1);
	assert_int_equal(pinpool_register_pool(pool, NULL), 0);
	buf = pinpool_alloc(pool, MIB);
	assert_blocks_are_whole(buf, MIB);
	pinpool_release(buf);
	pinpool_close(pool);
}

static void a_range_lasts_until_the_last_handle_of_its_buffer(void **state)
{
	struct pinpool *pool = pinpool_create(OPTS(.size = MIB));
	struct pinpool_buf *bufs[5] = { pinpool_alloc(pool, MIB) };
	char *data = pinpool_data(bufs[0]);
	struct pinpool_ticket ticket;
	size_t i;

	(void)state;
	for (i = 1; i < ARRAY_SIZE(bufs); i++)
		bufs[i] = pinpool_hold(pool, pinpool_id(bufs[0]), 0);
	assert_int_equal(pinpool_register(bufs[0], 0, 256 * KIB, NULL), 0);
	assert_int_equal(pinpool_register(bufs[1], MIB / 2, MIB / 2, NULL), 0);
	pinpool_release(bufs[0]);
	assert_int_equal(pinpool_send(bufs[1], &ticket), 0);
	assert_true(is_registered(data) && is_registered(data + MIB / 2));
	assert_int_equal(pinpool_unregister(bufs[2], MIB / 2, MIB / 2), 0);
	pinpool_release_many(bufs + 2, 3);
	assert_false(is_registered(data));
	assert_int_equal(pinpool_revoke(&ticket), 0);
	pinpool_close(pool);
}

static void a_piece_lasts_until_the_last_handle_of_its_buffer(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, 0, NULL), *held;
	struct pinpool *pool = pinpool_pool_of(buf);
	char *first = pinpool_extend(buf, MIB, CUDA), *later;

	(void)state;
	held = pinpool_hold(pool, pinpool_id(buf), 0);
	later = pinpool_extend(buf, MIB, CUDA);
	pinpool_release(buf);
	assert_blocks_are_whole(held, MIB);
	pinpool_release(held);
	assert_false(is_registered(first) || is_registered(later));
	pinpool_close(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gpu_test(a_pool_is_registered_as_it_grows),
		gpu_test(a_pool_is_registered_only_when_asked),
		gpu_test(the_steady_state_registers_nothing),
		gpu_test(a_segment_that_another_member_added_is_registered),
		gpu_test(a_refused_registration_loses_no_ticket_of_a_batch),
		gpu_test(the_memory_takes_a_long_term_pin),
		gpu_test(a_range_is_registered_and_unregistered_by_hand),
		gpu_test(bad_ranges_are_refused_and_change_nothing),
		gpu_test(a_buffer_takes_only_its_own_registrations_along),
		gpu_test(chunks_are_cut_between_blocks),
		gpu_test(smaller_chunks_are_tried_where_the_driver_refuses),
		gpu_test(a_registration_that_fails_at_any_chunk_is_rolled_back),
		gpu_test(registering_overlaps_committing),
		gpu_test(the_threads_context_is_left_as_it_was),
		gpu_test(the_device_pointer_is_the_drivers),
		gpu_test(a_pool_can_lie_on_its_gpus_node),
		gpu_test(the_node_is_the_gpus_or_any_if_it_has_none),
		gpu_test(a_passing_refusal_does_not_cut_later_segments),
		gpu_test(a_pool_is_registered_whole_or_by_hand_never_both),
		gpu_test(a_pool_that_the_driver_refuses_keeps_its_options),
		gpu_test(a_range_lasts_until_the_last_handle_of_its_buffer),
		gpu_test(a_piece_lasts_until_the_last_handle_of_its_buffer),
	};

	return cmocka_run_group_tests(tests, gpu_setup, NULL);
}
