// SPDX-License-Identifier: MIT
/* Making and revoking tickets. */
#include <stdlib.h>
#include <string.h>

#include "base/wait.h"
#include "handle/buffer.h"
#include "handle/registry.h"

/*
 * Fills in @fields as a share ticket for @buf, or an invitation if it is NULL.
 */
static void describe(struct pp_ticket *fields, struct pinpool *pool,
		     const struct pinpool_buf *buf, unsigned int flags)
{
	struct pp_conn *conn = pool->conn;

	flags |= buf ? buf->flags : 0;
	*fields = (struct pp_ticket){
		.backend = conn->backend->id,
		.kind = buf ? PP_TICKET_SHARE : PP_TICKET_INVITE,
		.read_only = (flags & PINPOOL_READ_ONLY) || pool->read_only ||
			     pool->write_protected,
		.whole_pages = flags & PP_BUF_WHOLE_PAGES,
		.one_file = conn->one_file,
		.pool = pool->id,
		.id = buf ? buf->id : 0,
		.address = buf ? (uintptr_t)pp_buf_data(buf) : 0,
		.hint = conn->hint,
	};
	memcpy(fields->secret,
	       fields->read_only ? pool->secret_ro : pool->secret_rw,
	       sizeof(fields->secret));
}

static int make_plain(struct pinpool *pool, const struct pinpool_buf *buf,
		      unsigned int flags, struct pinpool_ticket *ticket,
		      const char *call)
{
	struct pp_ticket fields;

	if (pp_check_flags(flags, PINPOOL_READ_ONLY, call) ||
	    pp_check_many(pool, ticket, 1, call) || pp_pool_ready(pool))
		return -errno;
	/* This ticket could be claimed after the block has been published. */
	if (buf && (buf->flags & PP_BUF_DRAFT))
		flags |= PINPOOL_READ_ONLY;
	describe(&fields, pool, buf, flags);
	pp_ticket_encode(&fields, ticket);
	return 0;
}

int pinpool_invite(struct pinpool *pool, unsigned int flags,
		   struct pinpool_ticket *ticket)
{
	return make_plain(pool, NULL, flags, ticket, __func__);
}

int pinpool_share(struct pinpool_buf *buf, unsigned int flags,
		  struct pinpool_ticket *ticket)
{
	int err = pp_buf_check(buf);

	return err ? err : make_plain(buf->pool, buf, flags, ticket, __func__);
}

static int revoke_id(struct pinpool *pool, uint64_t id)
{
	struct pinpool_ioc_revoke arg = { .size = sizeof(arg), .ticket = id };

	return pp_call(pool, PINPOOL_IOC_REVOKE, &arg);
}

static int send_all(struct pinpool_buf *const *bufs, size_t count, uint64_t to,
		    unsigned int flags, struct pinpool_ioc_send *args,
		    struct pinpool_ticket *tickets)
{
	struct pinpool *pool = bufs[0]->pool;
	bool keep = flags & PINPOOL_KEEP;
	/*
	 * If any buffer has its own CUDA registration, do not move the
	 * reference: a buffer must be unregistered while it is still held.
	 */
	bool move = !keep && !pool->ranges;
	struct pp_ticket fields;
	size_t i, sent;
	int err;

	for (i = 0; i < count; i++)
		args[i] = (struct pinpool_ioc_send){
			.size = sizeof(args[i]),
			.flags = flags & PINPOOL_NO_GRACE ?
					 PINPOOL_SEND_NO_GRACE :
					 0,
			.buffer = bufs[i]->id,
			.to = to,
		};
	/*
	 * A move cannot be undone if a later send fails, so move only the last
	 * buffer's reference. The others are released afterwards.
	 */
	if (move)
		args[count - 1].flags |= PINPOOL_SEND_MOVE;
	sent = pp_batch(pool, PINPOOL_IOC_SEND, args, sizeof(*args), count,
			&err);
	if (err) {
		while (sent--)
			(void)pp_deferring(revoke_id(pool, args[sent].ticket));
		return pp_fail_call(err, "send the buffer");
	}
	for (i = 0; i < count; i++) {
		describe(&fields, pool, bufs[i], flags);
		fields.kind = PP_TICKET_SEND;
		fields.id = args[i].ticket;
		fields.key = args[i].key;
		pp_ticket_encode(&fields, &tickets[i]);
	}
	if (!pool->sent)
		pool->sent = true;
	if (move) {
		pp_released(pool);
		if (count > 1)
			pinpool_release_many(bufs, count - 1);
		pp_buf_free(bufs[count - 1]);
	} else if (!keep) {
		pinpool_release_many(bufs, count);
	}
	return 0;
}

int pinpool_send_many(struct pinpool_buf *const *bufs, size_t count,
		      uint64_t to, unsigned int flags,
		      struct pinpool_ticket *tickets)
{
	struct pinpool_ioc_send one, *args;
	struct pp_patience outer;
	size_t i;
	int err;

	if (pp_check_many(bufs, tickets, count, __func__) ||
	    pp_check_flags(flags,
			   PINPOOL_READ_ONLY | PINPOOL_KEEP | PINPOOL_NO_GRACE,
			   __func__))
		return -errno;
	for (i = 0; i < count; i++) {
		if (pp_buf_check(bufs[i]))
			return -errno;
		if (bufs[i]->pool != bufs[0]->pool)
			return pp_fail(
				EINVAL,
				"cannot send buffers of two pools in one call");
	}
	if (count <= 1)
		return count ? send_all(bufs, 1, to, flags, &one, tickets) : 0;
	args = calloc(count, sizeof(*args));
	if (!args)
		return pp_fail_no_memory();
	/* A batch that a signal has cut short is tried again, and must know. */
	outer = pp_patience_begin(PINPOOL_FOREVER);
	err = send_all(bufs, count, to, flags, args, tickets);
	pp_patience = outer;
	free(args);
	return err;
}

PP_HOT int pinpool_send(struct pinpool_buf *buf, struct pinpool_ticket *ticket)
{
	return pinpool_send_many(&buf, 1, 0, 0, ticket);
}

/*
 * Revokes the ticket through the member that sent it. A process can be both a
 * read-write and a read-only member of a pool, so this tries both.
 */
static int revoke_as_sender(const struct pp_ticket *fields, bool protected)
{
	struct pinpool *first = pp_registry_find(fields, protected, NULL);
	struct pinpool *second;
	int err;

	if (!first)
		return -EPERM;
	err = pp_check_secret(first, fields);
	if (!err)
		err = revoke_id(first, fields->id);
	if (err == -EPERM) {
		second = pp_registry_find(fields, protected, first);
		err = second ? revoke_id(second, fields->id) : err;
		pp_pool_put(second);
	}
	pp_pool_put(first);
	return err;
}

int pinpool_revoke(const struct pinpool_ticket *ticket)
{
	struct pp_ticket fields;
	int err = pp_ticket_decode(ticket, &fields);

	if (err)
		return err;
	if (fields.kind != PP_TICKET_SEND)
		return pp_fail(
			EINVAL,
			"cannot revoke the ticket: it holds nothing, as only a sent one does");
	err = revoke_as_sender(&fields, false);
	if (err == -EPERM)
		err = revoke_as_sender(&fields, true);
	if (err == -EPERM)
		return pp_fail(
			err,
			"cannot revoke the ticket: only its sender can, while it is a member of the pool");
	if (err == -ESTALE)
		return pp_fail(
			err,
			"cannot revoke the ticket: it has been claimed or revoked already");
	return err ? pp_fail_call(err, "revoke the ticket") : 0;
}

int pinpool_is_unclaimed(const struct pinpool_ticket *ticket)
{
	struct pinpool_ioc_claim arg = { .size = sizeof(arg) };
	struct pp_ticket fields;
	struct pinpool *pool;
	int err = pp_ticket_decode(ticket, &fields);

	if (err)
		return err;
	if (fields.kind != PP_TICKET_SEND)
		return pp_fail(
			EINVAL,
			"cannot look the ticket up: the pool records only those that were sent");
	pool = pp_registry_find(&fields, false, NULL) ?:
		       pp_registry_find(&fields, true, NULL);
	if (!pool)
		return pp_fail(
			EPERM,
			"cannot look the ticket up: this process is not a member of its pool");
	/*
	 * A claim with a wrong key changes nothing, and its error tells whether
	 * the ticket exists. Unlike a listing, it takes constant time.
	 */
	arg.ticket = fields.id;
	arg.key = ~fields.key;
	err = pp_call(pool, PINPOOL_IOC_CLAIM, &arg);
	pp_pool_put(pool);
	if (err == -EKEYREJECTED || err == -ESTALE)
		return err == -EKEYREJECTED;
	return pp_fail_call(err, "look the ticket up");
}
