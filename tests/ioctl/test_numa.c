// SPDX-License-Identifier: MIT
/* Placement, on the guest's two nodes. */
#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include "kinds.h"

/* What the module says is on the node, checked against what Linux says. */
static __u64 bytes_on(struct pool *pool, int node)
{
	__u64 offset, bytes = 0, size = pool_rec(pool->fd).size;
	int found;

	for (offset = 0; offset < size; offset += PAGE) {
		ok(sys(syscall(SYS_get_mempolicy, &found, NULL, 0,
			       pool->base + offset,
			       MPOL_F_NODE | MPOL_F_ADDR)));
		bytes += found == node ? PAGE : 0;
	}
	return expect(bytes_at(pool->fd, PINPOOL_LIST_NODES, node), bytes);
}

static void expect_node_shortage(struct pool *pool, __u64 target)
{
	expect(grow(pool, target), -ENOMEM);
	expect(pool->shortage.cause, PINPOOL_CAUSE_NODE);
	expect(pool_rec(pool->fd).size, 0);
	expect(module_info().bytes, 0);
}

TEST(a_required_node_gets_every_page)
{
	struct pool pool;
	int node;

	for (node = 0; node < 2; node++) {
		make_pool(&pool, .max_size = KIND_POOL,
			  .numa = PINPOOL_NUMA_REQUIRE, .node = node);
		set_policy(&pool, MPOL_PREFERRED, 1UL << node);
		ok(grow(&pool, KIND_POOL));
		expect(bytes_on(&pool, node), KIND_POOL);
		expect(pool_rec(pool.fd).numa, PINPOOL_NUMA_REQUIRE);
		expect(pool_rec(pool.fd).node, node);
	}
}

TEST(a_required_node_refuses_pages_from_another)
{
	struct pool pool;

	make_pool(&pool, .max_size = KIND_POOL, .numa = PINPOOL_NUMA_REQUIRE,
		  .node = 1);
	set_policy(&pool, MPOL_BIND, 1UL << 0);
	expect_node_shortage(&pool, KIND_POOL);
}

TEST(a_preferred_node_accepts_pages_from_another)
{
	struct pool pool;

	reserve_2m_pages(0, 1);
	reserve_2m_pages(1, 1);
	make_pool(&pool, .backing = PINPOOL_BACKING_HUGETLB, .page_shift = 21,
		  .max_size = KIND_POOL, .numa = PINPOOL_NUMA_PREFER,
		  .node = 1);
	set_policy(&pool, MPOL_PREFERRED, 1UL << 1);
	ok(grow(&pool, HUGE_PAGE));
	expect(bytes_on(&pool, 1), HUGE_PAGE);
	ok(grow(&pool, KIND_POOL));
	expect(bytes_on(&pool, 0), HUGE_PAGE);
}

TEST(interleaved_pages_are_counted_by_node_also_after_a_shrink)
{
	struct pool pool;

	make_pool(&pool, .backing = PINPOOL_BACKING_BASE, .max_size = MIB,
		  .numa = PINPOOL_NUMA_INTERLEAVE);
	set_policy(&pool, MPOL_INTERLEAVE, 3);
	ok(grow(&pool, MIB));
	expect(bytes_on(&pool, 0), MIB / 2);
	expect(bytes_on(&pool, 1), MIB / 2);
	ok(ioc(pool.fd, shrink, .target = MIB / 2));
	expect(bytes_on(&pool, 1), MIB / 4);
}

TEST(a_required_node_that_is_out_of_huge_pages_is_named)
{
	struct pool pool;

	reserve_2m_pages(0, 2);
	make_pool(&pool, .backing = PINPOOL_BACKING_HUGETLB, .page_shift = 21,
		  .max_size = KIND_POOL, .numa = PINPOOL_NUMA_REQUIRE,
		  .node = 1);
	set_policy(&pool, MPOL_PREFERRED, 1UL << 1);
	expect_node_shortage(&pool, KIND_POOL);
	expect(huge_page_count(HUGE_2M, "free"), 2);
}

TEST(the_growers_cpuset_decides_which_nodes_it_gets)
{
	struct pool anywhere, required;

	enter_test_cgroup();
	put(TEST_CGROUP "/cpuset.mems", "1");
	make_pool(&required, .max_size = KIND_POOL,
		  .numa = PINPOOL_NUMA_REQUIRE, .node = 0);
	expect_node_shortage(&required, KIND_POOL);
	make_pool_of(&anywhere, PINPOOL_BACKING_THP);
	expect(bytes_on(&anywhere, 1), KIND_POOL);
}

TEST(a_node_that_does_not_exist_is_refused)
{
	const __u32 nodes[] = { 2, 1023, 1024, 1U << 31, ~0U };
	int fd = open_device();
	size_t i;

	for (i = 0; i < ARRAY_SIZE(nodes); i++) {
		expect(create_base(fd, .max_size = MIB,
				   .numa = PINPOOL_NUMA_PREFER,
				   .node = nodes[i]),
		       -ENODEV);
		expect(create_base(fd, .max_size = MIB,
				   .numa = PINPOOL_NUMA_REQUIRE,
				   .node = nodes[i]),
		       -ENODEV);
	}
}
