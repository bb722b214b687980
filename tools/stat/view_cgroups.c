// SPDX-License-Identifier: MIT
/* The views of containers and units: what each holds, and their quotas. */
#include <stdlib.h>
#include <string.h>

#include "cgroups.h"
#include "report.h"

static const struct column cgroup_columns[] = {
	{ "NAME", "name", COLUMN_NAME | COLUMN_LABEL,
	  "short id of the container, or name of the unit", NULL },
	{ "KIND", "kind", COLUMN_LEFT | COLUMN_LABEL, "container or host",
	  NULL },
	{ "POOLS", "pools", 0, "pools that were made in the cgroup",
	  "pinpool_cgroup_pools" },
	{ "PINNED", "bytes", 0, "memory that was pinned in the cgroup",
	  "pinpool_cgroup_pinned_bytes" },
	{ "PERSISTENT", "persistent_bytes", 0,
	  "memory of the pools that were made persistent in the cgroup",
	  "pinpool_cgroup_persistent_bytes" },
	{ "ENDED", "ended", 0,
	  "whether the container has ended, and no successor has used pinpool",
	  "pinpool_cgroup_ended" },
	{ "CGROUP", "cgroup", COLUMN_NAME | COLUMN_LABEL,
	  "path of the cgroup, as the host sees it", NULL },
	{ "KERNEL", "kernel_bytes", COLUMN_EXTRA,
	  "kernel memory of the pools, buffers and so on that were made there",
	  "pinpool_cgroup_kernel_bytes" },
};

static const char *kind_of(const struct pinpool_account_rec *account)
{
	return account->state & PINPOOL_ACCOUNT_CONTAINER ? "container" :
							    "host";
}

/* Accounts that compare equal share a row. */
static int compare_places(const void *first, const void *second)
{
	const struct pinpool_account_rec *a = first, *b = second;

	return strcmp(a->cgroup, b->cgroup) ?: strcmp(kind_of(a), kind_of(b));
}

static bool made_a_shown_pool(const struct findings *found,
			      const struct pinpool_account_rec *sum)
{
	const struct pinpool_account_rec *maker;
	const struct pinpool_pool_rec *pool;

	for_each_record(pool, found->shown_pools) {
		maker = find_record(&found->accounts, pool->account);
		if (maker && !compare_places(maker, sum))
			return true;
	}
	return false;
}

static void add_cgroup(struct table *table, const struct report *report,
		       const struct pinpool_account_rec *sum)
{
	char *name;

	if (has_filter(&report->filter) &&
	    !made_a_shown_pool(&report->found, sum))
		return;
	name = cgroup_name(sum->cgroup);
	TABLE_ADD(table, cgroup_columns, TEXT(name), TEXT(kind_of(sum)),
		  NUMBER(sum->pools), BYTES(sum->bytes),
		  BYTES(sum->persistent_bytes),
		  cell_if(sum->state & PINPOOL_ACCOUNT_CONTAINER,
			  BOOL(sum->state & PINPOOL_ACCOUNT_ENDED)),
		  TEXT(sum->cgroup), BYTES(sum->kernel_bytes));
	free(name);
}

static void finish_cgroups(struct table *table, const struct report *report)
{
	size_t count = report->found.accounts.count, i, next;
	struct pinpool_account_rec *all, *sum;

	if (!count)
		return;
	all = must(calloc(count, sizeof(*all)));
	memcpy(all, report->found.accounts.items, count * sizeof(*all));
	qsort(all, count, sizeof(*all), compare_places);
	for (i = 0; i < count; i = next) {
		sum = &all[i];
		for (next = i + 1;
		     next < count && !compare_places(sum, &all[next]); next++) {
			sum->pools += all[next].pools;
			sum->bytes += all[next].bytes;
			sum->persistent_bytes += all[next].persistent_bytes;
			sum->kernel_bytes += all[next].kernel_bytes;
			/* It has ended only if all its accounts' have. */
			sum->state &= all[next].state;
		}
		add_cgroup(table, report, sum);
	}
	free(all);
}

const struct view cgroups_view = {
	.layout = LAYOUT("cgroups", cgroup_columns),
	.help = "memory by container and unit",
	.sort_key = "bytes",
	.finish = finish_cgroups,
};

static void finish_quotas(struct table *table, const struct report *report)
{
	add_quota_rows(table, &report->found.quotas);
}

const struct view quotas_view = {
	.layout = &quotas_layout,
	.help = "each cgroup's quota beside its use",
	.sort_key = "bytes",
	.finish = finish_quotas,
};
