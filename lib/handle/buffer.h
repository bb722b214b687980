/* SPDX-License-Identifier: MIT */
/* A buffer's handle, which owns one of its member's references on the buffer. */
#ifndef PP_HANDLE_BUFFER_H
#define PP_HANDLE_BUFFER_H

#include "handle/map.h"

/* An internal flag of a buffer's handle: the buffer has a pool to itself. */
#define PP_BUF_WHOLE_PAGES (1U << 31)

/* The fields are constant, except that resizing changes @offset and @length. */
struct pinpool_buf {
	struct pinpool *pool; /* counted in its refs */
	uint64_t id;
	uint64_t offset;
	atomic_uint_least64_t length;
	uint64_t origin; /* its address in the maker of its ticket, or here */
	unsigned int flags;
	unsigned int generation; /* of the process that has the reference */

	LIST_ENTRY(pinpool_buf) link; /* with INHERIT; the registry's lock */

	/*
	 * These are for the layer that made the handle. @on_release is called
	 * once, with no lock held, before the handle is freed. A release calls
	 * it while the buffer is still held, and a send after it has moved. It
	 * is also called for a handle that a forked child inherited.
	 */
	void (*on_release)(struct pinpool_buf *buf);
	void *private;
};

/*
 * Makes a handle for a reference that an ioctl has just given this member, and
 * maps the buffer. The handle gets @flags. On failure the reference is dropped.
 */
struct pinpool_buf *pp_buf_new(struct pinpool *pool,
			       const struct pinpool_extent *extent,
			       unsigned int flags);

/* Fills in a handle that the caller allocated, for a buffer that is mapped. */
void pp_buf_init(struct pinpool_buf *buf, struct pinpool *pool,
		 const struct pinpool_extent *extent, unsigned int flags);

/* Frees a handle without releasing its buffer, whose reference has moved. */
void pp_buf_free(struct pinpool_buf *buf);

/* Clears PINPOOL_INHERIT, so that children forked from now on do not hold @buf. */
void pp_buf_disinherit(struct pinpool_buf *buf);

int pp_fail_buf(const struct pinpool_buf *buf);

/* Fails with EINVAL for NULL, and ENOTCONN if only the parent holds @buf. */
static inline int pp_buf_check(const struct pinpool_buf *buf)
{
	if (pp_unlikely(!buf || buf->generation != pp_generation))
		return pp_negative(pp_fail_buf(buf));
	return 0;
}

/* Sets the length in place and maps it; the pool must be large enough. */
int pp_buf_resize(struct pinpool_buf *buf, uint64_t length);

static inline char *pp_buf_data(const struct pinpool_buf *buf)
{
	return buf->pool->base + buf->offset;
}

/* These take and drop a reference that has no handle. They set no message. */
int pp_hold_id(struct pinpool *pool, uint64_t id,
	       struct pinpool_extent *extent);
void pp_release_id(struct pinpool *pool, uint64_t id);

/*
 * Must follow each drop of a reference, except by pp_cuda_release(). It ends the
 * CUDA registrations that another thread left in place for that reference.
 */
void pp_released(struct pinpool *pool);

size_t pp_batch_many(struct pinpool *pool, unsigned int command, void *args,
		     size_t stride, size_t count, int *err);

/*
 * Runs @command on each of @count arguments, up to the first that fails.
 * Returns how many succeeded, and puts 0 or the error in @err. Sets no message.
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
