// SPDX-License-Identifier: MIT
/* PINPOOL_IOC_LIST. A memfd connection can list only its own pool. */
#include <string.h>

#include "backend/memfd/call.h"
#include "backend/memfd/deferred.h"
#include "backend/memfd/keys.h"
#include "backend/memfd/named.h"
#include "backend/memfd/pages.h"
#include "backend/memfd/proc.h"
#include "backend/memfd/tables.h"

struct listing {
	struct pp_memfd *m;
	struct pp_control *ctl;
	const struct pinpool_ioc_list *request;
	uint64_t now;
	uint32_t count;
	unsigned int steps;
	int err; /* from pp_memfd_lock(); if it is set, the mutex is not held */
};

/* Looking at a cell's type costs far less than a step. */
#define CELLS_PER_STEP 8

/*
 * Counts a step, and after each slice lets others use the pool. Any cell may be
 * gone afterwards. Returns false if it could not take the mutex again.
 */
static bool step(struct listing *l)
{
	if (!l->err && ++l->steps % PP_SLICE == 0) {
		pp_control_yield(l->ctl);
		l->err = pp_memfd_lock(l->m);
	}
	return !l->err;
}

static bool has_room(const struct listing *l)
{
	return l->count < l->request->count && l->count < INT32_MAX;
}

/*
 * Appends @record to the reply, unless the reply is full or the record's id is
 * below request->start. The id is the first 8 bytes of every record.
 */
static void emit(struct listing *l, const void *record, size_t size)
{
	const struct pinpool_ioc_list *request = l->request;
	char *to = (char *)(uintptr_t)request->records;
	uint64_t id;

	memcpy(&id, record, sizeof(id));
	if (id < request->start || !has_room(l))
		return;
	to += l->count++ * request->stride;
	memset(to, 0, request->stride);
	memcpy(to, record, pp_min(size, request->stride));
}

static void emit_bytes(struct listing *l, uint64_t id, uint64_t bytes)
{
	struct pinpool_bytes_rec rec = { .id = id, .bytes = bytes };

	if (bytes)
		emit(l, &rec, sizeof(rec));
}

static uint64_t ms_between(uint64_t from, uint64_t to)
{
	return pp_excess(to, from) / PP_NS_PER_MS;
}

/* Returns the first segment that starts at or after @offset, or NULL. */
static const struct pp_segment *segment_from(struct listing *l, uint64_t offset)
{
	return step(l) ? pp_tree_from(l->ctl, l->ctl->segments, offset, 0) :
			 NULL;
}

/*
 * Returns whether every page is pinned. An mlock() ends with the process that
 * made it, so that member must still be present. Hugetlb pages are always pinned.
 */
static bool is_pinned(struct pp_control *ctl)
{
	const struct pp_stock *stock;
	uint32_t index;

	if (ctl->made.backing == PINPOOL_BACKING_HUGETLB)
		return true;
	for (index = ctl->stocks.first; index; index = stock->cell.next) {
		stock = pp_cell(ctl, index);
		if (!pp_member_find(ctl, stock->locker))
			return false;
	}
	return true;
}

static void list_pool(struct listing *l)
{
	struct pp_control *ctl = l->ctl;
	const struct pp_block *largest = pp_tree_last(ctl, ctl->ranges);
	struct pinpool_pool_rec rec = {
		.id = ctl->id,
		.size = ctl->size,
		.max_size = ctl->made.max_size,
		.used = ctl->used,
		.largest_free = largest ? largest->span : 0,
		.free_ranges = ctl->nr_ranges,
		.huge_bytes = ctl->huge_bytes,
		.growth_target = ctl->growth_target,
		.growth_done = ctl->growth_target ? ctl->growth_done : 0,
		.age_ms = ms_between(ctl->created_ns, l->now),
		.grace_ms = ctl->made.grace_ms,
		.state = is_pinned(ctl) ? PINPOOL_POOL_PINNED : 0,
		.uid = ctl->uid,
		.backing = ctl->made.backing,
		.page_shift = ctl->made.page_shift,
		.numa = ctl->made.numa,
		.node = ctl->made.node,
		.members = ctl->nr_members,
		.guests = ctl->nr_guests,
		.buffers = ctl->nr_buffers,
		.tickets = ctl->nr_tickets,
		.labels = ctl->nr_labels,
		.segments = ctl->nr_segments,
		.layout = ctl->layout,
		.trim_ms = ctl->made.trim_ms,
		.trim_keep = ctl->made.trim_keep,
	};

	if (pp_is_cache(ctl))
		rec.state |= PINPOOL_POOL_CACHE;
	if (ctl->nr_registered)
		rec.state |= PINPOOL_POOL_REGISTERED;
	if (pp_is_flexible(ctl)) {
		rec.state |= PINPOOL_POOL_FLEXIBLE;
		rec.free_tail = ctl->size - pp_segments_in_use(ctl);
	}
	if (ctl->made.flags & PINPOOL_CREATE_REQUIRE_PAGES)
		rec.state |= PINPOOL_POOL_REQUIRE_PAGES;
	if (ctl->keep_ms && pp_memfd_is_kept(&l->m->conn)) {
		rec.state |= PINPOOL_POOL_PERSISTENT;
		if (ctl->evictable)
			rec.state |= PINPOOL_POOL_EVICTABLE;
		if (!ctl->nr_members)
			rec.idle_ms = ms_between(ctl->used_ns, l->now);
		if (ctl->keep_ms != PP_KEEP_FOR_EVER)
			rec.idle_limit_ms = ctl->keep_ms;
	}
	memcpy(rec.name, ctl->made.name, sizeof(rec.name));
	emit(l, &rec, sizeof(rec));
}

static void list_members(struct listing *l)
{
	uint64_t pid_namespace = l->m->pid_namespace;
	uint64_t id = l->request->start;
	struct pp_control *ctl = l->ctl;
	const struct pp_member *member;

	for (; has_room(l) && step(l) &&
	       (member = pp_tree_from(ctl, ctl->members, id, 0));
	     id = member->id + 1) {
		const struct pp_process *process = pp_cell(ctl,
							   member->process);
		struct pinpool_member_rec rec = {
			.id = member->id,
			.bytes = member->bytes,
			.age_ms = ms_between(process->joined_ns, l->now),
			.state = process->state,
			.uid = process->uid,
			.buffers = member->nr_holds,
			.tickets = process->nr_tickets,
		};

		rec.heartbeat_ms = rec.age_ms;
		if (process->pid_namespace == pid_namespace)
			rec.pid = process->pid;
		memcpy(rec.comm, process->comm, sizeof(rec.comm));
		emit(l, &rec, sizeof(rec));
	}
}

/*
 * Returns the next cell of @type after @last, or the first one requested if
 * @last is NULL. Returns NULL at the end, or when the reply is full.
 */
static void *next_cell(struct listing *l, enum pp_cell_type type,
		       const void *last)
{
	uint64_t index = last ? pp_index(l->ctl, last) + 1 :
				l->request->start >> PP_USES_BITS;
	struct pp_cell *cell;

	for (index = pp_max(index, PP_FIRST_CELL);
	     has_room(l) && index < l->ctl->cells_used; index++) {
		if (index % CELLS_PER_STEP == 0 && !step(l))
			break;
		cell = pp_cell(l->ctl, index);
		if (cell->type == type)
			return cell;
	}
	return NULL;
}

static int list_buffers(struct listing *l)
{
	uint64_t id = l->request->member;
	const struct pp_block *buffer = NULL;

	if (id && !pp_member_find(l->ctl, id))
		return -ESRCH;
	while ((buffer = next_cell(l, PP_CELL_BUFFER, buffer))) {
		struct pinpool_buffer_rec rec = {
			.id = pp_cell_id(l->ctl, &buffer->cell),
			.offset = buffer->offset,
			.length = buffer->length,
			.refs = buffer->refs,
		};
		struct pp_member *member = id ? pp_member_find(l->ctl, id) :
						NULL;
		const struct pp_hold *hold =
			member ? pp_hold_find(l->ctl, member, rec.id) : NULL;

		rec.held = hold ? hold->count : 0;
		if (hold || !id)
			emit(l, &rec, sizeof(rec));
	}
	return 0;
}

static void list_tickets(struct listing *l)
{
	const struct pp_ticket_cell *ticket = NULL;

	while ((ticket = next_cell(l, PP_CELL_TICKET, ticket))) {
		const struct pp_block *buffer = pp_cell(l->ctl, ticket->buffer);
		struct pinpool_ticket_rec rec = {
			.id = pp_cell_id(l->ctl, &ticket->cell),
			.buffer = pp_cell_id(l->ctl, &buffer->cell),
			.length = buffer->length,
			.sender = ticket->sender,
			.to = ticket->to,
			.age_ms = ms_between(ticket->sent_ns, l->now),
		};

		if (!ticket->keeper)
			rec.expires_ms =
				ms_between(l->now, ticket->expires_ns) ?: 1;
		emit(l, &rec, sizeof(rec));
	}
}

static void list_labels(struct listing *l)
{
	const struct pp_label *label = NULL;

	while ((label = next_cell(l, PP_CELL_LABEL, label))) {
		const struct pp_block *buffer = pp_cell(l->ctl, label->buffer);
		struct pinpool_label_rec rec = {
			.id = pp_cell_id(l->ctl, &label->cell),
			.buffer = pp_cell_id(l->ctl, &buffer->cell),
			.length = buffer->length,
		};

		pp_label_name(l->ctl, label, rec.name);
		emit(l, &rec, sizeof(rec));
	}
}

static void list_cache(struct listing *l)
{
	const struct pp_cache *cache = &l->ctl->cache;
	struct pinpool_cache_rec rec = {
		.id = l->ctl->id,
		.keys = cache->nr_present,
		.bytes = cache->bytes,
		.reserved = cache->nr_reserved,
		.hits = cache->hits,
		.misses = cache->misses,
		.evictions = cache->evictions,
		.version = cache->version,
	};

	memcpy(rec.tag, cache->tag, sizeof(rec.tag));
	if (pp_is_cache(l->ctl))
		emit(l, &rec, sizeof(rec));
}

static void list_segments(struct listing *l)
{
	const struct pp_segment *segment;

	for (segment = segment_from(l, l->request->start);
	     segment && has_room(l); segment = segment_from(l, segment->end)) {
		struct pinpool_segment_rec rec = {
			.id = segment->start,
			.bytes = segment->end - segment->start,
			.serial = segment->serial,
		};

		emit(l, &rec, sizeof(rec));
	}
}

static void list_page_sizes(struct listing *l)
{
	uint64_t huge = l->ctl->huge_bytes;

	emit_bytes(l, pp_host()->base_shift, l->ctl->size - huge);
	emit_bytes(l, l->ctl->made.page_shift, huge);
}

/* Call this without the pool's mutex, because it may walk every page. */
static int list_nodes(struct listing *l, uint64_t size)
{
	uint64_t bytes[PP_NODES_MAX];
	int node, err = pp_nodes_count(l->m, 0, size, bytes);

	for (node = 0; node < PP_NODES_MAX && !err; node++)
		emit_bytes(l, node, bytes[node]);
	return err;
}

static int list_tables(struct listing *l)
{
	switch (l->request->kind) {
	case PINPOOL_LIST_POOLS:
		list_pool(l);
		break;
	case PINPOOL_LIST_PAGE_SIZES:
		list_page_sizes(l);
		break;
	case PINPOOL_LIST_MEMBERS:
		list_members(l);
		break;
	case PINPOOL_LIST_BUFFERS:
		return list_buffers(l);
	case PINPOOL_LIST_TICKETS:
		list_tickets(l);
		break;
	case PINPOOL_LIST_LABELS:
		list_labels(l);
		break;
	case PINPOOL_LIST_SEGMENTS:
		list_segments(l);
		break;
	case PINPOOL_LIST_CACHE:
		list_cache(l);
		break;
	default:
		/*
		 * memfd has no locks to list, and the caller lists the nodes.
		 */
		break;
	}
	return 0;
}

static bool depends_on_the_living(uint32_t kind)
{
	return kind < PINPOOL_LIST_SEGMENTS || kind == PINPOOL_LIST_CACHE;
}

int pp_memfd_list(struct pp_memfd *m, void *arg)
{
	const struct pinpool_ioc_list *request = arg;
	struct listing l = { .m = m, .ctl = m->ctl, .request = request };
	uint64_t size;
	int err;

	if (!m->ctl || (request->pool && request->pool != m->ctl->id))
		return -EOPNOTSUPP;

	err = depends_on_the_living(request->kind) ? pp_members_sweep(m) : 0;
	err = err ?: pp_memfd_lock(m);
	if (err)
		return err;
	l.now = pp_now();
	size = m->ctl->size;
	err = list_tables(&l);
	if (l.err)
		return l.err;
	pp_control_unlock(m->ctl);

	if (request->kind == PINPOOL_LIST_NODES)
		err = list_nodes(&l, size);
	return err ?: (int)l.count;
}
