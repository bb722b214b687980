// SPDX-License-Identifier: MIT
/* remove: what came back, and who holds the rest. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include <pinpool/named.h>

#include "ctl.h"
#include "table.h"

#define HOLDERS_SHOWN 64
#define FREEING_WAIT_MS MINUTE_MS
#define FREEING_POLL_MS 20

bool wait_until_freed(uint64_t id)
{
	uint64_t deadline = now_ms() + FREEING_WAIT_MS;

	do {
		struct pinpool_ioc_info info;
		struct records pools = module_pools(&info);
		const struct pinpool_pool_rec *pool;
		bool freeing = false;

		for_each_record(pool, pools)
			freeing |= (!id || pool->id == id) &&
				   pool->state & PINPOOL_POOL_FREEING;
		free(pools.items);
		if (!freeing)
			return true;
		poll(NULL, 0, FREEING_POLL_MS);
	} while (now_ms() < deadline);
	return false;
}

static struct records find_holders(const struct pinpool_removal *removal)
{
	struct pinpool_member_rec recs[HOLDERS_SHOWN] = { 0 };
	struct records members = {
		.items = recs,
		.count = pp_min(removal->members, HOLDERS_SHOWN),
	}, holders;
	struct records openers = { 0 };
	size_t i;

	for (i = 0; i < members.count; i++) {
		const struct pinpool_member_stats *member =
			&removal->holders[i];

		recs[i].id = member->id;
		recs[i].pid = member->pid;
		recs[i].uid = member->uid;
		recs[i].bytes = member->bytes;
		memcpy(recs[i].comm, member->command, sizeof(recs[i].comm));
	}
	/* A member past the end of the list would pass for an heir. */
	if (members.count == removal->members)
		openers = find_openers();
	holders = holders_of(removal->id, &members, &openers);
	free(openers.items);
	return holders;
}

static void print_holders(const struct records *holders)
{
	static const struct column columns[] = {
		{ "PID", "pid", 0, NULL, NULL },
		{ "USER", "user", COLUMN_LEFT, NULL, NULL },
		{ "COMMAND", "command", COLUMN_LEFT, NULL, NULL },
		{ "HELD", "bytes", 0, NULL, NULL },
		{ "STATE", "state", COLUMN_LEFT, NULL, NULL },
		{ "CGROUP", "cgroup", COLUMN_LEFT, NULL, NULL },
	};
	const struct layout *layout = LAYOUT("holders", columns);
	const struct pinpool_member_rec *rec;
	struct table table;

	table_init(&table, layout, true, false);
	for_each_record(rec, *holders) {
		char *cgroup = rec->pid ? cgroup_of((pid_t)rec->pid) : NULL;

		TABLE_ADD(&table, columns, cell_if(rec->pid, NUMBER(rec->pid)),
			  TEXT(user_name(rec->uid)), TEXT(rec->comm),
			  BYTES(rec->bytes),
			  TEXT(rec->id ? "member" : "inherited"), TEXT(cgroup));
		free(cgroup);
	}
	table_sort(&table, "bytes");
	table_print_text(&table, &(struct text_style){ 0 }, stdout);
	table_clear(&table);
}

static void report_held(const char *what, const struct pinpool_removal *removal)
{
	struct records holders = find_holders(removal);

	say("%s: removed; %s freed, %s still held %s", what,
	    HUMAN_SIZE(removal->freed_bytes), HUMAN_SIZE(removal->held_bytes),
	    holders.count ? "until these let go:" :
			    "by a process that cannot be seen from here");
	print_holders(&holders);
	if (removal->members > HOLDERS_SHOWN)
		say("... and %" PRIu64 " more; pinpool-stat --pool %" PRIu64
		    " lists all",
		    removal->members - HOLDERS_SHOWN, removal->id);
	free(holders.items);
}

static void report(const struct request *request, const char *what,
		   const struct pinpool_removal *removal,
		   const struct records *before)
{
	const struct pinpool_pool_rec *pool = find_record(before, removal->id);
	bool back = !removal->id || wait_until_freed(removal->id);

	if (request->quiet)
		return;
	if (!removal->id)
		say("%s: removed a stale name; its pool had gone", what);
	else if (removal->held_bytes || removal->members)
		report_held(what, removal);
	else
		say("%s: removed; %s %s", what,
		    HUMAN_SIZE(removal->freed_bytes),
		    back ? "freed" : "is still being freed");
	if (pool && pool->backing == PINPOOL_BACKING_HUGETLB)
		say("Its huge pages stay reserved, for hugetlb only, until " HUGETLB_DIR
		    "/nr_hugepages is lowered.",
		    (uint64_t)1 << (pool->page_shift - 10));
}

/*
 * People copy what pinpool-stat shows, which may be an id, a preloaded file or
 * a name in a folder of another user's. Guessing could remove the wrong pool.
 */
static void suggest_ids(const struct records *pools, const char *text)
{
	const struct pinpool_pool_rec *pool;

	for_each_record(pool, *pools)
		if (pool_is_called(pool, text))
			complain(
				"for %s's pool '%s' of %s, run: pinpool-ctl remove --id %" PRIu64,
				user_name(pool->uid), pool->name,
				HUMAN_SIZE(pool->size), (uint64_t)pool->id);
}

enum target {
	BY_NAME,
	BY_FILE,
	BY_ID
};

static bool remove_one(const struct request *request,
		       const struct records *before, enum target target,
		       const char *what)
{
	struct pinpool_member_stats holders[HOLDERS_SHOWN];
	struct pinpool_removal removal = {
		.sz = sizeof(removal),
		.holders = holders,
		.count = HOLDERS_SHOWN,
		.stride = sizeof(*holders),
	};
	int err;

	if (target == BY_NAME)
		err = pinpool_remove(what, &removal);
	else if (target == BY_FILE)
		err = pinpool_unload(what, &removal);
	else
		err = pinpool_remove_id(request->id, &removal);
	if (!err) {
		report(request, what, &removal, before);
		return true;
	}
	if (request->force && (err == -ENOENT || err == -ESTALE))
		return true;
	complain("%s", pinpool_last_error());
	if (target != BY_ID)
		suggest_ids(before, what);
	return false;
}

int run_remove(struct request *request)
{
	struct pinpool_ioc_info info;
	struct records before;
	bool done = true;
	int i;

	if (!request->count && !request->id && !request->file)
		die_usage("remove needs a NAME, --id ID or --file FILE");
	before = module_pools(&info);
	for (i = 0; i < request->count; i++)
		done &= remove_one(request, &before, BY_NAME,
				   request->operands[i]);
	if (request->file)
		done &= remove_one(request, &before, BY_FILE, request->file);
	if (request->id) {
		char *what = format("pool %" PRIu64, request->id);

		done &= remove_one(request, &before, BY_ID, what);
		free(what);
	}
	free(before.items);
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
