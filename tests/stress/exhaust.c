// SPDX-License-Identifier: MIT
/* Really running a node, and the whole guest, out of memory. */
#include <linux/mempolicy.h>

#include "ioctl/actors.h"
#include "ioctl/machine.h"

/* Leaves memory as the only limit, and returns how much of it there is. */
static __u64 lift_limits(void)
{
	set_limit("max_bytes", PINPOOL_SIZE_MAX);
	set_limit("max_user_bytes", PINPOOL_SIZE_MAX);
	return module_info().free_bytes;
}

static void expect_nobody_killed(void)
{
	expect(file_field("/proc/vmstat", "oom_kill"), 0);
}

TEST(an_exhausted_node_is_named_and_given_back)
{
	__u64 size = lift_limits() * 3 / 4;
	struct pool pool;

	make_pool(&pool, .max_size = size, .numa = PINPOOL_NUMA_REQUIRE,
		  .node = 1);
	set_policy(&pool, MPOL_BIND, 1UL << 1);
	expect(grow(&pool, size), -ENOMEM);
	expect(pool.shortage.cause, PINPOOL_CAUSE_NODE);
	assert_in_range(pool.shortage.available, size / 4, size - 1);
	expect(module_info().bytes, 0);
	ok(grow(&pool, pool.shortage.available / 2));
	expect_nobody_killed();
}

TEST(a_preferred_node_that_is_full_spills_over)
{
	__u64 size = lift_limits() * 3 / 4;
	struct pool pool;

	make_pool(&pool, .max_size = size, .numa = PINPOOL_NUMA_PREFER,
		  .node = 1);
	set_policy(&pool, MPOL_PREFERRED, 1UL << 1);
	ok(grow(&pool, size));
	assert_in_range(bytes_at(pool.fd, PINPOOL_LIST_NODES, 0), 1, size / 2);
	expect_nobody_killed();
}

TEST(growing_until_the_machine_is_full_kills_nobody)
{
	__u64 size = 0, free = lift_limits();
	struct pool pool;

	make_pool(&pool, .max_size = meminfo("MemTotal"));
	do
		size += 8 * MIB;
	while (!grow(&pool, size));
	expect(pool.shortage.cause, PINPOOL_CAUSE_MEMORY);
	assert_true(size > free * 3 / 4);
	expect_nobody_killed();
}

TEST(one_racer_gets_the_last_of_the_machine)
{
	race_for(lift_limits() * 2 / 3 & -HUGE_PAGE, PINPOOL_BACKING_THP,
		 -ENOMEM);
	expect_nobody_killed();
}
