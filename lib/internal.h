/* SPDX-License-Identifier: MIT */
/* What the files of the core share only with each other. */
#ifndef PP_INTERNAL_H
#define PP_INTERNAL_H

#include <sched.h>

#include "core.h"

/* The most buffers or tickets in one call. */
#define PP_MANY_MAX (1U << 20)
#define PP_NODES_MAX 1024
#define PP_CPUS_MAX 8192

/* registry.c */

LIST_HEAD(pp_pools, pinpool);
LIST_HEAD(pp_bufs, pinpool_buf);

struct pp_registry {
	/* Held while a pool is joined or swept, so that each happens once. */
	pthread_mutex_t join_lock;

	/* Guards the rest. */
	pthread_mutex_t lock;
	struct pp_pools pools;
	struct pp_bufs inherited;
	unsigned int cached; /* how many of the pools */
	bool sweeping; /* the thread that sweeps them is running */
	pthread_cond_t none_cached;
};

extern struct pp_registry pp_registry;

/* Starts the cache empty and without a thread, at load and in a child. */
void pp_registry_reset(void);
void pp_registry_add(struct pinpool *pool);

/*
 * A reference on a membership, other than @skip, that has the rights of
 * @ticket; a read-write one if there is a choice. The secret is not checked.
 */
struct pinpool *pp_registry_find(const struct pp_ticket *ticket, bool protected,
				 const struct pinpool *skip);

/*
 * Turns the caller's reference into one for pinpool_close(). If no other is
 * open, the pool takes the progress callback of @opts, which may be NULL.
 */
struct pinpool *pp_pool_open(struct pinpool *pool,
			     const struct pinpool_opts *opts);

/* Keeps this process a member until pp_sweep() sees no more use for that. */
void pp_pool_cache(struct pinpool *pool);

/* Leaves the cached pools that are of no more use. True if there were any. */
bool pp_sweep(void);

/* pool.c */

/* A registered handle for @conn, which it closes on failure. Maps nothing. */
struct pinpool *pp_pool_new(struct pp_conn *conn,
			    const struct pinpool_opts *opts);
void pp_pool_destroy(struct pinpool *pool);
int pp_check_secret(const struct pinpool *pool, const struct pp_ticket *ticket);

/* For a back end's errno from a join or a rejoin. */
int pp_fail_join(int err, uint64_t pool);

/* module.c */

/* What a failure to open the device means, and what to do about it. */
const char *pp_module_trouble(int err);

/* system.c */

int pp_conn_info(struct pp_conn *conn, struct pinpool_ioc_info *info);

/* map.c */

int pp_map_reserve(struct pinpool *pool);

/* These are called with pool->lock held. */
int pp_map_open(struct pinpool *pool, uint64_t end);
void pp_map_trim(struct pinpool *pool, uint64_t end);
void pp_map_prefault(struct pinpool *pool, uint64_t start, uint64_t end);

static inline int pp_pool_reach(struct pinpool *pool, uint64_t end)
{
	return pp_unlikely(end > pool->ready) ? pp_pool_map(pool, end) : 0;
}

/* numa.c */

struct pp_cpus {
	bool chosen;
	cpu_set_t mask[PP_CPUS_MAX / CPU_SETSIZE];
};

/*
 * Applies the pool's placement to its mapping. Where that is forbidden it
 * chooses @cpus for the committing threads instead.
 */
int pp_numa_place(const struct pinpool *pool, struct pp_cpus *cpus);

/* headroom.c */

/* The bytes of hugetlb pages of that size that are free, and that exist. */
uint64_t pp_hugetlb_free(uint64_t page_size, uint64_t *total);

/* Puts the reserve's figures into @shortage, if it has less than @bytes. */
void pp_count_huge_pages(const struct pinpool *pool, uint64_t bytes,
			 struct pinpool_shortage *shortage);

/* The tightest of the limits at which a growth would wake the OOM killer. */
void pp_headroom(const struct pinpool *pool, struct pinpool_shortage *room);

/*
 * Waits until the module has freed what was closed. False on memfd, where
 * closing frees at once, so that there is no point in looking again.
 */
bool pp_await_frees(struct pp_conn *conn);

/* commit.c */

/* The growth succeeded, but only because its cancellation came too late. */
#define PP_GREW_ANYWAY 1

/*
 * One attempt to grow the pool from @size to @target, with grow_lock held.
 * @shortage says what ran out, if anything did.
 */
int pp_commit(struct pinpool *pool, uint64_t size, uint64_t target,
	      unsigned int flags, struct pinpool_shortage *shortage);

/* grow.c */

/* More than is needed: do not try hard, or take the last of the memory. */
#define PP_GROW_SPARE (1U << 1)

int pp_fail_growth(const struct pinpool *pool, uint64_t size, uint64_t target,
		   int err, const struct pinpool_shortage *shortage);

/* pp_pool_grow() with grow_lock held, which may return PP_GREW_ANYWAY. */
int pp_grow_locked(struct pinpool *pool, uint64_t target, unsigned int flags);

/* full.c */

struct pp_request {
	const size_t *lens;
	size_t count;
	size_t align;
};

/* Whether releasing buffers could ever make room for all of @request. */
bool pp_could_fit(struct pinpool *pool, const struct pp_request *request);

/* Says why there is no room, and who holds it. */
int pp_fail_full(struct pinpool *pool, const struct pp_request *request,
		 int err);

/* buffer.c */

/* Makes a handle of the memory at @buf, with a new reference on @pool. */
void pp_buf_init(struct pinpool_buf *buf, struct pinpool *pool,
		 const struct pinpool_extent *extent, unsigned int flags);

/* Frees a handle whose kernel reference has gone elsewhere. */
void pp_buf_free(struct pinpool_buf *buf);

/* Takes and drops kernel references that have no handle. Unworded. */
int pp_hold_id(struct pinpool *pool, uint64_t id,
	       struct pinpool_extent *extent);
void pp_release_id(struct pinpool *pool, uint64_t id);

/*
 * Follows any drop of a kernel reference that pp_cuda_release() did not make:
 * another thread may have left the buffer's registrations to that reference.
 */
void pp_released(struct pinpool *pool);

size_t pp_batch_many(struct pinpool *pool, unsigned int command, void *args,
		     size_t stride, size_t count, int *err);

/*
 * Runs @command on each of @count arguments, up to the first that fails.
 * Returns how many succeeded, with 0 or the unworded error in @err.
 */
static inline size_t pp_batch(struct pinpool *pool, unsigned int command,
			      void *args, size_t stride, size_t count, int *err)
{
	if (count != 1)
		return pp_batch_many(pool, command, args, stride, count, err);
	*err = pp_call(pool, command, args);
	return !*err;
}

/* EINVAL unless there are two arrays, and E2BIG past PP_MANY_MAX. */
static inline int pp_check_many(const void *in, const void *out, size_t count,
				const char *call)
{
	if (count > PP_MANY_MAX)
		return pp_fail(E2BIG, "%s() takes at most %u at once, not %zu",
			       call, PP_MANY_MAX, count);
	if (count && (!in || !out))
		return pp_fail(EINVAL, "%s() was given NULL", call);
	return 0;
}

/* stats.c */

/* A caller's array of members, whose records may be shorter or longer. */
int pp_members_check(const struct pinpool_member_stats *members, size_t stride,
		     const char *call);
void pp_members_store(struct pinpool_member_stats *members, size_t slot,
		      size_t stride, const struct pinpool_member_rec *rec);

#endif /* PP_INTERNAL_H */
