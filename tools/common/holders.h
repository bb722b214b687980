/* SPDX-License-Identifier: MIT */
/*
 * Who keeps a pool alive. The module lists its members, but a forked child's
 * descriptor keeps it too, and only /proc knows of those.
 */
#ifndef TOOLS_HOLDERS_H
#define TOOLS_HOLDERS_H

#include <sys/types.h>

#include "records.h"

/* A process with the device open, which it may only have inherited. */
struct opener {
	uint64_t pool;
	pid_t pid;
	uid_t uid;
	char command[16];
};

/* A struct opener for each pool of each process that the caller may inspect. */
struct records find_openers(void);

/*
 * The id, owner and size of other users' memfd pools. No more is read, since
 * their tables lie in memory that those users can write.
 */
struct records find_foreign_memfd_pools(void);

/*
 * A copy of @members, then a struct pinpool_member_rec with the id 0 for each
 * other process that has @pool open.
 */
struct records holders_of(uint64_t pool, const struct records *members,
			  const struct records *openers);

#endif /* TOOLS_HOLDERS_H */
