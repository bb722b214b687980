// SPDX-License-Identifier: MIT
/* Where registrations are cut, and how a program finds out. */
#include "cuda/gpu.h"

#define CUDA PINPOOL_CUDA
#define BLOCK (96 * KIB)
#define CHUNK (512 * KIB)
#define BLOCKS_IN_CHUNK (5 * BLOCK)

static size_t first_cut(struct pinpool_buf *buf)
{
	size_t cut = 0;

	assert_true(pinpool_cuts(buf, 0, pinpool_size(buf), &cut, 1) >= 0);
	return cut;
}

static void the_driver_copies_between_cuts_and_not_across_one(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_big(2 * MIB, NULL);
	uint64_t device = new_device_memory(2 * MIB, 0);
	char *data = pinpool_data(buf);
	size_t cuts[4] = { 0 };

	(void)state;
	assert_int_equal(pinpool_cuts(buf, 0, 2 * MIB, NULL, 0), 0);
	assert_int_equal(pinpool_register(buf, 4 * KIB, MIB,
					  OPTS(.cuda_chunk = CHUNK)),
			 0);
	assert_int_equal(pinpool_cuts(buf, 0, 2 * MIB, cuts, 2), 3);
	assert_int_equal(cuts[2], 0);
	assert_int_equal(pinpool_cuts(buf, 0, 2 * MIB, cuts, 4), 3);
	assert_int_equal(cuts[0], 4 * KIB);
	assert_int_equal(cuts[1], 4 * KIB + CHUNK);
	assert_int_equal(cuts[2], 4 * KIB + MIB);
	assert_int_equal(pinpool_cuts(buf, cuts[0], CHUNK, NULL, 0), 0);
	assert_int_equal(pinpool_cuts(buf, cuts[1] - 1, 2, NULL, 0), 1);

	assert_cu(cu.MemcpyHtoDAsync(device, data + cuts[0], CHUNK, NULL));
	assert_int_equal(cu.MemcpyHtoDAsync(device, data + cuts[0], MIB, NULL),
			 PP_CU_INVALID_VALUE);

	assert_refused(pinpool_cuts(buf, 1, 2 * MIB, NULL, 0), ERANGE, "only");
	assert_refused(pinpool_cuts(buf, 0, 1, NULL, 1), EINVAL, "NULL");
	assert_refused(pinpool_cuts(NULL, 0, 0, NULL, 0), EINVAL, "NULL");
	pinpool_release(buf);
}

static void a_buffer_across_a_forced_cut_is_not_called_registered(void **state)
{
	struct pinpool_buf *bufs[3];
	struct pinpool *pool;
	uint64_t device;
	size_t i;

	(void)state;
	control("max_register", MIB);
	pool = pinpool_create(OPTS(.flags = CUDA, .size = 2 * MIB));
	for (i = 0; i < ARRAY_SIZE(bufs); i++)
		bufs[i] = pinpool_alloc(pool, 640 * KIB);
	assert_true(pinpool_flags(bufs[0]) & CUDA);
	assert_false(pinpool_flags(bufs[1]) & CUDA);
	assert_true(pinpool_flags(bufs[2]) & CUDA);
	assert_int_equal(first_cut(bufs[1]), MIB - 640 * KIB);

	/* The library's own copy is split there, and stays at full speed. */
	device = new_device_memory(640 * KIB, 0);
	fill_seeded(pinpool_data(bufs[1]), 640 * KIB, 1, 0);
	assert_int_equal(pinpool_copy_to_device(bufs[1], 0, 640 * KIB, device,
						NULL),
			 0);
	assert_device_seeded(device, 640 * KIB, 1, 0);
	pinpool_release_many(bufs, ARRAY_SIZE(bufs));
	pinpool_close(pool);
}

static void a_cut_that_the_program_allowed_leaves_it_registered(void **state)
{
	struct pinpool_buf *buf;

	(void)state;
	buf = pinpool_alloc_big(2 * MIB,
				OPTS(.flags = CUDA, .cuda_chunk = CHUNK));
	assert_true(pinpool_flags(buf) & CUDA);
	pinpool_release(buf);

	if (on_standin())
		control("max_register", MIB);
	buf = pinpool_alloc_big(2 * MIB,
				OPTS(.flags = CUDA, .cuda_block = BLOCK));
	assert_true(pinpool_flags(buf) & CUDA);
	assert_int_equal(first_cut(buf) % BLOCK, 0);
	pinpool_release(buf);
}

static struct pinpool_buf *with_blocks(struct pinpool **pool,
				       struct pinpool_ticket *invitation)
{
	*pool = pinpool_create(OPTS(.size = 2 * MIB, .cuda_block = BLOCK,
				    .cuda_chunk = CHUNK));
	assert_int_equal(pinpool_invite(*pool, 0, invitation), 0);
	return pinpool_alloc(*pool, 2 * MIB);
}

static void a_pools_options_hold_however_it_is_registered(void **state)
{
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	struct pinpool *pool;
	int way;

	(void)state;
	for (way = 0; way < 5; way++) {
		buf = with_blocks(&pool, &ticket);
		if (way == 0)
			pinpool_register_pool(pool, NULL);
		if (way == 1)
			pinpool_register_pool(pool, OPTS(.cuda_device = 0));
		if (way == 2)
			pinpool_register(buf, 0, 2 * MIB, OPTS(.flags = CUDA));
		if (way == 3)
			pinpool_close(
				pinpool_join(&ticket, OPTS(.flags = CUDA)));
		if (way == 4 && !pinpool_send(buf, &ticket))
			buf = pinpool_claim(&ticket, CUDA);
		assert_int_equal(first_cut(buf), BLOCKS_IN_CHUNK);
		pinpool_release(buf);
		pinpool_close(pool);
	}
}

static void an_option_of_the_call_replaces_only_its_own_field(void **state)
{
	const struct {
		const struct pinpool_opts *opts;
		size_t cut;
	} cases[] = {
		{ OPTS(.flags = CUDA, .cuda_chunk = MIB), 10 * BLOCK },
		{ OPTS(.flags = CUDA, .cuda_block = 200 * KIB), 400 * KIB },
		/* These two do not fit with the pool's other field. */
		{ OPTS(.flags = CUDA, .cuda_chunk = 64 * KIB), 64 * KIB },
		{ OPTS(.flags = CUDA, .cuda_block = MIB), 0 },
	};
	struct pinpool_ticket ticket;
	struct pinpool *pool, *joined;
	struct pinpool_buf *buf;
	size_t i;

	(void)state;
	for (i = 0; i < ARRAY_SIZE(cases); i++) {
		buf = with_blocks(&pool, &ticket);
		joined = pinpool_join(&ticket, cases[i].opts);
		assert_true(pinpool_flags(buf) & CUDA);
		assert_int_equal(first_cut(buf), cases[i].cut);
		pinpool_release(buf);
		pinpool_close(joined);
		pinpool_close(pool);
	}
}

static void a_pools_gpu_holds_when_the_call_names_none(void **state)
{
	struct pinpool *pool =
		pinpool_create(OPTS(.size = MIB, .cuda_device = 9999));

	(void)state;
	assert_refused(pinpool_register_pool(pool, OPTS(.cuda_chunk = MIB)),
		       ENODEV, "GPU 9999");
	pinpool_close(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gpu_test(the_driver_copies_between_cuts_and_not_across_one),
		gpu_test(a_buffer_across_a_forced_cut_is_not_called_registered),
		gpu_test(a_cut_that_the_program_allowed_leaves_it_registered),
		gpu_test(a_pools_options_hold_however_it_is_registered),
		gpu_test(an_option_of_the_call_replaces_only_its_own_field),
		gpu_test(a_pools_gpu_holds_when_the_call_names_none),
	};

	return cmocka_run_group_tests(tests, gpu_setup, NULL);
}
