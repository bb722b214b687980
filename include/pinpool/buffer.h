/* SPDX-License-Identifier: MIT */
/* Buffers: reference-counted ranges of a pool. */
#ifndef PINPOOL_BUFFER_H
#define PINPOOL_BUFFER_H

#include <pinpool/pool.h>

/**
 * pinpool_alloc() - allocate a buffer from a pool
 * @pool: The pool.
 * @len: The length in bytes, which may be 0.
 *
 * The buffer is aligned to 64 bytes. Memory that is used for the first time is
 * zero, but reused memory keeps its old contents. To have it zeroed, or to wait
 * for room, use pinpool_alloc_many().
 *
 * If no free range is large enough, the pool grows, up to its max_size. The
 * buffer keeps the pool mapped, so it stays valid after pinpool_close().
 *
 * Context: Blocks only while the pool grows, or while memory that another
 * member added is mapped. A forked child may use a pool handle that it
 * inherited.
 * Return: A handle that the caller releases with pinpool_release(), or NULL
 * with errno set.
 * Errors: If the pool has to grow, those of pinpool_grow(). Also:
 * * %ENOSPC - No free range is large enough, and the pool cannot grow by
 *   enough. pinpool_last_error() names the processes that hold its memory.
 * * %EFBIG - @len is above the pool's max_size.
 * * %ENOBUFS - The pool has as many buffers as it may.
 * * %EROFS - This process joined the pool read-only, or the pool is a
 *   write-protected copy from pinpool_load().
 * * %EINVAL - @pool is NULL.
 */
PINPOOL_API struct pinpool_buf *pinpool_alloc(struct pinpool *pool, size_t len);

/**
 * pinpool_alloc_many() - allocate buffers, with alignment and a timeout
 * @pool: The pool.
 * @lens: The length of each buffer in bytes.
 * @count: How many buffers to allocate, at most 1048576.
 * @align: The alignment of each buffer: a power of two up to 1 GiB, or 0.
 *     Buffers are always aligned to at least 64 bytes.
 * @flags: Any of the flags below, or 0.
 * @timeout_ms: How long to wait for room, or for another process that is in the
 *     way. PINPOOL_FOREVER waits without limit. 0 does not wait for room, and
 *     gives up on a process that has not run for half a second.
 * @bufs: An array that receives @count handles.
 *
 * Allocates all of the buffers or none of them. The pool grows if it can.
 * Otherwise the call waits for buffers to be released, unless the request could
 * not fit even in the empty pool.
 *
 * A call that waits for several buffers holds none of them meanwhile, so two
 * such calls cannot deadlock.
 *
 * Waiters sleep, and are woken oldest first. If later calls keep taking the room
 * that a waiter needs, those with a timeout are held back for it for a while.
 * That never makes them fail, and a call whose timeout is 0 is not held back.
 *
 * The flags are:
 * * %PINPOOL_ZERO - Fill the buffers with zeros.
 * * %PINPOOL_INHERIT - Children that this process forks hold the buffers too.
 *
 * Context: Waits up to @timeout_ms. A growth that the call itself makes is not
 * a wait, and runs to its end. A forked child may use a pool handle that it
 * inherited.
 * Return: 0, or a negative errno. On success the caller owns each handle in
 * @bufs, and releases it with pinpool_release() or pinpool_release_many().
 * Errors: Those of pinpool_alloc(), where EFBIG refers to the sum of the
 * lengths. Also:
 * * %ETIMEDOUT - There was still no room when the timeout passed, or another
 *   process was in the way. pinpool_last_error() names it.
 * * %EINTR - A signal handler without SA_RESTART interrupted the wait.
 * * %EINVAL - An array is NULL, a flag is not accepted, @align is invalid, or
 *   the pool is mapped at an address that is not a multiple of @align.
 * * %E2BIG - @count is too large.
 */
PINPOOL_API int pinpool_alloc_many(struct pinpool *pool, const size_t *lens,
				   size_t count, size_t align,
				   unsigned int flags, int timeout_ms,
				   struct pinpool_buf **bufs);

/**
 * pinpool_alloc_big() - allocate one buffer in a pool of its own
 * @len: The length in bytes, which may be 0.
 * @opts: A &struct pinpool_opts with @size and @max_size left 0, or NULL for
 *     the defaults.
 *
 * Makes a pool of just the right size, and returns the one buffer that fills
 * it. The buffer is zeroed and starts on a page boundary. There is no pool to
 * close: the memory is freed when every process has released the buffer and
 * left its pool.
 *
 * Each pool costs a descriptor. So once the process has 128 pools, a buffer of
 * up to 1 MiB gets its pages from a pool that it shares with other such buffers,
 * and forked children hold it. Its ticket then opens all of that pool. To prevent
 * that, give the buffer a title.
 *
 * The flags in @opts may include those of pinpool_create(), and:
 * * %PINPOOL_INHERIT - Children that this process forks hold the buffer too.
 *
 * Context: Blocks while the memory is committed. A forked child may call it.
 * Return: A handle that the caller releases with pinpool_release(), or NULL
 * with errno set.
 * Errors: Those of pinpool_create(). Also:
 * * %EINVAL - @opts gives a size or a max_size.
 */
PINPOOL_API struct pinpool_buf *pinpool_alloc_big(
	size_t len, const struct pinpool_opts *opts);

/**
 * pinpool_hold() - take another reference on a buffer
 * @pool: The pool that the buffer lies in.
 * @id: The buffer's id, from pinpool_id() in any member.
 * @flags: 0, or PINPOOL_INHERIT to let forked children hold the buffer too.
 *
 * The buffer must still be live, which means that some handle, unclaimed ticket
 * or label refers to it. The new handle is independent of any others.
 *
 * Context: Does not wait for other processes, but may first have to map and
 * register memory that another member has added to the pool. A forked child may
 * use a pool handle that it inherited.
 * Return: A handle that the caller releases with pinpool_release(), or NULL
 * with errno set.
 * Errors: If the pool is registered with CUDA and has grown, those of
 * pinpool_register_pool(). Also:
 * * %ESTALE - The pool has no live buffer with that id.
 * * %ENOBUFS - The pool cannot record another reference.
 * * %EINVAL - @pool is NULL, or a flag is not accepted.
 */
PINPOOL_API struct pinpool_buf *pinpool_hold(struct pinpool *pool, uint64_t id,
					     unsigned int flags);

/**
 * pinpool_release() - drop a reference on a buffer
 * @buf: The handle, which is freed. NULL is a no-op.
 *
 * When its last reference has gone, the buffer's memory returns to the pool and
 * can be allocated again at once. Do not use pointers into it after this call,
 * and let GPU copies finish first, or use pinpool_release_after().
 *
 * Releasing this process's last handle of a buffer also undoes
 * pinpool_register() on it.
 *
 * On the memfd back end, a stopped process may hold the pool's mutex. The call
 * then returns at once, and takes effect when that process runs or dies.
 *
 * Context: Blocks only if it has to stop a growable buffer's background work,
 * unmap the pool, or unregister memory, which waits until the GPU is idle. A
 * forked child may release any handle that it inherited, which does not affect
 * its parent.
 */
PINPOOL_API void pinpool_release(struct pinpool_buf *buf);

/**
 * pinpool_release_many() - drop references on several buffers
 * @bufs: The handles, which are freed. NULL entries are skipped. The array
 *     itself stays the caller's.
 * @count: How many entries the array has.
 *
 * Has the effect of pinpool_release() on each entry, but neighbouring entries
 * from one pool share a system call. The buffers may belong to different pools.
 * A handle must not appear twice.
 *
 * Context: Blocks only where pinpool_release() would. A forked child may
 * release any handle that it inherited.
 */
PINPOOL_API void pinpool_release_many(struct pinpool_buf *const *bufs,
				      size_t count);

/**
 * pinpool_data() - get the address of a buffer
 * @buf: The buffer.
 *
 * Context: Does not block. A forked child may use @buf only if it is marked
 * PINPOOL_INHERIT.
 * Return: The address of the first byte, which is valid until @buf is released
 * or sent, or NULL with errno set. An empty buffer has an address too.
 * Errors:
 * * %EINVAL - @buf is NULL.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API void *pinpool_data(const struct pinpool_buf *buf);

/**
 * pinpool_size() - get the length of a buffer
 * @buf: The buffer, or NULL.
 *
 * This is the length that was asked for. For a growable buffer, the handle from
 * pinpool_alloc_growable() gives the current length, and any other handle gives
 * the length at the time that it was made.
 *
 * Context: Does not block. A forked child may pass any handle that it
 * inherited.
 * Return: The length in bytes, or 0 if @buf is NULL.
 */
PINPOOL_API size_t pinpool_size(const struct pinpool_buf *buf);

/**
 * pinpool_mapped_size() - get the length that is set aside for a buffer
 * @buf: The buffer, or NULL.
 *
 * This is pinpool_size() rounded up to 64 bytes. It is rounded up to whole
 * pages instead if the handle came from pinpool_alloc_big(),
 * pinpool_alloc_growable() or pinpool_load(), directly or through a ticket.
 *
 * Context: Does not block. A forked child may pass any handle that it
 * inherited.
 * Return: The length in bytes, or 0 if @buf is NULL.
 */
PINPOOL_API size_t pinpool_mapped_size(const struct pinpool_buf *buf);

/**
 * pinpool_id() - get the id of a buffer
 * @buf: The buffer, or NULL.
 *
 * The id is the same in every member, and the pool never uses it again for
 * another buffer. Any member can pass it to pinpool_hold().
 *
 * Context: Does not block. A forked child may pass any handle that it
 * inherited.
 * Return: The id, which is never 0, or 0 if @buf is NULL.
 */
PINPOOL_API uint64_t pinpool_id(const struct pinpool_buf *buf);

/**
 * pinpool_flags() - find out whether a buffer is read-only or registered
 * @buf: The buffer, or NULL.
 *
 * The result may include:
 * * %PINPOOL_READ_ONLY - The caller must not write to the buffer.
 * * %PINPOOL_INHERIT - Children that this process forks hold the buffer too.
 * * %PINPOOL_PRIVATE - pinpool_load() could not share its copy of the file, and
 *   made one for the caller alone.
 * * %PINPOOL_CUDA - The library has registered all of the buffer with CUDA in
 *   this process, and the driver has not forced it to split the registration
 *   inside the buffer. See pinpool_cuts().
 *
 * Context: Blocks only while another thread maps or registers the pool. A
 * forked child may pass any handle that it inherited, and inherits no
 * registration.
 * Return: The flags that apply, or 0 if @buf is NULL.
 */
PINPOOL_API unsigned int pinpool_flags(const struct pinpool_buf *buf);

/**
 * pinpool_pool_of() - get a handle of a buffer's pool
 * @buf: The buffer.
 *
 * Use it to reach the pool of a buffer that came from pinpool_claim() or
 * pinpool_alloc_big(). The pool handle stays valid after @buf is released.
 *
 * Context: Does not block. A forked child may pass any handle that it
 * inherited.
 * Return: A handle that the caller closes with pinpool_close(), or NULL with
 * errno set.
 * Errors:
 * * %EINVAL - @buf is NULL.
 */
PINPOOL_API struct pinpool *pinpool_pool_of(const struct pinpool_buf *buf);

/**
 * pinpool_translate() - convert the sender's pointer into one for this process
 * @buf: A buffer from pinpool_claim().
 * @address: An address inside the buffer, as the process that made the ticket
 *     sees it.
 *
 * Each process maps a pool at its own address, so a pointer that the sender
 * stored in the buffer, or passed beside the ticket, is not valid in the
 * receiver. This call returns the receiver's pointer to the same byte. For a
 * handle that did not come from a ticket, the address is returned unchanged.
 *
 * Context: Does not block. A forked child may use @buf only if it is marked
 * PINPOOL_INHERIT.
 * Return: A pointer that is valid until @buf is released or sent, or NULL with
 * errno set.
 * Errors:
 * * %ERANGE - @address lies outside the buffer.
 * * %EINVAL - @buf is NULL.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API void *pinpool_translate(const struct pinpool_buf *buf,
				    uint64_t address);

#endif /* PINPOOL_BUFFER_H */
