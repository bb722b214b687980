// SPDX-License-Identifier: MIT
/* What this machine has: kinds of pages, and nodes. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend/memfd/call.h"
#include "backend/memfd/pages.h"
#include "base/room.h"

static struct pp_host host;

static void probe_thp(void)
{
	uint64_t size = pp_thp_size();
	char mode[128];

	if (!size ||
	    pp_read_text(mode, sizeof(mode), PP_THP_DIR "/shmem_enabled") < 0 ||
	    strstr(mode, "[deny]"))
		return;
	host.thp_on_fault = !strstr(mode, "[never]");
	/* An empty range tests whether the kernel supports MADV_COLLAPSE. */
	if (host.thp_on_fault || !madvise(NULL, 0, MADV_COLLAPSE))
		host.thp_shift = __builtin_ctzll(size);
}

static void probe(void)
{
	char nodes[64];

	host.base_shift = __builtin_ctz(getpagesize());
	probe_thp();
	pp_read_text(nodes, sizeof(nodes), PP_NODE_DIR "/has_memory");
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
	pp_read_text(text, sizeof(text), PP_NODE_DIR "/node%u/meminfo", node);
	return node < PP_NODES_MAX && pp_text_field(text, "MemTotal:");
}

/* This back end has no limits on bytes. pinpool_get_system() adds the room. */
int pp_memfd_info(struct pp_memfd *m, void *arg)
{
	struct pinpool_ioc_info *info = arg;

	(void)m;
	*info = (struct pinpool_ioc_info){
		.size = info->size,
		.features = PINPOOL_FEATURE_CACHE | PINPOOL_FEATURE_EVICT,
		.hugetlb_shifts = pp_hugetlb_sizes(),
		.base_shift = pp_host()->base_shift,
		.thp_shift = pp_host()->thp_shift,
		.max_bytes = UINT64_MAX,
		.max_user_bytes = UINT64_MAX,
		.max_persistent_bytes = UINT64_MAX,
		.free_bytes = UINT64_MAX,
		.max_pools = UINT32_MAX,
		.max_members = PP_MAX_MEMBERS,
		.max_buffers = PP_MAX_BUFFERS,
		.max_tickets = PP_MAX_TICKETS,
		.max_labels = PP_MAX_LABELS,
		.max_segments = PP_MAX_SEGMENTS,
	};
	return 0;
}
