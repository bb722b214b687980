// SPDX-License-Identifier: MIT
/* What this machine has: kinds of pages, nodes, and memory to spare. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend/memfd/call.h"
#include "backend/memfd/pages.h"
#include "base/cgroup.h"

#define THP_DIR "/sys/kernel/mm/transparent_hugepage"
#define NODE_DIR "/sys/devices/system/node"

/* Left to the rest of the system, and for the pool's page tables. */
#define MARGIN (32 * PP_MIB)
#define MARGIN_SHIFT 8

static struct pp_host host;

static void probe_thp(void)
{
	uint64_t size = 0;
	char mode[128];

	if (!pp_read_number(&size, THP_DIR "/hpage_pmd_size") || !size ||
	    pp_read_text(mode, sizeof(mode), THP_DIR "/shmem_enabled") < 0 ||
	    strstr(mode, "[deny]"))
		return;
	host.thp_on_fault = !strstr(mode, "[never]");
	/* An empty range tells whether the kernel knows the advice. */
	if (host.thp_on_fault || !madvise(NULL, 0, MADV_COLLAPSE))
		host.thp_shift = __builtin_ctzll(size);
}

static void probe(void)
{
	char nodes[64];

	host.base_shift = __builtin_ctz(getpagesize());
	probe_thp();
	pp_read_text(nodes, sizeof(nodes), NODE_DIR "/has_memory");
	host.only_node = strpbrk(nodes, ",-") ? -1 :
						(int)strtol(nodes, NULL, 10);
}

const struct pp_host *pp_host(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, probe);
	return &host;
}

bool pp_host_has_node(unsigned int node)
{
	char text[4096];

	if (pp_host()->only_node >= 0)
		return node == (unsigned int)host.only_node;
	pp_read_text(text, sizeof(text), NODE_DIR "/node%u/meminfo", node);
	return node < PP_NODES_MAX && pp_text_field(text, "MemTotal:");
}

static uint64_t hugetlb_shifts(void)
{
	DIR *dir = opendir("/sys/kernel/mm/hugepages");
	const struct dirent *entry;
	uint64_t shifts = 0;

	if (!dir)
		return 0;
	while ((entry = readdir(dir))) {
		const char *dash = strchr(entry->d_name, '-');

		/* A size is a power of two, and so its own bit. */
		if (dash)
			shifts |= strtoull(dash + 1, NULL, 10) * PP_KIB;
	}
	closedir(dir);
	return shifts;
}

static uint64_t hugetlb_bytes(const char *dir, unsigned int shift,
			      const char *count)
{
	uint64_t pages = 0;

	pp_read_number(&pages, "%s/hugepages/hugepages-%llukB/%s_hugepages",
		       dir, (1ULL << shift) / PP_KIB, count);
	return pages << shift;
}

/* The reserved huge pages to be had on @node, or with -1 anywhere. */
void pp_host_hugetlb_room(unsigned int shift, int node,
			  struct pinpool_shortage *room)
{
	char dir[64] = "/sys/kernel/mm";

	if (node >= 0)
		snprintf(dir, sizeof(dir), NODE_DIR "/node%d", node);
	room->cause = PINPOOL_CAUSE_HUGE_PAGES;
	room->limit = hugetlb_bytes(dir, shift, "nr");
	room->available = pp_excess(hugetlb_bytes(dir, shift, "free"),
				    hugetlb_bytes(dir, shift, "resv"));
}

static void narrow(struct pinpool_shortage *room, enum pinpool_cause cause,
		   uint64_t free_kib, uint64_t total_kib)
{
	uint64_t bytes = free_kib * PP_KIB;

	bytes = pp_excess(bytes, MARGIN + (bytes >> MARGIN_SHIFT));
	if (total_kib && bytes < room->available)
		*room = (struct pinpool_shortage){ cause, bytes,
						   total_kib * PP_KIB };
}

/*
 * The ordinary memory that can be had without an OOM kill, on @node or with -1
 * anywhere, and what it is that sets that bound.
 */
void pp_host_room(int node, struct pinpool_shortage *room)
{
	uint64_t limit;
	char text[4096];

	room->cause = PINPOOL_CAUSE_CGROUP;
	room->available = pp_cgroup_headroom(&limit);
	room->limit = limit;

	pp_read_text(text, sizeof(text), "/proc/meminfo");
	narrow(room, PINPOOL_CAUSE_MEMORY, pp_text_field(text, "MemAvailable:"),
	       pp_text_field(text, "MemTotal:"));
	if (node < 0 || pp_host()->only_node >= 0)
		return;
	pp_read_text(text, sizeof(text), NODE_DIR "/node%d/meminfo", node);
	narrow(room, PINPOOL_CAUSE_NODE,
	       pp_text_field(text, "MemFree:") +
		       pp_text_field(text, "Active(file):") +
		       pp_text_field(text, "Inactive(file):"),
	       pp_text_field(text, "MemTotal:"));
}

int pp_memfd_info(struct pp_memfd *m, void *arg)
{
	struct pinpool_ioc_info *info = arg;
	struct pinpool_shortage room;

	(void)m;
	pp_host_room(-1, &room);
	*info = (struct pinpool_ioc_info){
		.size = info->size,
		.hugetlb_shifts = hugetlb_shifts(),
		.base_shift = pp_host()->base_shift,
		.thp_shift = pp_host()->thp_shift,
		.max_bytes = UINT64_MAX,
		.max_user_bytes = UINT64_MAX,
		.max_persistent_bytes = UINT64_MAX,
		.free_bytes = room.available,
		.max_pools = UINT32_MAX,
		.max_members = PP_MAX_MEMBERS,
		.max_buffers = PP_MAX_BUFFERS,
		.max_tickets = PP_MAX_TICKETS,
		.max_labels = PP_MAX_LABELS,
		.max_segments = PP_MAX_SEGMENTS,
	};
	return 0;
}
