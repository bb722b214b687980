/* SPDX-License-Identifier: MIT */
/* The room that one growth has been granted, shared by its threads. */
#ifndef PP_MEMFD_GRANT_H
#define PP_MEMFD_GRANT_H

#include <stdatomic.h>

#include "backend/memfd/promise.h"

/* How long rivals have stood still. It lasts from one attempt to the next. */
struct pp_contest {
	uint64_t seen; /* when they were last in the way */
	uint64_t least_free;
	uint64_t idle; /* for how long the room has not fallen below that */
};

struct pp_grant {
	struct pp_origin origin;
	atomic_uint_least64_t unassigned; /* the bytes that no thread has taken */
	atomic_uint_least64_t unfinished; /* what @promise says */
	atomic_bool cancelled;

	pthread_mutex_t lock; /* guards the rest */
	struct pp_promise promise; /* constant once @begun */
	uint64_t checked; /* when the last reading that found room began */
	struct pp_contest *contest;
	bool published, begun;
	bool rivals_stalled;
	bool contested; /* it was refused only because of others' promises */
	pid_t rival; /* the largest of those */
	int err; /* once there is one, every check returns it */
	struct pinpool_shortage shortage;
};

/*
 * Asks for @bytes without waiting. The caller has zeroed @grant and set its
 * @contest, and calls pp_grant_end() whatever the result. This function and
 * pp_grant_check() return 0, or -ENOMEM with the limit that is in the way in
 * @shortage, or another negative errno.
 */
int pp_grant_begin(struct pp_grant *grant, const struct pp_origin *origin,
		   uint64_t bytes, struct pinpool_shortage *shortage);

/*
 * Called just before each system call that allocates pages. @bytes are what is
 * left of the calling thread's chunk.
 */
int pp_grant_check(struct pp_grant *grant, uint64_t bytes,
		   struct pinpool_shortage *shortage);

/* Says that a chunk of @bytes now shows in the system's own figures. */
void pp_grant_spend(struct pp_grant *grant, uint64_t bytes);

void pp_grant_end(struct pp_grant *grant);

#endif /* PP_MEMFD_GRANT_H */
