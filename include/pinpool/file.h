/* SPDX-License-Identifier: MIT */
/*
 * Reading a slice of a file, in parallel, to a buffer or to a GPU. The file
 * position is left alone. A read fails with
 *
 *   EBADF    the descriptor is not open for reading
 *   ESPIPE   it is not a regular file or a block device
 *   ENODATA  the file ends before the slice does
 *   ERANGE   the range lies outside the buffer
 *   EROFS    the buffer is read-only
 *
 * or the error of the read itself, after which the range holds part of the
 * slice. Nothing outside the range is ever written.
 */
#ifndef PINPOOL_FILE_H
#define PINPOOL_FILE_H

#include <pinpool/cuda.h>

struct pinpool_ring; /* pinned slots through which files go to a GPU */

enum pinpool_io {
	PINPOOL_IO_AUTO, /* direct for large parts that are not cached */
	PINPOOL_IO_BUFFERED,
	PINPOOL_IO_DIRECT, /* wherever the file system allows it */
};

struct pinpool_read_opts {
	size_t sz;
	uint32_t flags; /* DROP_CACHE */
	uint32_t io; /* enum pinpool_io */
	uint32_t threads; /* default: the CPUs that the caller may use */
	uint32_t reserved; /* zero */
	/* Called on the caller's thread. Nonzero cancels, with ECANCELED. */
	int (*progress)(uint64_t done, uint64_t total, void *arg);
	void *progress_arg;
};

/* Reads @len bytes from @position of the file to @offset of the buffer. */
PINPOOL_API int pinpool_read(struct pinpool_buf *buf, size_t offset, size_t len,
			     int fd, uint64_t position,
			     const struct pinpool_read_opts *opts);

/*
 * Also copies each window to the device while the next is read. Otherwise it is
 * pinpool_read() followed by pinpool_copy_to_device().
 */
PINPOOL_API int pinpool_read_and_copy(struct pinpool_buf *buf, size_t offset,
				      size_t len, int fd, uint64_t position,
				      uint64_t to, void *stream,
				      const struct pinpool_read_opts *opts);

/*
 * A ring of @size bytes in all, from 64 KiB to 64 GiB; 0 is 64 MiB. @opts is as
 * for pinpool_alloc_big(). Any threads, streams and GPUs can share it.
 */
PINPOOL_API struct pinpool_ring *pinpool_ring_create(
	size_t size, const struct pinpool_opts *opts);

/* Returns once the file is read and the last copy is queued on @stream. */
PINPOOL_API int pinpool_ring_read(struct pinpool_ring *ring, size_t len, int fd,
				  uint64_t position, uint64_t to, void *stream,
				  const struct pinpool_read_opts *opts);

/* Waits for the ring's copies, and frees it. NULL is allowed. */
PINPOOL_API void pinpool_ring_close(struct pinpool_ring *ring);

#endif /* PINPOOL_FILE_H */
