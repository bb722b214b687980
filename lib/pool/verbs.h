/* SPDX-License-Identifier: MIT */
/* The verbs that the layers above use in place of their public forms. */
#ifndef PP_POOL_VERBS_H
#define PP_POOL_VERBS_H

#include "handle/buffer.h"

/* Takes options that pp_opts_load() has checked, and ignores unknown flags. */
struct pinpool *pp_pool_create(const struct pinpool_opts *opts);

/* pinpool_lookup(), with @flags as for pp_buf_new(). */
struct pinpool_buf *pp_lookup(struct pinpool *pool, const char *label,
			      unsigned int flags);

#endif /* PP_POOL_VERBS_H */
