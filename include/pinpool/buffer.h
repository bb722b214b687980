/* SPDX-License-Identifier: MIT */
/* Buffers: counted ranges of a pool. */
#ifndef PINPOOL_BUFFER_H
#define PINPOOL_BUFFER_H

#include <pinpool/pool.h>

/*
 * @len bytes, which may be 0, aligned to 64. Grows the pool if need be. A full
 * pool is ENOSPC, with a sentence that names the holders.
 */
PINPOOL_API struct pinpool_buf *pinpool_alloc(struct pinpool *pool, size_t len);

/*
 * Allocates @count buffers, all or none, and waits up to @timeout_ms while the
 * pool is full. @align is 0 or a power of two up to 1 GiB. Flags: ZERO, INHERIT.
 */
PINPOOL_API int pinpool_alloc_many(struct pinpool *pool, const size_t *lens,
				   size_t count, size_t align,
				   unsigned int flags, int timeout_ms,
				   struct pinpool_buf **bufs);

/*
 * One big allocation: a new pool that is this one buffer, zeroed, and goes with
 * it. @opts is as for pinpool_create(), without the sizes; INHERIT is allowed.
 */
PINPOOL_API struct pinpool_buf *pinpool_alloc_big(
	size_t len, const struct pinpool_opts *opts);

/* Another reference on a live buffer of a joined pool. Flags: INHERIT. */
PINPOOL_API struct pinpool_buf *pinpool_hold(struct pinpool *pool, uint64_t id,
					     unsigned int flags);

/* Drops the reference and frees the handle. NULL is allowed. */
PINPOOL_API void pinpool_release(struct pinpool_buf *buf);
PINPOOL_API void pinpool_release_many(struct pinpool_buf *const *bufs,
				      size_t count);

PINPOOL_API void *pinpool_data(const struct pinpool_buf *buf);
PINPOOL_API size_t pinpool_size(const struct pinpool_buf *buf);

/* The length set aside for it: whole pages if it has a pool of its own. */
PINPOOL_API size_t pinpool_mapped_size(const struct pinpool_buf *buf);

PINPOOL_API uint64_t pinpool_id(const struct pinpool_buf *buf);

/* Which of READ_ONLY, INHERIT and CUDA are true of it. */
PINPOOL_API unsigned int pinpool_flags(const struct pinpool_buf *buf);

/* A handle of its pool, which the caller closes. */
PINPOOL_API struct pinpool *pinpool_pool_of(const struct pinpool_buf *buf);

/*
 * Turns an address inside the buffer, as the maker of the ticket that @buf
 * came from maps it, into this process's. ERANGE if it lies outside.
 */
PINPOOL_API void *pinpool_translate(const struct pinpool_buf *buf,
				    uint64_t address);

#endif /* PINPOOL_BUFFER_H */
