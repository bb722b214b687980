/* SPDX-License-Identifier: MIT */
/* What the caller's cgroups, v2 or v1, and all their ancestors allow it. */
#ifndef PP_CGROUP_H
#define PP_CGROUP_H

#include "base/bound.h"

/*
 * Adds a bound for each cgroup that has a memory limit. Page cache counts as
 * free. With @hugetlb, only if those cgroups are charged for reserved pages.
 */
void pp_cgroup_memory_bounds(struct pp_bounds *bounds, bool hugetlb);

/* Adds a bound for each limit on the reserved pages of @page_size. */
void pp_cgroup_hugetlb_bounds(struct pp_bounds *bounds, uint64_t page_size);

/*
 * Returns the least that the memory cgroups leave, and that limit in @limit,
 * which may be NULL. They are UINT64_MAX and 0 if there is none.
 */
uint64_t pp_cgroup_headroom(uint64_t *limit);

/*
 * Returns how many CPUs the affinity mask and the CPU quota allow; at least 1.
 */
unsigned int pp_usable_cpus(void);

#endif /* PP_CGROUP_H */
