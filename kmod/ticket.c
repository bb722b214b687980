// SPDX-License-Identifier: GPL-2.0
/*
 * Send tickets: references on their way from one member to another.
 *
 * Each ticket holds one reference to its buffer. Every function here needs
 * pool->lock, except pinpool_ticket_init() and pinpool_ticket_exit().
 */

#include "pinpool.h"

struct pinpool_ticket {
	struct pinpool_node node;
	struct pinpool_buffer *buffer;
	/*
	 * The member whose departure ends the ticket or starts its grace
	 * period: the addressee if there is one, and otherwise the sender. NULL
	 * during the grace period.
	 */
	struct pinpool_member *keeper;
	struct list_head link; /* in keeper->tickets, or in pool->orphans */
	struct pinpool_pool *pool;
	u64 key; /* a keyed hash of the id, which a claim must present */
	u64 sender; /* a member id */
	u64 to; /* the addressee's member id, or 0 if anyone may claim */
	u64 sent; /* when it was made, in jiffies */
	u64 orphaned; /* when the grace period started, in jiffies */
	bool has_grace;
};

static struct kmem_cache *ticket_cache;

static void ticket_free(struct pinpool_ticket *ticket)
{
	pinpool_index_del(&ticket->pool->tickets, &ticket->node);
	list_del(&ticket->link);
	if (ticket->keeper)
		ticket->keeper->nr_tickets--;
	pinpool_buffer_put(ticket->pool, ticket->buffer);
	pinpool_slab_free(&ticket->pool->spares.ticket, ticket);
}

/*
 * Makes a ticket with a new reference to a buffer that the caller holds. With
 * PINPOOL_SEND_MOVE, it also drops one of the caller's references.
 */
int pinpool_ioctl_send(struct pinpool_call *call)
{
	struct pinpool_ioc_send *arg = &call->arg.send;
	struct pinpool_member *keeper = call->member;
	struct pinpool_pool *pool = call->pool;
	struct pinpool_ticket *ticket;
	struct pinpool_hold *hold;
	int ret;

	hold = pinpool_hold_find(call->member, arg->buffer);
	if (!hold)
		return -EPERM;
	if (arg->to)
		keeper = pinpool_find(&pool->members, arg->to,
				      struct pinpool_member);
	if (!keeper)
		return -ESRCH;
	if (pinpool_table_full(pool, tickets))
		return -ENOBUFS;

	arg->ticket = ++pool->last_id;
	arg->key = siphash_1u64(arg->ticket, &pool->ticket_key);
	ret = pinpool_reply(call);
	if (ret)
		return ret;

	ticket = pinpool_slab_alloc(call->member, &pool->spares.ticket,
				    ticket_cache);
	if (IS_ERR(ticket))
		return PTR_ERR(ticket);
	ticket->buffer = hold->buffer;
	ticket->keeper = keeper;
	ticket->pool = pool;
	ticket->key = arg->key;
	ticket->sender = call->member->node.id;
	ticket->to = arg->to;
	ticket->sent = get_jiffies_64();
	ticket->has_grace = !arg->to && !(arg->flags & PINPOOL_SEND_NO_GRACE);
	ticket->buffer->refs++;
	list_add_tail(&ticket->link, &keeper->tickets);
	keeper->nr_tickets++;
	pinpool_index_add(&pool->tickets, &ticket->node, arg->ticket);

	if (arg->flags & PINPOOL_SEND_MOVE)
		pinpool_hold_put(call->member, hold);
	return 0;
}

/* A ticket without a grace period is gone as soon as its keeper is. */
static struct pinpool_ticket *ticket_find(struct pinpool_pool *pool, u64 id)
{
	struct pinpool_ticket *ticket;

	ticket = pinpool_find(&pool->tickets, id, struct pinpool_ticket);
	if (ticket && !ticket->has_grace && !ticket->keeper->live)
		return NULL;
	return ticket;
}

/* Gives the caller a reference to the ticket's buffer, and frees the ticket. */
int pinpool_ioctl_claim(struct pinpool_call *call)
{
	struct pinpool_ioc_claim *arg = &call->arg.claim;
	struct pinpool_ticket *ticket;
	int ret;

	ticket = ticket_find(call->pool, arg->ticket);
	if (!ticket)
		return -ESTALE;
	if (ticket->key != arg->key)
		return -EKEYREJECTED;
	if (ticket->to && ticket->to != call->member->node.id)
		return -EPERM;
	if (arg->limit &&
	    ticket->buffer->range.start + ticket->buffer->length >= arg->limit)
		return -ENXIO;

	arg->layout = call->pool->layout;
	ret = pinpool_hold_and_reply(call, ticket->buffer, &arg->extent);
	if (!ret)
		ticket_free(ticket);
	return ret;
}

/* Frees a ticket that the caller sent, which drops its reference. */
int pinpool_ioctl_revoke(struct pinpool_call *call)
{
	struct pinpool_ticket *ticket;

	ticket = ticket_find(call->pool, call->arg.revoke.ticket);
	if (!ticket)
		return -ESTALE;
	if (ticket->sender != call->member->node.id)
		return -EPERM;
	ticket_free(ticket);
	return 0;
}

/*
 * Frees one ticket that a departed member keeps, or starts its grace period.
 * Returns false if the member keeps none.
 */
bool pinpool_tickets_drop_one(struct pinpool_member *member)
{
	struct pinpool_ticket *ticket;

	ticket = list_first_entry_or_null(&member->tickets,
					  struct pinpool_ticket, link);
	if (!ticket)
		return false;
	if (!ticket->has_grace) {
		ticket_free(ticket);
		return true;
	}
	member->nr_tickets--;
	ticket->keeper = NULL;
	ticket->orphaned = get_jiffies_64();
	list_move_tail(&ticket->link, &member->pool->orphans);
	return true;
}

/*
 * Returns the milliseconds left of @ticket's grace period, once it has begun.
 */
static u64 grace_left(const struct pinpool_ticket *ticket)
{
	u64 grace = ticket->pool->grace_ms;

	return grace - min(grace, pinpool_ms_since(ticket->orphaned));
}

/*
 * Frees a slice of the tickets whose grace period has ended. Returns the
 * milliseconds until it has more to free, which may be 0, or U64_MAX if never.
 */
u64 pinpool_tickets_expire(struct pinpool_pool *pool)
{
	struct pinpool_ticket *ticket, *next;
	unsigned int steps = 0;
	u64 left;

	list_for_each_entry_safe(ticket, next, &pool->orphans, link) {
		left = grace_left(ticket);
		if (left || steps++ == PINPOOL_SLICE)
			return left;
		ticket_free(ticket);
	}
	return U64_MAX;
}

void pinpool_describe_ticket(struct pinpool_node *node, void *record)
{
	struct pinpool_ticket *ticket =
		container_of(node, struct pinpool_ticket, node);
	struct pinpool_ticket_rec *rec = record;

	rec->buffer = ticket->buffer->node.id;
	rec->length = ticket->buffer->length;
	rec->sender = ticket->sender;
	rec->to = ticket->to;
	rec->age_ms = pinpool_ms_since(ticket->sent);
	if (!ticket->keeper)
		rec->expires_ms = max_t(u64, grace_left(ticket), 1);
}

int __init pinpool_ticket_init(void)
{
	ticket_cache = pinpool_slab_create("pinpool_ticket",
					   sizeof(struct pinpool_ticket));
	return ticket_cache ? 0 : -ENOMEM;
}

void pinpool_ticket_exit(void)
{
	kmem_cache_destroy(ticket_cache);
}
