/* SPDX-License-Identifier: MIT */
/*
 * A full pool: deciding whether waiting can help, and explaining the failure.
 */
#ifndef PP_POOL_FULL_H
#define PP_POOL_FULL_H

#include "handle/pool.h"

struct pp_request {
	const size_t *lens;
	size_t count;
	size_t align;
};

/*
 * Returns whether releasing buffers could ever make room for all of @request.
 * With @can_grow, a flexible pool counts with its max_size.
 */
bool pp_could_fit(struct pinpool *pool, const struct pp_request *request,
		  bool can_grow);

/*
 * Writes "; held by" and the largest holders of the pool @rec to @out, which has
 * PP_HOLDERS_SIZE bytes, or nothing if there are none. Returns @out.
 */
#define PP_HOLDERS_SIZE (PP_ERROR_SIZE / 2)
const char *pp_name_holders(struct pinpool *pool,
			    const struct pinpool_pool_rec *rec, char *out);

/*
 * Sets an error message that says why there is no room, and who holds the
 * memory. Returns @err.
 */
int pp_fail_full(struct pinpool *pool, const struct pp_request *request,
		 int err);

#endif /* PP_POOL_FULL_H */
