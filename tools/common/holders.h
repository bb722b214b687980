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
	uint64_t pool; /* 0 if the descriptor has not joined one */
	pid_t pid;
	uid_t uid;
	char command[16];
};

/* One for each pool and process that the caller may inspect; to be freed. */
struct opener *find_openers(size_t *count);

/*
 * A copy of @members, then a struct pinpool_member_rec with the id 0 for each
 * other process that has @pool open.
 */
struct records holders_of(uint64_t pool, const struct records *members,
			  const struct opener *openers, size_t opener_count);

#endif /* TOOLS_HOLDERS_H */
