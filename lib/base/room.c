// SPDX-License-Identifier: MIT
#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cgroup.h"
#include "base/room.h"

#define MM_DIR "/sys/kernel/mm"
#define COMMIT_MARGIN (32 * PP_MIB)

/* With 64 KiB base pages the size is 512 MiB, which tmpfs never gives. */
#define THP_SIZE_MAX (32 * PP_MIB)

uint64_t pp_thp_size(void)
{
	uint64_t size = 0;

	pp_read_number(&size, PP_THP_DIR "/hpage_pmd_size");
	return size <= THP_SIZE_MAX ? size : 0;
}

uint64_t pp_hugetlb_sizes(void)
{
	DIR *dir = opendir(MM_DIR "/hugepages");
	const struct dirent *entry;
	uint64_t sizes = 0;

	if (!dir)
		return 0;
	while ((entry = readdir(dir))) {
		const char *dash = strchr(entry->d_name, '-');

		/* A size is a power of two, and so its own bit. */
		if (dash)
			sizes |= strtoull(dash + 1, NULL, 10) * PP_KIB;
	}
	closedir(dir);
	return sizes;
}

static uint64_t hugetlb_bytes(const char *dir, uint64_t page_size,
			      const char *count)
{
	uint64_t pages = 0;

	pp_read_number(&pages,
		       "%s/hugepages/hugepages-%" PRIu64 "kB/%s_hugepages", dir,
		       page_size >> 10, count);
	return pp_min(pages, PINPOOL_SIZE_MAX / page_size) * page_size;
}

uint64_t pp_hugetlb_bytes(uint64_t page_size, const char *count)
{
	return hugetlb_bytes(MM_DIR, page_size, count);
}

uint64_t pp_hugetlb_total(uint64_t page_size)
{
	return pp_hugetlb_bytes(page_size, "nr") +
	       pp_hugetlb_bytes(page_size, "nr_overcommit");
}

static void add_supply(struct pp_room *room, uint64_t cause, uint64_t free,
		       uint64_t total)
{
	pp_bounds_add(&room->bounds,
		      (struct pp_bound){ .left = { cause, free, total },
					 .at_best = total });
}

static void read_hugetlb(struct pp_room *room, uint64_t page)
{
	uint64_t most = pp_hugetlb_bytes(page, "nr_overcommit");
	uint64_t cause = PINPOOL_CAUSE_HUGE_PAGES;
	uint64_t surplus = 0, free, total;
	char dir[64];
	int node;

	/* Surplus pages are made from ordinary memory when they are needed. */
	if (most) {
		surplus = pp_min(pp_excess(most,
					   pp_hugetlb_bytes(page, "surplus")),
				 pp_nodes_bound(&room->nodes, &room->bounds)
						 .left.available &
					 ~(page - 1));
	}
	free = pp_excess(pp_hugetlb_bytes(page, "free"),
			 pp_hugetlb_bytes(page, "resv"));
	add_supply(room, cause, free + surplus,
		   pp_hugetlb_bytes(page, "nr") + most);
	if (room->nodes.cause == PINPOOL_CAUSE_MEMORY)
		return;

	/* Other nodes are no remedy if they have too few as well. */
	if (free + surplus >= room->bounds.enough)
		cause = room->nodes.cause;
	for (free = total = node = 0; node < PP_NODES_MAX; node++) {
		if (!CPU_ISSET(node, &room->nodes.set))
			continue;
		snprintf(dir, sizeof(dir), PP_NODE_DIR "/node%d", node);
		free += hugetlb_bytes(dir, page, "free");
		total += hugetlb_bytes(dir, page, "nr");
	}
	add_supply(room, cause, free + surplus, total + most);
}

/* With vm.overcommit_memory=2, each page also counts against CommitLimit. */
static void read_commit_limit(struct pp_room *room)
{
	uint64_t mode = 0, limit, used;
	char text[8192];

	pp_read_number(&mode, "/proc/sys/vm/overcommit_memory");
	if (mode != 2)
		return;
	pp_read_text(text, sizeof(text), "/proc/meminfo");
	limit = pp_text_field(text, "CommitLimit:") * PP_KIB;
	used = pp_text_field(text, "Committed_AS:") * PP_KIB;
	if (limit)
		add_supply(room, PP_CAUSE_COMMIT_LIMIT,
			   pp_less_margin(&room->bounds, pp_excess(limit, used),
					  COMMIT_MARGIN),
			   limit);
}

int pp_room_read(struct pp_room *room, const struct pp_origin *origin)
{
	struct pp_bounds *bounds = &room->bounds;
	int err = pp_nodes_allowed(&room->nodes, origin->address, origin->node);

	bounds->count = 0;
	if (err)
		return err;
	if (!origin->hugetlb) {
		pp_bounds_add(bounds, pp_nodes_bound(&room->nodes, bounds));
		read_commit_limit(room);
	} else if (!bounds->begun) {
		/* Later, the growth's own reservation would count against it. */
		read_hugetlb(room, origin->hugetlb);
		pp_cgroup_hugetlb_bounds(bounds, origin->hugetlb);
	}
	pp_cgroup_memory_bounds(bounds, origin->hugetlb);
	return 0;
}

int pp_room_check(const struct pp_origin *origin, uint64_t bytes,
		  struct pinpool_shortage *shortage)
{
	struct pp_room room = { .bounds.enough = bytes };
	int err = pp_room_read(&room, origin);
	struct pp_bound least = pp_bounds_tightest(&room.bounds, bytes);

	if (err || least.left.available >= bytes)
		return err;
	*shortage = least.left;
	return -ENOMEM;
}

uint64_t pp_room_bytes(const struct pp_origin *origin, uint64_t enough)
{
	struct pp_room room = { .bounds.enough = enough };

	if (pp_room_read(&room, origin))
		return 0;
	return pp_min(pp_bounds_tightest(&room.bounds, 0).left.available,
		      enough);
}
