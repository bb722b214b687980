/* SPDX-License-Identifier: MIT */
/*
 * Ranges of buffers: checking, registering and copying them. Offsets are the
 * buffer's, and each call takes the pool's lock itself.
 */
#ifndef PP_GPU_RANGE_H
#define PP_GPU_RANGE_H

#include "cuda/driver.h"
#include "handle/buffer.h"

/* That @buf is held, has the range and, with @write, is writable. */
int pp_range_check(const struct pinpool_buf *buf, size_t offset, size_t len,
		   bool write, const char *verb);

/* pinpool_register() with loaded options, for any range that is mapped. */
int pp_range_register(struct pinpool_buf *buf, uint64_t offset, uint64_t len,
		      const struct pinpool_opts *opts);

/* Shortens the registration that crosses @offset, if one does, to end there. */
int pp_range_cut(struct pinpool_buf *buf, uint64_t offset);

/* Unregisters whatever the pool has from @offset on. */
void pp_range_drop(struct pinpool_buf *buf, uint64_t offset);

/* Keeps PINPOOL_CUDA from registering the pool whole, across its pieces. */
int pp_cuda_only_by_hand(struct pinpool *pool);

/* For a range that is checked. Returns 0 or PINPOOL_STAGED. */
int pp_range_copy(struct pinpool_buf *buf, size_t offset, size_t len,
		  uint64_t device, const struct pp_stream *stream,
		  bool to_device);

/* EINVAL unless @len bytes could lie at that device pointer. */
int pp_device_check(uint64_t device, size_t len);

/* The GPU of a default stream, for a thread that has no current one. */
unsigned int pp_default_device(struct pinpool *pool);

#endif /* PP_GPU_RANGE_H */
