// SPDX-License-Identifier: MIT
#include "records.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

/* A call holds its pool's lock, so it asks for little. */
#define RECORDS_PER_CALL 256

static const size_t record_sizes[] = {
	[PINPOOL_LIST_POOLS] = sizeof(struct pinpool_pool_rec),
	[PINPOOL_LIST_MEMBERS] = sizeof(struct pinpool_member_rec),
	[PINPOOL_LIST_BUFFERS] = sizeof(struct pinpool_buffer_rec),
	[PINPOOL_LIST_TICKETS] = sizeof(struct pinpool_ticket_rec),
	[PINPOOL_LIST_LABELS] = sizeof(struct pinpool_label_rec),
	[PINPOOL_LIST_LOCKS] = sizeof(struct pinpool_lock_rec),
	[PINPOOL_LIST_WAITERS] = sizeof(struct pinpool_waiter_rec),
	[PINPOOL_LIST_SEGMENTS] = sizeof(struct pinpool_bytes_rec),
	[PINPOOL_LIST_PAGE_SIZES] = sizeof(struct pinpool_bytes_rec),
	[PINPOOL_LIST_NODES] = sizeof(struct pinpool_bytes_rec),
};

int read_info(struct pp_conn *conn, struct pinpool_ioc_info *info)
{
	*info = (struct pinpool_ioc_info){ .size = sizeof(*info) };
	return conn->backend->call(conn, PINPOOL_IOC_INFO, info);
}

struct pp_conn *open_device(struct pinpool_ioc_info *info)
{
	struct pp_conn *conn;
	int err = pp_module_backend.open(&conn);

	if (!err) {
		err = read_info(conn, info);
		if (!err)
			return conn;
		conn->backend->close(conn);
	}
	errno = -err;
	return NULL;
}

/* Every record starts with its id. */
static uint64_t id_of(const void *record)
{
	return *(const __u64 *)record;
}

struct records list_records(struct pp_conn *conn, enum pinpool_list_kind kind,
			    uint64_t pool, uint64_t member)
{
	size_t size = record_sizes[kind], room = 0;
	struct records all = { .item_size = size };
	struct pinpool_ioc_list list = {
		.size = sizeof(list),
		.kind = kind,
		.count = RECORDS_PER_CALL,
		.pool = pool,
		.member = member,
		.stride = size,
	};

	for (;;) {
		char *next;
		int got;

		if (all.count + RECORDS_PER_CALL > room) {
			room = 2 * (all.count + RECORDS_PER_CALL);
			all.items = must(reallocarray(all.items, room, size));
		}
		next = (char *)all.items + all.count * size;
		list.records = (uintptr_t)next;
		got = conn->backend->call(conn, PINPOOL_IOC_LIST, &list);
		if (got <= 0) {
			all.error = -got;
			return all;
		}
		all.count += got;
		list.start = id_of(next + (got - 1) * size) + 1;
		if (!list.start)
			return all;
	}
}

struct records module_pools(struct pinpool_ioc_info *info)
{
	struct pp_conn *conn = open_device(info);
	struct records pools = { .error = errno };

	if (conn) {
		pools = list_records(conn, PINPOOL_LIST_POOLS, 0, 0);
		conn->backend->close(conn);
	}
	return pools;
}

void add_record(struct records *records, const void *item)
{
	size_t size = records->item_size;

	records->items = make_room(records->items, records->count, size);
	memcpy((char *)records->items + records->count++ * size, item, size);
}

static int compare_ids(const void *a, const void *b)
{
	return (id_of(a) > id_of(b)) - (id_of(a) < id_of(b));
}

void *find_record(const struct records *records, uint64_t id)
{
	__u64 key = id;

	if (!records->count)
		return NULL;
	return bsearch(&key, records->items, records->count, records->item_size,
		       compare_ids);
}

bool pool_is_called(const struct pinpool_pool_rec *pool, const char *text)
{
	uint64_t id;

	return !strcmp(pool->name, text) ||
	       (parse_number(text, &id) && id == pool->id);
}
