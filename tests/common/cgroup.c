// SPDX-License-Identifier: MIT
/* Cgroups with a memory limit. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "testing.h"

void cgroup_create(struct test_cgroup *cgroup, uint64_t memory_max)
{
	char swap[sizeof(cgroup->dir) + 32];

	assert_true(in_vm());
	snprintf(cgroup->dir, sizeof(cgroup->dir), "/sys/fs/cgroup/testXXXXXX");
	assert_non_null(mkdtemp(cgroup->dir));
	assert_return_code(chmod(cgroup->dir, 0755), errno);
	write_number(memory_max, "%s/memory.max", cgroup->dir);
	snprintf(swap, sizeof(swap), "%s/memory.swap.max", cgroup->dir);
	if (!access(swap, F_OK))
		write_number(0, "%s", swap);
}

void cgroup_enter(const struct test_cgroup *cgroup)
{
	write_number(getpid(), "%s/cgroup.procs", cgroup->dir);
}

void cgroup_remove(const struct test_cgroup *cgroup)
{
	char events[sizeof(cgroup->dir) + 32];
	uint64_t kills;

	snprintf(events, sizeof(events), "%s/memory.events", cgroup->dir);
	kills = file_field(events, "oom_kill");
	eventually(!rmdir(cgroup->dir));
	assert_int_equal(kills, 0);
}
