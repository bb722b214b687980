/* SPDX-License-Identifier: MIT */
/* Reading part of a file, with several threads, into a buffer or to a GPU. */
#ifndef PINPOOL_FILE_H
#define PINPOOL_FILE_H

#include <pinpool/cuda.h>

/* An opaque handle for host memory through which files stream to a GPU. */
struct pinpool_ring;

/**
 * enum pinpool_io - whether a file is read through the page cache
 * @PINPOOL_IO_AUTO: Use direct I/O if the read is at least 8 MiB, the file is
 *     on a local disk, and the data is mostly not cached.
 * @PINPOOL_IO_BUFFERED: Read through the page cache.
 * @PINPOOL_IO_DIRECT: Use direct I/O, and fall back to the page cache if the
 *     file system refuses it.
 *
 * The caller need not align anything for direct I/O. A descriptor that was
 * opened with O_DIRECT is always read directly. The choice is made in
 * &struct pinpool_read_opts.
 */
enum pinpool_io {
	PINPOOL_IO_AUTO,
	PINPOOL_IO_BUFFERED,
	PINPOOL_IO_DIRECT,
};

/**
 * struct pinpool_read_opts - options for reading a file
 * @sz: Set by the caller to the size of this struct.
 * @flags: 0, or PINPOOL_DROP_CACHE to evict what was read from the page cache.
 * @io: An &enum pinpool_io.
 * @threads: The greatest number of threads that read, at most 1024. The default
 *     is the number of CPUs that the caller may use, up to 16.
 * @reserved: Must be 0.
 * @progress: An optional callback, which runs on the calling thread as parts of
 *     the read finish. It gets the bytes done, the total and @progress_arg. If
 *     it returns nonzero, the read stops and fails with ECANCELED.
 * @progress_arg: Passed to @progress.
 *
 * pinpool_read(), pinpool_read_and_copy() and pinpool_ring_read() take it. Zero
 * selects a field's default, and passing NULL for the whole struct selects all
 * the defaults.
 */
struct pinpool_read_opts {
	size_t sz;
	uint32_t flags;
	uint32_t io;
	uint32_t threads;
	uint32_t reserved;
	int (*progress)(uint64_t done, uint64_t total, void *arg);
	void *progress_arg;
};

/**
 * pinpool_read() - read part of a file into a buffer, in parallel
 * @buf: The buffer.
 * @offset: Where in the buffer the data goes.
 * @len: How many bytes to read.
 * @fd: A regular file or a block device, open for reading. It stays the
 *     caller's, and its file position is not changed.
 * @position: Where in the file the data starts.
 * @opts: A &struct pinpool_read_opts, or NULL for the defaults.
 *
 * Reads exactly @len bytes, or fails. After a failure the range may contain
 * part of the data. Nothing outside the range is ever written.
 *
 * Context: Blocks until the data is read. A signal does not interrupt it, but
 * the progress callback can cancel it. A forked child may use @buf only if it
 * is marked PINPOOL_INHERIT.
 * Return: 0, or a negative errno.
 * Errors: Those of pread(2), such as EIO. Also:
 * * %ENODATA - The file ends before @position plus @len.
 * * %EBADF - @fd is not open for reading.
 * * %ESPIPE - @fd is neither a regular file nor a block device.
 * * %ERANGE - The range does not lie within the buffer.
 * * %EROFS - The buffer is read-only.
 * * %ECANCELED - The progress callback cancelled the read.
 * * %EINVAL - @buf is NULL, or an option is invalid.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API int pinpool_read(struct pinpool_buf *buf, size_t offset, size_t len,
			     int fd, uint64_t position,
			     const struct pinpool_read_opts *opts);

/**
 * pinpool_read_and_copy() - read part of a file into a buffer and on to a GPU
 * @buf: The buffer.
 * @offset: Where in the buffer the data goes.
 * @len: How many bytes to read and copy.
 * @fd: The file, as for pinpool_read().
 * @position: Where in the file the data starts.
 * @to: The device pointer to copy to.
 * @stream: The CUDA stream for the copies, as for pinpool_copy_to_device().
 * @opts: A &struct pinpool_read_opts, or NULL for the defaults.
 *
 * Has the effect of pinpool_read() followed by pinpool_copy_to_device(), but
 * copies each part while the next ones are being read.
 *
 * Keep @buf, and leave the range unchanged, until the stream has finished the
 * copies, or give it to pinpool_release_after(). That also applies after a
 * failure, when some copies may have been queued.
 *
 * Context: Blocks until the file is read and the last copy is queued, but does
 * not wait for the stream. It fails in a child that was forked after CUDA had
 * started.
 * Return: 0, PINPOOL_STAGED if part of the range is not registered and so was
 * copied more slowly, or a negative errno.
 * Errors: Those of pinpool_read() and pinpool_copy_to_device().
 */
PINPOOL_API int pinpool_read_and_copy(struct pinpool_buf *buf, size_t offset,
				      size_t len, int fd, uint64_t position,
				      uint64_t to, void *stream,
				      const struct pinpool_read_opts *opts);

/**
 * pinpool_ring_create() - make a ring for streaming files to a GPU
 * @size: How much host memory the ring uses, from 64 KiB to 64 GiB, or 0 for 64
 *     MiB.
 * @opts: A &struct pinpool_opts that gives no size or max_size, or NULL for the
 *     defaults.
 *
 * A ring is registered host memory, divided into slots, through which
 * pinpool_ring_read() passes files of any size. Any number of threads, streams
 * and GPUs can share one ring.
 *
 * The flags in @opts are as for pinpool_create(), and PINPOOL_CUDA is implied.
 *
 * Context: Blocks while the memory is committed and registered. It fails in a
 * child that was forked after CUDA had started.
 * Return: A ring that the caller closes with pinpool_ring_close(), or NULL with
 * errno set.
 * Errors: Those of pinpool_alloc_big() and pinpool_cuda_devices(). Also:
 * * %EINVAL - @size is out of range.
 */
PINPOOL_API struct pinpool_ring *pinpool_ring_create(
	size_t size, const struct pinpool_opts *opts);

/**
 * pinpool_ring_read() - read part of a file to a GPU through a ring
 * @ring: The ring.
 * @len: How many bytes to read and copy, which may be more than the ring's
 *     size.
 * @fd: The file, as for pinpool_read().
 * @position: Where in the file the data starts.
 * @to: The device pointer to copy to.
 * @stream: The CUDA stream for the copies, as for pinpool_copy_to_device().
 * @opts: A &struct pinpool_read_opts, or NULL for the defaults.
 *
 * The data is on the GPU once the stream has finished the work that this call
 * queued. After a failure the destination may contain part of the data.
 *
 * Context: Blocks until the file is read and the last copy is queued. Before it
 * reuses a slot, it waits for the earlier copy from that slot. A forked child
 * cannot use its parent's ring.
 * Return: 0, or a negative errno.
 * Errors: Those of pinpool_read() that concern the file and the options, and
 * those of pinpool_cuda_devices(). Also:
 * * %EBUSY - A CUDA graph is being captured from @stream.
 * * %EINVAL - @ring is NULL, @to is 0, or the driver rejects @to or @stream.
 */
PINPOOL_API int pinpool_ring_read(struct pinpool_ring *ring, size_t len, int fd,
				  uint64_t position, uint64_t to, void *stream,
				  const struct pinpool_read_opts *opts);

/**
 * pinpool_ring_close() - free a ring
 * @ring: The ring, which no thread may still be reading through. NULL is a
 *     no-op.
 *
 * Context: Blocks until the copies that were queued from the ring have
 * finished, and then until the GPU is idle, because the ring is unregistered. A
 * forked child may close a ring that it inherited, which neither waits nor
 * affects its parent.
 */
PINPOOL_API void pinpool_ring_close(struct pinpool_ring *ring);

#endif /* PINPOOL_FILE_H */
