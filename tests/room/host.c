// SPDX-License-Identifier: MIT
#include <sys/stat.h>

#include "round.h"

static char *cgroup_of(char dir[64], unsigned int rank)
{
	snprintf(dir, 64, JOB "/%u", rank);
	return dir;
}

/* The last cgroup in the job is for a neighbour. */
void host_set_up(const struct plan *plan)
{
	unsigned int rank;
	char dir[64];

	assert_return_code(mkdir(JOB, 0755), errno);
	assert_return_code(mkdir(OTHER_JOB, 0755), errno);
	write_text("+memory", JOB "/cgroup.subtree_control");
	if (plan->cpuset)
		write_number(plan->node, JOB "/cpuset.mems");
	if (node_of(plan, 0) >= 0)
		write_number(node_of(plan, 0), OTHER_JOB "/cpuset.mems");
	for (rank = 0; rank <= plan->ranks; rank++)
		assert_return_code(mkdir(cgroup_of(dir, rank), 0755), errno);
}

/* They are on top of the neighbour's memory, but not of the page cache. */
void host_limit(const struct plan *plan)
{
	uint64_t used = plan->neighbour_in_job ? plan->neighbour_bytes : 0;

	if (plan->memory_max)
		write_number(used + plan->memory_max, JOB "/memory.max");
	if (plan->memory_high)
		write_number(used + plan->memory_high, JOB "/memory.high");
}

void host_tear_down(const struct plan *plan)
{
	unsigned int rank;
	char dir[64];

	for (rank = 0; rank <= plan->ranks; rank++)
		eventually(!rmdir(cgroup_of(dir, rank)));
	eventually(!rmdir(JOB));
	eventually(!rmdir(OTHER_JOB));
}

uint64_t zone_bytes(int node, bool movable)
{
	FILE *zones = fopen("/proc/zoneinfo", "re");
	const char *managed;
	bool counts = false;
	uint64_t pages = 0;
	char line[256];

	assert_non_null(zones);
	while (fgets(line, sizeof(line), zones)) {
		managed = strstr(line, "managed");
		if (line[0] == 'N')
			counts = (node < 0 || line[5] == '0' + node) &&
				 movable == !!strstr(line, "Movable");
		else if (counts && managed)
			pages += strtoull(managed + 7, NULL, 10);
	}
	fclose(zones);
	return pages * getpagesize();
}
