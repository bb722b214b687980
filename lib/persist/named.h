/* SPDX-License-Identifier: MIT */
/* Pools that are found through name files: named pools and shared copies. */
#ifndef PP_NAMED_H
#define PP_NAMED_H

#include "handle/pool.h"
#include "name/name.h"

/* named.c */

struct pp_opener {
	struct pp_name name; /* located by the caller, but not yet acquired */
	struct pinpool_opts opts; /* checked by pp_opts_load() */
	unsigned int trust; /* 0, PP_NAME_MINE or PP_NAME_ANYONES */

	/*
	 * Both callbacks run with the name locked.
	 *
	 * @is_current is optional. It returns 1 to join the pool in
	 * @name.record, 0 to remove that pool and make a new one, or a negative
	 * errno.
	 *
	 * @make creates and fills a pool, and may add to @name.record.
	 */
	int (*is_current)(struct pp_opener *opener);
	struct pinpool *(*make)(struct pp_opener *opener);

	/*
	 * This is optional, and runs unlocked. It may refuse an existing pool
	 * that has been joined, before the pool is changed in any way.
	 */
	int (*check)(struct pp_opener *opener, struct pinpool *pool);
};

/*
 * Sets up @opener, except for its callbacks, from the arguments of the public
 * function @call. That takes the flags of pinpool_open(), and @more_flags.
 */
int pp_opener_init(struct pp_opener *opener, const char *name,
		   const struct pinpool_opts *from, unsigned int more_flags,
		   const char *call);

/*
 * Creates or joins the named pool, according to PINPOOL_CREATE,
 * PINPOOL_EXCLUSIVE and PINPOOL_PERSISTENT in @opener->opts.
 */
struct pinpool *pp_open_named(struct pp_opener *opener);

/* Refuses an idle_limit_ms or PINPOOL_EVICTABLE without PINPOOL_PERSISTENT. */
int pp_check_keep(const struct pinpool_opts *opts);

/* Returns the longest tail of @text that fits in a pool's title. */
const char *pp_title(const char *text);

/* evict.c */

/*
 * Evicts the caller's longest idle evictable pools, after @shortage has refused
 * @size bytes. Returns whether it evicted any, which it does only if they could
 * make up what is missing. It preserves errno and the error message.
 */
bool pp_evict_for(uint64_t size, const struct pinpool_shortage *shortage);

/* Like pp_pool_create_filled(), but evicts pools if the new one does not fit. */
struct pinpool *pp_create_evicting(const struct pinpool_opts *opts,
				   struct pp_filler *filler);

/* remove.c */

/*
 * Returns whether @err, from joining with @ticket, means that the pool is gone.
 */
bool pp_is_stale(const struct pp_ticket *ticket, int err);

/*
 * Copies the caller's struct @from, which may be NULL, into @removal. Checks
 * its inputs, and zeroes its results.
 */
int pp_removal_load(struct pinpool_removal *removal,
		    const struct pinpool_removal *from, const char *call);

/*
 * Removes the pool behind @name, which must be locked, and then the name file.
 * Adds the results to @removal, which may be NULL.
 */
int pp_remove_locked(struct pp_name *name, struct pinpool_removal *removal);

/*
 * Returns true only if the pool behind the acquired @name is known to be gone.
 */
bool pp_name_is_stale(const struct pp_name *name);

/*
 * Returns whether the id in @name is that of another user's or container's pool.
 * pp_name_is_stale() would have to join such a pool, and so reset its idle timer.
 */
bool pp_name_is_foreign(const struct pp_name *name);

#endif /* PP_NAMED_H */
