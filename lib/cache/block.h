/* SPDX-License-Identifier: MIT */
/* The handles of blocks. */
#ifndef PP_CACHE_BLOCK_H
#define PP_CACHE_BLOCK_H

#include "cache/keys.h"

/*
 * Makes a handle with @flags for each entry of @batch whose result is 0, and
 * stores NULL for the others. Returns how many it has made. On failure it drops
 * all of the batch's references, and leaves only NULL in @blocks.
 */
int pp_blocks_wrap(struct pp_keys *batch, unsigned int flags,
		   struct pinpool_buf **blocks);

#endif /* PP_CACHE_BLOCK_H */
