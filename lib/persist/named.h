/* SPDX-License-Identifier: MIT */
/* Pools behind name files, for named pools and shared copies alike. */
#ifndef PP_NAMED_H
#define PP_NAMED_H

#include "handle/pool.h"
#include "name/name.h"

/* named.c */

struct pp_opener {
	struct pp_name name; /* located, and not acquired */
	struct pinpool_opts opts; /* loaded */
	unsigned int trust; /* 0, PP_NAME_MINE or PP_NAME_ANYONES */

	/*
	 * Both are called with the name locked. The first returns 0 to have the
	 * pool in @name.record removed and made afresh, or 1; it may be NULL.
	 * The second makes and fills a pool, and may add to the record.
	 */
	int (*is_current)(struct pp_opener *opener);
	struct pinpool *(*make)(struct pp_opener *opener);
};

/* Create-or-join, as CREATE, EXCLUSIVE and PERSISTENT in the options say. */
struct pinpool *pp_open_named(struct pp_opener *opener);

/* Refuses a PERSISTENT or an idle time that cannot be honoured. */
int pp_check_keep(const struct pinpool_opts *opts);

/* The end of @text, as much as a pool's title has room for. */
const char *pp_title(const char *text);

/* The back end that a new pool would be on, or a negative errno. */
int pp_backend_for(const struct pinpool_opts *opts);

/* remove.c */

/* Whether @err, from joining with @ticket, says that its pool is gone. */
bool pp_is_stale(const struct pp_ticket *ticket, int err);

/* Copies and checks a caller's, which may be NULL, and zeroes the results. */
int pp_removal_load(struct pinpool_removal *removal,
		    const struct pinpool_removal *from, const char *call);

/* Removes the pool of a locked name and then the name. Adds to @removal. */
int pp_remove_locked(struct pp_name *name, struct pinpool_removal *removal);

/* True only if the pool of an acquired name is known to be gone. */
bool pp_name_is_stale(const struct pp_name *name);

#endif /* PP_NAMED_H */
