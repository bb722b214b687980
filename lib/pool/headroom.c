// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base/room.h"
#include "pool/headroom.h"

#define FREES_PATIENCE (60 * PP_NS_PER_S)
#define FREES_INTERVAL (2 * PP_NS_PER_MS)

static atomic_bool module_checks_room;

static struct pp_origin origin_of(const struct pinpool *pool)
{
	bool hugetlb = pool->backing == PINPOOL_BACKING_HUGETLB;

	return (struct pp_origin){
		.hugetlb = hugetlb ? pool->page_size : 0,
		.node = pool->numa == PINPOOL_NUMA_REQUIRE ? (int)pool->node :
							     -1,
		.address = pool->base,
	};
}

/* The first release of the module does not, and may be loaded until a reboot. */
static bool backend_checks_room(const struct pinpool *pool)
{
	struct pinpool_ioc_info info = { .size = sizeof(info) };

	if (!pp_pool_on_module(pool))
		return true;
	if (!module_checks_room &&
	    !pp_conn_call(pool->conn, PINPOOL_IOC_INFO, &info))
		module_checks_room = info.features & PINPOOL_FEATURE_ROOM;
	return module_checks_room;
}

int pp_headroom_check(const struct pinpool *pool, uint64_t bytes, bool spare,
		      struct pinpool_shortage *shortage)
{
	struct pp_origin origin = origin_of(pool);
	int err;

	/* Whatever the error, the caller then asks for only what it needs. */
	if (spare)
		return pp_room_check(&origin, 2 * bytes, shortage) ? -ENOMEM :
								     0;
	if (backend_checks_room(pool))
		return 0;
	err = pp_room_check(&origin, bytes, shortage);
	if (err != -ENOMEM || bytes > shortage->limit)
		return err;
	pp_await_frees(pool->conn);
	*shortage = (struct pinpool_shortage){ 0 };
	return pp_room_check(&origin, bytes, shortage);
}

uint64_t pp_best_hugetlb(uint64_t sizes, int node, uint64_t enough,
			 uint64_t *room)
{
	uint64_t best = 0, bytes;

	for (*room = 0; sizes && *room < enough; sizes &= sizes - 1) {
		struct pp_origin origin = { .hugetlb = sizes & -sizes,
					    .node = node };

		if (!pp_hugetlb_total(origin.hugetlb))
			continue;
		bytes = pp_room_bytes(&origin, UINT64_MAX);
		if (bytes > *room) {
			best = origin.hugetlb;
			*room = bytes;
		}
	}
	return best;
}

int pp_fail_headroom(const struct pinpool *pool, uint64_t bytes, int err,
		     const struct pinpool_shortage *shortage, const char *what)
{
	struct pp_origin origin = origin_of(pool);
	struct pinpool_shortage exact = *shortage;
	uint64_t page = 0, room = 0;

	/* The kernel refused a page, and did not say which limit was met. */
	if (exact.cause && !exact.limit && err == -ENOMEM)
		pp_room_check(&origin, bytes, &exact);
	if (exact.cause && err == -ENOMEM && !origin.hugetlb)
		page = pp_best_hugetlb(pp_hugetlb_sizes(), origin.node, bytes,
				       &room);

	err = pp_fail_call(pp_blame_shortage(err, &exact), "%s", what);
	if (!page || room + exact.available < bytes)
		return err;
	return pp_fail(
		err,
		"%s; %s of reserved huge pages of %s is free, so make the pool on those (that size as pages= in Python, or PINPOOL_PAGES_HUGETLB and page_size in C), or lower /sys/kernel/mm/hugepages/*/nr_hugepages",
		pinpool_last_error(), PP_BYTES(room), PP_BYTES(page));
}

static bool is_freeing(struct pp_conn *conn)
{
	struct pinpool_pool_rec *recs;
	struct pp_records all;
	bool freeing = false;

	pp_conn_list(conn, 0, PINPOOL_LIST_POOLS, 0, sizeof(*recs), &all);
	for (recs = all.items; all.count--;)
		freeing |= !!(recs[all.count].state & PINPOOL_POOL_FREEING);
	free(recs);
	return freeing;
}

bool pp_await_frees(struct pp_conn *conn)
{
	uint64_t deadline = pp_now() + FREES_PATIENCE;

	if (conn->backend->id != PINPOOL_BACKEND_MODULE)
		return false;
	while (is_freeing(conn) && pp_now() < deadline)
		pp_sleep_until(pp_now() + FREES_INTERVAL);
	return true;
}
