// SPDX-License-Identifier: MIT
/* The registered pieces of a growable buffer. */
#include <stdlib.h>

#include "cuda/gpu.h"

#define CUDA PINPOOL_CUDA
#define PIECE (192 * KIB)

/* The driver copies it in one call, as PyTorch would. */
static void assert_one_registration(char *piece, size_t len)
{
	uint64_t device = new_device_memory(len, 0);

	assert_non_null(piece);
	assert_true(is_registered(piece) && is_registered(piece + len - 1));
	fill_seeded(piece, len, 1, 0);
	assert_cu(cu.MemcpyHtoDAsync(device, piece, len, NULL));
	assert_device_seeded(device, len, 1, 0);
	assert_cu(cu.MemFree(device));
}

static void each_piece_is_registered_whole_or_not_at_all(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, 0, NULL);
	char *first = pinpool_extend(buf, PIECE, CUDA);
	char *plain = pinpool_extend(buf, PIECE, 0);
	char *across_segments = pinpool_extend(buf, 3 * MIB, CUDA);

	(void)state;
	assert_one_registration(first, PIECE);
	assert_false(is_registered(plain + PIECE / 2));
	assert_one_registration(across_segments, 3 * MIB);

	assert_int_equal(pinpool_unregister(buf, 0, PIECE), 0);
	assert_false(is_registered(first));
	assert_int_equal(pinpool_register(buf, PIECE, PIECE, NULL), 0);
	assert_one_registration(plain, PIECE);
	pinpool_release(buf);
	assert_false(is_registered(across_segments));
}

static void pieces_that_share_a_page_are_registered_apart(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, 0,
							 OPTS(.flags = CUDA));
	char *first = pinpool_extend(buf, 100000, 0);
	char *second = pinpool_extend(buf, 100000, 0);

	(void)state;
	assert_one_registration(first, 100000);
	assert_one_registration(second, 100000);
	assert_int_equal(pinpool_unregister(buf, 0, 100000), 0);
	assert_one_registration(second, 100000);
	pinpool_release(buf);
}

static void a_replaced_piece_is_registered_anew(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, 0, NULL);
	char *first = pinpool_extend(buf, PIECE, CUDA);
	char *last = pinpool_extend(buf, PIECE, CUDA);

	(void)state;
	assert_ptr_equal(pinpool_replace_last(buf, 3 * MIB, CUDA), last);
	assert_one_registration(last, 3 * MIB);
	assert_ptr_equal(pinpool_replace_last(buf, PIECE, CUDA), last);
	assert_one_registration(last, PIECE);
	assert_false(is_registered(last + 2 * PIECE));
	assert_ptr_equal(pinpool_replace_last(buf, PIECE, 0), last);
	assert_false(is_registered(last + PIECE / 2));
	assert_one_registration(first, PIECE);
	pinpool_release(buf);
}

static void truncating_unregisters_only_what_is_cut_off(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, 0,
							 OPTS(.flags = CUDA));
	char *first = pinpool_extend(buf, PIECE, 0);
	char *second = pinpool_extend(buf, 3 * MIB, 0);
	char *third = pinpool_extend(buf, PIECE, 0);

	(void)state;
	assert_int_equal(pinpool_truncate(buf, 2 * PIECE), 0);
	assert_one_registration(first, PIECE);
	assert_one_registration(second, PIECE);
	eventually(!is_registered(third));
	assert_false(is_registered(second + 2 * PIECE));
	assert_one_registration(pinpool_extend(buf, 3 * MIB, 0), 3 * MIB);
	pinpool_release(buf);
}

static void registering_the_pool_leaves_the_pieces_as_they_are(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, 0, NULL);
	struct pinpool *pool = pinpool_pool_of(buf);
	char *plain = pinpool_extend(buf, PIECE, 0);

	(void)state;
	assert_int_equal(pinpool_register_pool(pool, NULL), 0);
	assert_false(is_registered(plain));
	assert_one_registration(pinpool_extend(buf, 3 * MIB, CUDA), 3 * MIB);
	pinpool_release(buf);
	pinpool_close(pool);
}

static void a_piece_that_cannot_be_registered_changes_nothing(void **state)
{
	const struct pinpool_opts *opts = OPTS(.flags = CUDA,
					       .cuda_block = 3 * MIB);
	struct pinpool_buf *buf;
	uint64_t committed;
	char *piece;

	(void)state;
	control("max_register", MIB);
	buf = pinpool_alloc_growable(GIB, 0, opts);
	piece = pinpool_extend(buf, PIECE, 0);
	fill_seeded(piece, PIECE, 2, 0);
	committed = stats_of_buf(buf).size;

	assert_refused_null(pinpool_extend(buf, 3 * MIB, 0), EINVAL, "CUDA");
	assert_refused_null(pinpool_replace_last(buf, 3 * MIB, 0), EINVAL,
			    "CUDA");
	assert_int_equal(pinpool_size(buf), PIECE);
	assert_int_equal(stats_of_buf(buf).size, committed);
	assert_seeded(piece, PIECE, 2, 0);
	assert_one_registration(piece, PIECE);

	control("registers_left", 0);
	assert_refused(pinpool_truncate(buf, 1), ENOMEM, "CUDA");
	assert_int_equal(pinpool_size(buf), PIECE);
	pinpool_release(buf);
}

#define STEPS 60

struct model {
	size_t starts[STEPS + 1]; /* the one after the last piece is the size */
	bool registered[STEPS];
	size_t count;
};

static void take_a_step(struct pinpool_buf *buf, struct model *m,
			unsigned int *seed)
{
	size_t len = 1 + rand_r(seed) % (rand_r(seed) % 8 ? 9000 : 300000);
	unsigned int flags = rand_r(seed) % 3 ? CUDA : 0;
	size_t size = m->starts[m->count];
	int choice = rand_r(seed) % 4;
	char *piece;

	if (!choice) {
		size -= len < size ? len : size;
		assert_int_equal(pinpool_truncate(buf, size), 0);
		while (m->count && m->starts[m->count - 1] >= size)
			m->count--;
		m->starts[m->count] = size;
		return;
	}
	if (choice == 1 && m->count) {
		piece = pinpool_replace_last(buf, len, flags);
		m->count--;
	} else {
		piece = pinpool_extend(buf, len, flags);
	}
	size = m->starts[m->count];
	assert_ptr_equal(piece, (char *)pinpool_data(buf) + size);
	fill_seeded(piece, len, 1, size);
	m->registered[m->count++] = flags;
	m->starts[m->count] = size + len;
}

static void any_sequence_of_calls_registers_exactly_the_pieces(void **state)
{
	struct model m = { .count = 0 };
	long long pieces, bytes;
	struct pinpool_buf *buf;
	unsigned int seed = 4;
	size_t step, i;

	(void)state;
	need_standin();
	buf = pinpool_alloc_growable(GIB, 100 * KIB,
				     OPTS(.pages = PINPOOL_PAGES_BASE));
	for (step = 1; step <= STEPS; step++) {
		take_a_step(buf, &m, &seed);
		assert_int_equal(pinpool_size(buf), m.starts[m.count]);
		/* Most steps race with the background work. */
		if (step % 5)
			continue;
		assert_int_equal(pinpool_settle(buf), 0);
		pieces = bytes = 0;
		for (i = 0; i < m.count; i++) {
			if (!m.registered[i])
				continue;
			pieces++;
			bytes += (long long)(m.starts[i + 1] - m.starts[i]);
		}
		assert_int_equal(counter("registrations"), pieces);
		assert_int_equal(counter("registered_bytes"), bytes);
		assert_seeded(pinpool_data(buf), pinpool_size(buf), 1, 0);
	}
	pinpool_release(buf);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gpu_test(each_piece_is_registered_whole_or_not_at_all),
		gpu_test(pieces_that_share_a_page_are_registered_apart),
		gpu_test(a_replaced_piece_is_registered_anew),
		gpu_test(truncating_unregisters_only_what_is_cut_off),
		gpu_test(registering_the_pool_leaves_the_pieces_as_they_are),
		gpu_test(a_piece_that_cannot_be_registered_changes_nothing),
		gpu_test(any_sequence_of_calls_registers_exactly_the_pieces),
	};

	return cmocka_run_group_tests(tests, gpu_setup, NULL);
}
