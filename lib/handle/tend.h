/* SPDX-License-Identifier: MIT */
/*
 * One background thread that helps pools to give memory back while this process
 * makes no calls. It has two jobs:
 *
 * - Pages that a trim has taken from a pool stay pinned for as long as any member
 *   has them registered with CUDA. It unregisters them within a second.
 * - The memfd back end has no timer, so it trims the pools that have a trim_ms.
 *
 * The thread runs only while some pool needs it.
 */
#ifndef PP_HANDLE_TEND_H
#define PP_HANDLE_TEND_H

#include "handle/pool.h"

/*
 * Has the thread look after @pool. If no thread can be started, the memory comes
 * back later, and nothing else changes. Takes only a lock of its own.
 */
void pp_tend(struct pinpool *pool);

/* Undoes that, and waits until the thread is not using @pool. */
void pp_tend_stop(struct pinpool *pool);

/* Forgets the thread and all pools, at load time and in a forked child. */
void pp_tend_reset(void);

#endif /* PP_HANDLE_TEND_H */
