// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "handle/stats.h"
#include "pool/full.h"

#define HOLDERS_NAMED 4
#define TICKETS_LISTED_MAX 4096

/*
 * Returns whether the segments, if they were empty, could hold one slot of
 * @length bytes for each requested buffer that is at least that long.
 */
static bool enough_slots(const struct pinpool_bytes_rec *segments, int count,
			 const struct pp_request *request, uint64_t length)
{
	uint64_t stride = pp_round_up(length, request->align);
	uint64_t slots = 0, wanted = 0;
	size_t i;

	if (!length)
		return true;
	for (i = 0; i < request->count; i++)
		wanted += request->lens[i] >= length;
	while (count--) {
		uint64_t start = segments[count].id;
		uint64_t room = pp_excess(start + segments[count].bytes,
					  pp_round_up(start, request->align));

		if (room >= length)
			slots += 1 + (room - length) / stride;
	}
	return slots >= wanted;
}

static bool segments_suffice(const struct pinpool_bytes_rec *segments,
			     int count, const struct pp_request *request)
{
	uint64_t least = UINT64_MAX, most = 0, total = 0, size = 0;
	size_t i;

	for (i = 0; i < request->count; i++) {
		if (request->lens[i])
			least = pp_min(least, request->lens[i]);
		most = pp_max(most, request->lens[i]);
		total += pp_round_up(request->lens[i], PINPOOL_MIN_ALIGN);
	}
	for (i = 0; i < (size_t)count; i++)
		size += segments[i].bytes;
	return total <= size && enough_slots(segments, count, request, most) &&
	       enough_slots(segments, count, request, pp_min(least, most));
}

/* This may return true wrongly, because the exact answer is bin packing. */
bool pp_could_fit(struct pinpool *pool, const struct pp_request *request,
		  bool can_grow)
{
	struct pinpool_bytes_rec *segments = NULL, whole = { 0 };
	struct pinpool_pool_rec rec;
	bool fits;
	int count;

	if (pp_pool_query(pool, &rec))
		return true;
	if (rec.state & PINPOOL_POOL_FLEXIBLE) {
		whole.bytes = can_grow ? rec.max_size : rec.size;
		return segments_suffice(&whole, 1, request);
	}
	count = pp_pool_list(pool, PINPOOL_LIST_SEGMENTS, sizeof(*segments),
			     (void **)&segments);
	fits = count < 0 || segments_suffice(segments, count, request);
	free(segments);
	return fits;
}

static int by_bytes_falling(const void *left, const void *right)
{
	const struct pinpool_member_rec *a = left, *b = right;

	return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* Says how much the tickets carry and how old they are, to expose lost ones. */
static void describe_tickets(struct pinpool *pool, FILE *text)
{
	struct pinpool_ticket_rec *tickets = NULL;
	int count = pp_pool_list(pool, PINPOOL_LIST_TICKETS, sizeof(*tickets),
				 (void **)&tickets);
	uint64_t bytes = 0, age_ms = 0;
	int i;

	for (i = 0; i < count; i++) {
		bytes += tickets[i].length;
		age_ms = pp_max(age_ms, tickets[i].age_ms);
	}
	free(tickets);
	if (count <= 0)
		return;
	fprintf(text, " (%s", PP_BYTES(bytes));
	if (age_ms >= 1000)
		fprintf(text, ", the oldest sent %" PRIu64 " s ago",
			age_ms / 1000);
	fputc(')', text);
}

static void name_holders(struct pinpool *pool, FILE *text,
			 const struct pinpool_pool_rec *rec)
{
	struct pinpool_member_rec *members = NULL;
	int count = pp_pool_list(pool, PINPOOL_LIST_MEMBERS, sizeof(*members),
				 (void **)&members);
	const char *lead = "; held by";
	int i;

	if (count > 0)
		qsort(members, count, sizeof(*members), by_bytes_falling);
	for (i = 0; i < count && members[i].bytes; i++, lead = ",") {
		struct pinpool_member_stats member;

		if (i == HOLDERS_NAMED) {
			fputs(", other members", text);
			break;
		}
		pp_member_stats(&members[i], &member);
		fprintf(text, "%s %s (%s %" PRIu64 ", %s)", lead,
			PP_QUOTE(member.command), member.pid ? "pid" : "member",
			member.pid ? member.pid : member.id,
			PP_BYTES(member.bytes));
	}
	free(members);
	if (rec->tickets) {
		fprintf(text, "%s %u unclaimed ticket%s", lead, rec->tickets,
			rec->tickets == 1 ? "" : "s");
		if (rec->tickets <= TICKETS_LISTED_MAX)
			describe_tickets(pool, text);
		lead = ",";
	}
	if (rec->labels)
		fprintf(text, "%s %u label%s", lead, rec->labels,
			rec->labels == 1 ? "" : "s");
}

const char *pp_name_holders(struct pinpool *pool,
			    const struct pinpool_pool_rec *rec, char *out)
{
	FILE *text = fmemopen(memset(out, 0, PP_HOLDERS_SIZE),
			      PP_HOLDERS_SIZE - 1, "w");

	if (text) {
		name_holders(pool, text, rec);
		fclose(text);
	}
	return out;
}

int pp_fail_full(struct pinpool *pool, const struct pp_request *request,
		 int err)
{
	char what[64], holders[PP_HOLDERS_SIZE];
	char fixer[PP_FIXER_SIZE], remedy[2 * PP_FIXER_SIZE];
	struct pinpool_pool_rec rec;
	uint64_t total = 0;
	size_t i;
	bool fits;

	for (i = 0; i < request->count; i++)
		total += request->lens[i];
	if (request->count == 1)
		snprintf(what, sizeof(what), "%s", PP_BYTES(total));
	else
		snprintf(what, sizeof(what), "%s in %zu buffers",
			 PP_BYTES(total), request->count);
	if (pp_pool_query(pool, &rec))
		return pp_fail(errno == EINTR ? EINTR : err,
			       "cannot allocate %s: the pool is full, and %s",
			       what, pinpool_last_error());
	fits = pp_could_fit(pool, request, true);
	if (fits)
		snprintf(
			remedy, sizeof(remedy),
			"release buffers, or make the pool with a larger max_size");
	else if (rec.state & PINPOOL_POOL_FLEXIBLE)
		snprintf(
			remedy, sizeof(remedy),
			"with their alignment the buffers need more than its max_size, so make it with a larger one");
	else
		snprintf(
			remedy, sizeof(remedy),
			"a buffer lies within one of the segments that it grew by, and they are too small and cannot be merged: %s; make it with its full size at once, or with a larger max_size",
			pp_conn_fixer(pool->conn, pool->id, fixer));
	if (!fits && !rec.used)
		return pp_fail(
			err,
			"cannot allocate %s: the pool of %s is empty and can grow by %s, but %s",
			what, PP_BYTES(rec.size),
			PP_BYTES(rec.max_size - rec.size), remedy);

	return pp_fail(
		err,
		"cannot allocate %s%s: the pool is full, with %s of %s in use, a largest free range of %s and %s left to grow by%s; %s",
		what, err == -ETIMEDOUT ? " within the timeout" : "",
		PP_BYTES(rec.used), PP_BYTES(rec.size),
		PP_BYTES(rec.largest_free), PP_BYTES(rec.max_size - rec.size),
		pp_name_holders(pool, &rec, holders), remedy);
}
