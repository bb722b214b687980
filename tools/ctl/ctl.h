/* SPDX-License-Identifier: MIT */
/* The commands of pinpool-ctl, and what their options ask for. */
#ifndef CTL_H
#define CTL_H

#include <pinpool.h>

#include "holders.h"
#include "host.h"
#include "progress.h"
#include "text.h"

struct request {
	char **operands;
	int count;
	struct pinpool_opts opts; /* its progress goes to @progress */
	struct progress progress;
	const char *file, *module, *size_text;
	const char *tag; /* of a cache, or NULL for an ordinary pool */
	uint64_t id;
	gid_t group;
	bool has_size, has_group, has_mode;
	bool relative; /* the size had a leading '+' */
	bool makes_pool; /* for keep: an option describes a new pool */
	bool require_node, force, quiet;
};

/* Each returns the exit status, or dies. */
int run_create(struct request *request);
int run_keep(struct request *request);
int run_grow(struct request *request);
int run_trim(struct request *request);
int run_clear(struct request *request);
int run_preload(struct request *request);
int run_remove(struct request *request);
int run_limits(struct request *request);
int run_quota(struct request *request);
int run_load_module(struct request *request);
int run_unload_module(struct request *request);

/* Dies unless the sizes suit a new pool. */
void check_sizes(const struct request *request, const char *command);

/*
 * Opens the pool that the first operand names, after creating or growing it as the
 * options ask. Returns the handle, or dies.
 */
struct pinpool *provide_pool(struct request *request);

/* say(), unless the request was for quiet. */
#define tell(request, ...)                \
	do {                              \
		if (!(request)->quiet)    \
			say(__VA_ARGS__); \
	} while (0)

/* module_pools(), or death with the remedy. */
struct records need_module(struct pinpool_ioc_info *info);

/* Cuts a LIMIT=VALUE operand down to its LIMIT, and returns its VALUE. */
char *split_setting(char *setting);

/* Checks LIMIT=VALUE operands, and returns them as module options, to be freed. */
char *limit_options(const struct request *request);

/* Sets all those limits or none. */
void set_limits(const struct request *request);

/* Waits, within reason, for @pool or with 0 all pools to finish being freed. */
bool wait_until_freed(uint64_t pool);

#endif /* CTL_H */
