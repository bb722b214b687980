// SPDX-License-Identifier: MIT
/* Who a test runs as, and where. */
#include <grp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "testing.h"

void become_user(uid_t uid)
{
	struct rlimit limit;
	struct group *group;
	int death_signal;

	assert_return_code(getrlimit(RLIMIT_MEMLOCK, &limit), errno);
	if (limit.rlim_max > 8 * MIB)
		limit.rlim_max = 8 * MIB;
	limit.rlim_cur = limit.rlim_max;
	assert_return_code(setrlimit(RLIMIT_MEMLOCK, &limit), errno);
	if (geteuid())
		return;

	prctl(PR_GET_PDEATHSIG, &death_signal);
	group = getgrnam("pinpool");
	assert_return_code(setgroups(!!group, group ? &group->gr_gid : NULL),
			   errno);
	assert_return_code(setresgid(uid, uid, uid), errno);
	assert_return_code(setresuid(uid, uid, uid), errno);
	/* A change of user resets both, which a login's exec would not show. */
	prctl(PR_SET_DUMPABLE, 1);
	prctl(PR_SET_PDEATHSIG, death_signal);
}

void become_tester(void)
{
	become_user(TESTER_UID);
}

bool in_vm(void)
{
	return getenv("PINPOOL_VM");
}
