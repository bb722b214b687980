// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>

#include "base/cgroup.h"
#include "pool/headroom.h"

/* A node keeps about this part of its memory free for the kernel. */
#define NODE_RESERVE_DIVISOR 64

#define FREES_PATIENCE (60 * PP_NS_PER_S)
#define FREES_INTERVAL (2 * PP_NS_PER_MS)

static uint64_t hugetlb_bytes(uint64_t page_size, const char *kind)
{
	uint64_t pages = 0;

	pp_read_number(&pages,
		       "/sys/kernel/mm/hugepages/hugepages-%" PRIu64
		       "kB/%s_hugepages",
		       page_size >> 10, kind);
	return pp_min(pages, PINPOOL_SIZE_MAX / page_size) * page_size;
}

uint64_t pp_hugetlb_free(uint64_t page_size, uint64_t *total)
{
	uint64_t overcommit = hugetlb_bytes(page_size, "nr_overcommit");

	*total = hugetlb_bytes(page_size, "nr") + overcommit;
	if (!*total)
		return 0;
	return pp_excess(hugetlb_bytes(page_size, "free"),
			 hugetlb_bytes(page_size, "resv")) +
	       pp_excess(overcommit, hugetlb_bytes(page_size, "surplus"));
}

void pp_count_huge_pages(const struct pinpool *pool, uint64_t bytes,
			 struct pinpool_shortage *shortage)
{
	uint64_t available, total;

	if (pool->backing != PINPOOL_BACKING_HUGETLB)
		return;
	/* If it has enough, a cgroup or a node is what ran out of them. */
	available = pp_hugetlb_free(pool->page_size, &total);
	if (available < bytes) {
		shortage->available = available;
		shortage->limit = total;
	}
}

static uint64_t node_headroom(unsigned int node, uint64_t *total)
{
	char text[4096];
	uint64_t room;

	if (pp_read_text(text, sizeof(text),
			 "/sys/devices/system/node/node%u/meminfo", node) < 0)
		return UINT64_MAX;
	*total = pp_text_field(text, "MemTotal:") * PP_KIB;
	room = pp_text_field(text, "MemFree:") +
	       pp_text_field(text, "Active(file):") +
	       pp_text_field(text, "Inactive(file):");
	return pp_excess(room * PP_KIB, *total / NODE_RESERVE_DIVISOR);
}

void pp_headroom(const struct pinpool *pool, struct pinpool_shortage *room)
{
	uint64_t available, limit = 0;

	*room = (struct pinpool_shortage){ .available = UINT64_MAX };
	if (pool->backing == PINPOOL_BACKING_HUGETLB)
		return;
	room->cause = PINPOOL_CAUSE_CGROUP;
	room->available = pp_cgroup_headroom(&limit);
	room->limit = limit;
	if (pool->numa != PINPOOL_NUMA_REQUIRE)
		return;
	available = node_headroom(pool->node, &limit);
	if (available < room->available)
		*room = (struct pinpool_shortage){ PINPOOL_CAUSE_NODE,
						   available, limit };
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
