// SPDX-License-Identifier: MIT
/* Turning tickets into buffers. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/wait.h"
#include "handle/buffer.h"
#include "handle/registry.h"

#define CLAIM_FLAGS (PINPOOL_CUDA | PINPOOL_INHERIT)
#define CLAIMS_AT_ONCE 64

static struct pinpool *join_as_guest(const struct pp_ticket *ticket)
{
	const struct pinpool_opts opts = { .sz = sizeof(opts) };

	return pp_pool_join(ticket, &opts, true);
}

/*
 * Registers the pool with CUDA. If ranges that were registered by hand prevent
 * that, the claim goes ahead, and a later one tries again.
 */
static int use_cuda(struct pinpool *pool)
{
	int err = pp_pool_use_cuda(pool, NULL);

	return err == -EEXIST ? 0 : err;
}

/*
 * Returns a reference to a handle, other than @skip, that can claim @ticket, or
 * NULL. Joins the pool if necessary, unless @skip is set. The steps that can
 * fail are done here, before the ticket is consumed.
 */
static struct pinpool *pool_of(const struct pp_ticket *ticket,
			       const struct pinpool *skip, unsigned int flags)
{
	struct pinpool *pool;

	if (ticket->kind == PP_TICKET_INVITE) {
		pp_fail(EINVAL,
			"cannot claim the ticket: it is an invitation, and has no buffer; use pinpool_join()");
		return NULL;
	}
	pool = pp_registry_find(ticket, false, skip);
	if (pp_unlikely(!pool))
		pool = skip ? NULL : join_as_guest(ticket);
	if (!pool)
		return NULL;
	if (pp_check_secret(pool, ticket) || pp_pool_ready(pool) ||
	    ((flags & PINPOOL_CUDA) && use_cuda(pool))) {
		pp_pool_put(pool);
		return NULL;
	}
	if (pp_unlikely(pool->guest && !pool->cached))
		pp_pool_cache(pool);
	return pool;
}

static PP_COLD int fail_claim(const struct pp_ticket *ticket, int err)
{
	if (err == -EPERM)
		return pp_fail(
			err,
			"cannot claim the ticket: it is addressed to another member of the pool");
	if (err != -ESTALE)
		return pp_fail_call(err, "claim the ticket");
	if (ticket->kind == PP_TICKET_SHARE)
		return pp_fail(
			err,
			"cannot claim the ticket: buffer %" PRIu64
			" has been released by all who held it; keep it until its ticket is claimed, or send it",
			ticket->id);
	return pp_fail(
		err,
		"cannot claim the ticket: it has been claimed or revoked already, or it expired after its sender had gone");
}

static uint64_t mapped_bytes(struct pinpool *pool)
{
	uint64_t mapped;

	pthread_mutex_lock(&pool->lock);
	mapped = pool->mapped;
	pthread_mutex_unlock(&pool->lock);
	return mapped;
}

/*
 * Maps the claimed buffer and initialises @buf. On failure, drops the reference
 * that @arg describes.
 */
static int adopt(struct pinpool_buf *buf, struct pinpool *pool,
		 const struct pp_ticket *ticket,
		 const struct pinpool_ioc_claim *arg, unsigned int flags)
{
	const struct pinpool_extent *extent = &arg->extent;
	int err = pp_pool_reach(pool, extent, arg->layout);

	/*
	 * If the buffer is mapped and only its CUDA registration failed,
	 * succeed. It is still usable, with copies that are staged.
	 */
	if (pp_unlikely(err) && !pp_pool_is_usable(pool, extent, arg->layout)) {
		pp_release_id(pool, extent->buffer);
		return err;
	}
	/*
	 * Children must hold a packed buffer, as lone.c explains. If this is only
	 * a pool that looks like a pack, they hold a buffer that they need not.
	 */
	if (pp_unlikely(ticket->whole_pages) &&
	    pool->max_size == PP_PACK_SIZE &&
	    pool->backing == PINPOOL_BACKING_BASE)
		flags |= PINPOOL_INHERIT;
	pp_buf_init(buf, pool, extent,
		    (flags & PINPOOL_INHERIT) |
			    (ticket->read_only ? PINPOOL_READ_ONLY : 0) |
			    (ticket->whole_pages ? PP_BUF_WHOLE_PAGES : 0));
	buf->origin = ticket->address;
	return 0;
}

/* Sets up a claim that succeeds only if the buffer is ready for use. */
static void prepare(struct pinpool_ioc_claim *arg, struct pinpool *pool,
		    const struct pp_ticket *ticket)
{
	*arg = (struct pinpool_ioc_claim){
		.size = sizeof(*arg),
		.ticket = ticket->id,
		.key = ticket->key,
		.limit = pool->ready + 1,
	};
}

/*
 * Maps all that the pool has grown by, and only then claims @ticket, so that a
 * failure to map leaves the ticket valid.
 */
static PP_COLD int map_and_claim(struct pinpool *pool,
				 const struct pp_ticket *ticket,
				 struct pinpool_ioc_claim *arg)
{
	int failure = pp_pool_map_for_cpu(pool);
	int err;

	if (pp_is_held_up(failure))
		return failure;
	/* What failed may lie beyond this buffer. */
	arg->limit = failure ? mapped_bytes(pool) + 1 : 0;
	err = pp_call(pool, PINPOOL_IOC_CLAIM, arg);
	if (failure && (err == -ENXIO || err == -E2BIG)) {
		errno = -failure;
		return failure;
	}
	return err ? fail_claim(ticket, err) : 0;
}

static int claim_in(struct pinpool *pool, const struct pp_ticket *ticket,
		    unsigned int flags, struct pinpool_buf *buf)
{
	struct pinpool_ioc_claim arg;
	int err;

	prepare(&arg, pool, ticket);
	if (ticket->kind == PP_TICKET_SEND) {
		err = pp_call(pool, PINPOOL_IOC_CLAIM, &arg);
	} else {
		struct pinpool_ioc_hold hold;

		err = pp_hold_id(pool, ticket->id, &hold);
		arg.extent = hold.extent;
		arg.layout = hold.layout;
	}
	/* The module of version 0.1 refuses any limit, with E2BIG. */
	if (err == -ENXIO || err == -E2BIG)
		err = map_and_claim(pool, ticket, &arg);
	else if (err)
		err = fail_claim(ticket, err);
	return err ?: adopt(buf, pool, ticket, &arg, flags);
}

PP_HOT struct pinpool_buf *pinpool_claim(const struct pinpool_ticket *ticket,
					 unsigned int flags)
{
	struct pinpool *pool, *other;
	struct pinpool_buf *buf;
	struct pp_ticket fields;
	int err;

	if (pp_check_flags(flags, CLAIM_FLAGS, __func__) ||
	    pp_ticket_decode(ticket, &fields))
		return NULL;
	pool = pool_of(&fields, NULL, flags);
	if (!pool)
		return NULL;
	buf = malloc(sizeof(*buf));
	err = buf ? claim_in(pool, &fields, flags, buf) : pp_fail_no_memory();
	/*
	 * A process can be both a read-write and a read-only member of a pool.
	 * The ticket may be addressed to the other one.
	 */
	other = buf && err == -EPERM ? pool_of(&fields, pool, flags) : NULL;
	if (other) {
		err = claim_in(other, &fields, flags, buf);
		pp_pool_put(other);
	}
	pp_pool_put(pool);
	if (!err)
		return buf;
	free(buf);
	return NULL;
}

/*
 * Decodes @tickets into @fields for as long as they are send tickets with the
 * same pool and secret. Returns how many of those there are.
 */
static size_t gather(const struct pinpool_ticket *tickets, size_t count,
		     struct pp_ticket *fields)
{
	size_t i;

	for (i = 0; i < pp_min(count, CLAIMS_AT_ONCE); i++)
		if (pp_ticket_decode(&tickets[i], &fields[i]) ||
		    fields[i].kind != PP_TICKET_SEND ||
		    fields[i].backend != fields[0].backend ||
		    fields[i].pool != fields[0].pool ||
		    fields[i].read_only != fields[0].read_only ||
		    memcmp(fields[i].secret, fields[0].secret,
			   sizeof(fields[0].secret)) != 0)
			break;
	return i;
}

/*
 * Claims the first of @tickets in one batch, and returns how many it claimed.
 * It does not report errors: the caller passes the next ticket to
 * pinpool_claim(), which meets the same error and sets the message. That is also
 * how a buffer in a part of the pool that is not yet mapped gets claimed.
 */
static size_t claim_run(const struct pinpool_ticket *tickets, size_t count,
			unsigned int flags, struct pinpool_buf **bufs)
{
	struct pinpool_ioc_claim args[CLAIMS_AT_ONCE];
	struct pinpool_buf *handles[CLAIMS_AT_ONCE];
	struct pp_ticket fields[CLAIMS_AT_ONCE];
	size_t ready, claimed, done = 0, i;
	struct pinpool *pool;
	int err;

	count = gather(tickets, count, fields);
	pool = count > 1 ? pool_of(fields, NULL, flags) : NULL;
	if (!pool)
		return 0;
	for (ready = 0; ready < count; ready++) {
		handles[ready] = malloc(sizeof(*handles[0]));
		if (!handles[ready])
			break;
		prepare(&args[ready], pool, &fields[ready]);
	}
	claimed = pp_batch(pool, PINPOOL_IOC_CLAIM, args, sizeof(args[0]),
			   ready, &err);
	for (i = 0; i < ready; i++) {
		if (i < claimed && i > done) {
			pp_release_id(pool, args[i].extent.buffer);
		} else if (i < claimed && !adopt(handles[i], pool, &fields[i],
						 &args[i], flags)) {
			bufs[done++] = handles[i];
			continue;
		}
		free(handles[i]);
	}
	pp_pool_put(pool);
	return done;
}

static int claim_all(const struct pinpool_ticket *tickets, size_t count,
		     unsigned int flags, struct pinpool_buf **bufs)
{
	size_t done = 0;

	while (done < count) {
		size_t run = claim_run(tickets + done, count - done, flags,
				       bufs + done);

		if (!run) {
			struct pinpool_buf *buf;

			buf = pinpool_claim(&tickets[done], flags);
			if (!buf)
				return done ? (int)done : -errno;
			bufs[done] = buf;
			run = 1;
		}
		done += run;
	}
	return (int)done;
}

int pinpool_claim_many(const struct pinpool_ticket *tickets, size_t count,
		       unsigned int flags, struct pinpool_buf **bufs)
{
	struct pp_patience outer;
	int ret;

	if (pp_check_many(tickets, bufs, count, __func__) ||
	    pp_check_flags(flags, CLAIM_FLAGS, __func__))
		return -errno;
	/* A run that a signal has cut short is tried again, and must know. */
	outer = pp_patience_begin(PINPOOL_FOREVER);
	ret = claim_all(tickets, count, flags, bufs);
	pp_patience = outer;
	return ret;
}
