/* SPDX-License-Identifier: MIT */
/* Taking the pool's mutex for a call, and deferring work that cannot wait. */
#ifndef PP_MEMFD_DEFERRED_H
#define PP_MEMFD_DEFERRED_H

#include "backend/memfd/state.h"

/* What pp_memfd_finish() returns when it has queued the task. */
#define PP_DEFERRED 1

/* Runs with the pool's mutex, as one step, which is rolled back if it fails. */
typedef int pp_task_fn(struct pp_memfd *m, uint64_t arg);

/*
 * Takes the pool's mutex, waiting as pp_patience allows, and runs the tasks that
 * this member has deferred. Returns 0, or a negative errno without the mutex.
 */
int pp_memfd_lock(struct pp_memfd *m);

/* The same, but fails with ENOTCONN if a deferred join has failed. */
int pp_memfd_lock_member(struct pp_memfd *m);

/*
 * Runs @run with the pool's mutex, and returns its result. If the mutex is held
 * by a process that is not running, queues it and returns PP_DEFERRED.
 */
int pp_memfd_finish(struct pp_memfd *m, pp_task_fn *run, uint64_t arg);

/*
 * The same, for a child inside fork() that takes a reference of its own. While
 * the task is queued, the references of the child's ancestors stay as they are.
 */
int pp_memfd_inherit(struct pp_memfd *m, pp_task_fn *run, uint64_t arg);

/* Forgets the queued tasks of a member that is leaving, and ends their thread. */
void pp_deferred_drop(struct pp_memfd *m);

#endif /* PP_MEMFD_DEFERRED_H */
