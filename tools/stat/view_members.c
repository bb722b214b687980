// SPDX-License-Identifier: MIT
/* The processes that hold pools, and their locks. */
#include <stdlib.h>

#include "pid_list.h"
#include "report.h"

static const struct column member_columns[] = {
	POOL_ID_COLUMN,
	POOL_TITLE_COLUMN(COLUMN_EXTRA),
	{ "ID", "id", COLUMN_EXTRA | COLUMN_LABEL,
	  "id of the member in its pool", NULL },
	{ "PID", "pid", COLUMN_LABEL, "its process, if in this PID namespace",
	  NULL },
	{ "USER", "user", COLUMN_LEFT, "its user", NULL },
	{ "COMMAND", "command", COLUMN_LEFT | COLUMN_LABEL, "its command",
	  NULL },
	{ "HELD", "bytes", 0, "length of the buffers that the member holds",
	  "pinpool_member_held_bytes" },
	{ "BUFFERS", "buffers", 0, "buffers that the member holds",
	  "pinpool_member_buffers" },
	{ "BEAT", "heartbeat_ms", 0, "time since the member's last heartbeat",
	  "pinpool_member_heartbeat_age_seconds" },
	{ "STATE", "state", COLUMN_LEFT,
	  "member, guest (only receives), exiting or inherited", NULL },
	{ "CGROUP", "cgroup", COLUMN_NAME, "its cgroup", NULL },
	{ "UID", "uid", COLUMN_EXTRA, "id of its user", NULL },
	{ "READ-ONLY", "read_only", COLUMN_EXTRA, "whether it can only read",
	  NULL },
	{ "TICKETS", "tickets", COLUMN_EXTRA,
	  "unclaimed tickets that last as long as it does", NULL },
	{ "LOCKS", "locks", COLUMN_EXTRA, "locks that it holds", NULL },
	{ "AGE", "age_ms", COLUMN_EXTRA, "time since it joined", NULL },
};

static const char *state_of(const struct pinpool_member_rec *rec)
{
	if (!rec->id)
		return "inherited";
	if (rec->state & PINPOOL_MEMBER_EXITING)
		return "exiting";
	return rec->state & PINPOOL_MEMBER_GUEST ? "guest" : "member";
}

static void add_member(struct table *table, const struct pool *pool,
		       const struct pinpool_member_rec *rec)
{
	char *command, *cgroup;

	if (!process_matches(&pool->report->filter, rec->pid, rec->uid))
		return;
	command = format("%.*s", (int)sizeof(rec->comm), rec->comm);
	cgroup = rec->pid ? cgroup_of((pid_t)rec->pid) : NULL;
	TABLE_ADD(table, member_columns, NUMBER(pool->rec->id),
		  pool_title(pool), unless_zero(rec->id), unless_zero(rec->pid),
		  TEXT(user_name(rec->uid)), TEXT(command), BYTES(rec->bytes),
		  NUMBER(rec->buffers),
		  cell_if(rec->state & PINPOOL_MEMBER_HEARTBEAT,
			  MS(rec->heartbeat_ms)),
		  TEXT(state_of(rec)), TEXT(cgroup), NUMBER(rec->uid),
		  cell_if(rec->id, BOOL(rec->state & PINPOOL_MEMBER_READ_ONLY)),
		  NUMBER(rec->tickets), NUMBER(rec->locks),
		  cell_if(rec->id, MS(rec->age_ms)));
	free(cgroup);
	free(command);
}

static void visit_members(struct table *table, const struct pool *pool)
{
	struct records holders = holders_of(pool->rec->id, &pool->members,
					    &pool->report->found.openers);
	const struct pinpool_member_rec *rec;

	for_each_record(rec, holders)
		add_member(table, pool, rec);
	free(holders.items);
}

const struct view members_view = {
	.layout = LAYOUT_WITH_ID("members", member_columns, "member"),
	.help = "the processes that hold pools, heaviest first",
	.sort_key = "bytes",
	.needs_members = true,
	.visit = visit_members,
};

static const struct column lock_columns[] = {
	POOL_ID_COLUMN,
	POOL_TITLE_COLUMN(COLUMN_EXTRA),
	{ "LOCK", "id", COLUMN_LABEL, "number of the lock", NULL },
	{ "PID", "pid", 0, "process that holds it", NULL },
	{ "COMMAND", "command", COLUMN_LEFT, "command of that process", NULL },
	{ "HELD", "held_ms", 0, "time for which the holder has had the lock",
	  "pinpool_lock_held_seconds" },
	{ "WAITERS", "waiters", 0, "threads that wait for the lock",
	  "pinpool_lock_waiters" },
	{ "WAITED", "waited_ms", 0, "time that the first waiter has waited",
	  "pinpool_lock_waited_seconds" },
	{ "DIED", "holder_died", 0, "whether the previous holder died with it",
	  NULL },
	{ "QUEUE", "queue", COLUMN_NAME,
	  "PIDs of the waiters, in the order of service", NULL },
	{ "HOLDER", "holder", COLUMN_EXTRA, "member that holds it", NULL },
	{ "PREVIOUS", "previous", COLUMN_EXTRA, "member that held it before",
	  NULL },
	{ "SEQUENCE", "sequence", COLUMN_EXTRA, "times that it has been taken",
	  NULL },
};

struct queue {
	struct pid_list pids;
	uint64_t waited_ms;
	bool matches;
};

static void add_lock(struct table *table, const struct pool *pool,
		     const struct pinpool_lock_rec *lock, struct queue *queue)
{
	const struct pinpool_member_rec *holder = find_record(&pool->members,
							      lock->holder);
	char *command = NULL;

	if (!queue->matches && !member_matches(pool, lock->holder))
		return;
	if (holder)
		command = format("%.*s", (int)sizeof(holder->comm),
				 holder->comm);
	TABLE_ADD(table, lock_columns, NUMBER(pool->rec->id), pool_title(pool),
		  NUMBER(lock->id), unless_zero(member_pid(pool, lock->holder)),
		  TEXT(command), cell_if(lock->holder, MS(lock->held_ms)),
		  NUMBER(lock->waiters),
		  cell_if(queue->pids.len, MS(queue->waited_ms)),
		  BOOL(lock->state & PINPOOL_LOCKED_HOLDER_DIED),
		  pid_list_cell(&queue->pids), unless_zero(lock->holder),
		  unless_zero(lock->previous), NUMBER(lock->sequence));
	free(command);
}

static void visit_locks(struct table *table, const struct pool *pool)
{
	struct records locks = pool_records(pool, PINPOOL_LIST_LOCKS, 0);
	struct records waiters = pool_records(pool, PINPOOL_LIST_WAITERS, 0);
	struct queue *queues = must(calloc(locks.count + 1, sizeof(*queues)));
	const struct pinpool_lock_rec *first = locks.items, *lock;
	const struct pinpool_waiter_rec *waiter;
	size_t i;

	for_each_record(waiter, waiters) {
		struct queue *queue;

		lock = find_record(&locks, waiter->lock);
		if (!lock)
			continue;
		queue = &queues[lock - first];
		if (!queue->pids.len)
			queue->waited_ms = waiter->waited_ms;
		queue->matches |= member_matches(pool, waiter->member);
		pid_list_add(&queue->pids, member_pid(pool, waiter->member));
	}
	for (i = 0; i < locks.count; i++) {
		add_lock(table, pool, &first[i], &queues[i]);
		free(queues[i].pids.text);
	}
	free(queues);
	free(waiters.items);
	free(locks.items);
}

const struct view locks_view = {
	.layout = LAYOUT_WITH_ID("locks", lock_columns, "lock"),
	.help = "locks, with their holders and waiters",
	.needs_members = true,
	.visit = visit_locks,
};
