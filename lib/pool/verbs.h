/* SPDX-License-Identifier: MIT */
/* Internal forms of public calls, for the layers above. */
#ifndef PP_POOL_VERBS_H
#define PP_POOL_VERBS_H

#include "handle/buffer.h"

/*
 * Like pinpool_create(), for options that pp_opts_load() has already checked.
 * It ignores flags that it does not know.
 */
struct pinpool *pp_pool_create(const struct pinpool_opts *opts);

/* The same, and @filler may get the pool's first pages. It can be NULL. */
struct pinpool *pp_pool_create_filled(const struct pinpool_opts *opts,
				      struct pp_filler *filler);

/* Like pinpool_lookup(), with @flags as for pp_buf_new(). */
struct pinpool_buf *pp_lookup(struct pinpool *pool, const char *label,
			      unsigned int flags);

#endif /* PP_POOL_VERBS_H */
