// SPDX-License-Identifier: MIT
/* What a memfd pool's memory is, and what happens when there is too little. */
#include <pinpool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "pools.h"

#define HUGE (2 * MIB)
#define RESERVED HUGE_PAGES_2M "/%s_hugepages"
#define SHMEM_ENABLED "/sys/kernel/mm/transparent_hugepage/shmem_enabled"
#define RIVALS 3

/* Returns the bytes on huge pages, once smaps has agreed. */
static uint64_t check_huge_bytes(void)
{
	struct pinpool *pool =
		create(OPTS(.size = 4 * HUGE, .pages = PINPOOL_PAGES_THP));
	uint64_t huge = stats_of(pool).huge_bytes;

	assert_int_equal(smaps(pinpool_base(pool), 4 * HUGE, "Rss"), 4 * HUGE);
	assert_int_equal(smaps(pinpool_base(pool), 4 * HUGE, "ShmemPmdMapped"),
			 huge);
	assert_int_equal(pinpool_bytes_on_pages(pool, HUGE), huge);
	assert_int_equal(pinpool_bytes_on_pages(pool, getpagesize()),
			 4 * HUGE - huge);
	pinpool_close(pool);
	return huge;
}

static void the_huge_pages_reported_are_those_that_the_kernel_shows(void **state)
{
	struct pinpool_system system = { .sz = sizeof(system) };

	(void)state;
	assert_int_equal(pinpool_get_system(&system), 0);
	assert_int_equal(check_huge_bytes() != 0, system.thp);
}

static int check_under(const char *setting)
{
	bool possible = strcmp(setting, "deny") && PAGE != 64 * KIB;

	assert_int_equal(check_huge_bytes(), possible ? 4 * HUGE : 0);
	return 0;
}

/* The library reads the setting once, so this takes a new program. */
static void run_check_under(struct child *parent, void *setting)
{
	(void)parent;
	execl("/proc/self/exe", "check", setting, NULL);
	fail();
}

static int restore_settings(void **state)
{
	(void)state;
	if (in_vm() && !geteuid()) {
		write_text("never", SHMEM_ENABLED);
		write_number(0, RESERVED, "nr");
	}
	return 0;
}

static void shmem_enabled_can_give_huge_pages_or_deny_them(void **state)
{
	(void)state;
	need_vm();
	write_text("advise", SHMEM_ENABLED);
	run_in_child(run_check_under, "advise");
	write_text("deny", SHMEM_ENABLED);
	run_in_child(run_check_under, "deny");
}

static void lock_within_the_limit(struct child *parent, void *arg)
{
	struct pinpool *pool;

	(void)parent;
	(void)arg;
	become_tester();
	assert_return_code(setrlimit(RLIMIT_MEMLOCK,
				     &(struct rlimit){ 64 * KIB, 64 * KIB }),
			   errno);
	pool = create(OPTS(.size = 64 * KIB, .max_size = MIB,
			   .pages = PINPOOL_PAGES_BASE));
	assert_true(stats_of(pool).pinned);
	assert_int_equal(smaps(pinpool_base(pool), MIB, "Locked"), 64 * KIB);
	assert_int_equal(pinpool_grow(pool, MIB), 0);
	assert_false(stats_of(pool).pinned);
}

static void pages_are_locked_as_far_as_the_limit_allows(void **state)
{
	(void)state;
	run_in_child(lock_within_the_limit, NULL);
}

static void grow_and_wait(struct child *parent, void *pool)
{
	assert_int_equal(pinpool_grow(pool, 64 * KIB), 0);
	child_step(parent);
	child_await(parent);
}

static void a_pool_is_not_called_pinned_once_its_locker_has_gone(void **state)
{
	struct pinpool *pool =
		create(OPTS(.max_size = MIB, .pages = PINPOOL_PAGES_BASE));
	struct child grower;

	(void)state;
	child_start(&grower, grow_and_wait, pool);
	child_await(&grower);
	assert_true(stats_of(pool).pinned);
	child_kill(&grower);
	assert_false(stats_of(pool).pinned);
	pinpool_close(pool);
}

static void outgrow_the_cgroup(struct child *parent, void *cgroup)
{
	struct pinpool *pool;
	uint64_t size = 0;

	(void)parent;
	cgroup_enter(cgroup);
	pool = create(OPTS(.max_size = GIB));
	while (!pinpool_grow(pool, size + 4 * MIB))
		size += 4 * MIB;
	assert_int_equal(errno, ENOMEM);
	assert_non_null(strstr(pinpool_last_error(), "cgroup"));
	assert_int_equal(stats_of(pool).size, size);
	assert_in_range(size, 8 * MIB, 24 * MIB);
	memset(pinpool_base(pool), 1, size);
}

static void a_full_cgroup_is_an_error_and_not_a_kill(void **state)
{
	struct test_cgroup cgroup;

	(void)state;
	need_vm();
	cgroup_create(&cgroup, 24 * MIB);
	run_in_child(outgrow_the_cgroup, &cgroup);
	cgroup_remove(&cgroup);
}

static void race_for_huge_pages(struct child *parent, void *arg)
{
	struct pinpool *pool;
	bool won;

	(void)arg;
	child_await(parent);
	pool = pinpool_create(OPTS(.size = 6 * HUGE, .page_size = HUGE,
				   .pages = PINPOOL_PAGES_HUGETLB,
				   .flags = PINPOOL_REQUIRE_PAGES));
	won = pool;
	if (won) {
		assert_true(stats_of(pool).pinned);
		assert_int_equal(stats_of(pool).huge_bytes, 6 * HUGE);
		memset(pinpool_base(pool), 1, 6 * HUGE);
	} else {
		assert_int_equal(errno, ENOMEM);
	}
	child_write(parent, &won, sizeof(won));
	child_await(parent);
}

static void of_rivals_for_the_last_huge_pages_one_gets_all(void **state)
{
	struct child rivals[RIVALS];
	int i, winners = 0;
	bool won;

	(void)state;
	need_vm();
	write_number(8, RESERVED, "nr");
	for (i = 0; i < RIVALS; i++)
		child_start(&rivals[i], race_for_huge_pages, NULL);
	for (i = 0; i < RIVALS; i++)
		child_step(&rivals[i]);
	for (i = 0; i < RIVALS; i++) {
		child_read(&rivals[i], &won, sizeof(won));
		winners += won;
	}
	assert_int_equal(winners, 1);
	assert_int_equal(read_number(RESERVED, "free"), 2);
	assert_int_equal(read_number(RESERVED, "resv"), 0);
	for (i = 0; i < RIVALS; i++)
		child_kill(&rivals[i]);
	eventually(read_number(RESERVED, "free") == 8);
}

/* All eight pages are reserved, but the node has only half of them. */
static void a_failed_growth_keeps_no_huge_page_or_reservation(void **state)
{
	struct pinpool *pool;

	(void)state;
	need_vm();
	write_number(8, RESERVED, "nr");
	pool = create(OPTS(.size = HUGE, .max_size = 8 * HUGE,
			   .page_size = HUGE, .pages = PINPOOL_PAGES_HUGETLB,
			   .placement = PINPOOL_PLACE_REQUIRE, .node = 1,
			   .flags = PINPOOL_REQUIRE_PAGES));
	assert_int_equal(pinpool_grow(pool, 8 * HUGE), -ENOMEM);
	assert_int_equal(stats_of(pool).size, HUGE);
	assert_int_equal(read_number(RESERVED, "free"), 7);
	assert_int_equal(read_number(RESERVED, "resv"), 0);
	assert_int_equal(pinpool_grow(pool, 2 * HUGE), 0);
	assert_int_equal(pinpool_bytes_on_node(pool, 1), 2 * HUGE);
	pinpool_close(pool);
}

static void pages_lie_on_the_required_node(void **state)
{
	struct pinpool *pool;
	uint32_t node;

	(void)state;
	need_vm();
	for (node = 0; node < 2; node++) {
		pool = create(OPTS(.size = 2 * HUGE, .node = node,
				   .placement = PINPOOL_PLACE_REQUIRE));
		assert_int_equal(pinpool_bytes_on_node(pool, node), 2 * HUGE);
		assert_int_equal(pinpool_bytes_on_node(pool, !node), 0);
		pinpool_close(pool);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			the_huge_pages_reported_are_those_that_the_kernel_shows),
		cmocka_unit_test_teardown(
			shmem_enabled_can_give_huge_pages_or_deny_them,
			restore_settings),
		cmocka_unit_test(pages_are_locked_as_far_as_the_limit_allows),
		cmocka_unit_test(
			a_pool_is_not_called_pinned_once_its_locker_has_gone),
		cmocka_unit_test(a_full_cgroup_is_an_error_and_not_a_kill),
		cmocka_unit_test_teardown(
			of_rivals_for_the_last_huge_pages_one_gets_all,
			restore_settings),
		cmocka_unit_test_teardown(
			a_failed_growth_keeps_no_huge_page_or_reservation,
			restore_settings),
		cmocka_unit_test(pages_lie_on_the_required_node),
	};

	setenv("PINPOOL_BACKEND", "memfd", 1);
	if (argc > 1)
		return check_under(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
