// SPDX-License-Identifier: MIT
/*
 * The reader of nodes and zones, on a tree of plain files that describes a host
 * whose node 2 is a GPU's memory. Its source is included to point it at them.
 */
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include "testing.h"

#define PROC "."
#define NODE_DIR "."
#include "base/nodes.c" /* NOLINT(bugprone-suspicious-include) */
#include "base/util.c" /* NOLINT(bugprone-suspicious-include) */

static const char zoneinfo[] = "Node 0, zone    DMA32\n"
			       "  per-node stats\n"
			       "      nr_slab_reclaimable 2000\n"
			       "  pages free     5000\n"
			       "        low      10\n"
			       "        high     20\n"
			       "        managed  6000\n"
			       "        protection: (0, 0, 9000, 9000)\n"
			       "Node 0, zone   Normal\n"
			       "  pages free     100000\n"
			       "        low      1000\n"
			       "        high     2000\n"
			       "        managed  400000\n"
			       "        protection: (0, 0, 0, 0)\n"
			       "      nr_zone_inactive_file 30000\n"
			       "      nr_zone_active_file 20000\n"
			       "      nr_free_cma  7000\n"
			       "  pagesets\n"
			       "    cpu: 0\n"
			       "              count: 300\n"
			       "              high:  99999\n"
			       "    cpu: 1\n"
			       "              count: 700\n"
			       "Node 1, zone   Normal\n"
			       "  pages free     50000\n"
			       "        managed  200000\n"
			       "Node 1, zone  Movable\n"
			       "  pages free     800000\n"
			       "        managed  800000\n"
			       "Node 2, zone  Movable\n"
			       "  pages free     900000\n"
			       "        managed  900000\n";

/* Half of the slab, and the normal zone's free pages and cache less its reserves. */
#define NODE_0_FREE (1000 + 101000 + 49000 - 7000 - 2000)

static char top[32];

static int enter_tree(void **state UNUSED)
{
	snprintf(top, sizeof(top), "/tmp/pinpool-nodesXXXXXX");
	if (!mkdtemp(top) || chdir(top) || mkdir("thread-self", 0700) ||
	    mkdir("node0", 0700))
		return -1;
	write_text("0-2\n", "has_memory");
	write_text(zoneinfo, "zoneinfo");
	return 0;
}

static int remove_one(const char *path, const struct stat *stat UNUSED,
		      int type UNUSED, struct FTW *ftw UNUSED)
{
	return remove(path);
}

static int leave_tree(void **state UNUSED)
{
	return chdir("/") || nftw(top, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static struct pinpool_shortage room(int required, uint64_t enough)
{
	struct pp_bounds bounds = { .enough = enough };
	struct pp_nodes nodes;

	assert_int_equal(pp_nodes_allowed(&nodes, NULL, required), 0);
	return pp_nodes_bound(&nodes, &bounds).left;
}

static void assert_room(int required, uint64_t cause, uint64_t free_pages,
			uint64_t all_pages)
{
	struct pinpool_shortage left = room(required, UINT64_MAX);
	uint64_t free = free_pages * getpagesize();

	assert_int_equal(left.cause, cause);
	assert_int_equal(left.available,
			 pp_excess(free, 32 * MIB + free / 128));
	assert_int_equal(left.limit, all_pages * getpagesize());
}

static void movable_memory_and_reserves_do_not_count(void **state UNUSED)
{
	assert_room(-1, PINPOOL_CAUSE_MEMORY, NODE_0_FREE + 50000, 606000);
	assert_room(0, PINPOOL_CAUSE_NODE, NODE_0_FREE, 406000);
	assert_room(2, PINPOOL_CAUSE_NODE, 0, 0);
}

static void the_cpuset_and_then_the_policy_choose_the_nodes(void **state UNUSED)
{
	write_text("Name:\tx\nMems_allowed:\t6\nMems_allowed_list:\t1-2\n",
		   "thread-self/status");
	write_text("400000 interleave:2 file=/bin/x\n",
		   "thread-self/numa_maps");
	assert_room(-1, PINPOOL_CAUSE_CPUSET, 50000, 200000);
	assert_room(0, PINPOOL_CAUSE_NODE, 0, 0);
	write_text("400000 bind=static:0,2 file=/bin/x\n",
		   "thread-self/numa_maps");
	assert_room(-1, PINPOOL_CAUSE_POLICY, 0, 0);
	write_text("400000 bind:0 file=/bin/x\n", "thread-self/numa_maps");
	assert_room(-1, PINPOOL_CAUSE_CPUSET, 50000, 200000);
}

static void an_estimate_serves_only_if_it_is_ample_and_nothing_is_movable(
	void **state UNUSED)
{
	const uint64_t estimated = 4 * GIB;

	write_text("Node 0 MemTotal: 4194304 kB\nNode 0 MemFree: 2097152 kB\n",
		   "node0/meminfo");
	write_text("Node 0, zone   Normal 1 2\n", "buddyinfo");
	assert_int_equal(room(0, 512 * MIB).limit, estimated);
	assert_int_not_equal(room(0, GIB).limit, estimated);
	write_text("Node 0, zone  Movable 1 2\n", "buddyinfo");
	assert_int_not_equal(room(0, 512 * MIB).limit, estimated);
}

static void a_sandbox_without_zones_has_the_available_memory(void **state UNUSED)
{
	assert_return_code(unlink("zoneinfo"), errno);
	assert_true(room(-1, UINT64_MAX).available > PINPOOL_SIZE_MAX);
	write_text("MemTotal: 4194304 kB\nMemAvailable: 1048576 kB\n",
		   "meminfo");
	assert_room(-1, PINPOOL_CAUSE_MEMORY, GIB / getpagesize(),
		    4 * GIB / getpagesize());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			movable_memory_and_reserves_do_not_count, enter_tree,
			leave_tree),
		cmocka_unit_test_setup_teardown(
			the_cpuset_and_then_the_policy_choose_the_nodes,
			enter_tree, leave_tree),
		cmocka_unit_test_setup_teardown(
			an_estimate_serves_only_if_it_is_ample_and_nothing_is_movable,
			enter_tree, leave_tree),
		cmocka_unit_test_setup_teardown(
			a_sandbox_without_zones_has_the_available_memory,
			enter_tree, leave_tree),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
