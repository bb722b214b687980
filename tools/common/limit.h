/* SPDX-License-Identifier: MIT */
/* The module's limits, and how near each is to being reached. */
#ifndef TOOLS_LIMIT_H
#define TOOLS_LIMIT_H

#include "records.h"
#include "table.h"

#define LIMIT_NAME_SIZE 64

enum limit {
	LIMIT_BYTES,
	LIMIT_USER_BYTES,
	LIMIT_PERSISTENT_BYTES,
	LIMIT_POOLS,
	LIMIT_MEMBERS,
	LIMIT_BUFFERS,
	LIMIT_TICKETS,
	LIMIT_LABELS,
	LIMIT_SEGMENTS,
	LIMIT_KERNEL_BYTES,
	LIMIT_CONTAINER_BYTES,
	LIMIT_CONTAINER_PERSISTENT_BYTES,
	LIMIT_COUNT,
};

struct limit_kind {
	const char *name; /* of the module's parameter */
	const char *per; /* "host", "user", "container" or "pool" */
	bool in_bytes;
};

extern const struct limit_kind limit_kinds[LIMIT_COUNT];

/* Of a limit for each user, container or pool, the use is that of the heaviest. */
struct limit_use {
	uint64_t used, max;
	bool absent; /* the loaded module is older than this limit */
	bool has_holder;
	uint64_t holder; /* that user or pool */
	char container[LIMIT_NAME_SIZE]; /* or else the name of that container */
};

struct user_use {
	uint32_t uid;
	uint64_t pools, bytes;
};

/* Sums @pools by owner, for the caller to free. */
struct user_use *sum_by_user(const struct records *pools, size_t *count);

void measure_limits(const struct pinpool_ioc_info *info,
		    const struct records *pools,
		    struct limit_use uses[LIMIT_COUNT]);

extern const struct layout limits_layout;

void add_limit_rows(struct table *table,
		    const struct limit_use uses[LIMIT_COUNT]);

#endif /* TOOLS_LIMIT_H */
