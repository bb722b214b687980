/* SPDX-License-Identifier: MIT */
/*
 * A pool's handle. In this folder and those above it, a function that fails
 * sets the message for pinpool_last_error(), unless its comment says that it
 * does not. One that returns a pointer then returns NULL, with errno set.
 *
 * Locks are taken in this order: a pool's grow_lock, the registry's join_lock,
 * the pool's lock, the registry's lock. A forked child gets fresh pool locks,
 * so what they guard must be valid after every single write.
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
 * passed to pp_pool_protect(), and is shared only with joins that ask the same.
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

	/* These belong to table.c and registration.c. */
	void *_Atomic cuda;
	atomic_size_t ranges; /* registrations that belong to buffers */
};

/*
 * Makes a handle for the member @conn, and adds it to the registry. No memory
 * is accessible yet. On failure @conn is closed.
 */
struct pinpool *pp_pool_new(struct pp_conn *conn,
			    const struct pinpool_opts *opts);

/*
 * Joins and maps the ticket's pool, or fails with ESTALE if it is gone. A claim
 * joins as a @guest, and drops the result with pp_pool_put(). Any other caller
 * drops it with pinpool_close().
 */
struct pinpool *pp_pool_join(const struct pp_ticket *ticket,
			     const struct pinpool_opts *opts, bool guest);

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
