/* SPDX-License-Identifier: MIT */
/* Growable buffers, whose length changes while their address stays the same. */
#ifndef PINPOOL_GROWABLE_H
#define PINPOOL_GROWABLE_H

#include <pinpool/buffer.h>

/**
 * pinpool_alloc_growable() - make a buffer that can grow without moving
 * @max_size: The greatest length that the buffer may reach, in bytes. It costs
 *     only address space.
 * @prewarm: How many bytes past the buffer's end a background thread keeps
 *     committed, from the first pinpool_extend() on. It may be 0.
 * @opts: A &struct pinpool_opts that gives no size or max_size, or NULL for the
 *     defaults.
 *
 * The buffer starts empty, in a pool of its own. It is a stack of pieces:
 * pinpool_extend() adds one, pinpool_replace_last() resizes the last one, and
 * pinpool_truncate() removes them. Only the handle that this call returns can
 * do that. In all other ways it is an ordinary buffer.
 *
 * The flags in @opts are as for pinpool_alloc_big(). With PINPOOL_CUDA, each
 * piece is registered when it is added.
 *
 * Context: Commits no memory, but blocks while CUDA starts if a flag needs it.
 * A forked child may make its own growable buffers, but cannot resize its
 * parent's.
 * Return: A handle that the caller releases with pinpool_release(), or NULL
 * with errno set.
 * Errors: Those of pinpool_create(). Also:
 * * %EINVAL - @max_size is 0, or @opts gives a size.
 */
PINPOOL_API struct pinpool_buf *pinpool_alloc_growable(
	size_t max_size, size_t prewarm, const struct pinpool_opts *opts);

/**
 * pinpool_extend() - add a piece to the end of a growable buffer
 * @buf: The handle from pinpool_alloc_growable().
 * @len: The length of the piece in bytes, which may be 0.
 * @flags: Any of the flags below, or 0.
 *
 * The piece starts exactly where the buffer ended, with no padding for
 * alignment. Earlier pieces do not move.
 *
 * The flags are:
 * * %PINPOOL_CUDA - Register the piece with CUDA, separately from the others.
 * * %PINPOOL_ZERO - Fill the piece with zeros. Otherwise it may contain bytes
 *   from a piece that was removed.
 *
 * Context: Blocks while memory that was not prewarmed is committed, while the
 * piece is registered, and until an earlier truncation has finished. A forked
 * child cannot resize its parent's buffer.
 * Return: The address of the piece, which is part of @buf and is not freed
 * separately, or NULL with errno set.
 * Errors: Those of pinpool_grow() and, if the piece is to be registered, those
 * of pinpool_register(). Also:
 * * %EFBIG - The buffer would be longer than its maximum.
 * * %EINVAL - @buf is not a handle from pinpool_alloc_growable(), or a flag is
 *   not accepted.
 * * %EPERM - The caller is a forked child of the process that made the buffer.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API void *pinpool_extend(struct pinpool_buf *buf, size_t len,
				 unsigned int flags);

/**
 * pinpool_replace_last() - change the length of a growable buffer's last piece
 * @buf: The handle from pinpool_alloc_growable().
 * @len: The new length of the piece in bytes, which may be 0.
 * @flags: Any of the flags below, or 0.
 *
 * The piece keeps its address and, up to the new length, its contents. Its
 * registration with CUDA is dropped, so the GPU must have finished with it. If
 * the buffer has no piece yet, this call adds one.
 *
 * The flags are:
 * * %PINPOOL_CUDA - Register the resized piece with CUDA. This is implied if
 *   the buffer was made with that flag.
 * * %PINPOOL_ZERO - Fill the bytes that the piece gains with zeros.
 *
 * Context: Blocks where pinpool_extend() would and, if the piece was
 * registered, until the GPU is idle. A forked child cannot resize its parent's
 * buffer.
 * Return: The address of the piece, or NULL with errno set.
 * Errors: Those of pinpool_extend(). Also:
 * * %EBUSY - The piece would get shorter, and another handle, a ticket or a
 *   label refers to the buffer.
 */
PINPOOL_API void *pinpool_replace_last(struct pinpool_buf *buf, size_t len,
				       unsigned int flags);

/**
 * pinpool_truncate() - shorten a growable buffer
 * @buf: The handle from pinpool_alloc_growable().
 * @size: The new length in bytes, which may fall inside a piece.
 *
 * The memory past @size, including what was prewarmed, is unregistered and
 * returned to the system in the background. pinpool_settle() waits for that.
 * The GPU must have finished with every piece that loses bytes.
 *
 * Context: Blocks until an earlier truncation has finished. If @size falls
 * inside a registered piece, it also waits until the GPU is idle, and registers
 * the rest of that piece again. A forked child cannot resize its parent's
 * buffer.
 * Return: 0, or a negative errno.
 * Errors: If a registered piece is cut in two, those of pinpool_register().
 * Also:
 * * %EBUSY - Another handle, a ticket or a label refers to the buffer.
 * * %ERANGE - @size is more than the buffer's length.
 * * %EINVAL - @buf is not a handle from pinpool_alloc_growable().
 * * %EPERM - The caller is a forked child of the process that made the buffer.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API int pinpool_truncate(struct pinpool_buf *buf, size_t size);

/**
 * pinpool_settle() - wait for a growable buffer's background work
 * @buf: The handle from pinpool_alloc_growable().
 *
 * Waits until prewarming has finished and truncated memory has been returned.
 * If any of that work has failed since the last call, this call reports the
 * latest failure, once. The buffer stays usable.
 *
 * Context: Blocks until the work is done. A forked child cannot use it on its
 * parent's buffer.
 * Return: 0, or a negative errno.
 * Errors: If prewarming failed, those of pinpool_grow(). Also:
 * * %EBUSY - Truncated memory could not be returned, because the buffer's pool
 *   has another member.
 * * %EINVAL - @buf is not a handle from pinpool_alloc_growable().
 * * %EPERM - The caller is a forked child of the process that made the buffer.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API int pinpool_settle(struct pinpool_buf *buf);

#endif /* PINPOOL_GROWABLE_H */
