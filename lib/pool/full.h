/* SPDX-License-Identifier: MIT */
/* A full pool: whether waiting can help, and the sentence that says why. */
#ifndef PP_POOL_FULL_H
#define PP_POOL_FULL_H

#include "handle/pool.h"

struct pp_request {
	const size_t *lens;
	size_t count;
	size_t align;
};

/* Whether releasing buffers could ever make room for all of @request. */
bool pp_could_fit(struct pinpool *pool, const struct pp_request *request);

/* Says why there is no room, and who holds it. */
int pp_fail_full(struct pinpool *pool, const struct pp_request *request,
		 int err);

#endif /* PP_POOL_FULL_H */
