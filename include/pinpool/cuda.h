/* SPDX-License-Identifier: MIT */
/*
 * Registering memory with CUDA, copying it to and from a GPU, and releasing it
 * in stream order. The library loads the driver when a call first needs it, so
 * building a program needs no CUDA toolkit. pinpool_cuda_devices() lists the
 * errors that these calls give when CUDA cannot be started.
 */
#ifndef PINPOOL_CUDA_H
#define PINPOOL_CUDA_H

#include <pinpool/buffer.h>

/* A copy was queued, but will be slow because the memory was not registered. */
#define PINPOOL_STAGED 1

/**
 * pinpool_cuda_devices() - count the GPUs, and start CUDA
 *
 * Description: Like every call that needs CUDA, this one loads libcuda.so.1 and
 * starts the driver if that has not happened yet. A child that is forked
 * afterwards cannot use CUDA, so fork first.
 *
 * If CUDA cannot be started, pools and buffers still work as host memory, and
 * the next call that needs CUDA tries again.
 *
 * Context: Blocks while the driver starts, which can take seconds. It fails in
 * a child that was forked after CUDA had started.
 * Return: The number of GPUs that this process can see, which is at least 1, or
 * a negative errno.
 * Errors:
 * * %ELIBACC - No CUDA driver is installed.
 * * %ELIBBAD - libcuda.so.1 is the toolkit's stub, or is older than CUDA 10.1.
 * * %ENODEV - The driver finds no GPU.
 * * %ECHILD - This process was forked after its parent had started CUDA.
 * * %ENOMEM - The driver ran out of memory or address space.
 * * %EIO - The driver failed in some other way, which pinpool_last_error()
 *   describes.
 */
PINPOOL_API int pinpool_cuda_devices(void);

/**
 * pinpool_cuda_node() - find the NUMA node that is nearest to a GPU
 * @device: The number of the GPU, counted from 0 as CUDA does.
 *
 * To place a new pool on that node, PINPOOL_NEAR_GPU is simpler. See
 * pinpool_create().
 *
 * Context: Blocks only while CUDA starts. It fails in a child that was forked
 * after CUDA had started.
 * Return: The number of the node, or a negative errno.
 * Errors: Those of pinpool_cuda_devices(). Also:
 * * %ENODEV - There is no GPU with that number.
 * * %ENODATA - The system does not associate the GPU with any node.
 */
PINPOOL_API int pinpool_cuda_node(unsigned int device);

/**
 * pinpool_register_pool() - register a whole pool with CUDA
 * @pool: The pool.
 * @opts: A &struct pinpool_opts, or NULL. Only @cuda_block, @cuda_chunk and
 *     @cuda_device are used, and one that is 0 keeps the value with which the
 *     pool was made or joined.
 *
 * Has the effect of having joined with PINPOOL_CUDA. The pool is registered
 * now, and each part that it gains is registered when this process first uses
 * it. The registration serves every GPU, and lasts until the process leaves the
 * pool. Calling this a second time has no effect.
 *
 * Many GPUs cannot register read-only memory. For a read-only member the call
 * then succeeds without registering anything. pinpool_flags() shows that, and
 * copies still work, but more slowly.
 *
 * Context: Blocks while the driver pins the memory. It fails in a child that
 * was forked after CUDA had started.
 * Return: 0, or a negative errno.
 * Errors: Those of pinpool_cuda_devices(). Also:
 * * %EEXIST - Part of the pool is already registered, with pinpool_register()
 *   or by the program itself.
 * * %ENODEV - There is no GPU with the number @cuda_device.
 * * %ENOMEM - The driver could not pin the memory.
 * * %EOPNOTSUPP - The driver cannot register this kind of memory.
 * * %EINVAL - @pool is NULL, @cuda_chunk is less than @cuda_block, another
 *   option is invalid, or the driver rejects the range.
 */
PINPOOL_API int pinpool_register_pool(struct pinpool *pool,
				      const struct pinpool_opts *opts);

/**
 * pinpool_register() - register one range of a buffer with CUDA
 * @buf: The buffer.
 * @offset: Where in the buffer the range starts. It need not be aligned.
 * @len: The length of the range in bytes. With 0, nothing is registered.
 * @opts: A &struct pinpool_opts, or NULL, as for pinpool_register_pool().
 *     Multiples of @cuda_block are counted from @offset.
 *
 * The registration serves every GPU. It lasts until pinpool_unregister(), or
 * until this process's last handle of the buffer is released or sent. A pool is
 * registered either as a whole or range by range, never both.
 *
 * Context: Blocks while the driver pins the memory. It fails in a child that
 * was forked after CUDA had started.
 * Return: 0, or a negative errno.
 * Errors: Those of pinpool_cuda_devices(). Also:
 * * %EEXIST - Part of the range, or the whole pool, is already registered.
 * * %ERANGE - The range does not lie within the buffer.
 * * %EOPNOTSUPP - The memory is mapped read-only, and the GPU cannot register
 *   such memory.
 * * %EROFS - @buf is a write-protected copy from pinpool_load(). Use
 *   pinpool_register_pool() for that.
 * * %ENODEV - There is no GPU with the number @cuda_device.
 * * %ENOMEM - The driver could not pin the memory.
 * * %EINVAL - @buf is NULL, an option is invalid, or the driver rejects the
 *   range.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API int pinpool_register(struct pinpool_buf *buf, size_t offset,
				 size_t len, const struct pinpool_opts *opts);

/**
 * pinpool_unregister() - undo pinpool_register() on a range of a buffer
 * @buf: The buffer.
 * @offset: Where in the buffer the range starts.
 * @len: The length of the range in bytes. With 0, the call is a no-op.
 *
 * Unregisters every range that pinpool_register() has registered within this
 * one. The GPU must have finished with them. The buffer and its contents are
 * not affected.
 *
 * Context: Blocks until the GPU has finished all its queued work, whichever
 * memory that work uses, because the driver waits for that. A forked child
 * inherits no registration.
 * Return: 0, or a negative errno.
 * Errors:
 * * %ENOENT - Nothing in the range was registered with pinpool_register().
 * * %EINVAL - @buf is NULL, or the range covers only part of a registered
 *   range.
 * * %ERANGE - The range does not lie within the buffer.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API int pinpool_unregister(struct pinpool_buf *buf, size_t offset,
				   size_t len);

/**
 * pinpool_cuts() - find where a copy of a buffer has to be split
 * @buf: The buffer.
 * @offset: Where in the buffer the range to examine starts.
 * @len: The length of that range in bytes.
 * @cuts: The caller's array, which receives the offset in the buffer of each
 *     cut, in ascending order. It may be NULL if @capacity is 0.
 * @capacity: How many offsets the array has room for.
 *
 * A cut is a point inside the range at which one of the library's CUDA
 * registrations starts or ends. CUDA refuses a copy that crosses a cut, so a
 * program that calls cudaMemcpyAsync() itself must split its copy at each one.
 * pinpool_copy_to_device() and pinpool_copy_from_device() do that for you. The
 * two ends of the range do not count as cuts.
 *
 * Context: Does not call the driver, and blocks only while another thread maps
 * or registers the pool. A forked child may use @buf only if it is marked
 * PINPOOL_INHERIT.
 * Return: How many cuts the range has, or a negative errno. If that is more
 * than @capacity, only the first @capacity were stored.
 * Errors:
 * * %ERANGE - The range does not lie within the buffer.
 * * %EINVAL - @buf is NULL, or @cuts is NULL and @capacity is not 0.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API int pinpool_cuts(struct pinpool_buf *buf, size_t offset, size_t len,
			     size_t *cuts, size_t capacity);

/**
 * pinpool_device_pointer() - get the address at which a GPU sees a buffer
 * @buf: The buffer.
 * @offset: The offset of a registered byte in the buffer.
 * @device: The number of the GPU.
 * @pointer: Receives the device pointer.
 *
 * Kernels on that GPU can use the pointer to reach the host memory directly. It
 * is valid for as long as the caller holds @buf and the byte stays registered.
 *
 * Context: Blocks while CUDA starts, and while the GPU's primary context is
 * created. It fails in a child that was forked after CUDA had started.
 * Return: 0, or a negative errno.
 * Errors: Those of pinpool_cuda_devices(). Also:
 * * %ENOENT - The library has not registered that byte.
 * * %ERANGE - @offset is not within the buffer.
 * * %ENODEV - There is no GPU with that number.
 * * %EINVAL - A pointer is NULL.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API int pinpool_device_pointer(struct pinpool_buf *buf, size_t offset,
				       unsigned int device, uint64_t *pointer);

/**
 * pinpool_copy_to_device() - queue a copy from a buffer to a GPU
 * @buf: The buffer.
 * @offset: Where in the buffer the data starts.
 * @len: How many bytes to copy.
 * @to: The device pointer to copy to.
 * @stream: A CUstream or cudaStream_t, which also selects the GPU. NULL means
 *     the default stream of the calling thread's current device or, if it has
 *     none, of the pool's @cuda_device.
 *
 * The copy is asynchronous, even on the default stream. It is split as
 * necessary, so the range may span several registrations.
 *
 * Keep @buf, and leave the range unchanged, until the stream has finished the
 * copy, or give it to pinpool_release_after(). That also applies after a
 * failure, when some parts may have been queued.
 *
 * Context: Does not wait for the stream if the range is registered, but may
 * block if it is not, or if another thread is unregistering it. It fails in a
 * child that was forked after CUDA had started.
 * Return: 0, PINPOOL_STAGED if the library has not registered all of the range,
 * or a negative errno. A staged copy is correct, but slower.
 * Errors: Those of pinpool_cuda_devices(). Also:
 * * %ERANGE - The range does not lie within the buffer.
 * * %EINVAL - @buf is NULL, @to is 0, or the driver rejects @to or @stream.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API int pinpool_copy_to_device(struct pinpool_buf *buf, size_t offset,
				       size_t len, uint64_t to, void *stream);

/**
 * pinpool_copy_from_device() - queue a copy from a GPU to a buffer
 * @buf: The buffer.
 * @offset: Where in the buffer the data goes.
 * @len: How many bytes to copy.
 * @from: The device pointer to copy from.
 * @stream: The CUDA stream, as for pinpool_copy_to_device().
 *
 * The copy is asynchronous, even on the default stream. Wait for the stream
 * before you read, send or release the buffer. That also applies after a
 * failure, when some parts may have been queued.
 *
 * Context: Blocks only where pinpool_copy_to_device() would. It fails in a
 * child that was forked after CUDA had started.
 * Return: 0, PINPOOL_STAGED if the library has not registered all of the range,
 * or a negative errno. A staged copy is correct, but slower.
 * Errors: Those of pinpool_cuda_devices(). Also:
 * * %EROFS - The buffer is read-only.
 * * %ERANGE - The range does not lie within the buffer.
 * * %EINVAL - @buf is NULL, @from is 0, or the driver rejects @from or @stream.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API int pinpool_copy_from_device(struct pinpool_buf *buf, size_t offset,
					 size_t len, uint64_t from,
					 void *stream);

/**
 * pinpool_release_after() - release a buffer once a CUDA stream is done with it
 * @buf: The handle. On success it belongs to the library, and the caller must
 *     not use it again. NULL is a no-op.
 * @stream: The CUDA stream, as for pinpool_copy_to_device().
 *
 * A thread of the library calls pinpool_release() when the work that is queued
 * on @stream now has finished. The stream is not held up, and no later call is
 * needed. If several streams use the buffer, give each a handle of its own from
 * pinpool_hold().
 *
 * A child that is forked in the meantime does not inherit the buffer, even if
 * it was marked PINPOOL_INHERIT.
 *
 * Context: Does not wait for the stream. It fails in a child that was forked
 * after CUDA had started.
 * Return: 0, or a negative errno. After a failure the caller still owns @buf.
 * Errors: Those of pinpool_cuda_devices(). Also:
 * * %EBUSY - A CUDA graph is being captured from @stream.
 * * %EINVAL - The driver rejects @stream.
 * * %EAGAIN - The thread could not be started.
 */
PINPOOL_API int pinpool_release_after(struct pinpool_buf *buf, void *stream);

#endif /* PINPOOL_CUDA_H */
