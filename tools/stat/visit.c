// SPDX-License-Identifier: MIT
/* What the views use while they visit a pool: its records, and the filter. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "report.h"

void note(struct findings *found, char *text)
{
	found->notes = make_room(found->notes, found->note_count,
				 sizeof(char *));
	found->notes[found->note_count++] = text;
}

void note_failure(struct findings *found, char *text)
{
	found->failed = true;
	found->partial = true;
	note(found, text);
}

const char *list_error(int error)
{
	return error == EBUSY ? "a stopped process holds its lock" :
				strerror(error);
}

struct records pool_records(const struct pool *pool,
			    enum pinpool_list_kind kind, uint64_t member)
{
	struct records list = list_records(pool->conn, kind, pool->rec->id,
					   member);

	if (list.error && list.error != ESTALE && list.error != ESRCH)
		note_failure(&pool->report->found,
			     format("cannot read pool %" PRIu64 ": %s",
				    (uint64_t)pool->rec->id,
				    list_error(list.error)));
	return list;
}

bool passes(const uint32_t *values, size_t count, uint32_t value)
{
	size_t i;

	for (i = 0; i < count; i++)
		if (values[i] == value)
			return true;
	return !count;
}

bool process_matches(const struct filter *filter, uint32_t pid, uint32_t uid)
{
	return passes(filter->pids, filter->pid_count, pid) &&
	       passes(filter->uids, filter->uid_count, uid);
}

bool member_matches(const struct pool *pool, uint64_t id)
{
	const struct pinpool_member_rec *rec = find_record(&pool->members, id);

	return pool->whole || (rec && process_matches(&pool->report->filter,
						      rec->pid, rec->uid));
}

uint32_t member_pid(const struct pool *pool, uint64_t id)
{
	const struct pinpool_member_rec *rec = find_record(&pool->members, id);

	return rec ? rec->pid : 0;
}
