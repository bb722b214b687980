// SPDX-License-Identifier: MIT
/*
 * The reader of cgroups, on trees of plain files, since one machine has only
 * one layout. Its source is included so that it can be pointed at them.
 */
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include "testing.h"

#define PROC_SELF "."
#include "base/cgroup.c" /* NOLINT(bugprone-suspicious-include) */
#include "base/util.c" /* NOLINT(bugprone-suspicious-include) */

static char top[32];

static int enter_tree(void **state UNUSED)
{
	snprintf(top, sizeof(top), "/tmp/pinpool-cgroupXXXXXX");
	return !mkdtemp(top) || chdir(top) || mkdir("c g", 0700) ||
	       mkdir("c g/a", 0700) || mkdir("c g/a/b", 0700);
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

static void assert_headroom(uint64_t room, uint64_t limit)
{
	uint64_t found;

	assert_in_range(pp_cgroup_headroom(&found), room - 5 * MIB, room - MIB);
	assert_int_equal(found, limit);
}

static void mount_v2(void)
{
	write_text("0::/a/b\n", "cgroup");
	write_text("1 0 0:1 / /proc rw - proc none rw\n"
		   "2 0 0:2 / c\\040g rw shared:9 - cgroup2 none rw\n",
		   "mountinfo");
}

static void the_tightest_ancestor_binds_and_its_cache_is_free(
	void **state UNUSED)
{
	mount_v2();
	write_text("max\n", "c g/a/b/memory.max");
	assert_int_equal(pp_cgroup_headroom(NULL), UINT64_MAX);

	write_number(100 * MIB, "c g/a/b/memory.max");
	write_number(10 * MIB, "c g/a/b/memory.current");
	assert_headroom(90 * MIB, 100 * MIB);

	write_number(200 * MIB, "c g/a/memory.max");
	write_number(190 * MIB, "c g/a/memory.current");
	write_text("file 99999999\nshmem 68542719\ninactive_file 20971520\n"
		   "active_file 10485760\n",
		   "c g/a/memory.stat");
	assert_headroom(40 * MIB, 200 * MIB);

	write_number(300 * MIB, "c g/a/memory.current");
	assert_int_equal(pp_cgroup_headroom(NULL), 0);
}

static void version_1_is_found_in_a_container_s_subtree(void **state UNUSED)
{
	write_text("5:cpu,cpuacct:/x\n4:blkio,memory:/docker/1/a\n0::/\n",
		   "cgroup");
	write_text(
		"1 0 0:1 / /none rw - cgroup2 none rw\n"
		"2 0 0:2 /docker/1 /none rw - cgroup none rw,cpu,cpuacct\n"
		"3 0 0:3 /dock /none rw - cgroup none rw,blkio,memory\n"
		"4 0 0:3 /docker/1 c\\040g rw - cgroup none rw,blkio,memory\n",
		"mountinfo");
	write_text("9223372036854771712\n", "c g/a/memory.limit_in_bytes");
	assert_int_equal(pp_cgroup_headroom(NULL), UINT64_MAX);

	write_text("hierarchical_memory_limit 104857600\n",
		   "c g/a/memory.stat");
	write_number(100 * MIB, "c g/memory.limit_in_bytes");
	write_number(80 * MIB, "c g/memory.usage_in_bytes");
	write_text("inactive_file 1\ntotal_inactive_file 10485760\n",
		   "c g/memory.stat");
	assert_headroom(30 * MIB, 100 * MIB);
}

static void a_cpu_quota_bounds_the_threads(void **state UNUSED)
{
	cpu_set_t mask;

	assert_return_code(sched_getaffinity(0, sizeof(mask), &mask), errno);
	assert_int_equal(pp_usable_cpus(), CPU_COUNT(&mask));
	mount_v2();
	write_text("max 100000\n", "c g/a/b/cpu.max");
	write_text("150000 100000\n", "c g/a/cpu.max");
	assert_int_equal(pp_usable_cpus(), pp_min(2, CPU_COUNT(&mask)));
	write_text("100000 100000\n", "c g/cpu.max");
	assert_int_equal(pp_usable_cpus(), 1);
	write_text("5000 100000\n", "c g/cpu.max");
	assert_int_equal(pp_usable_cpus(), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			the_tightest_ancestor_binds_and_its_cache_is_free,
			enter_tree, leave_tree),
		cmocka_unit_test_setup_teardown(
			version_1_is_found_in_a_container_s_subtree, enter_tree,
			leave_tree),
		cmocka_unit_test_setup_teardown(a_cpu_quota_bounds_the_threads,
						enter_tree, leave_tree),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
