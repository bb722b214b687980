/* SPDX-License-Identifier: MIT */
/*
 * Pool and buffer handles, for the rest of the library. A function here that
 * fails has worded the error, unless it says otherwise. One that returns a
 * pointer returns NULL then, with errno set.
 *
 * Lock order: a pool's grow_lock, the join lock, its lock, the registry's lock.
 * A forked child gets fresh pool locks, so what they guard is changed in an
 * order that is valid at every step.
 */
#ifndef PP_CORE_H
#define PP_CORE_H

#include <pinpool.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "backend.h"
#include "errors.h"
#include "fork.h"
#include "ticket.h"
#include "util.h"

#define PP_ALIGN_MAX PP_GIB

/*
 * Among the flags of loaded options: a handle for pp_pool_protect(), which is
 * shared only with other joins that have this flag.
 */
#define PP_PROTECTED (1U << 30)

struct pinpool {
	/* Fixed once the pool is in the registry. */
	struct pp_conn *conn; /* use pp_call(), or pp_pool_ready() first */
	uint64_t id;
	char *base;
	uint64_t max_size;
	uint64_t page_size;
	uint32_t backing; /* enum pinpool_backing */
	uint32_t numa; /* enum pinpool_numa */
	uint32_t node;
	bool read_only;
	bool guest; /* joined by a claim */
	uint8_t secret_ro[PINPOOL_SECRET_SIZE];
	uint8_t secret_rw[PINPOOL_SECRET_SIZE];
	struct pinpool_opts opts; /* of whoever made the handle; no title */

	/*
	 * One for each open, each buffer handle and the cache. It reaches zero
	 * only under the registry's lock.
	 */
	atomic_size_t refs;

	/* It may have tickets out that the cache knows nothing of. */
	atomic_bool sent;

	/* Written under the registry's lock. */
	LIST_ENTRY(pinpool) link;
	atomic_bool cached;
	size_t opens; /* opts.progress is set only while there are any */

	/* Lets one thread at a time change the pool's size. */
	pthread_mutex_t grow_lock;

	/* Guards writes to the rest, the mapping's protection, and *cuda. */
	pthread_mutex_t lock;
	atomic_uint generation; /* of the process that is the member */
	uint64_t member;
	uint64_t mapped; /* accessible and faulted in below this offset */
	atomic_uint_least64_t ready; /* with use_cuda, also registered */
	atomic_bool use_cuda;
	atomic_bool write_protected;

	/* These belong to lib/cuda/. */
	void *_Atomic cuda;
	atomic_size_t ranges; /* registrations that belong to buffers */
};

/* Beside READ_ONLY and INHERIT in a handle's flags: it has a pool of its own. */
#define PP_BUF_WHOLE_PAGES (1U << 31)

/* One kernel reference. Fixed, except by whoever resizes the buffer. */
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
	 * For the layer that made the handle. @on_release is called once, with
	 * no lock held, before the handle is freed: ahead of the kernel's
	 * release, after a send, and also for a handle that was inherited.
	 */
	void (*on_release)(struct pinpool_buf *buf);
	void *private;
};

/* options.c */

/*
 * Copies a caller's options, which may be NULL, shorter or longer, and checks
 * every field, and the flags against @allowed. @call names the function.
 */
int pp_opts_load(struct pinpool_opts *opts, const struct pinpool_opts *from,
		 unsigned int allowed, const char *call);

/* Gives each cuda_* field that is 0 in @opts the value that the @pool has. */
void pp_opts_inherit_cuda(struct pinpool_opts *opts,
			  const struct pinpool_opts *pool);

/* Copies a caller's struct that starts with its size into ours, of @size. */
int pp_sized_load(void *to, const void *from, size_t size, const char *call);

/* Fills a caller's struct that starts with its size from ours, of @size. */
int pp_sized_store(void *to, const void *from, size_t size, const char *call);

/* system.c */

/* Opens that back end, or for AUTO the one that a new pool would use. */
int pp_backend_open(enum pinpool_backend id, struct pp_conn **conn);

/*
 * create.c and pool.c. These take loaded options and ignore foreign flags. The
 * pool is for pinpool_close(), or a guest's for pp_pool_put().
 */

struct pinpool *pp_pool_create(const struct pinpool_opts *opts);

/* ESTALE if the pool is gone. Only a claim joins as a @guest. */
struct pinpool *pp_pool_join(const struct pp_ticket *ticket,
			     const struct pinpool_opts *opts, bool guest);

/* A member that maps nothing and has no handle. @flags are PINPOOL_JOIN_*. */
int pp_conn_join(const struct pp_ticket *ticket, unsigned int flags,
		 struct pp_conn **conn);

/* Another reference, for pp_pool_put() to drop. */
static inline struct pinpool *pp_pool_get(struct pinpool *pool)
{
	atomic_fetch_add_explicit(&pool->refs, 1, memory_order_relaxed);
	return pool;
}

/*
 * If it is the last, a sender stays a member for its tickets. Like
 * pinpool_close(), it allows NULL and keeps errno.
 */
void pp_pool_put(struct pinpool *pool);

static inline int pp_pool_check(const struct pinpool *pool)
{
	return pool ? 0 : pp_fail(EINVAL, "the pool is NULL");
}

int pp_pool_rejoin(struct pinpool *pool);

/* Makes a forked child a member, on its first use of the pool. */
static inline int pp_pool_ready(struct pinpool *pool)
{
	if (pp_unlikely(pool->generation != pp_generation))
		return pp_pool_rejoin(pool);
	return 0;
}

/*
 * An ioctl as this process's member. Returns its result or a negative errno,
 * unworded: see pp_fail_call(). Not to be called with pool->lock held.
 */
static inline int pp_call(struct pinpool *pool, unsigned int command, void *arg)
{
	int err = pp_pool_ready(pool);

	return err ? err : pool->conn->backend->call(pool->conn, command, arg);
}

static inline bool pp_pool_on_module(const struct pinpool *pool)
{
	return pool->conn->backend->id == PINPOOL_BACKEND_MODULE;
}

/* stats.c */

/*
 * The one record of a PINPOOL_LIST_* kind with that @id, or -ESTALE. @member is
 * as in the ioctl. Unworded, and allowed under pool->lock.
 */
int pp_pool_record(struct pinpool *pool, uint32_t kind, uint64_t member,
		   uint64_t id, void *rec, size_t size);

int pp_pool_query(struct pinpool *pool, struct pinpool_pool_rec *rec);

/* The same for any pool that @conn can see. Unworded. */
int pp_conn_query(struct pp_conn *conn, uint64_t id,
		  struct pinpool_pool_rec *rec);

/*
 * All of the pool's records of one PINPOOL_LIST_* kind, @stride bytes each.
 * Returns how many; the caller frees *@records, unless this fails.
 */
int pp_pool_list(struct pinpool *pool, uint32_t kind, size_t stride,
		 void **records);

void pp_member_stats(const struct pinpool_member_rec *rec,
		     struct pinpool_member_stats *stats);

/* map.c */

/* Maps, faults in and, with use_cuda, registers the pool below offset @end. */
int pp_pool_map(struct pinpool *pool, uint64_t end);

/*
 * Registers the pool with CUDA, now and as it grows. Again, it does nothing.
 * On success the cuda_* fields that are set in @opts, if any, become the pool's.
 */
int pp_pool_use_cuda(struct pinpool *pool, const struct pinpool_opts *opts);

/*
 * Takes write access from a PP_PROTECTED handle's mapping, for good. Its
 * buffers and tickets are then read-only; the member keeps its rights, and
 * registering with CUDA lifts the protection while it lasts.
 */
int pp_pool_protect(struct pinpool *pool);

/* grow.c */

#define PP_GROW_QUIET (1U << 0) /* do not call opts.progress */

/* Makes the pool at least @size bytes, and maps it. EFBIG past max_size. */
int pp_pool_grow(struct pinpool *pool, uint64_t size, unsigned int flags);

/*
 * Unregisters and gives back everything past @size, rounded up to pages. EBUSY
 * unless this is the sole member and no buffer lies there.
 */
int pp_pool_shrink(struct pinpool *pool, uint64_t size);

/* buffer.c */

/*
 * A handle for a reference that an ioctl has just given this member, mapped.
 * On failure that reference is dropped. @flags go into the handle as they are.
 */
struct pinpool_buf *pp_buf_new(struct pinpool *pool,
			       const struct pinpool_extent *extent,
			       unsigned int flags);

/* Takes INHERIT from a handle that its caller has given up. */
void pp_buf_disinherit(struct pinpool_buf *buf);

int pp_fail_buf(const struct pinpool_buf *buf);

/* EINVAL for NULL, ENOTCONN for a handle that a fork left without its buffer. */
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

#endif /* PP_CORE_H */
