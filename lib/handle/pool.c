// SPDX-License-Identifier: MIT
/* Making a pool's handle, and joining a pool with a ticket. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/wait.h"
#include "handle/follow.h"
#include "handle/options.h"
#include "handle/pool.h"
#include "handle/registration.h"
#include "handle/registry.h"
#include "handle/tend.h"

/*
 * Installs the fork handlers. It runs after the constructor in base/fork.c, and
 * before the program's own. It is in this file because a static link includes
 * only the objects that are referenced, and every program that has a handle
 * references this one.
 */
__attribute__((constructor(102))) static void start(void)
{
	pp_watch_forks();
}

static int describe(struct pinpool *pool)
{
	struct pinpool_pool_rec rec;
	struct pinpool_ioc_self self = { .size = sizeof(self) };
	int err = pp_conn_call(pool->conn, PINPOOL_IOC_SELF, &self);

	if (!err)
		err = pp_conn_query(pool->conn, self.pool, &rec);
	if (err)
		return pp_fail_call(err, "inspect the pool");
	pool->id = self.pool;
	pool->member = self.member;
	pool->read_only = self.state & PINPOOL_MEMBER_READ_ONLY;
	pool->guest = self.state & PINPOOL_MEMBER_GUEST;
	pool->follows = self.state & PINPOOL_MEMBER_FOLLOWS;
	if (!pp_pool_on_module(pool) && !pool->read_only)
		pool->trim_ms = rec.trim_ms;
	pool->layout = rec.layout;
	memcpy(pool->secret_ro, self.secret_ro, sizeof(self.secret_ro));
	memcpy(pool->secret_rw, self.secret_rw, sizeof(self.secret_rw));
	pool->max_size = rec.max_size;
	pool->page_size = 1ULL << rec.page_shift;
	pool->backing = rec.backing;
	pool->numa = rec.numa;
	pool->node = rec.node;
	return 0;
}

struct pinpool *pp_pool_new(struct pp_conn *conn,
			    const struct pinpool_opts *opts)
{
	struct pinpool *pool = calloc(1, sizeof(*pool));

	if (!pool) {
		pp_conn_close(conn);
		pp_fail_no_memory();
		return NULL;
	}
	pool->conn = conn;
	pool->opts = *opts;
	pool->opts.title = NULL;
	pool->opts.progress = NULL;
	atomic_init(&pool->refs, 1);
	atomic_init(&pool->generation, pp_generation);
	pthread_mutex_init(&pool->grow_lock, NULL);
	pthread_mutex_init(&pool->lock, NULL);
	if (describe(pool) || pp_map_reserve(pool)) {
		pp_pool_destroy(pool);
		return NULL;
	}
	pp_registry_add(pool);
	if (pool->trim_ms)
		pp_tend(pool);
	return pool;
}

int pp_pool_use_cuda(struct pinpool *pool, const struct pinpool_opts *from)
{
	int err = pp_pool_ready(pool);
	struct pinpool_opts opts;

	if (err || pool->use_cuda)
		return err;
	pthread_mutex_lock(&pool->lock);
	pp_cuda_await(pool, 0, UINT64_MAX);
	if (!pool->use_cuda) {
		opts = from ? *from : (struct pinpool_opts){ 0 };
		pp_opts_inherit_cuda(&opts, &pool->opts);
		err = pp_cuda_enable(pool, &opts) ?: pp_pool_map_for_cuda(pool);
		if (!err) {
			pool->opts.cuda_device = opts.cuda_device;
			pool->opts.cuda_block = opts.cuda_block;
			pool->opts.cuda_chunk = opts.cuda_chunk;
			pool->use_cuda = true;
		}
	}
	pthread_mutex_unlock(&pool->lock);
	/* The shared copy of a file has nothing that a trim could take. */
	if (!err && pool->follows && !(pool->opts.flags & PP_PROTECTED))
		pp_tend(pool);
	return err;
}

int pp_check_secret(const struct pinpool *pool, const struct pp_ticket *ticket)
{
	const uint8_t *secret = ticket->read_only ? pool->secret_ro :
						    pool->secret_rw;
	uint64_t ours[2], theirs[2];

	/* Compare in constant time, as the ticket may come from an attacker. */
	memcpy(ours, secret, sizeof(ours));
	memcpy(theirs, ticket->secret, sizeof(theirs));
	if (((ours[0] ^ theirs[0]) | (ours[1] ^ theirs[1])) ||
	    (pool->read_only && !ticket->read_only))
		return pp_fail_call(EKEYREJECTED, "use pool %" PRIu64,
				    pool->id);
	return 0;
}

/*
 * Returns a reference to this process's handle for the ticket's pool, joining
 * the pool if there is none. Needs pp_registry.join_lock.
 *
 * Returns NULL on failure. If the secret was wrong, it also sets *@refused to a
 * reference, which the caller must drop after releasing join_lock.
 */
static struct pinpool *find_or_join(const struct pp_ticket *ticket,
				    const struct pinpool_opts *opts, bool guest,
				    struct pinpool **refused)
{
	bool demote = (opts->flags & PINPOOL_READ_ONLY) && !ticket->read_only;
	bool protected = opts->flags & PP_PROTECTED;
	unsigned int flags = (guest ? PINPOOL_JOIN_GUEST : 0) |
			     (demote ? PINPOOL_JOIN_READ_ONLY : 0);
	struct pinpool *pool = pp_registry_find(ticket, protected, NULL);
	struct pp_ticket demoted = *ticket;
	struct pp_conn *conn;

	if (!(opts->flags & PINPOOL_FIXED_SEGMENTS))
		flags |= PINPOOL_JOIN_FOLLOW;
	if (!pool) {
		if (pp_conn_join(ticket, flags, &conn))
			return NULL;
		/*
		 * A read-write ticket is being used to join read-only. An
		 * existing read-only handle does not know the read-write
		 * secret, so only the join above could verify the ticket. Now
		 * that it has, reuse such a handle and close the new
		 * connection.
		 */
		demoted.read_only = true;
		if (demote)
			pool = pp_registry_find(&demoted, protected, NULL);
		if (pool)
			pp_conn_close(conn);
		else
			pool = pp_pool_new(conn, opts);
		if (!pool || demote)
			return pool;
	}
	if (pp_check_secret(pool, ticket)) {
		*refused = pool;
		return NULL;
	}
	return pool;
}

/*
 * Every join and fork() of this process needs the join lock. So while a stopped
 * process blocks this pool, the wait for it is made without that lock.
 */
static struct pinpool *join_in_turn(const struct pp_ticket *ticket,
				    const struct pinpool_opts *opts, bool guest)
{
	struct pp_wait wait = { .doing = "holds the pool's mutex" };
	struct pinpool *pool, *refused = NULL;
	int err;

	do {
		pthread_mutex_lock(&pp_registry.join_lock);
		pool = pp_hurried(find_or_join(ticket, opts, guest, &refused));
		pthread_mutex_unlock(&pp_registry.join_lock);
		pp_pool_put(refused);
		if (pool || errno != ETIMEDOUT)
			return pool;
		wait.pid = pp_patience.blocker;
		err = pp_wait_poll(&wait);
	} while (!err);
	pp_fail_join(err, ticket->pool);
	return NULL;
}

static int finish_join(struct pinpool *pool, const struct pinpool_opts *opts)
{
	int err;

	if ((opts->flags & PINPOOL_FIXED_SEGMENTS) && pool->follows)
		return pp_fail(
			EEXIST,
			"cannot join the pool with fixed segments: this process is a member without them already; close that first");
	if (opts->address && opts->address != pool->base)
		return pp_fail(
			EEXIST,
			"cannot map the pool at %p: this process maps it at %p already; close that first",
			opts->address, pool->base);
	err = pp_pool_map(pool);
	if (!err && (opts->flags & PINPOOL_CUDA))
		err = pp_pool_use_cuda(pool, opts);
	return err;
}

struct pinpool *pp_pool_join(const struct pp_ticket *ticket,
			     const struct pinpool_opts *opts, bool guest)
{
	struct pinpool *pool;

	if (opts->backend && opts->backend != ticket->backend) {
		pp_fail(EINVAL,
			"cannot join the pool: it is not on the back end that the options ask for");
		return NULL;
	}
	pp_sweep();
	pool = join_in_turn(ticket, opts, guest);
	if (pool && finish_join(pool, opts)) {
		pp_pool_put(pool);
		return NULL;
	}
	return pool && !guest ? pp_pool_open(pool, opts) : pool;
}

struct pinpool *pinpool_join(const struct pinpool_ticket *ticket,
			     const struct pinpool_opts *opts)
{
	struct pinpool_opts loaded;
	struct pp_ticket fields;

	if (pp_opts_load(&loaded, opts,
			 PINPOOL_CUDA | PINPOOL_READ_ONLY |
				 PINPOOL_FIXED_SEGMENTS,
			 __func__) ||
	    pp_ticket_decode(ticket, &fields))
		return NULL;
	return pp_pool_join(&fields, &loaded, false);
}

void *pinpool_base(const struct pinpool *pool)
{
	return pp_pool_check(pool) ? NULL : pool->base;
}
