/* SPDX-License-Identifier: MIT */
/* What the memfd back end offers beyond struct pp_backend. */
#ifndef PP_MEMFD_H
#define PP_MEMFD_H

#include <sys/types.h>

#include "backend/backend.h"

/*
 * Calls @visit once for each pool that a process of this user has open, with a
 * connection that is no member and lasts for that call. PINPOOL_IOC_LIST works
 * on it, or fails with EBUSY if a stopped process holds the pool's mutex.
 * For a pool of another layout it calls @unreadable instead, unless that is
 * NULL, with one process that has it. A nonzero result of @visit ends the walk
 * and is returned.
 */
int pp_memfd_for_each_pool(int (*visit)(struct pp_conn *conn, void *arg),
			   void (*unreadable)(uint64_t pool, pid_t pid,
					      void *arg),
			   void *arg);

#endif /* PP_MEMFD_H */
