/* SPDX-License-Identifier: MIT */
/* What the library asks about a pool's room, beside what its back end checks. */
#ifndef PP_POOL_HEADROOM_H
#define PP_POOL_HEADROOM_H

#include "handle/pool.h"

/*
 * Called before a growth by @bytes, once the pool's NUMA policy is set. A @spare
 * growth must fit twice. Returns as pp_room_check() does.
 */
int pp_headroom_check(const struct pinpool *pool, uint64_t bytes, bool spare,
		      struct pinpool_shortage *shortage);

/*
 * Fails with "cannot <what>", and the limit that refused a growth by @bytes. It
 * points to reserved huge pages if the growth would fit in those.
 */
int pp_fail_headroom(const struct pinpool *pool, uint64_t bytes, int err,
		     const struct pinpool_shortage *shortage, const char *what);

/*
 * Returns the smallest size of reserved pages of which the caller can have
 * @enough bytes, or else the size that offers most, or 0 if none offers any.
 * @room gets those bytes. @sizes is a mask, and @node the required one or -1.
 */
uint64_t pp_best_hugetlb(uint64_t sizes, int node, uint64_t enough,
			 uint64_t *room);

/*
 * Waits until the module has freed the pools that were closed, and returns
 * true. Returns false on memfd, where closing frees a pool at once.
 */
bool pp_await_frees(struct pp_conn *conn);

#endif /* PP_POOL_HEADROOM_H */
