/* SPDX-License-Identifier: MIT */
/* What storing a block has in common with reserving one. */
#ifndef PP_CACHE_PUT_H
#define PP_CACHE_PUT_H

#include "cache/keys.h"

/*
 * Returns 0 if @entry was reserved, or if its key is present or is another
 * writer's. Otherwise it sets the message, and returns the entry's error.
 */
int pp_reserve_error(struct pinpool *cache,
		     const struct pinpool_keys_entry *entry);

#endif /* PP_CACHE_PUT_H */
