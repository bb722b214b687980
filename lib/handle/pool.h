/* SPDX-License-Identifier: MIT */
/*
 * A pool's handle.
 *
 * In this layer and those above it, a function that fails sets the message for
 * pinpool_last_error(), unless its comment says otherwise. It returns a
 * negative errno or, if it returns a pointer, NULL with errno set.
 *
 * Locks are taken in this order: pool->grow_lock, pp_registry.join_lock,
 * pool->lock, pp_registry.lock. A forked child reinitialises a pool's two
 * mutexes, even if another thread held them. So the fields that they guard must
 * be consistent after every single write.
 */
#ifndef PP_HANDLE_POOL_H
#define PP_HANDLE_POOL_H

#include <pinpool.h>
#include <stdatomic.h>

#include "backend/conn.h"
#include "base/args.h"
#include "base/fork.h"
#include "base/util.h"

#define PP_ALIGN_MAX PP_GIB

/*
 * An internal flag in struct pinpool_opts. It asks for a handle that will be
 * passed to pp_pool_protect(). Such a handle is shared only with other joins
 * that set this flag.
 */
#define PP_PROTECTED (1U << 30)

/* Two more: the pool holds the copy of a file, or is a pack of pool/lone.c. */
#define PP_FILE_COPY (1U << 29)
#define PP_PACK (1U << 28)
#define PP_PACK_SIZE (64 * PP_MIB)

/* Another: the new pool is going to be a cache. */
#define PP_CACHE (1U << 27)

struct pinpool {
	/* These fields are constant once the pool is in the registry. */
	struct pp_conn *conn; /* use pp_call(), or call pp_pool_ready() first */
	uint64_t id;
	char *base;
	uint64_t max_size;
	uint64_t page_size;
	uint32_t backing; /* enum pinpool_backing */
	uint32_t numa; /* enum pinpool_numa */
	uint32_t node;
	bool read_only;
	bool guest; /* joined by a claim */
	bool follows; /* it lets the segments change; see follow.h */
	uint8_t secret_ro[PINPOOL_SECRET_SIZE];
	uint8_t secret_rw[PINPOOL_SECRET_SIZE];
	/* the options of the call that made this handle, without the title */
	struct pinpool_opts opts;

	/*
	 * The refcount: one for each open, one for each buffer handle, and one
	 * for the cache. It reaches zero only under pp_registry.lock.
	 */
	atomic_size_t refs;

	/*
	 * Set by a send. It makes the last pp_pool_put() check for unclaimed
	 * tickets, and cache the pool if there are any.
	 */
	atomic_bool sent;

	/* Written under the registry's lock. */
	LIST_ENTRY(pinpool) link, id_link, pack_link;
	atomic_bool cached;
	size_t opens; /* opts.progress is cleared when this drops to 0 */

	/* These are for tend.c. */
	LIST_ENTRY(pinpool) tend_link;
	uint32_t trim_ms; /* how often this process has to trim the pool, or 0 */
	atomic_bool tended;

	/* Lets one thread at a time change the pool's size. */
	pthread_mutex_t grow_lock;

	/*
	 * Guards writes to the fields below, the mapping's protection and
	 * *cuda.
	 */
	pthread_mutex_t lock;
	atomic_uint generation; /* pp_generation of the process that joined */
	atomic_bool use_cuda;
	atomic_bool write_protected;
	uint64_t member;
	uint64_t mapped; /* accessible and faulted in below this offset */
	/* as @mapped, and registered if use_cuda */
	atomic_uint_least64_t ready;
	/* the pool's layout counter, as of which @mapped and @ready hold */
	atomic_uint_least64_t layout;

	/* These belong to table.c and registration.c. */
	void *_Atomic cuda;
	atomic_size_t ranges; /* the number of chunks that buffers own */
};

/*
 * Makes a handle for the member @conn, and adds it to the registry. No memory
 * is accessible yet. On failure @conn is closed.
 */
struct pinpool *pp_pool_new(struct pp_conn *conn,
			    const struct pinpool_opts *opts);

/*
 * Joins and maps the ticket's pool. Fails with ESTALE if the pool is gone. A
 * claim passes @guest, and drops the result with pp_pool_put(). Any other
 * caller drops it with pinpool_close().
 */
struct pinpool *pp_pool_join(const struct pp_ticket *ticket,
			     const struct pinpool_opts *opts, bool guest);

/*
 * Registers the pool with CUDA, now and as it changes. Calling it a second time
 * has no effect. On success the pool keeps the cuda_* fields that are set in
 * @opts, which may be NULL.
 */
int pp_pool_use_cuda(struct pinpool *pool, const struct pinpool_opts *opts);

/* Fails with EKEYREJECTED unless @ticket holds the secret of @pool. */
int pp_check_secret(const struct pinpool *pool, const struct pp_ticket *ticket);

static inline int pp_pool_check(const struct pinpool *pool)
{
	return pool ? 0 : pp_fail(EINVAL, "the pool is NULL");
}

static inline bool pp_pool_on_module(const struct pinpool *pool)
{
	return pool->conn->backend->id == PINPOOL_BACKEND_MODULE;
}

#endif /* PP_HANDLE_POOL_H */
