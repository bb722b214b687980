/* SPDX-License-Identifier: MIT */
/*
 * Reading a cached file into a new pool while that is being made. The kernel
 * zeroes each new page, which brings it into the CPU's cache. Reading into it at
 * once saves a second pass over memory.
 */
#ifndef PP_FILE_PREFILL_H
#define PP_FILE_PREFILL_H

#include "backend/backend.h"
#include "file/slice.h"

struct pp_prefill {
	struct pp_filler filler; /* must be first: the callback casts it back */
	struct pp_slice slice;
	atomic_bool failed;
};

/*
 * Returns a filler that puts the first @len bytes of @fd at the start of a pool,
 * or NULL if the file is better read afterwards. Sets no error message that
 * matters: the caller reads the file in the usual way unless filler->done has
 * reached @len, and that read reports any error.
 */
struct pp_filler *pp_prefill_open(struct pp_prefill *prefill, int fd,
				  uint64_t len,
				  const struct pinpool_read_opts *opts);

/* Only for a @prefill that gave a filler. Preserves errno. */
void pp_prefill_close(struct pp_prefill *prefill);

#endif /* PP_FILE_PREFILL_H */
