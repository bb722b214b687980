/* SPDX-License-Identifier: MIT */
/* Checking a caller's struct pinpool_opts. */
#ifndef PP_HANDLE_OPTIONS_H
#define PP_HANDLE_OPTIONS_H

#include <pinpool/pool.h>

/*
 * Copies the caller's options @from, which may be NULL, into @opts. Checks
 * every field, and refuses flags outside @allowed. @call is the name of the
 * public function, for error messages.
 */
int pp_opts_load(struct pinpool_opts *opts, const struct pinpool_opts *from,
		 unsigned int allowed, const char *call);

/* Fills each cuda_* field that is 0 in @opts from the pool's options, @pool. */
void pp_opts_inherit_cuda(struct pinpool_opts *opts,
			  const struct pinpool_opts *pool);

#endif /* PP_HANDLE_OPTIONS_H */
