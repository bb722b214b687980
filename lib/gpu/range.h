/* SPDX-License-Identifier: MIT */
/*
 * Checking, registering and copying ranges of buffers. Offsets are relative to
 * the buffer. These functions take pool->lock themselves.
 */
#ifndef PP_GPU_RANGE_H
#define PP_GPU_RANGE_H

#include "cuda/driver.h"
#include "handle/buffer.h"

/*
 * Checks that this process holds @buf, that the range is inside it and, if
 * @write is set, that it is writable. @verb is for the error message.
 */
int pp_range_check(const struct pinpool_buf *buf, size_t offset, size_t len,
		   bool write, const char *verb);

/*
 * Like pinpool_register(), for options that are already checked. The range must
 * be mapped, but may extend past the end of @buf.
 */
int pp_range_register(struct pinpool_buf *buf, uint64_t offset, uint64_t len,
		      const struct pinpool_opts *opts);

/*
 * Shortens the registration that crosses @offset, if one does, to end there. It
 * unregisters that chunk, which waits for the GPU, and registers the front part
 * again. On failure it tries to restore the whole chunk. buf->pool->cuda must
 * not be NULL.
 */
int pp_range_cut(struct pinpool_buf *buf, uint64_t offset);

/*
 * Unregisters every chunk from @offset to the end of the pool, whichever buffer
 * owns it. A chunk that crosses @offset is unregistered whole, so call
 * pp_range_cut() first to keep its front. buf->pool->cuda must not be NULL.
 */
void pp_range_drop(struct pinpool_buf *buf, uint64_t offset);

/*
 * Stops PINPOOL_CUDA from registering the whole pool, so that a growable buffer
 * can register each of its pieces separately.
 */
int pp_cuda_only_by_hand(struct pinpool *pool);

/*
 * Queues a copy of a range that the caller has checked, to or from the GPU
 * address @device. Returns 0, a negative errno, or PINPOOL_STAGED if some of
 * the range was not registered, so that the driver copies that part through its
 * own buffers.
 */
int pp_range_copy(struct pinpool_buf *buf, size_t offset, size_t len,
		  uint64_t device, const struct pp_stream *stream,
		  bool to_device);

/*
 * Returns -EINVAL if @len is nonzero and @device is 0, or if the range wraps.
 */
int pp_device_check(uint64_t device, size_t len);

/*
 * Returns the pool's cuda_device option, which is the GPU to use for a default
 * stream when no context is current.
 */
unsigned int pp_default_device(struct pinpool *pool);

#endif /* PP_GPU_RANGE_H */
