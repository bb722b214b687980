/* SPDX-License-Identifier: MIT */
/* Sharing out a slice of a file among threads, a window at a time. */
#ifndef PP_FILE_WINDOWS_H
#define PP_FILE_WINDOWS_H

#include "cuda/driver.h"
#include "file/slice.h"

struct pp_windows {
	struct pp_slice *slice;
	uint64_t max_size; /* a window's limit, in whole pages; 0 for none */
	unsigned int max_threads; /* 0 for no limit */
	/* the stream that @handle uses, or NULL */
	const struct pp_stream *stream;

	/*
	 * Processes the window of @len bytes at @offset in the slice. It may
	 * run on any thread. Windows meet on page boundaries of the file.
	 * Returns 0, PINPOOL_STAGED or a negative errno.
	 */
	int (*handle)(void *arg, uint64_t offset, size_t len);
	void *arg;
};

/*
 * Calls @handle for every window, and reports progress. Stops at the first
 * error and returns it. Otherwise returns PINPOOL_STAGED if any window did, or
 * 0.
 */
int pp_windows_run(const struct pp_windows *windows);

#endif /* PP_FILE_WINDOWS_H */
