// SPDX-License-Identifier: MIT
#include "limit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cgroups.h"
#include "host.h"

const struct limit_kind limit_kinds[LIMIT_COUNT] = {
	[LIMIT_BYTES] = { "max_bytes", "host", true },
	[LIMIT_USER_BYTES] = { "max_user_bytes", "user", true },
	[LIMIT_PERSISTENT_BYTES] = { "max_persistent_bytes", "host", true },
	[LIMIT_POOLS] = { "max_pools", "user", false },
	[LIMIT_MEMBERS] = { "max_members", "pool", false },
	[LIMIT_BUFFERS] = { "max_buffers", "pool", false },
	[LIMIT_TICKETS] = { "max_tickets", "pool", false },
	[LIMIT_LABELS] = { "max_labels", "pool", false },
	[LIMIT_SEGMENTS] = { "max_segments", "pool", false },
	[LIMIT_KERNEL_BYTES] = { "max_user_kernel_bytes", "user", true },
	[LIMIT_CONTAINER_BYTES] = { "max_container_bytes", "container", true },
	[LIMIT_CONTAINER_PERSISTENT_BYTES] = { "max_container_persistent_bytes",
					       "container", true },
};

struct user_use *sum_by_user(const struct records *pools, size_t *count)
{
	const struct pinpool_pool_rec *pool;
	struct user_use *users = NULL;

	*count = 0;
	for_each_record(pool, *pools) {
		size_t i = 0;

		while (i < *count && users[i].uid != pool->uid)
			i++;
		if (i == *count) {
			users = make_room(users, (*count)++, sizeof(*users));
			users[i] = (struct user_use){ .uid = pool->uid };
		}
		users[i].pools++;
		/* A growth is charged before it starts. */
		users[i].bytes += MAX(pool->size, pool->growth_target);
	}
	return users;
}

static void keep_heaviest(struct limit_use *use, uint64_t used, uint64_t holder)
{
	if (used <= use->used)
		return;
	use->used = used;
	use->holder = holder;
	use->has_holder = true;
	use->container[0] = '\0';
}

/* The same for a sum that belongs to @account's container, or to its user. */
static void keep_account(struct limit_use *use, uint64_t used,
			 const struct pinpool_account_rec *account,
			 bool of_container)
{
	char *name;

	if (used <= use->used)
		return;
	keep_heaviest(use, used, account->uid);
	if (!of_container)
		return;
	name = cgroup_name(account->cgroup);
	snprintf(use->container, sizeof(use->container), "%s", name);
	free(name);
}

static void measure_accounts(struct limit_use uses[LIMIT_COUNT])
{
	struct records accounts = module_records(PINPOOL_LIST_ACCOUNTS);
	const struct pinpool_account_rec *rec;

	for_each_record(rec, accounts) {
		bool own_user = rec->state & PINPOOL_ACCOUNT_OWN_USER;

		keep_account(&uses[LIMIT_USER_BYTES], rec->user_bytes, rec,
			     own_user);
		keep_account(&uses[LIMIT_POOLS], rec->user_pools, rec,
			     own_user);
		keep_account(&uses[LIMIT_CONTAINER_BYTES], rec->container_bytes,
			     rec, true);
		keep_account(&uses[LIMIT_CONTAINER_PERSISTENT_BYTES],
			     rec->container_persistent_bytes, rec, true);
	}
	free(accounts.items);
}

/* For a module that lists no accounts, the pools' owners stand in for them. */
static void measure_owners(const struct records *pools,
			   struct limit_use uses[LIMIT_COUNT])
{
	size_t count, i;
	struct user_use *users = sum_by_user(pools, &count);

	for (i = 0; i < count; i++) {
		keep_heaviest(&uses[LIMIT_USER_BYTES], users[i].bytes,
			      users[i].uid);
		keep_heaviest(&uses[LIMIT_POOLS], users[i].pools, users[i].uid);
	}
	free(users);
	uses[LIMIT_CONTAINER_BYTES].absent = true;
	uses[LIMIT_CONTAINER_PERSISTENT_BYTES].absent = true;
}

void measure_limits(const struct pinpool_ioc_info *info,
		    const struct records *pools,
		    struct limit_use uses[LIMIT_COUNT])
{
	const struct pinpool_pool_rec *pool;

	memset(uses, 0, LIMIT_COUNT * sizeof(*uses));
	uses[LIMIT_BYTES].max = info->max_bytes;
	uses[LIMIT_USER_BYTES].max = info->max_user_bytes;
	uses[LIMIT_PERSISTENT_BYTES].max = info->max_persistent_bytes;
	uses[LIMIT_POOLS].max = info->max_pools;
	uses[LIMIT_MEMBERS].max = info->max_members;
	uses[LIMIT_BUFFERS].max = info->max_buffers;
	uses[LIMIT_TICKETS].max = info->max_tickets;
	uses[LIMIT_LABELS].max = info->max_labels;
	uses[LIMIT_SEGMENTS].max = info->max_segments;
	uses[LIMIT_KERNEL_BYTES].max = info->max_user_kernel_bytes;
	uses[LIMIT_CONTAINER_BYTES].max = info->max_container_bytes;
	uses[LIMIT_CONTAINER_PERSISTENT_BYTES].max =
		info->max_container_persistent_bytes;

	uses[LIMIT_BYTES].used = info->bytes;
	uses[LIMIT_PERSISTENT_BYTES].used = info->persistent_bytes;
	keep_heaviest(&uses[LIMIT_KERNEL_BYTES], info->top_kernel_bytes,
		      info->top_kernel_uid);
	uses[LIMIT_KERNEL_BYTES].absent = !(info->features &
					    PINPOOL_FEATURE_ROOM);
	if (info->features & PINPOOL_FEATURE_CONTAINERS)
		measure_accounts(uses);
	else
		measure_owners(pools, uses);
	keep_heaviest(&uses[LIMIT_USER_BYTES], info->user_bytes, geteuid());
	for_each_record(pool, *pools) {
		keep_heaviest(&uses[LIMIT_MEMBERS], pool->members, pool->id);
		keep_heaviest(&uses[LIMIT_BUFFERS], pool->buffers, pool->id);
		keep_heaviest(&uses[LIMIT_TICKETS], pool->tickets, pool->id);
		keep_heaviest(&uses[LIMIT_LABELS], pool->labels, pool->id);
		keep_heaviest(&uses[LIMIT_SEGMENTS], pool->segments, pool->id);
	}
}

static const struct column columns[] = {
	{ "LIMIT", "limit", COLUMN_LEFT | COLUMN_LABEL,
	  "the module's parameter", NULL },
	{ "USED", "used", 0,
	  "use of the limit, by the user, container or pool that uses most",
	  "pinpool_limit_used" },
	{ "MAX", "max", 0, "value of the limit", "pinpool_limit_max" },
	{ "USE%", "used_percent", COLUMN_BAR, "USED as a share of MAX", NULL },
	{ "PER", "per", COLUMN_LEFT,
	  "what it applies to: host, user, container or pool", NULL },
	{ "HEAVIEST", "heaviest", COLUMN_NAME,
	  "the user, container or pool that uses most", NULL },
};

const struct layout limits_layout = { "limits", columns, PP_ARRAY_SIZE(columns),
				      NULL };

static char *holder_name(const struct limit_kind *kind,
			 const struct limit_use *use)
{
	if (!use->has_holder)
		return NULL;
	if (*use->container)
		return format("%s", use->container);
	if (!strcmp(kind->per, "user"))
		return format("%s", user_name(use->holder));
	return format("%" PRIu64, use->holder);
}

void add_limit_rows(struct table *table,
		    const struct limit_use uses[LIMIT_COUNT])
{
	size_t i;

	for (i = 0; i < LIMIT_COUNT; i++) {
		const struct limit_kind *kind = &limit_kinds[i];
		const struct limit_use *use = &uses[i];
		char *holder;

		if (use->absent)
			continue;
		holder = holder_name(kind, use);
		TABLE_ADD(table, columns, TEXT(kind->name),
			  kind->in_bytes ? BYTES(use->used) : NUMBER(use->used),
			  kind->in_bytes ? BYTES(use->max) : NUMBER(use->max),
			  percent_of(use->used, use->max), TEXT(kind->per),
			  TEXT(holder));
		free(holder);
	}
}
