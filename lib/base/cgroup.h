/* SPDX-License-Identifier: MIT */
/* What the caller's cgroups, v2 or v1, and all their ancestors allow it. */
#ifndef PP_CGROUP_H
#define PP_CGROUP_H

#include <stdint.h>

/*
 * The bytes that can be committed without an OOM kill, with the page cache
 * counted as free and a margin kept back, and in @limit (which may be NULL)
 * the limit that binds. UINT64_MAX and 0 if there is none.
 */
uint64_t pp_cgroup_headroom(uint64_t *limit);

/* How many threads the affinity mask and the CPU quota keep busy; at least 1. */
unsigned int pp_usable_cpus(void);

#endif /* PP_CGROUP_H */
