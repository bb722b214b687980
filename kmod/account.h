/* SPDX-License-Identifier: GPL-2.0 */
/* What account.c, param.c and quota.c share. */
#ifndef PINPOOL_ACCOUNT_H
#define PINPOOL_ACCOUNT_H

#include "pinpool.h"

/* The two kinds of bytes that are limited. Persistent bytes are pinned too. */
enum pinpool_bytes {
	PINPOOL_PINNED,
	PINPOOL_PERSISTENT,
	PINPOOL_BYTE_KINDS
};

struct pinpool_byte_limit {
	u64 max; /* a writable parameter, so read it with READ_ONCE() */
	bool chosen; /* it was given when the module was loaded */
};

struct pinpool_byte_limits {
	struct pinpool_byte_limit host[PINPOOL_BYTE_KINDS];
	struct pinpool_byte_limit container[PINPOOL_BYTE_KINDS];
	struct pinpool_byte_limit user;
	struct pinpool_byte_limit user_kernel;
};

extern struct pinpool_byte_limits pinpool_max_bytes;

/* Guards all accounts and quotas. The functions below need it. */
extern struct mutex pinpool_account_lock;

u64 pinpool_bytes_below(const char *cgroup, enum pinpool_bytes kind);
void pinpool_bound_by_quotas(struct pinpool_bound *bound, const char *cgroup,
			     enum pinpool_bytes kind);

/* Returns whether the cgroup @path is @top or lies below it. */
static inline bool pinpool_cgroup_under(const char *path, const char *top)
{
	size_t len = str_has_prefix(path, top);

	return len == 1 || (len && (!path[len] || path[len] == '/'));
}

static inline void pinpool_bound_by_max(struct pinpool_bound *bound, u64 cause,
					u64 max, u64 used)
{
	pinpool_bound_by(bound, cause, max - min(max, used), max, max);
}

#endif /* PINPOOL_ACCOUNT_H */
