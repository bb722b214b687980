// SPDX-License-Identifier: MIT
/*
 * Cleaning up after members that have left or died. The work is done in slices,
 * with the pool's mutex released in between, and any process can continue it.
 */
#include "backend/memfd/call.h"
#include "backend/memfd/deferred.h"
#include "backend/memfd/pages.h"
#include "backend/memfd/proc.h"
#include "backend/memfd/queue.h"
#include "base/wait.h"

/* How many members' ids are read under one hold of the mutex. */
#define IDS_AT_ONCE 64

static void drop_waiters(struct pp_control *ctl, const struct pp_member *member)
{
	uint32_t index = ctl->waiters.first;

	while (index) {
		struct pp_waiter *waiter = pp_cell(ctl, index);

		index = waiter->cell.next;
		if (waiter->member != pp_index(ctl, member))
			continue;
		pp_queue_leave(ctl, waiter);
		pp_commit(ctl);
	}
}

/*
 * Releases a slice of what @member holds, and returns whether the member is
 * gone. It is freed last, so that the next sweep finishes an interrupted job.
 */
static bool reap_slice(struct pp_memfd *m, struct pp_member *member)
{
	struct pp_control *ctl = m->ctl;
	struct pp_process *process = pp_cell(ctl, member->process);
	int steps = 0;

	drop_waiters(ctl, member);
	if (ctl->grower == member->id && !pp_growth_discard_slice(m))
		return false;
	while (member->tickets.first || member->holds.first) {
		if (steps++ == PP_SLICE)
			return false;
		if (member->tickets.first)
			pp_ticket_abandon(ctl,
					  pp_cell(ctl, member->tickets.first));
		else
			pp_hold_put(ctl, pp_cell(ctl, member->holds.first),
				    UINT32_MAX);
		pp_buffer_settle(ctl);
	}

	if (process->state & PINPOOL_MEMBER_GUEST)
		pp_sub(ctl, ctl->nr_guests, 1);
	if (process->state & PINPOOL_MEMBER_FOLLOWS)
		pp_sub(ctl, ctl->nr_followers, 1);
	if (process->state & PINPOOL_MEMBER_REGISTERED)
		pp_sub(ctl, ctl->nr_registered, 1);
	/* Segments that this member kept apart may now serve a waiter. */
	ctl->changed = true;
	pp_sub(ctl, ctl->nr_members, 1);
	pp_tree_remove(ctl, &ctl->members, member);
	pp_cell_free(ctl, &process->cell);
	pp_cell_free(ctl, &member->cell);
	return true;
}

/* A call whose time is up leaves the rest of a long job to others. */
static bool is_out_of_time(void)
{
	return pp_patience.deadline && pp_now() >= pp_patience.deadline;
}

/*
 * Removes the member @id, whose lifeline has ended. Takes and releases the
 * pool's mutex. Returns 0, or the error from pp_memfd_lock().
 */
int pp_member_reap(struct pp_memfd *m, uint64_t id)
{
	struct pp_member *member;
	int err;

	while (!(err = pp_memfd_lock(m))) {
		member = pp_member_find(m->ctl, id);
		if (!member || reap_slice(m, member) || is_out_of_time()) {
			pp_control_unlock(m->ctl);
			break;
		}
		pp_control_yield(m->ctl);
	}
	return err;
}

/* Reads the ids of up to IDS_AT_ONCE members from @start on. Returns how many. */
static int read_ids(struct pp_memfd *m, uint64_t start, uint64_t *ids)
{
	struct pp_control *ctl = m->ctl;
	const struct pp_member *member;
	int err, count = 0;

	while (!(err = pp_memfd_lock(m)) && !pp_tickets_expire(ctl) &&
	       !is_out_of_time())
		pp_control_yield(ctl);
	if (err)
		return err;
	for (member = pp_tree_from(ctl, ctl->members, start, 0);
	     member && count < IDS_AT_ONCE;
	     member = pp_tree_after(ctl, ctl->members, member))
		ids[count++] = member->id;
	pp_control_unlock(ctl);
	return count;
}

/*
 * Reaps the dead members, and drops the tickets whose grace period has ended.
 * Call it without the pool's mutex, which it does not hold while it asks the
 * kernel who is alive. Returns 0, or the error from pp_memfd_lock().
 */
int pp_members_sweep(struct pp_memfd *m)
{
	uint64_t ids[IDS_AT_ONCE] = { 0 }, start = 0;
	int i, count, err = 0;

	do {
		count = read_ids(m, start, ids);
		for (i = 0; i < count && !err; i++) {
			if (!pp_member_is_alive(m, ids[i]))
				err = pp_member_reap(m, ids[i]);
			start = ids[i] + 1;
		}
	} while (count == IDS_AT_ONCE && !err);
	return count < 0 ? count : err;
}
