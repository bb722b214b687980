// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "handle/map.h"
#include "handle/registration.h"
#include "handle/stats.h"

#define STRIDE_MAX 4096

int pp_pool_query(struct pinpool *pool, struct pinpool_pool_rec *rec)
{
	int err = pp_pool_ready(pool);

	if (err)
		return err;
	err = pp_conn_query(pool->conn, pool->id, rec);
	return err ? pp_fail_call(err, "inspect the pool") : 0;
}

int pp_pool_list(struct pinpool *pool, uint32_t kind, size_t stride,
		 void **records)
{
	struct pp_records all;
	int err = pp_pool_ready(pool);

	if (err)
		return pp_negative(err);
	err = pp_conn_list(pool->conn, pool->id, kind, 0, stride, &all);
	if (err) {
		free(all.items);
		return pp_fail_call(err, "inspect the pool");
	}
	*records = all.items;
	return (int)all.count;
}

static uint32_t pages_of(const struct pinpool *pool)
{
	if (pool->backing == PINPOOL_BACKING_THP)
		return PINPOOL_PAGES_THP;
	return pool->backing == PINPOOL_BACKING_HUGETLB ?
		       PINPOOL_PAGES_HUGETLB :
		       PINPOOL_PAGES_BASE;
}

int pinpool_get_stats(struct pinpool *pool, struct pinpool_stats *stats)
{
	struct pinpool_pool_rec rec;
	struct pinpool_stats found;

	if (pp_pool_check(pool) || pp_pool_query(pool, &rec))
		return -errno;
	found = (struct pinpool_stats){
		.id = pool->id,
		.member = pool->member,
		.size = rec.size,
		.max_size = rec.max_size,
		.used = rec.used,
		.largest_free = rec.largest_free,
		.page_size = pool->page_size,
		.huge_bytes = rec.huge_bytes,
		.backend = pool->conn->backend->id,
		.pages = pages_of(pool),
		.pinned = !!(rec.state & PINPOOL_POOL_PINNED),
		.members = rec.members,
		.buffers = rec.buffers,
		.tickets = rec.tickets,
		.labels = rec.labels,
		.grace_ms = rec.grace_ms,
	};
	if (pool->read_only || pool->write_protected)
		found.flags |= PINPOOL_READ_ONLY;
	if (pool->cuda && pp_cuda_covers(pool, 0, pool->ready))
		found.flags |= PINPOOL_CUDA;
	if (rec.state & PINPOOL_POOL_PERSISTENT)
		found.flags |= PINPOOL_PERSISTENT;
	if (rec.state & PINPOOL_POOL_EVICTABLE)
		found.flags |= PINPOOL_EVICTABLE;
	if (rec.state & PINPOOL_POOL_REQUIRE_PAGES)
		found.flags |= PINPOOL_REQUIRE_PAGES;
	return pp_sized_store(stats, &found, sizeof(found), __func__);
}

static int64_t bytes_of(struct pinpool *pool, uint32_t kind, uint64_t id)
{
	struct pinpool_bytes_rec rec;
	int err;

	if (pp_pool_check(pool) || pp_pool_ready(pool))
		return -errno;
	err = pp_conn_record(pool->conn, pool->id, kind, 0, id, &rec,
			     sizeof(rec));
	if (err && err != -ESTALE)
		return pp_fail_call(err, "inspect the pool");
	return err ? 0 : (int64_t)rec.bytes;
}

int64_t pinpool_bytes_on_node(struct pinpool *pool, unsigned int node)
{
	return bytes_of(pool, PINPOOL_LIST_NODES, node);
}

int64_t pinpool_bytes_on_pages(struct pinpool *pool, uint64_t page_size)
{
	if (!page_size || (page_size & (page_size - 1)))
		return pp_fail(EINVAL, "a page size is a power of two");
	return bytes_of(pool, PINPOOL_LIST_PAGE_SIZES,
			__builtin_ctzll(page_size));
}

void pp_member_stats(const struct pinpool_member_rec *rec,
		     struct pinpool_member_stats *stats)
{
	*stats = (struct pinpool_member_stats){
		.id = rec->id,
		.bytes = rec->bytes,
		.heartbeat_ms = rec->heartbeat_ms,
		.pid = rec->pid,
		.uid = rec->uid,
		.buffers = rec->buffers,
		.tickets = rec->tickets,
		.locks = rec->locks,
		.has_heartbeat = !!(rec->state & PINPOOL_MEMBER_HEARTBEAT),
	};
	if (rec->state & PINPOOL_MEMBER_READ_ONLY)
		stats->flags = PINPOOL_READ_ONLY;
	memcpy(stats->command, rec->comm, sizeof(stats->command) - 1);
}

int pp_members_check(const struct pinpool_member_stats *members, size_t stride,
		     const char *call)
{
	if (!members || stride < sizeof(members->id) || stride > STRIDE_MAX)
		return pp_fail(
			EINVAL,
			"%s() needs an array, and the sizeof one record as the stride",
			call);
	return 0;
}

void pp_members_store(struct pinpool_member_stats *members, size_t slot,
		      size_t stride, const struct pinpool_member_rec *rec)
{
	char *to = (char *)members + slot * stride;
	struct pinpool_member_stats stats;

	pp_member_stats(rec, &stats);
	memset(to, 0, stride);
	memcpy(to, &stats, pp_min(stride, sizeof(stats)));
}

int pinpool_get_members(struct pinpool *pool,
			struct pinpool_member_stats *members, size_t count,
			size_t stride)
{
	struct pinpool_member_rec *recs = NULL;
	int total = pp_pool_check(pool);
	size_t i;

	if (total)
		return total;
	if (count && pp_members_check(members, stride, __func__))
		return -errno;
	total = pp_pool_list(pool, PINPOOL_LIST_MEMBERS, sizeof(*recs),
			     (void **)&recs);
	if (total < 0)
		return total;
	for (i = 0; i < pp_min(count, total); i++)
		pp_members_store(members, i, stride, &recs[i]);
	free(recs);
	return total;
}
