/* SPDX-License-Identifier: MIT */
/*
 * Room: how much the caller can commit and pin without hurting anybody. This is
 * the rule of the module's room.c, applied to what /proc and /sys show.
 */
#ifndef PP_BASE_ROOM_H
#define PP_BASE_ROOM_H

#include "base/nodes.h"

/* Where new pages are to come from. */
struct pp_origin {
	uint64_t hugetlb; /* the size of reserved pages, or 0 for ordinary memory */
	int node; /* the required one, or -1 */
	void *address; /* whose NUMA policy places them; NULL for the thread's */
};

#define PP_ORDINARY (&(struct pp_origin){ .node = -1 })

struct pp_room {
	struct pp_bounds bounds;
	struct pp_nodes nodes;
};

/*
 * Fills @room, in which the caller has set bounds.enough and bounds.begun.
 * Returns 0, or a negative errno if no descriptor was free.
 */
int pp_room_read(struct pp_room *room, const struct pp_origin *origin);

/*
 * Returns 0 if @bytes fit, or -ENOMEM with the limit that is in the way in
 * @shortage, or an error of pp_room_read(). It sets no message.
 */
int pp_room_check(const struct pp_origin *origin, uint64_t bytes,
		  struct pinpool_shortage *shortage);

/* Returns the most bytes that fit, or @enough if that is less. */
uint64_t pp_room_bytes(const struct pp_origin *origin, uint64_t enough);

#define PP_THP_DIR "/sys/kernel/mm/transparent_hugepage"

/* Returns the size of a transparent huge page, or 0 if a pool can have none. */
uint64_t pp_thp_size(void);

/* Returns the sizes of the reserved pages that the kernel has, as a bit mask. */
uint64_t pp_hugetlb_sizes(void);

/* Reads one of the kernel's counts of such pages, such as "free", as bytes. */
uint64_t pp_hugetlb_bytes(uint64_t page_size, const char *count);

/* Returns the bytes of such pages that exist or may be made, used or not. */
uint64_t pp_hugetlb_total(uint64_t page_size);

#endif /* PP_BASE_ROOM_H */
