/* SPDX-License-Identifier: MIT */
/*
 * A buffer's handle. It owns one reference that its member holds on the buffer.
 */
#ifndef PP_HANDLE_BUFFER_H
#define PP_HANDLE_BUFFER_H

#include "handle/follow.h"

/*
 * An internal flag in pinpool_buf.flags: the buffer is the only one in its
 * pool.
 */
#define PP_BUF_WHOLE_PAGES (1U << 31)

/* Another: it is a block of a cache that was reserved through this handle. */
#define PP_BUF_DRAFT (1U << 30)

/* Another: the stream that the handle was released after has failed. */
#define PP_BUF_STREAM_FAILED (1U << 29)

struct pp_stream;

/*
 * Resizing changes @length. It changes @offset only when the buffer becomes
 * empty or stops being empty. pp_buf_disinherit() changes @flags.
 */
struct pinpool_buf {
	struct pinpool *pool; /* the handle holds one of pool->refs */
	uint64_t id;
	uint64_t offset;
	atomic_uint_least64_t length;
	/* its address in the process that made the ticket, or else here */
	uint64_t origin;
	unsigned int flags;
	/* pp_generation of the process that holds it */
	unsigned int generation;

	/* in pp_registry.inherited, if PINPOOL_INHERIT is set */
	LIST_ENTRY(pinpool_buf) link;

	/*
	 * The layer that made the handle may set these two. @on_release is
	 * called once, with no lock held, before the handle is freed. On a
	 * release the buffer is still held at that point. On a send the
	 * reference may already have moved to the ticket. It is also called
	 * when a forked child frees a handle that it inherited.
	 */
	void (*on_release)(struct pinpool_buf *buf);
	void *private;

	/* If set, it is called after a copy of the buffer has been queued. */
	void (*on_copy)(struct pinpool_buf *buf,
			const struct pp_stream *stream);
};

/*
 * Wraps a reference that an ioctl has just given this member in a new handle
 * with @flags, and maps the buffer. On failure, drops the reference and returns
 * NULL.
 */
struct pinpool_buf *pp_buf_new(struct pinpool *pool,
			       const struct pinpool_extent *extent,
			       uint64_t layout, unsigned int flags);

/* Initialises a handle that the caller allocated. The buffer must be mapped. */
void pp_buf_init(struct pinpool_buf *buf, struct pinpool *pool,
		 const struct pinpool_extent *extent, unsigned int flags);

/*
 * Calls @on_release, frees the handle and drops its reference to the pool. The
 * member's reference to the buffer is not dropped, so use this function when
 * that has moved to a ticket, or is dropped separately.
 */
void pp_buf_free(struct pinpool_buf *buf);

/* Clears PINPOOL_INHERIT, so that children forked from now on do not hold @buf. */
void pp_buf_disinherit(struct pinpool_buf *buf);

/* Sets the error message for a failed pp_buf_check(), and returns its error. */
int pp_fail_buf(const struct pinpool_buf *buf);

/*
 * Returns 0 if this process may use @buf. Returns -EINVAL if it is NULL, and
 * -ENOTCONN if it was inherited through fork() and only the parent holds it.
 */
static inline int pp_buf_check(const struct pinpool_buf *buf)
{
	if (pp_unlikely(!buf || buf->generation != pp_generation))
		return pp_negative(pp_fail_buf(buf));
	return 0;
}

/* Resizes @buf in place, and maps any new part. It does not grow the pool. */
int pp_buf_resize(struct pinpool_buf *buf, uint64_t length);

static inline char *pp_buf_data(const struct pinpool_buf *buf)
{
	return buf->pool->base + buf->offset;
}

/*
 * These take and drop a reference to the buffer @id without a handle. Failure
 * of the ioctl does not set the error message.
 */
int pp_hold_id(struct pinpool *pool, uint64_t id,
	       struct pinpool_ioc_hold *hold);
void pp_release_id(struct pinpool *pool, uint64_t id);

/*
 * Unregisters from CUDA the buffers that this member no longer holds. Call it,
 * without pool->lock, after dropping a reference to a buffer: another thread
 * may have left the buffer registered only because that reference existed.
 * pp_release_id() and pp_cuda_release() need no such call.
 */
void pp_released(struct pinpool *pool);

/* The out-of-line part of pp_batch(), which uses PINPOOL_IOC_BATCH. */
size_t pp_batch_many(struct pinpool *pool, unsigned int command, void *args,
		     size_t stride, size_t count, int *err);

/*
 * Runs the ioctl @command on each of the @count structs at @args, which are
 * @stride bytes apart, and stops at the first failure. Returns how many
 * succeeded, and sets *@err to 0 or the error. Does not set the error message.
 */
static inline size_t pp_batch(struct pinpool *pool, unsigned int command,
			      void *args, size_t stride, size_t count, int *err)
{
	if (count != 1)
		return pp_batch_many(pool, command, args, stride, count, err);
	*err = pp_call(pool, command, args);
	return !*err;
}

#endif /* PP_HANDLE_BUFFER_H */
