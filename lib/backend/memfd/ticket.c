// SPDX-License-Identifier: MIT
/* Send tickets: references in transit. */
#include "backend/memfd/call.h"
#include "backend/memfd/deferred.h"
#include "backend/memfd/proc.h"
#include "backend/memfd/tables.h"
#include "base/wait.h"

static uint64_t key_of(struct pp_control *ctl,
		       const struct pp_ticket_cell *ticket)
{
	return pp_scramble(ctl, pp_cell_id(ctl, &ticket->cell));
}

static void unlink_ticket(struct pp_control *ctl, struct pp_ticket_cell *ticket)
{
	struct pp_member *keeper = pp_cell(ctl, ticket->keeper);
	struct pp_process *process;

	if (!ticket->keeper) {
		pp_list_remove(ctl, &ctl->orphans, &ticket->cell);
		return;
	}
	process = pp_cell(ctl, keeper->process);
	pp_list_remove(ctl, &keeper->tickets, &ticket->cell);
	pp_sub(ctl, process->nr_tickets, 1);
}

static void drop(struct pp_control *ctl, struct pp_ticket_cell *ticket)
{
	struct pp_block *buffer = pp_cell(ctl, ticket->buffer);

	unlink_ticket(ctl, ticket);
	pp_cell_free(ctl, &ticket->cell);
	pp_sub(ctl, ctl->nr_tickets, 1);
	pp_buffer_put(ctl, buffer);
}

/*
 * Handles a ticket whose keeper has gone. A ticket with a grace period becomes
 * an orphan, and the period starts now. Any other ticket is dropped.
 */
void pp_ticket_abandon(struct pp_control *ctl, struct pp_ticket_cell *ticket)
{
	if (!ticket->has_grace) {
		drop(ctl, ticket);
		return;
	}
	unlink_ticket(ctl, ticket);
	pp_set(ctl, ticket->keeper, 0);
	pp_set(ctl, ticket->expires_ns,
	       pp_now() + ctl->made.grace_ms * PP_NS_PER_MS);
	pp_list_append(ctl, &ctl->orphans, &ticket->cell);
}

static bool has_expired(const struct pp_ticket_cell *ticket)
{
	return !ticket->keeper && ticket->expires_ns <= pp_now();
}

/*
 * Drops a slice of the orphans whose grace period has ended, and commits after
 * each. Returns whether none of them is left.
 */
bool pp_tickets_expire(struct pp_control *ctl)
{
	int steps = 0;

	while (ctl->orphans.first &&
	       has_expired(pp_cell(ctl, ctl->orphans.first))) {
		if (steps++ == PP_SLICE)
			return false;
		drop(ctl, pp_cell(ctl, ctl->orphans.first));
		pp_buffer_settle(ctl);
	}
	return true;
}

/*
 * Returns the ticket @id, or NULL if it is gone or has expired. A ticket
 * without a grace period counts as gone once its keeper has died, even before a
 * sweep.
 */
static struct pp_ticket_cell *find(struct pp_memfd *m, uint64_t id)
{
	struct pp_control *ctl = m->ctl;
	struct pp_ticket_cell *ticket = pp_cell_find(ctl, PP_CELL_TICKET, id);
	const struct pp_member *keeper;

	if (!ticket || has_expired(ticket))
		return NULL;
	keeper = pp_cell(ctl, ticket->keeper);
	if (ticket->has_grace || pp_member_is_alive(m, keeper->id))
		return ticket;
	return NULL;
}

/*
 * Tickets and their buffers may take half of the tables. If they could fill them,
 * nobody could join to claim one. The copy of a file has only one buffer.
 */
static uint64_t most_tickets(const struct pp_memfd *m)
{
	uint64_t half = m->capacity / PP_CELL_SIZE / 2;

	return pp_min(m->conn.one_file ? half : half / 2, PP_MAX_TICKETS);
}

int pp_memfd_send(struct pp_memfd *m, void *arg)
{
	struct pp_member *sender = m->self->member, *keeper = sender;
	struct pinpool_ioc_send *send = arg;
	struct pp_control *ctl = m->ctl;
	struct pp_process *process;
	struct pp_ticket_cell *ticket;
	struct pp_block *buffer;
	struct pp_hold *hold;

	hold = pp_hold_find(ctl, sender, send->buffer);
	if (!hold)
		return -EPERM;
	if (send->to) {
		keeper = pp_member_find(ctl, send->to);
		if (!keeper || !pp_member_is_alive(m, keeper->id))
			return -ESRCH;
	}
	if (ctl->nr_tickets >= most_tickets(m))
		return pp_table_full(most_tickets(m),
				     "unclaimed tickets in a pool of this size",
				     "claim or revoke some");

	buffer = pp_cell(ctl, hold->buffer);
	process = pp_cell(ctl, keeper->process);
	ticket = pp_cell_new(ctl, PP_CELL_TICKET);
	pp_set(ctl, ticket->sender, sender->id);
	pp_set(ctl, ticket->to, send->to);
	pp_set(ctl, ticket->sent_ns, pp_now_coarse());
	pp_set(ctl, ticket->keeper, pp_index(ctl, keeper));
	pp_set(ctl, ticket->buffer, hold->buffer);
	pp_set(ctl, ticket->has_grace,
	       !send->to && !(send->flags & PINPOOL_SEND_NO_GRACE));
	pp_list_append(ctl, &keeper->tickets, &ticket->cell);
	pp_add(ctl, process->nr_tickets, 1);
	pp_add(ctl, ctl->nr_tickets, 1);
	pp_add(ctl, buffer->refs, 1);
	if (send->flags & PINPOOL_SEND_MOVE)
		pp_hold_put(ctl, hold, 1);

	send->ticket = pp_cell_id(ctl, &ticket->cell);
	send->key = key_of(ctl, ticket);
	return 0;
}

int pp_memfd_claim(struct pp_memfd *m, void *arg)
{
	struct pinpool_ioc_claim *claim = arg;
	struct pp_control *ctl = m->ctl;
	struct pp_ticket_cell *ticket = find(m, claim->ticket);
	struct pp_block *buffer;
	int err;

	if (!ticket)
		return -ESTALE;
	if (claim->key != key_of(ctl, ticket))
		return -EKEYREJECTED;
	if (ticket->to && ticket->to != m->self->member->id)
		return -EPERM;
	buffer = pp_cell(ctl, ticket->buffer);
	if (claim->limit && buffer->offset + buffer->length >= claim->limit)
		return -ENXIO;
	err = pp_buffer_hold(m, buffer, &claim->extent, &claim->layout);
	if (!err)
		drop(ctl, ticket);
	return err;
}

static int take_back(struct pp_memfd *m, uint64_t id)
{
	struct pp_ticket_cell *ticket = find(m, id);

	if (!ticket)
		return -ESTALE;
	if (ticket->sender != m->self->id)
		return -EPERM;
	drop(m->ctl, ticket);
	return 0;
}

int pp_memfd_revoke(struct pp_memfd *m, void *arg)
{
	const struct pinpool_ioc_revoke *revoke = arg;
	int err;

	if (pp_patience.defers) {
		err = pp_memfd_finish(m, take_back, revoke->ticket);
		return err == PP_DEFERRED ? 0 : err;
	}
	err = pp_memfd_lock(m);
	if (err)
		return err;
	err = take_back(m, revoke->ticket);
	pp_control_unlock(m->ctl);
	return err;
}
