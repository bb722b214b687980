/* SPDX-License-Identifier: MIT */
/* Growable buffers: a stack of pieces at an address that never moves. */
#ifndef PINPOOL_GROWABLE_H
#define PINPOOL_GROWABLE_H

#include <pinpool/buffer.h>

/*
 * An empty buffer in a pool of its own, which costs nothing until it is
 * extended. From then on @prewarm bytes past its end are committed in the
 * background. It is released like any other buffer.
 *
 * @opts is as for pinpool_alloc_big(); with CUDA every piece is registered.
 * Only this handle can resize it, and only in the process that made it.
 */
PINPOOL_API struct pinpool_buf *pinpool_alloc_growable(
	size_t max_size, size_t prewarm, const struct pinpool_opts *opts);

/*
 * Adds a piece of @len bytes right at the end, and returns its address. EFBIG
 * past the maximum. Flags: CUDA, ZERO.
 */
PINPOOL_API void *pinpool_extend(struct pinpool_buf *buf, size_t len,
				 unsigned int flags);

/*
 * Gives the last piece another length, in place, and returns its address. It
 * keeps its bytes, and the GPU must have finished with it. With no piece yet it
 * extends. Flags: CUDA; ZERO for the bytes that it gains.
 */
PINPOOL_API void *pinpool_replace_last(struct pinpool_buf *buf, size_t len,
				       unsigned int flags);

/*
 * Cuts the buffer to @size bytes. The rest, with what was prewarmed, is
 * unregistered and given back in the background. The GPU must have finished
 * with each piece that loses bytes. EBUSY while anything else holds the buffer.
 */
PINPOOL_API int pinpool_truncate(struct pinpool_buf *buf, size_t size);

/* Waits for the background work, and returns its failure if it had one. */
PINPOOL_API int pinpool_settle(struct pinpool_buf *buf);

#endif /* PINPOOL_GROWABLE_H */
