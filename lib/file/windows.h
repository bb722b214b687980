/* SPDX-License-Identifier: MIT */
/* Sharing out a slice of a file among threads, a window at a time. */
#ifndef PP_FILE_WINDOWS_H
#define PP_FILE_WINDOWS_H

#include "cuda/driver.h"
#include "file/slice.h"

struct pp_windows {
	struct pp_slice *slice;
	uint64_t max_size; /* of a window: whole pages, or 0 for any */
	unsigned int max_threads; /* or 0 */
	const struct pp_stream *stream; /* that @handle uses, or NULL */

	/*
	 * Deals with @len bytes at @offset of the slice, on any thread. Windows
	 * end on page boundaries of the file. Returns an error or PINPOOL_STAGED,
	 * which become the result, or 0.
	 */
	int (*handle)(void *arg, uint64_t offset, size_t len);
	void *arg;
};

/* Also reports the progress. Stops at the first failure. */
int pp_windows_run(const struct pp_windows *windows);

#endif /* PP_FILE_WINDOWS_H */
