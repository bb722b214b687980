// SPDX-License-Identifier: MIT
#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "limit.h"
#include "backend/memfd/memfd.h"
#include "text.h"

const struct view *const views[VIEW_COUNT] = {
	[VIEW_LIMITS] = &limits_view,
	[VIEW_NODES] = &nodes_view,
	[VIEW_PAGES] = &pages_view,
	[VIEW_USERS] = &users_view,
	[VIEW_CGROUPS] = &cgroups_view,
	[VIEW_QUOTAS] = &quotas_view,
	[VIEW_CACHES] = &caches_view,
	[VIEW_POOLS] = &pools_view,
	[VIEW_MEMBERS] = &members_view,
	[VIEW_BUFFERS] = &buffers_view,
	[VIEW_LABELS] = &labels_view,
	[VIEW_TICKETS] = &tickets_view,
	[VIEW_LOCKS] = &locks_view,
	[VIEW_FRAGMENTATION] = &fragmentation_view,
};

static bool pool_passes(const struct filter *filter,
			const struct pinpool_pool_rec *rec)
{
	size_t i;

	for (i = 0; i < filter->pool_count; i++)
		if (pool_is_called(rec, filter->pools[i]))
			return true;
	return !filter->pool_count;
}

static bool has_matching_holder(const struct pool *pool)
{
	const struct report *report = pool->report;
	const struct pinpool_member_rec *member;
	const struct opener *opener;

	for_each_record(member, pool->members)
		if (member_matches(pool, member->id))
			return true;
	for_each_record(opener, report->found.openers)
		if (opener->pool == pool->rec->id &&
		    process_matches(&report->filter, opener->pid, opener->uid))
			return true;
	return false;
}

static bool wants_members(const struct report *report)
{
	size_t i;

	for (i = 0; i < VIEW_COUNT; i++)
		if (report->wanted & VIEW_BIT(i) && views[i]->needs_members)
			return true;
	return false;
}

static void show_pool(struct report *report, const struct pool *pool)
{
	size_t i;

	add_record(&report->found.shown_pools, pool->rec);
	for (i = 0; i < VIEW_COUNT; i++)
		if (report->wanted & VIEW_BIT(i) && views[i]->visit)
			views[i]->visit(&report->tables[i], pool);
}

static void visit_pools(struct report *report, struct pp_conn *conn,
			const struct records *pools)
{
	const struct filter *filter = &report->filter;
	const struct pinpool_pool_rec *rec;

	if (pools->error && pools->error != ESTALE)
		note_failure(&report->found, format("cannot list a %s pool: %s",
						    conn->backend->name,
						    list_error(pools->error)));
	for_each_record(rec, *pools) {
		struct pool pool = { .report = report,
				     .conn = conn,
				     .rec = rec };

		if (!pool_passes(filter, rec))
			continue;
		pool.whole = !filter->pid_count &&
			     passes(filter->uids, filter->uid_count, rec->uid);
		if (!pool.whole || wants_members(report))
			pool.members = pool_records(&pool, PINPOOL_LIST_MEMBERS,
						    0);
		if (pool.whole || has_matching_holder(&pool))
			show_pool(report, &pool);
		free(pool.members.items);
	}
}

static int visit_memfd_pool(struct pp_conn *conn, void *report)
{
	struct records pools = list_records(conn, PINPOOL_LIST_POOLS, 0, 0);

	visit_pools(report, conn, &pools);
	free(pools.items);
	return 0;
}

static void note_other_layout(uint64_t pool, pid_t pid, void *arg)
{
	struct report *report = arg;

	report->found.partial = true;
	note(&report->found,
	     format("not shown: memfd pool %" PRIu64
		    " of pid %d, made by another version or word size of libpinpool; use that one's pinpool-stat",
		    pool, pid));
}

static void note_no_device(struct findings *found, int error)
{
	if (!module_is_loaded()) {
		note(found,
		     format("the module is not loaded: only memfd pools are shown; see --check"));
		return;
	}
	found->partial = true;
	/* A container may have been left without the device on purpose. */
	found->failed = error != ENOENT;
	note(found,
	     format("cannot open %s (%s): only memfd pools are shown; see --check",
		    DEVICE_PATH, strerror(error)));
}

static void note_hidden_pools(struct findings *found, struct pp_conn *conn)
{
	struct pinpool_ioc_info after;
	uint64_t exist;

	if (has_capability(CAP_SYS_ADMIN) || pp_conn_info(conn, &after))
		return;
	exist = MIN(found->info.pools, after.pools);
	if (exist <= found->module_pools.count)
		return;
	found->partial = true;
	note(found,
	     format("not shown: %" PRIu64
		    " of other users' or containers' pools, which only the host's root can list",
		    exist - found->module_pools.count));
}

static struct records host_records(struct findings *found, struct pp_conn *conn,
				   enum pinpool_list_kind kind)
{
	struct records list = list_records(conn, kind, 0, 0);

	if (list.error)
		note_failure(found, format("cannot list the cgroups: %s",
					   list_error(list.error)));
	return list;
}

static void read_accounts(struct report *report, struct pp_conn *conn)
{
	struct findings *found = &report->found;
	const struct pinpool_account_rec *account;

	if (!(found->info.features & PINPOOL_FEATURE_CONTAINERS))
		return;
	found->accounts = host_records(found, conn, PINPOOL_LIST_ACCOUNTS);
	if (report->wanted & VIEW_BIT(VIEW_QUOTAS))
		found->quotas = host_records(found, conn, PINPOOL_LIST_QUOTAS);
	for_each_record(account, found->accounts)
		if (account->state & PINPOOL_ACCOUNT_CONTAINER)
			found->containers = true;
}

static void read_module(struct report *report)
{
	const struct filter *filter = &report->filter;
	struct findings *found = &report->found;
	struct pp_conn *conn = open_device(&found->info);

	if (!conn) {
		note_no_device(found, errno);
		return;
	}
	found->module = true;
	found->module_pools = list_records(conn, PINPOOL_LIST_POOLS, 0, 0);
	note_hidden_pools(found, conn);
	read_accounts(report, conn);
	if (found->module_pools.count &&
	    (report->wanted & VIEW_BIT(VIEW_MEMBERS) || filter->pid_count ||
	     filter->uid_count))
		found->openers = find_openers();
	visit_pools(report, conn, &found->module_pools);
	pp_conn_close(conn);
}

static void read_memfd(struct report *report)
{
	struct findings *found = &report->found;
	size_t before = found->shown_pools.count;
	int err = pp_memfd_for_each_pool(visit_memfd_pool, note_other_layout,
					 report);

	if (err)
		note_failure(found, format("cannot look for memfd pools: %s",
					   strerror(-err)));
	if (found->module && found->shown_pools.count > before)
		note(found,
		     format("on memfd, outside the limits: %zu of these pools (-o +BACKEND tells which)",
			    found->shown_pools.count - before));
}

static void note_foreign_memfd_pools(struct findings *found)
{
	struct records pools = find_foreign_memfd_pools();
	size_t count, i;
	struct user_use *users = sum_by_user(&pools, &count);

	for (i = 0; i < count; i++) {
		found->partial = true;
		note(found,
		     format("not shown: %s in %" PRIu64
			    " memfd pool%s of %s; run: sudo -u '#%u' pinpool-stat",
			    HUMAN_SIZE(users[i].bytes), users[i].pools,
			    plural(users[i].pools), user_name(users[i].uid),
			    users[i].uid));
	}
	free(users);
	free(pools.items);
}

static void note_unknown_pools(struct report *report)
{
	const struct filter *filter = &report->filter;
	const struct pinpool_pool_rec *rec;
	size_t i;

	for (i = 0; i < filter->pool_count; i++) {
		bool seen = false;

		for_each_record(rec, report->found.shown_pools)
			seen |= pool_is_called(rec, filter->pools[i]);
		if (seen)
			continue;
		report->found.failed = true;
		note(&report->found,
		     format("no pool matches '%s'", filter->pools[i]));
	}
}

void report_fill(struct report *report)
{
	size_t i;

	report->found.shown_pools.item_size = sizeof(struct pinpool_pool_rec);
	read_module(report);
	read_memfd(report);
	if (!geteuid())
		note_foreign_memfd_pools(&report->found);
	note_unknown_pools(report);
	for (i = 0; i < VIEW_COUNT; i++) {
		if (!(report->wanted & VIEW_BIT(i)))
			continue;
		if (views[i]->finish)
			views[i]->finish(&report->tables[i], report);
		if (views[i]->sort_key)
			table_sort(&report->tables[i], views[i]->sort_key);
	}
}

void report_clear(struct report *report)
{
	struct findings *found = &report->found;
	size_t i;

	for (i = 0; i < VIEW_COUNT; i++)
		table_clear(&report->tables[i]);
	for (i = 0; i < found->note_count; i++)
		free(found->notes[i]);
	free(found->notes);
	free(found->openers.items);
	free(found->accounts.items);
	free(found->quotas.items);
	free(found->module_pools.items);
	free(found->shown_pools.items);
	memset(found, 0, sizeof(*found));
}
