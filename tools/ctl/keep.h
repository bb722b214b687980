/* SPDX-License-Identifier: MIT */
/* The pools that "pinpool-ctl keep" holds. */
#ifndef CTL_KEEP_H
#define CTL_KEEP_H

#include "ctl.h"
#include "keep/protocol.h"

/*
 * These take a located @name, which they do not change. They return 0 or a
 * negative errno, which is -ESTALE if the name has no live pool on memfd.
 * @keep_ms is as for pp_memfd_keep().
 */

/* Returns -EXDEV if the name is of a pool on the module. */
int kept_look(const struct pp_name *name);

/* Takes the named pool from any member that /proc shows. */
int kept_take_over(const struct request *request, const struct pp_name *name,
		   uint64_t keep_ms);

/* Takes the named pool from a member that sent @ticket and @parcel. */
int kept_accept(const struct request *request, const struct pp_name *name,
		uint64_t keep_ms, const struct pp_ticket *ticket, int parcel);

/* Returns a parcel of @ticket's pool for the user @uid, or a negative errno. */
int kept_hand_out(const struct pp_ticket *ticket, uid_t uid);

/* Lets @ticket's pool go at the request of @uid. Returns 0 or a negative errno. */
int kept_drop(const struct request *request, const struct pp_ticket *ticket,
	      uid_t uid);

/* Lets those pools go whose names were deleted, or whose idle time is over. */
void kept_review(const struct request *request);

#endif /* CTL_KEEP_H */
