// SPDX-License-Identifier: MIT
/* A pool's handle: making it, joining, rejoining after a fork, and its end. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cuda_hooks.h"
#include "internal.h"

int pp_fail_join(int err, uint64_t pool)
{
	if (err == -ESTALE)
		return pp_fail(
			err,
			"cannot join pool %" PRIu64
			": it no longer exists; keep a member in it until its tickets are used",
			pool);
	if (err == -ENOBUFS)
		return pp_fail(
			err,
			"cannot join pool %" PRIu64
			": it has as many members as it may; let some leave, or on the module raise /sys/module/pinpool/parameters/max_members",
			pool);
	return pp_fail_call(err, "join pool %" PRIu64, pool);
}

static int ask_self(struct pp_conn *conn, struct pinpool_ioc_self *self)
{
	*self = (struct pinpool_ioc_self){ .size = sizeof(*self) };
	return conn->backend->call(conn, PINPOOL_IOC_SELF, self);
}

static int describe(struct pinpool *pool)
{
	struct pinpool_pool_rec rec;
	struct pinpool_ioc_self self;
	int err = ask_self(pool->conn, &self);

	if (!err)
		err = pp_conn_query(pool->conn, self.pool, &rec);
	if (err)
		return pp_fail_call(err, "inspect the pool");
	pool->id = self.pool;
	pool->member = self.member;
	pool->read_only = self.state & PINPOOL_MEMBER_READ_ONLY;
	pool->guest = self.state & PINPOOL_MEMBER_GUEST;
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
		conn->backend->close(conn);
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
	return pool;
}

void pp_pool_destroy(struct pinpool *pool)
{
	int saved = errno;

	if (pool->cuda)
		pp_cuda_close(pool, 0);
	if (pool->base)
		munmap(pool->base, pool->max_size);
	pool->conn->backend->close(pool->conn);
	pthread_mutex_destroy(&pool->grow_lock);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
	errno = saved;
}

int pp_conn_join(const struct pp_ticket *ticket, unsigned int flags,
		 struct pp_conn **conn)
{
	struct pinpool_ioc_join arg = {
		.size = sizeof(arg),
		.flags = flags |
			 (ticket->read_only ? PINPOOL_JOIN_READ_ONLY : 0),
		.pool = ticket->pool,
	};
	int err = pp_backend_open(ticket->backend, conn);

	if (err && ticket->backend == PINPOOL_BACKEND_MODULE)
		return pp_fail(err, "the ticket's pool is on the module: %s",
			       pinpool_last_error());
	if (err)
		return err;
	memcpy(arg.secret, ticket->secret, sizeof(arg.secret));
	err = (*conn)->backend->join(*conn, &arg, ticket->hint);
	if (err) {
		(*conn)->backend->close(*conn);
		errno = -err;
	}
	return err;
}

int pp_check_secret(const struct pinpool *pool, const struct pp_ticket *ticket)
{
	const uint8_t *secret = ticket->read_only ? pool->secret_ro :
						    pool->secret_rw;
	uint64_t ours[2], theirs[2];

	/* In constant time: a server may be trying tickets for a stranger. */
	memcpy(ours, secret, sizeof(ours));
	memcpy(theirs, ticket->secret, sizeof(theirs));
	if (((ours[0] ^ theirs[0]) | (ours[1] ^ theirs[1])) ||
	    (pool->read_only && !ticket->read_only))
		return pp_fail_call(EKEYREJECTED, "use pool %" PRIu64,
				    pool->id);
	return 0;
}

/*
 * Called with the join lock held. If the secret is wrong, it sets *@refused to
 * a reference that the caller drops once it has let go of that lock.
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

	if (!pool) {
		if (pp_conn_join(ticket, flags, &conn))
			return NULL;
		/*
		 * A read-only member is not told the read-write secret, so it
		 * took a join to check that. One such member is enough.
		 */
		demoted.read_only = true;
		if (demote)
			pool = pp_registry_find(&demoted, protected, NULL);
		if (pool)
			conn->backend->close(conn);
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

static int finish_join(struct pinpool *pool, const struct pinpool_opts *opts)
{
	struct pinpool_pool_rec rec;
	int err;

	if (opts->address && opts->address != pool->base)
		return pp_fail(
			EEXIST,
			"cannot map the pool at %p: this process maps it at %p already; close that first",
			opts->address, pool->base);
	err = pp_pool_query(pool, &rec);
	if (!err)
		err = pp_pool_map(pool, rec.size);
	if (!err && (opts->flags & PINPOOL_CUDA))
		err = pp_pool_use_cuda(pool, opts);
	return err;
}

struct pinpool *pp_pool_join(const struct pp_ticket *ticket,
			     const struct pinpool_opts *opts, bool guest)
{
	struct pinpool *pool, *refused = NULL;

	if (opts->backend && opts->backend != ticket->backend) {
		pp_fail(EINVAL,
			"cannot join the pool: it is not on the back end that the options ask for");
		return NULL;
	}
	pp_sweep();
	pthread_mutex_lock(&pp_registry.join_lock);
	pool = find_or_join(ticket, opts, guest, &refused);
	pthread_mutex_unlock(&pp_registry.join_lock);
	pp_pool_put(refused);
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

	if (pp_opts_load(&loaded, opts, PINPOOL_CUDA | PINPOOL_READ_ONLY,
			 __func__) ||
	    pp_ticket_decode(ticket, &fields))
		return NULL;
	return pp_pool_join(&fields, &loaded, false);
}

static int rejoin(struct pinpool *pool)
{
	struct pp_conn *conn = pool->conn;
	struct pinpool_pool_rec rec;
	struct pinpool_ioc_self self;
	int err;

	err = conn->backend->rejoin(conn, pool->guest ? PINPOOL_JOIN_GUEST : 0);
	if (!err)
		err = ask_self(conn, &self);
	if (!err)
		err = pp_conn_query(conn, pool->id, &rec);
	if (err)
		return pp_fail_join(err, pool->id);
	pool->member = self.member;
	/* The parent may have shrunk it since, and fork copies no page table. */
	pp_map_trim(pool, rec.size);
	pp_map_prefault(pool, 0, pool->mapped);
	pool->generation = pp_generation;
	return 0;
}

int pp_pool_rejoin(struct pinpool *pool)
{
	int err = 0;

	pthread_mutex_lock(&pool->lock);
	if (pool->generation != pp_generation)
		err = rejoin(pool);
	pthread_mutex_unlock(&pool->lock);
	return err;
}

void *pinpool_base(const struct pinpool *pool)
{
	return pp_pool_check(pool) ? NULL : pool->base;
}
