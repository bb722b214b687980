/* SPDX-License-Identifier: MIT */
/* The threads that wait for room. The caller holds the pool's mutex. */
#ifndef PP_MEMFD_QUEUE_H
#define PP_MEMFD_QUEUE_H

#include "backend/memfd/tables.h"

/* Adds a waiter for @need at the end. Call pp_cells_reserve() first. */
struct pp_waiter *pp_queue_join(struct pp_control *ctl,
				const struct pp_member *member,
				const struct pp_need *need);
void pp_queue_leave(struct pp_control *ctl, struct pp_waiter *waiter);

/*
 * Returns whether a request that fits must wait even so, for the sake of one
 * that is starving. @waiter is the request's own, or NULL. It commits.
 */
bool pp_queue_holds_back(struct pp_control *ctl,
			 const struct pp_waiter *waiter);

/* Wakes the waiters that the free space can serve, oldest first. It commits. */
void pp_queue_wake(struct pp_control *ctl);

#endif /* PP_MEMFD_QUEUE_H */
