/* SPDX-License-Identifier: MIT */
/* The NUMA nodes that the caller may use, and the memory that they have. */
#ifndef PP_BASE_NODES_H
#define PP_BASE_NODES_H

#include <sched.h>

#include "base/bound.h"

#define PP_NODE_DIR "/sys/devices/system/node"

struct pp_nodes {
	cpu_set_t set;
	/* What chose them. PINPOOL_CAUSE_MEMORY if they are all that there are. */
	enum pinpool_cause cause;
};

_Static_assert(PP_NODES_MAX <= CPU_SETSIZE, "a cpu_set_t holds every node");

/* Fills the @size bytes of @set from a list such as "0-3,8". */
void pp_parse_list(const char *text, cpu_set_t *set, size_t size);

/*
 * Finds the nodes that the caller's cpuset allows, and the policy at @address,
 * or with NULL the thread's. @required is the only acceptable node, or -1.
 * Returns 0, or a negative errno if no descriptor was free.
 */
int pp_nodes_allowed(struct pp_nodes *nodes, void *address, int required);

/* Returns the bound that the ordinary memory of @nodes sets. */
struct pp_bound pp_nodes_bound(const struct pp_nodes *nodes,
			       const struct pp_bounds *bounds);

#endif /* PP_BASE_NODES_H */
