/* SPDX-License-Identifier: MIT */
/* What the memfd back end offers beyond struct pp_backend. */
#ifndef PP_MEMFD_H
#define PP_MEMFD_H

#include <sys/types.h>

#include "backend/conn.h"

/* Two libraries can share a pool only if they agree on this number. */
extern const unsigned int pp_memfd_layout;

/*
 * A flag of PINPOOL_IOC_TRIM. It does what the module's timer does for a pool
 * that has a trim_ms, if that much time has passed since it was last done.
 */
#define PP_TRIM_IDLE (1U << 31)

/*
 * Calls @visit once for each pool that a process of this user has open.
 *
 * @visit gets an observer: a connection that has not joined the pool, and is
 * valid only during the callback. TRIM works on it. So does LIST, which fails with
 * EBUSY if a stopped process holds the pool's mutex. If @visit returns nonzero,
 * the walk stops and returns that value.
 *
 * For a pool whose control file has an incompatible layout, @unreadable is
 * called instead (unless it is NULL), with the PID of one process that has the
 * pool open.
 */
int pp_memfd_for_each_pool(int (*visit)(struct pp_conn *conn, void *arg),
			   void (*unreadable)(uint64_t pool, pid_t pid,
					      void *arg),
			   void *arg);

/*
 * Lists the id of each pool that a process in sight has open, some more than
 * once. The caller frees @ids->items, even after a failure.
 */
int pp_memfd_pool_ids(struct pp_records *ids);

#endif /* PP_MEMFD_H */
