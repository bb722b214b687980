/* SPDX-License-Identifier: MIT */
/* One look at the host: the views that were asked for, filled in one pass. */
#ifndef STAT_REPORT_H
#define STAT_REPORT_H

#include "holders.h"
#include "host.h"
#include "table.h"

#define FILTER_MAX 256 /* values of each kind */
#define NODES_MAX 1024
#define SHIFTS_MAX 64

/* Values of one kind are alternatives, and every kind given must match. */
struct filter {
	const char *pools[FILTER_MAX]; /* ids or names */
	uint32_t pids[FILTER_MAX];
	uint32_t uids[FILTER_MAX];
	size_t pool_count, pid_count, uid_count;
};

static inline bool has_filter(const struct filter *filter)
{
	return filter->pool_count || filter->pid_count || filter->uid_count;
}

/* A pool that passed the filter, for as long as the views are visiting it. */
struct pool {
	struct report *report;
	struct pp_conn *conn;
	const struct pinpool_pool_rec *rec;
	struct records members; /* only if a view or the filter needs them */
	bool whole; /* the filter asks for all of it, not some members' part */
};

struct view {
	const struct layout *layout;
	const char *help;
	const char *sort_key; /* largest first */
	bool needs_members;
	/* Either may be NULL. */
	void (*visit)(struct table *table, const struct pool *pool);
	void (*finish)(struct table *table, const struct report *report);
};

enum view_id {
	VIEW_LIMITS,
	VIEW_NODES,
	VIEW_PAGES,
	VIEW_USERS,
	VIEW_CGROUPS,
	VIEW_QUOTAS,
	VIEW_CACHES,
	VIEW_POOLS,
	VIEW_MEMBERS,
	VIEW_BUFFERS,
	VIEW_LABELS,
	VIEW_TICKETS,
	VIEW_LOCKS,
	VIEW_FRAGMENTATION,
	VIEW_COUNT,
};

#define VIEW_BIT(id) (1U << (id))
#define OVERVIEW                                                               \
	(VIEW_BIT(VIEW_LIMITS) | VIEW_BIT(VIEW_NODES) | VIEW_BIT(VIEW_PAGES) | \
	 VIEW_BIT(VIEW_CACHES) | VIEW_BIT(VIEW_POOLS))

extern const struct view limits_view, nodes_view, pages_view, users_view,
	cgroups_view, quotas_view, caches_view, pools_view, members_view,
	buffers_view, labels_view, tickets_view, locks_view, fragmentation_view;
extern const struct view *const views[VIEW_COUNT];

struct report {
	/* Set by the caller. */
	unsigned int wanted; /* VIEW_BIT()s */
	bool brief; /* leave containers out while none uses pinpool */
	bool caches_if_any; /* they were not asked for by name */
	struct filter filter;
	struct table tables[VIEW_COUNT];

	/* Set by report_fill(). */
	struct findings {
		bool module; /* the device answered */
		bool partial; /* there are pools that the caller cannot see */
		bool failed;
		bool containers; /* one of the accounts is a container's */
		struct pinpool_ioc_info info;
		struct records module_pools; /* all, whatever the filter */
		struct records shown_pools; /* of both back ends, in no order */
		struct records accounts, quotas;
		struct records openers;
		uint64_t node_bytes[NODES_MAX], page_bytes[SHIFTS_MAX];
		char **notes; /* what a person should know besides */
		size_t note_count;
	} found;
};

void report_fill(struct report *report);
void report_clear(struct report *report);

/* visit.c */

/* These add a note to the report, which then owns @text. */
void note(struct findings *found, char *text);
void note_failure(struct findings *found, char *text);

/* Explains the errno of a list that failed. */
const char *list_error(int error);

/* Whether @value is among a filter's @values, or the filter has none. */
bool passes(const uint32_t *values, size_t count, uint32_t value);

/* A list that fails is noted, unless its subject has gone. */
struct records pool_records(const struct pool *pool,
			    enum pinpool_list_kind kind, uint64_t member);

/* Whether the PID and user filters pass a process, or the member @id. */
bool process_matches(const struct filter *filter, uint32_t pid, uint32_t uid);
bool member_matches(const struct pool *pool, uint64_t id);

/* The member's PID, or 0 if it has gone or is in another namespace. */
uint32_t member_pid(const struct pool *pool, uint64_t id);

static inline struct cell unless_zero(uint64_t number)
{
	return cell_if(number, NUMBER(number));
}

static inline struct cell pool_title(const struct pool *pool)
{
	return cell_if(*pool->rec->name, TEXT(pool->rec->name));
}

/* The first two columns of each view of what is inside pools. */
#define POOL_ID_COLUMN                                               \
	{                                                            \
		"POOL", "pool", COLUMN_LABEL, "id of the pool", NULL \
	}
#define POOL_TITLE_COLUMN(flags)                                        \
	{                                                               \
		"TITLE", "title", COLUMN_NAME | COLUMN_LABEL | (flags), \
			"title of the pool", NULL                       \
	}

#endif /* STAT_REPORT_H */
