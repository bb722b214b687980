// SPDX-License-Identifier: MIT
#include "records.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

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
	[PINPOOL_LIST_ACCOUNTS] = sizeof(struct pinpool_account_rec),
	[PINPOOL_LIST_QUOTAS] = sizeof(struct pinpool_quota_rec),
	[PINPOOL_LIST_CACHE] = sizeof(struct pinpool_cache_rec),
};

struct pp_conn *open_device(struct pinpool_ioc_info *info)
{
	struct pp_conn *conn;

	if (pp_backend_open(PINPOOL_BACKEND_MODULE, &conn))
		return NULL;
	if (!pp_conn_info(conn, info))
		return conn;
	pp_conn_close(conn);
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
	size_t size = record_sizes[kind];
	struct pp_records all;
	int err = pp_conn_list(conn, pool, kind, member, size, &all);

	return (struct records){ all.items, all.count, size, -err };
}

static struct records ask_module(enum pinpool_list_kind kind,
				 struct pinpool_ioc_info *info)
{
	struct pp_conn *conn = open_device(info);
	struct records found = { .error = errno };

	if (conn) {
		found = list_records(conn, kind, 0, 0);
		pp_conn_close(conn);
	}
	return found;
}

struct records module_pools(struct pinpool_ioc_info *info)
{
	return ask_module(PINPOOL_LIST_POOLS, info);
}

struct records module_records(enum pinpool_list_kind kind)
{
	struct pinpool_ioc_info info;

	return ask_module(kind, &info);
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
