// SPDX-License-Identifier: MIT
/* The views that add pools up: limits, nodes, page sizes and users. */
#include <stdlib.h>
#include <unistd.h>

#include "limit.h"
#include "report.h"

#define NODE_DIR "/sys/devices/system/node"

static void finish_limits(struct table *table, const struct report *report)
{
	struct limit_use uses[LIMIT_COUNT];

	if (!report->found.module)
		return;
	measure_limits(&report->found.info, &report->found.module_pools, uses);
	if (report->brief && !report->found.containers) {
		uses[LIMIT_CONTAINER_BYTES].absent = true;
		uses[LIMIT_CONTAINER_PERSISTENT_BYTES].absent = true;
	}
	add_limit_rows(table, uses);
}

const struct view limits_view = {
	.layout = &limits_layout,
	.help = "each limit beside its use",
	.finish = finish_limits,
};

static void add_up(const struct pool *pool, enum pinpool_list_kind kind,
		   uint64_t *sums, size_t count)
{
	struct records list = pool_records(pool, kind, 0);
	const struct pinpool_bytes_rec *rec;

	for_each_record(rec, list)
		if (rec->id < count)
			sums[rec->id] += rec->bytes;
	free(list.items);
}

static const struct column node_columns[] = {
	{ "NODE", "node", COLUMN_LABEL, "NUMA node", NULL },
	{ "USED", "used", 0, "memory of the listed pools on the node",
	  "pinpool_node_used_bytes" },
	{ "FREE", "free", 0, "memory of the node that nothing uses", NULL },
	{ "TOTAL", "total", 0, "all memory of the node",
	  "pinpool_node_total_bytes" },
	{ "USE%", "used_percent", COLUMN_BAR, "USED as a share of TOTAL",
	  NULL },
};

static void visit_nodes(struct table *table, const struct pool *pool)
{
	(void)table;
	add_up(pool, PINPOOL_LIST_NODES, pool->report->found.node_bytes,
	       NODES_MAX);
}

/* The highest number in a list such as "0-3,8". */
static unsigned long last_node(void)
{
	char list[PROC_TEXT_MAX], *at = list;
	unsigned long last = 0;

	pp_read_text(list, sizeof(list), NODE_DIR "/has_memory");
	while (*at) {
		last = strtoul(at, &at, 10);
		at += !!*at;
	}
	return last;
}

static void finish_nodes(struct table *table, const struct report *report)
{
	unsigned long last = last_node(), node;

	for (node = 0; node <= last && node < NODES_MAX; node++) {
		uint64_t used = report->found.node_bytes[node], total;
		char info[PROC_TEXT_MAX];

		pp_read_text(info, sizeof(info), NODE_DIR "/node%lu/meminfo",
			     node);
		/* A kernel without NUMA has no such folder. */
		if (!*info && !last)
			pp_read_text(info, sizeof(info), "/proc/meminfo");
		total = pp_text_field(info, "MemTotal:") * PP_KIB;
		if (total || used)
			TABLE_ADD(table, node_columns, NUMBER(node),
				  BYTES(used),
				  BYTES(pp_text_field(info, "MemFree:") *
					PP_KIB),
				  BYTES(total), percent_of(used, total));
	}
}

const struct view nodes_view = {
	.layout = LAYOUT("nodes", node_columns),
	.help = "memory by NUMA node",
	.visit = visit_nodes,
	.finish = finish_nodes,
};

static const struct column page_columns[] = {
	{ "PAGE", "page_size", COLUMN_LABEL, "size of a page", NULL },
	{ "USED", "used", 0, "memory of the listed pools on such pages",
	  "pinpool_pages_used_bytes" },
	{ "RESERVED", "reserved", 0,
	  "memory that the host has set aside as hugetlb pages",
	  "pinpool_pages_reserved_bytes" },
	{ "SPARE", "spare", 0, "reserved memory that nothing uses",
	  "pinpool_pages_spare_bytes" },
};

static void visit_pages(struct table *table, const struct pool *pool)
{
	(void)table;
	add_up(pool, PINPOOL_LIST_PAGE_SIZES, pool->report->found.page_bytes,
	       SHIFTS_MAX);
}

static void finish_pages(struct table *table, const struct report *report)
{
	uint64_t base = getpagesize();
	unsigned int shift;

	for (shift = __builtin_ctzll(base); shift < SHIFTS_MAX; shift++) {
		uint64_t size = 1ULL << shift;
		uint64_t used = report->found.page_bytes[shift];
		struct hugetlb huge = hugetlb_of(size);

		if (used || huge.exists || size == base)
			TABLE_ADD(table, page_columns, BYTES(size), BYTES(used),
				  cell_if(huge.exists, BYTES(huge.reserved)),
				  cell_if(huge.exists, BYTES(huge.spare)));
	}
}

const struct view pages_view = {
	.layout = LAYOUT("pages", page_columns),
	.help = "memory by page size",
	.visit = visit_pages,
	.finish = finish_pages,
};

static const struct column user_columns[] = {
	{ "USER", "user", COLUMN_NAME | COLUMN_LABEL, "name of the owner",
	  NULL },
	{ "UID", "uid", COLUMN_LABEL, "id of the owner", NULL },
	{ "POOLS", "pools", 0, "listed pools that the user owns",
	  "pinpool_user_pools" },
	{ "USED", "used", 0, "memory of the user's listed pools",
	  "pinpool_user_used_bytes" },
	{ "USE%", "used_percent", COLUMN_BAR,
	  "USED as a share of max_user_bytes", NULL },
};

static void finish_users(struct table *table, const struct report *report)
{
	size_t count, i;
	struct user_use *users = sum_by_user(&report->found.shown_pools,
					     &count);

	for (i = 0; i < count; i++)
		TABLE_ADD(table, user_columns, TEXT(user_name(users[i].uid)),
			  NUMBER(users[i].uid), NUMBER(users[i].pools),
			  BYTES(users[i].bytes),
			  percent_of(users[i].bytes,
				     report->found.info.max_user_bytes));
	free(users);
}

const struct view users_view = {
	.layout = LAYOUT("users", user_columns),
	.help = "memory by owner",
	.sort_key = "used",
	.finish = finish_users,
};
