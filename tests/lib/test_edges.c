// SPDX-License-Identifier: MIT
/* Where rounding decides the result, and the last value that each limit allows. */
#include <fcntl.h>

#include "persist/named.h"
#include "pools.h"

#define MANY_MAX (1U << 20)
#define MEMFD_LABELS_MAX 65536

static struct pinpool *base_pool(uint64_t size, uint64_t max_size)
{
	return create(OPTS(.size = size, .max_size = max_size,
			   .pages = PINPOOL_PAGES_BASE));
}

static int count_growths(uint64_t done, uint64_t total, void *count)
{
	*(int *)count += done == total;
	return 0;
}

static void one_growth_covers_the_padding_between_buffers(void **state UNUSED)
{
	const size_t lens[] = { 1, 1, 1 };
	struct pinpool_buf *bufs[3];
	struct pinpool *pool;
	int growths = 0;

	pool = create(OPTS(.max_size = 64 * MIB, .pages = PINPOOL_PAGES_BASE,
			   .progress = count_growths,
			   .progress_arg = &growths));
	assert_ok(pinpool_alloc_many(pool, lens, 3, MIB, 0, 0, bufs));
	assert_int_equal(growths, 1);
	pinpool_release_many(bufs, 3);
	pinpool_close(pool);
}

static void a_growth_takes_an_end_too_short_for_a_buffer(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.flags = PINPOOL_FIXED_SEGMENTS,
					   .pages = PINPOOL_PAGES_BASE,
					   .size = 2 * MIB,
					   .max_size = 4 * MIB + MIB / 2));
	struct pinpool_buf *bufs[] = { alloc(pool, 2 * MIB), NULL };

	bufs[1] = alloc(pool, MIB);
	assert_int_equal(stats_of(pool).size, 4 * MIB + MIB / 2);
	pinpool_release_many(bufs, 2);
	pinpool_close(pool);
}

/* ETIMEDOUT says that the request waited, and ENOSPC that it did not. */
static void a_request_waits_only_if_it_could_ever_fit(void **state UNUSED)
{
	/* The second buffer would start at 2 MiB, and needs only one byte. */
	const size_t small[] = { 1, 1 };
	/* These add up to the pool's size until each is rounded to 64 bytes. */
	const size_t halves[] = { 3 * MIB / 2 + 1, 3 * MIB / 2 - 1 };
	struct pinpool *pool = base_pool(3 * MIB, 0);
	struct pinpool_buf *all = alloc(pool, 3 * MIB), *bufs[2];

	assert_fails(pinpool_alloc_many(pool, small, 2, 2 * MIB, 0, 1, bufs),
		     ETIMEDOUT, "within the timeout");
	assert_fails(pinpool_alloc_many(pool, halves, 2, 0, 0, 1, bufs), ENOSPC,
		     "full");
	pinpool_release(all);
	pinpool_close(pool);
}

static void a_private_view_reaches_into_the_last_page(void **state UNUSED)
{
	struct pinpool *pool = base_pool(MIB, 0);
	struct pinpool_buf *bufs[] = { alloc(pool, 64), NULL };
	size_t page = getpagesize();
	char *view;

	bufs[1] = filled(pool, page, 7);
	view = pinpool_map_private(bufs[1]);
	assert_worked(view);
	assert_int_equal(smaps(view, 1, "Size"), 2 * page);
	assert_memory_equal(view, pinpool_data(bufs[1]), page);
	pinpool_unmap_private(bufs[1], view);
	pinpool_release_many(bufs, 2);
	pinpool_close(pool);
}

/* No public call gives a pool's title, so this asks the function that cuts it. */
static void a_long_title_is_cut_between_characters(void **state UNUSED)
{
	char name[2 * PINPOOL_NAME_SIZE + 1] = "", *end = name;

	while (end < name + sizeof(name) - 1)
		end = stpcpy(end, "\u00e9");
	assert_ptr_equal(pp_title(name), end - (PINPOOL_NAME_SIZE - 2));
}

static void the_buffers_of_one_call_count_together(void **state UNUSED)
{
	const size_t lens[] = { MIB / 2, MIB / 2 + 1 };
	struct pinpool *pool = base_pool(0, MIB);
	struct pinpool_buf *bufs[2];

	assert_fails(pinpool_alloc_many(pool, lens, 2, 0, 0, 0, bufs), EFBIG,
		     "beside the other buffers");
	assert_int_equal(stats_of(pool).size, 0);
	pinpool_close(pool);
}

static void one_call_takes_up_to_a_million_tickets(void **state UNUSED)
{
	const struct pinpool_ticket blank = { 0 };
	struct pinpool_buf *buf;

	/* The first ticket is bad, so no other is read. */
	assert_fails(pinpool_claim_many(&blank, MANY_MAX, 0, &buf), EINVAL,
		     "not a pinpool ticket");
	assert_fails(pinpool_claim_many(&blank, MANY_MAX + 1, 0, &buf), E2BIG,
		     "at most");
}

static void a_struct_or_a_record_has_up_to_4096_bytes(void **state UNUSED)
{
	static union {
		struct pinpool_stats stats;
		struct pinpool_member_stats member;
		char bytes[4096 + 8];
	} big;
	struct pinpool *pool = base_pool(MIB, 0);

	big.stats.sz = 4096;
	assert_ok(pinpool_get_stats(pool, &big.stats));
	assert_int_equal(big.stats.size, MIB);
	big.stats.sz += 8;
	assert_fails(pinpool_get_stats(pool, &big.stats), EINVAL, "sizeof");
	assert_int_equal(pinpool_get_members(pool, &big.member, 1, 4096), 1);
	assert_fails(pinpool_get_members(pool, &big.member, 1, 4096 + 8),
		     EINVAL, "stride");
	pinpool_close(pool);
}

static void the_lock_after_the_last_is_refused_by_number(void **state UNUSED)
{
	struct pinpool *pool = base_pool(MIB, 0);

	assert_fails(pinpool_lock(pool, PINPOOL_LOCKS_MAX, 0, NULL), EINVAL,
		     "there is no lock");
	assert_int_equal(pinpool_lock(pool, PINPOOL_LOCKS_MAX - 1, 0, NULL),
			 on_module() ? 0 : -EOPNOTSUPP);
	pinpool_close(pool);
}

static void a_read_takes_up_to_1024_threads(void **state UNUSED)
{
	struct pinpool_read_opts opts = { .sz = sizeof(opts), .threads = 1024 };
	struct pinpool_buf *buf = pinpool_alloc_big(4, NULL);
	int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

	assert_ok(pinpool_read(buf, 0, 4, fd, 0, &opts));
	assert_memory_equal(pinpool_data(buf), "\177ELF", 4);
	opts.threads++;
	assert_fails(pinpool_read(buf, 0, 4, fd, 0, &opts), EINVAL, "limit");
	close(fd);
	pinpool_release(buf);
}

static void a_memfd_pool_takes_up_to_65536_labels(void **state UNUSED)
{
	struct pinpool_buf *buf;
	char label[16];
	int i;

	buf = pinpool_alloc_big(1, OPTS(.backend = PINPOOL_BACKEND_MEMFD));
	for (i = 0; i < MEMFD_LABELS_MAX; i++) {
		snprintf(label, sizeof(label), "%d", i);
		assert_ok(pinpool_label(buf, label, 0));
	}
	assert_fails(pinpool_label(buf, "one more", 0), ENOBUFS,
		     "allows 65536 labels");
	assert_ok(pinpool_label(buf, "0", 0));
	pinpool_release(buf);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_growth_covers_the_padding_between_buffers),
		cmocka_unit_test(a_growth_takes_an_end_too_short_for_a_buffer),
		cmocka_unit_test(a_request_waits_only_if_it_could_ever_fit),
		cmocka_unit_test(a_private_view_reaches_into_the_last_page),
		cmocka_unit_test(a_long_title_is_cut_between_characters),
		cmocka_unit_test(the_buffers_of_one_call_count_together),
		cmocka_unit_test(one_call_takes_up_to_a_million_tickets),
		cmocka_unit_test(a_struct_or_a_record_has_up_to_4096_bytes),
		cmocka_unit_test(the_lock_after_the_last_is_refused_by_number),
		cmocka_unit_test(a_read_takes_up_to_1024_threads),
		cmocka_unit_test(a_memfd_pool_takes_up_to_65536_labels),
	};

	become_tester();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
