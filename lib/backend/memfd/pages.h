/* SPDX-License-Identifier: MIT */
/* The pages of a pool's data file, and what the host has to offer. */
#ifndef PP_MEMFD_PAGES_H
#define PP_MEMFD_PAGES_H

#include "backend/memfd/grant.h"
#include "backend/memfd/state.h"

/* Newer than some C libraries. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/* pages.c */
void pp_pages_cut(struct pp_memfd *m, uint64_t size);
void pp_growth_discard(struct pp_memfd *m);
bool pp_growth_discard_slice(struct pp_memfd *m);
int pp_pages_reserve(struct pp_memfd *m, struct pp_grant *grant, char *base,
		     uint64_t start, uint64_t end,
		     struct pinpool_shortage *shortage);
int64_t pp_pages_commit(struct pp_memfd *m, struct pp_grant *grant, char *base,
			uint64_t start, uint64_t end,
			struct pinpool_shortage *shortage);
int pp_pages_check_node(struct pp_memfd *m, uint64_t start, uint64_t end,
			struct pinpool_shortage *shortage);

/* nodes.c */
int pp_nodes_count(struct pp_memfd *m, uint64_t start, uint64_t end,
		   uint64_t bytes[PP_NODES_MAX]);

/* host.c */
struct pp_host {
	unsigned int base_shift;
	unsigned int thp_shift; /* 0 if a memfd cannot have such pages */
	bool thp_on_fault; /* shmem_enabled lets a page fault allocate them */
	/* the only node with memory, or -1 if there are several */
	int only_node;
};

const struct pp_host *pp_host(void);
bool pp_host_has_node(unsigned int node);

#endif /* PP_MEMFD_PAGES_H */
