// SPDX-License-Identifier: MIT
/* Which pages a pool gets, and on which nodes. */
#include <linux/mempolicy.h>
#include <sched.h>

#include "baseline.h"
#include "filter.h"

#define SIZE (4 * MIB)

struct expected {
	const struct pinpool_opts *opts;
	uint32_t pages;
	uint64_t page_size;
};

static void check_mapping(struct pinpool *pool, const struct expected *expected)
{
	struct pinpool_stats stats = stats_of(pool);
	char *base = pinpool_base(pool);
	uint64_t huge = smaps(base, stats.size, "ShmemPmdMapped") +
			smaps(base, stats.size, "Shared_Hugetlb") +
			smaps(base, stats.size, "Private_Hugetlb");

	assert_int_equal(stats.pages, expected->pages);
	assert_int_equal(stats.page_size, expected->page_size);
	assert_int_equal(huge, expected->pages == PINPOOL_PAGES_BASE ?
				       0 :
				       stats.size);
	assert_int_equal(stats.huge_bytes, huge);
	assert_int_equal(pinpool_bytes_on_pages(pool, stats.page_size),
			 stats.size);
	assert_int_equal(pinpool_bytes_on_pages(pool, 2 * stats.page_size), 0);
}

static void join_and_check(struct child *parent, void *expected)
{
	check_mapping(join_from(parent), expected);
}

static void create_and_check(struct child *parent UNUSED, void *arg)
{
	const struct expected *expected = arg;
	struct pinpool *pool;
	struct child joiner;

	become_tester();
	child_start(&joiner, join_and_check, arg);
	pool = create(expected->opts);
	check_mapping(pool, expected);
	assert_true(is_all(alloc(pool, expected->opts->size), 0));
	invite(&joiner, pool, PINPOOL_READ_ONLY);
	child_finish(&joiner);
}

static void expect(const struct pinpool_opts *opts, uint32_t pages,
		   uint64_t page_size)
{
	run_in_child(create_and_check,
		     &(struct expected){ opts, pages, page_size });
}

static void base_pages_serve_where_rounding_would_double_the_size(
	void **state UNUSED)
{
	uint64_t page = sysconf(_SC_PAGESIZE);

	expect(OPTS(.size = MIB), PINPOOL_PAGES_BASE, page);
	expect(OPTS(.size = SIZE, .pages = PINPOOL_PAGES_BASE),
	       PINPOOL_PAGES_BASE, page);
}

static void every_member_maps_transparent_huge_pages_as_such(void **state UNUSED)
{
	if (!system_now().thp)
		skip_because("this system has no transparent huge pages");
	expect(OPTS(.size = MIB + 1, .max_size = GIB), PINPOOL_PAGES_THP,
	       2 * MIB);
	expect(OPTS(.size = 1, .pages = PINPOOL_PAGES_THP), PINPOOL_PAGES_THP,
	       2 * MIB);
}

static void reserved_pages_go_to_pools_of_fixed_size_that_they_cover(
	void **state UNUSED)
{
	need_vm();
	reserve_huge_pages(2);
	expect(OPTS(.size = SIZE), PINPOOL_PAGES_HUGETLB, 2 * MIB);
	/* The last pool's pages may still be on their way back. */
	expect(OPTS(.size = SIZE), PINPOOL_PAGES_HUGETLB, 2 * MIB);
	expect(OPTS(.size = SIZE, .max_size = GIB), ordinary_pages(),
	       ordinary_page_size());
	expect(OPTS(.size = SIZE + 1), ordinary_pages(), ordinary_page_size());
}

static void preferred_huge_pages_fall_back_to_smaller_ones(void **state UNUSED)
{
	const struct pinpool_opts *opts = OPTS(.size = SIZE,
					       .pages = PINPOOL_PAGES_HUGETLB,
					       .page_size = 64 * MIB);

	need_vm();
	expect(opts, ordinary_pages(), ordinary_page_size());
	reserve_huge_pages(2);
	expect(opts, PINPOOL_PAGES_HUGETLB, 2 * MIB);
	expect(OPTS(.size = SIZE, .pages = PINPOOL_PAGES_HUGETLB,
		    .flags = PINPOOL_REQUIRE_PAGES),
	       PINPOOL_PAGES_HUGETLB, 2 * MIB);
}

static void a_gigabyte_page_is_had_on_request(void **state UNUSED)
{
	need_vm();
	if (access("/sys/kernel/mm/hugepages/hugepages-1048576kB", F_OK))
		skip_because("this guest has no 1 GiB pages");
	expect(OPTS(.size = MIB, .pages = PINPOOL_PAGES_HUGETLB,
		    .page_size = GIB, .flags = PINPOOL_REQUIRE_PAGES),
	       PINPOOL_PAGES_HUGETLB, GIB);
}

static void over_64_kib_pages_no_pool_is_rounded_up_to_512_mib(
	void **state UNUSED)
{
	if (PAGE != 64 * KIB)
		skip_because("base pages are not 64 KiB");
	assert_false(system_now().thp);
	expect(OPTS(.size = 1, .max_size = GIB), PINPOOL_PAGES_BASE, PAGE);
	expect(OPTS(.size = 1, .pages = PINPOOL_PAGES_THP), PINPOOL_PAGES_BASE,
	       PAGE);
	assert_refused(pinpool_create(OPTS(.size = SIZE,
					   .pages = PINPOOL_PAGES_THP,
					   .flags = PINPOOL_REQUIRE_PAGES)),
		       EOPNOTSUPP, "use hugetlb pages");
}

static void reserved_pages_of_512_mib_go_only_to_pools_that_fill_them(
	void **state UNUSED)
{
	const char *count =
		"/sys/kernel/mm/hugepages/hugepages-524288kB/nr_hugepages";

	need_vm();
	if (access(count, F_OK))
		skip_because("this guest has no 512 MiB pages");
	write_number(1, "%s", count);
	reserve_huge_pages(2);
	expect(OPTS(.size = SIZE), PINPOOL_PAGES_HUGETLB, 2 * MIB);
	expect(OPTS(.size = 500 * MIB), PINPOOL_PAGES_HUGETLB, 512 * MIB);
	write_number(0, "%s", count);
}

static void reserved_pages_of_64_kib_are_had_only_on_request(void **state UNUSED)
{
	const char *count =
		"/sys/kernel/mm/hugepages/hugepages-64kB/nr_hugepages";

	need_vm();
	if (access(count, F_OK))
		skip_because("this guest has no reserved pages of 64 KiB");
	write_number(SIZE / (64 * KIB), "%s", count);
	expect(OPTS(.size = SIZE), PINPOOL_PAGES_THP, 2 * MIB);
	expect(OPTS(.size = SIZE, .pages = PINPOOL_PAGES_HUGETLB,
		    .page_size = 64 * KIB),
	       PINPOOL_PAGES_HUGETLB, 64 * KIB);
	write_number(0, "%s", count);
}

static int64_t bytes_on_node_1(uint32_t placement, uint32_t node)
{
	struct pinpool *pool = create(OPTS(.size = SIZE, .max_size = 2 * SIZE,
					   .placement = placement,
					   .node = node));
	int64_t bytes;

	assert_ok(pinpool_grow(pool, 2 * SIZE));
	bytes = pinpool_bytes_on_node(pool, 1);
	assert_int_equal(pinpool_bytes_on_node(pool, 0) + bytes, 2 * SIZE);
	pinpool_close(pool);
	return bytes;
}

static void place(struct child *parent UNUSED, void *filtered)
{
	const unsigned long node_1 = 1 << 1;
	uint32_t node;

	become_tester();
	if (filtered)
		refuse_call(SYS_mbind, EPERM);
	for (node = 0; node < 2; node++) {
		assert_int_equal(bytes_on_node_1(PINPOOL_PLACE_PREFER, node),
				 2 * SIZE * node);
		assert_int_equal(bytes_on_node_1(PINPOOL_PLACE_REQUIRE, node),
				 2 * SIZE * node);
	}
	if (!filtered)
		assert_int_equal(bytes_on_node_1(PINPOOL_PLACE_INTERLEAVE, 0),
				 SIZE);
	assert_return_code(syscall(SYS_set_mempolicy, MPOL_BIND, &node_1, 64),
			   errno);
	assert_int_equal(bytes_on_node_1(PINPOOL_PLACE_ANY, 0), 2 * SIZE);
}

static void place_on_memfd(struct child *parent, void *filtered)
{
	setenv("PINPOOL_BACKEND", "memfd", 1);
	place(parent, filtered);
}

static void pages_lie_on_the_nodes_asked_for_even_without_mbind(
	void **state UNUSED)
{
	if (!in_vm())
		skip_because("it needs the VM's two nodes");
	run_in_child(place, NULL);
	run_in_child(place, "filtered");
	run_in_child(place_on_memfd, NULL);
	run_in_child(place_on_memfd, "filtered");
}

static void numa_balancing_is_told_to_leave_a_pool_alone(void **state UNUSED)
{
	struct pinpool *pool;
	int mode;

	if (syscall(SYS_get_mempolicy, &mode, NULL, 0, NULL, 0))
		skip_because("this system has no memory policies");
	pool = create(OPTS(.size = MIB));
	assert_return_code(syscall(SYS_get_mempolicy, &mode, NULL, 0,
				   pinpool_base(pool), MPOL_F_ADDR),
			   errno);
	assert_int_not_equal(mode, MPOL_DEFAULT);
	pinpool_close(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(
			base_pages_serve_where_rounding_would_double_the_size,
			drop_huge_pages),
		cmocka_unit_test_teardown(
			every_member_maps_transparent_huge_pages_as_such,
			drop_huge_pages),
		cmocka_unit_test_teardown(
			reserved_pages_go_to_pools_of_fixed_size_that_they_cover,
			drop_huge_pages),
		cmocka_unit_test_teardown(
			preferred_huge_pages_fall_back_to_smaller_ones,
			drop_huge_pages),
		cmocka_unit_test_teardown(a_gigabyte_page_is_had_on_request,
					  drop_huge_pages),
		cmocka_unit_test_teardown(
			over_64_kib_pages_no_pool_is_rounded_up_to_512_mib,
			drop_huge_pages),
		cmocka_unit_test_teardown(
			reserved_pages_of_512_mib_go_only_to_pools_that_fill_them,
			drop_huge_pages),
		cmocka_unit_test_teardown(
			reserved_pages_of_64_kib_are_had_only_on_request,
			drop_huge_pages),
		cmocka_unit_test_teardown(
			pages_lie_on_the_nodes_asked_for_even_without_mbind,
			drop_huge_pages),
		cmocka_unit_test_teardown(
			numa_balancing_is_told_to_leave_a_pool_alone,
			drop_huge_pages),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
