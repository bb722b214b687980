// SPDX-License-Identifier: MIT
/* Buffers, and the labels and tickets that hold them besides members. */
#include <stdlib.h>

#include "pid_list.h"
#include "report.h"

static const struct column buffer_columns[] = {
	POOL_ID_COLUMN,
	POOL_TITLE_COLUMN(COLUMN_EXTRA),
	{ "ID", "id", 0, "id of the buffer in its pool", NULL },
	{ "OFFSET", "offset", 0, "where it starts in the pool", NULL },
	{ "SIZE", "size", 0, "its length", NULL },
	{ "REFS", "refs", 0, "members, tickets and labels that hold it", NULL },
	{ "TICKETS", "tickets", 0, "unclaimed tickets that hold it", NULL },
	{ "PIDS", "pids", COLUMN_NAME,
	  "processes that hold it; 0 is one in another PID namespace", NULL },
	{ "LABEL", "label", COLUMN_NAME, "the oldest of its labels", NULL },
};

/* What holds one buffer. */
struct holds {
	struct pid_list pids;
	const char *label;
	uint32_t tickets;
	bool matches;
};

struct buffers {
	struct records list;
	struct holds *holds; /* one for each in @list */
};

/* NULL for a buffer that was made after the list. */
static struct holds *holds_of(const struct buffers *buffers, uint64_t id)
{
	const struct pinpool_buffer_rec *first = buffers->list.items;
	const struct pinpool_buffer_rec *rec = find_record(&buffers->list, id);

	return rec ? &buffers->holds[rec - first] : NULL;
}

static void add_member_holds(struct buffers *buffers, const struct pool *pool,
			     const struct pinpool_member_rec *member)
{
	struct records held = pool_records(pool, PINPOOL_LIST_BUFFERS,
					   member->id);
	bool matches = member_matches(pool, member->id);
	const struct pinpool_buffer_rec *rec;

	for_each_record(rec, held) {
		struct holds *holds = holds_of(buffers, rec->id);

		if (!holds)
			continue;
		pid_list_add(&holds->pids, member->pid);
		holds->matches |= matches;
	}
	free(held.items);
}

static void add_buffer(struct table *table, const struct pool *pool,
		       const struct pinpool_buffer_rec *rec,
		       const struct holds *holds)
{
	if (pool->whole || holds->matches)
		TABLE_ADD(table, buffer_columns, NUMBER(pool->rec->id),
			  pool_title(pool), NUMBER(rec->id), BYTES(rec->offset),
			  BYTES(rec->length), NUMBER(rec->refs),
			  NUMBER(holds->tickets), pid_list_cell(&holds->pids),
			  TEXT(holds->label));
}

static void visit_buffers(struct table *table, const struct pool *pool)
{
	struct buffers buffers = {
		.list = pool_records(pool, PINPOOL_LIST_BUFFERS, 0),
	};
	struct records tickets = pool_records(pool, PINPOOL_LIST_TICKETS, 0);
	struct records labels = pool_records(pool, PINPOOL_LIST_LABELS, 0);
	const struct pinpool_member_rec *member;
	const struct pinpool_ticket_rec *ticket;
	const struct pinpool_label_rec *label;
	const struct pinpool_buffer_rec *rec;
	struct holds *holds;

	buffers.holds = must(calloc(buffers.list.count + 1, sizeof(*holds)));
	for_each_record(member, pool->members)
		if (member->buffers)
			add_member_holds(&buffers, pool, member);
	for_each_record(ticket, tickets) {
		holds = holds_of(&buffers, ticket->buffer);
		if (holds)
			holds->tickets++;
	}
	for_each_record(label, labels) {
		holds = holds_of(&buffers, label->buffer);
		if (holds && !holds->label)
			holds->label = label->name;
	}
	for_each_record(rec, buffers.list) {
		holds = holds_of(&buffers, rec->id);
		if (!holds)
			continue;
		add_buffer(table, pool, rec, holds);
		free(holds->pids.text);
	}
	free(buffers.holds);
	free(buffers.list.items);
	free(labels.items);
	free(tickets.items);
}

const struct view buffers_view = {
	.layout = LAYOUT("buffers", buffer_columns),
	.help = "buffers, and what holds each",
	.needs_members = true,
	.visit = visit_buffers,
};

static const struct column label_columns[] = {
	POOL_ID_COLUMN,
	POOL_TITLE_COLUMN(0),
	{ "BUFFER", "buffer", 0, "id of the buffer that it holds", NULL },
	{ "SIZE", "size", 0, "length of that buffer", NULL },
	{ "LABEL", "label", COLUMN_NAME, "the label", NULL },
};

static void visit_labels(struct table *table, const struct pool *pool)
{
	struct records labels = pool_records(pool, PINPOOL_LIST_LABELS, 0);
	const struct pinpool_label_rec *rec;

	for_each_record(rec, labels)
		TABLE_ADD(table, label_columns, NUMBER(pool->rec->id),
			  pool_title(pool), NUMBER(rec->buffer),
			  BYTES(rec->length), TEXT(rec->name));
	free(labels.items);
}

const struct view labels_view = {
	.layout = LAYOUT("labels", label_columns),
	.help = "labels, largest first",
	.sort_key = "size",
	.visit = visit_labels,
};

static const struct column ticket_columns[] = {
	POOL_ID_COLUMN,
	POOL_TITLE_COLUMN(COLUMN_EXTRA),
	{ "ID", "id", 0, "id of the ticket; it does not let anyone claim it",
	  NULL },
	{ "BUFFER", "buffer", 0, "id of the buffer that it holds", NULL },
	{ "SIZE", "size", 0, "length of that buffer", NULL },
	{ "SENDER-PID", "sender_pid", 0, "process that sent it, while it lives",
	  NULL },
	{ "TO-PID", "to_pid", 0, "process that it is addressed to", NULL },
	{ "EXPIRES", "expires_ms", 0,
	  "time left to claim it, once its sender has gone", NULL },
	{ "SENDER", "sender", COLUMN_EXTRA, "member that sent it", NULL },
	{ "TO", "to", COLUMN_EXTRA, "member that it is addressed to", NULL },
	{ "AGE", "age_ms", 0, "time since it was sent", NULL },
};

static void visit_tickets(struct table *table, const struct pool *pool)
{
	struct records tickets = pool_records(pool, PINPOOL_LIST_TICKETS, 0);
	const struct pinpool_ticket_rec *rec;

	for_each_record(rec, tickets) {
		if (!member_matches(pool, rec->sender) &&
		    !member_matches(pool, rec->to))
			continue;
		TABLE_ADD(table, ticket_columns, NUMBER(pool->rec->id),
			  pool_title(pool), NUMBER(rec->id),
			  NUMBER(rec->buffer), BYTES(rec->length),
			  unless_zero(member_pid(pool, rec->sender)),
			  unless_zero(member_pid(pool, rec->to)),
			  cell_if(rec->expires_ms, MS(rec->expires_ms)),
			  unless_zero(rec->sender), unless_zero(rec->to),
			  MS(rec->age_ms));
	}
	free(tickets.items);
}

const struct view tickets_view = {
	.layout = LAYOUT("tickets", ticket_columns),
	.help = "tickets that were sent and not yet claimed",
	.needs_members = true,
	.visit = visit_tickets,
};
