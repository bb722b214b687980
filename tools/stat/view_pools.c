// SPDX-License-Identifier: MIT
/* The views with one row for each pool. */
#include <stdlib.h>

#include "cgroups.h"
#include "report.h"

static const struct column pool_columns[] = {
	{ "ID", "id", COLUMN_LABEL, "id of the pool", NULL },
	{ "TITLE", "title", COLUMN_NAME | COLUMN_LABEL,
	  "title of the pool; by default its name, or its file's path", NULL },
	{ "OWNER", "owner", COLUMN_LEFT | COLUMN_LABEL, "user who made it",
	  NULL },
	{ "SIZE", "size", 0, "memory that the pool takes from the host",
	  "pinpool_pool_size_bytes" },
	{ "USED", "used", 0, "memory of the pool that is in buffers",
	  "pinpool_pool_used_bytes" },
	{ "USE%", "used_percent", COLUMN_EXTRA | COLUMN_BAR,
	  "USED as a share of SIZE", NULL },
	{ "HUGE%", "huge_percent", 0, "HUGE as a share of SIZE", NULL },
	{ "MEMBERS", "members", 0, "members of the pool",
	  "pinpool_pool_members" },
	{ "IDLE", "idle_ms", 0, "time since the last member went",
	  "pinpool_pool_idle_seconds" },
	{ "STATE", "state", COLUMN_LEFT,
	  "active, persistent, growing, lingering or freeing", NULL },
	{ "UID", "uid", COLUMN_EXTRA, "id of the owner", NULL },
	{ "BACKEND", "backend", COLUMN_EXTRA | COLUMN_LEFT, "module or memfd",
	  NULL },
	{ "MAX-SIZE", "max_size", COLUMN_EXTRA,
	  "size that the pool may grow to", "pinpool_pool_max_size_bytes" },
	{ "HUGE", "huge_bytes", COLUMN_EXTRA,
	  "memory of the pool on huge pages", "pinpool_pool_huge_bytes" },
	{ "PAGES", "pages", COLUMN_EXTRA | COLUMN_LEFT, "thp, hugetlb or base",
	  NULL },
	{ "PAGE", "page_size", COLUMN_EXTRA, "page size that it asks for",
	  NULL },
	{ "PLACEMENT", "placement", COLUMN_EXTRA | COLUMN_LEFT,
	  "any, prefer, require or interleave", NULL },
	{ "NODE", "node", COLUMN_EXTRA, "NUMA node preferred or required",
	  NULL },
	{ "PINNED", "pinned", COLUMN_EXTRA, "whether its pages are pinned",
	  NULL },
	{ "PERSISTENT", "persistent", COLUMN_EXTRA,
	  "whether the pool stays without members", "pinpool_pool_persistent" },
	{ "BUFFERS", "buffers", COLUMN_EXTRA, "buffers in the pool",
	  "pinpool_pool_buffers" },
	{ "TICKETS", "tickets", COLUMN_EXTRA, "unclaimed tickets of the pool",
	  "pinpool_pool_tickets" },
	{ "LABELS", "labels", COLUMN_EXTRA, "labels in the pool",
	  "pinpool_pool_labels" },
	{ "AGE", "age_ms", COLUMN_EXTRA, "time since it was made", NULL },
	{ "IDLE-LIMIT", "idle_limit_ms", COLUMN_EXTRA,
	  "idle time after which a persistent pool goes", NULL },
	{ "GRACE", "grace_ms", COLUMN_EXTRA,
	  "time by which a ticket outlives its sender", NULL },
	{ "MADE-IN", "made_in", COLUMN_EXTRA | COLUMN_NAME,
	  "container or unit that made it, as --cgroups names it", NULL },
	{ "CGROUP", "cgroup", COLUMN_EXTRA | COLUMN_NAME, "cgroup that made it",
	  NULL },
	{ "EVICTABLE", "evictable", COLUMN_EXTRA,
	  "whether the pool may go, while unused, to make room",
	  "pinpool_pool_evictable" },
};

static const char *const backings[] = {
	[PINPOOL_BACKING_THP] = "thp",
	[PINPOOL_BACKING_HUGETLB] = "hugetlb",
	[PINPOOL_BACKING_BASE] = "base",
};

static const char *const placements[] = {
	[PINPOOL_NUMA_ANY] = "any",
	[PINPOOL_NUMA_PREFER] = "prefer",
	[PINPOOL_NUMA_REQUIRE] = "require",
	[PINPOOL_NUMA_INTERLEAVE] = "interleave",
};

/* A newer module may have values that this program has no word for. */
#define WORD(words, n) TEXT((n) < PP_ARRAY_SIZE(words) ? (words)[n] : NULL)

static const char *state_of(const struct pinpool_pool_rec *rec)
{
	if (rec->state & PINPOOL_POOL_FREEING)
		return "freeing";
	if (rec->growth_target)
		return "growing";
	if (rec->state & PINPOOL_POOL_PERSISTENT)
		return "persistent";
	return rec->members ? "active" : "lingering";
}

static void visit_pool(struct table *table, const struct pool *pool)
{
	const struct pinpool_pool_rec *rec = pool->rec;
	bool has_node = rec->numa == PINPOOL_NUMA_PREFER ||
			rec->numa == PINPOOL_NUMA_REQUIRE;
	const struct pinpool_account_rec *maker =
		find_record(&pool->report->found.accounts, rec->account);
	char *made_in = maker ? cgroup_name(maker->cgroup) : NULL;

	TABLE_ADD(table, pool_columns, NUMBER(pool->rec->id), pool_title(pool),
		  TEXT(user_name(rec->uid)), BYTES(rec->size), BYTES(rec->used),
		  percent_of(rec->used, rec->size),
		  percent_of(rec->huge_bytes, rec->size), NUMBER(rec->members),
		  cell_if(!rec->members, MS(rec->idle_ms)), TEXT(state_of(rec)),
		  NUMBER(rec->uid), TEXT(pool->conn->backend->name),
		  BYTES(rec->max_size), BYTES(rec->huge_bytes),
		  WORD(backings, rec->backing),
		  BYTES(1ULL << rec->page_shift % SHIFTS_MAX),
		  WORD(placements, rec->numa),
		  cell_if(has_node, NUMBER(rec->node)),
		  BOOL(rec->state & PINPOOL_POOL_PINNED),
		  BOOL(rec->state & PINPOOL_POOL_PERSISTENT),
		  NUMBER(rec->buffers), NUMBER(rec->tickets),
		  NUMBER(rec->labels), MS(rec->age_ms),
		  cell_if(rec->idle_limit_ms, MS(rec->idle_limit_ms)),
		  MS(rec->grace_ms), TEXT(made_in),
		  TEXT(maker ? maker->cgroup : NULL),
		  BOOL(rec->state & PINPOOL_POOL_EVICTABLE));
	free(made_in);
}

const struct view pools_view = {
	.layout = LAYOUT_WITH_ID("pools", pool_columns, "pool"),
	.help = "pools, largest first",
	.sort_key = "size",
	.visit = visit_pool,
};

static const struct column fragmentation_columns[] = {
	POOL_ID_COLUMN,
	POOL_TITLE_COLUMN(0),
	{ "SIZE", "size", 0, "memory of the pool", NULL },
	{ "FREE", "free", 0, "memory of the pool that is in no buffer",
	  "pinpool_fragmentation_free_bytes" },
	{ "LARGEST", "largest_free", 0,
	  "largest buffer that fits without growing the pool",
	  "pinpool_fragmentation_largest_free_bytes" },
	{ "RANGES", "free_ranges", 0, "pieces that the free memory is in",
	  "pinpool_fragmentation_free_ranges" },
	{ "SEGMENTS", "segments", 0,
	  "growths of the pool; no new buffer spans two",
	  "pinpool_fragmentation_segments" },
	{ "FRAG%", "fragmented_percent", COLUMN_BAR,
	  "share of FREE that lies outside LARGEST", NULL },
};

static void visit_fragmentation(struct table *table, const struct pool *pool)
{
	const struct pinpool_pool_rec *rec = pool->rec;
	uint64_t unused = rec->size - rec->used;

	if (rec->state & PINPOOL_POOL_FREEING)
		return;
	TABLE_ADD(table, fragmentation_columns, NUMBER(pool->rec->id),
		  pool_title(pool), BYTES(rec->size), BYTES(unused),
		  BYTES(rec->largest_free), NUMBER(rec->free_ranges),
		  NUMBER(rec->segments),
		  percent_of(unused - rec->largest_free, unused));
}

const struct view fragmentation_view = {
	.layout = LAYOUT("fragmentation", fragmentation_columns),
	.help = "how the free memory of each pool is split",
	.sort_key = "free",
	.visit = visit_fragmentation,
};
