// SPDX-License-Identifier: MIT
/* Members: joining, leaving, and cleaning up after those that have died. */
#include <unistd.h>

#include "backend/memfd/call.h"
#include "backend/memfd/pages.h"
#include "backend/memfd/proc.h"
#include "backend/memfd/tables.h"

/*
 * Releases everything that @member holds, then frees it. Needs the pool's
 * mutex. The member is freed last, so if this process dies midway, the next
 * pp_members_sweep() finishes the job.
 */
static void reap(struct pp_memfd *m, struct pp_member *member)
{
	struct pp_control *ctl = m->ctl;
	struct pp_process *process = pp_cell(ctl, member->process);

	if (ctl->grower == member->id)
		pp_growth_discard(m);
	while (member->tickets.first) {
		pp_ticket_abandon(ctl, pp_cell(ctl, member->tickets.first));
		pp_buffer_settle(ctl);
	}
	while (member->holds.first) {
		pp_hold_put(ctl, pp_cell(ctl, member->holds.first), UINT32_MAX);
		pp_buffer_settle(ctl);
	}

	if (process->state & PINPOOL_MEMBER_GUEST)
		pp_sub(ctl, ctl->nr_guests, 1);
	pp_sub(ctl, ctl->nr_members, 1);
	pp_tree_remove(ctl, &ctl->members, member);
	pp_cell_free(ctl, &process->cell);
	pp_cell_free(ctl, &member->cell);
	pp_commit(ctl);
}

/*
 * Commits, then reaps dead members and drops the tickets whose grace period has
 * ended. Returns whether it removed any member or ticket.
 */
bool pp_members_sweep(struct pp_memfd *m)
{
	struct pp_control *ctl = m->ctl;
	struct pp_member *member, *next;
	bool any = false;

	pp_commit(ctl);
	for (member = pp_tree_from(ctl, ctl->members, 0, 0); member;
	     member = next) {
		next = pp_tree_after(ctl, ctl->members, member);
		if (pp_member_is_alive(m, member))
			continue;
		reap(m, member);
		any = true;
	}
	return pp_tickets_expire(ctl) || any;
}

static struct pp_member *add(struct pp_control *ctl,
			     const struct pp_process *about)
{
	struct pp_process *process = pp_cell_new(ctl, PP_CELL_PROCESS);
	struct pp_member *member = pp_cell_new(ctl, PP_CELL_MEMBER);
	struct pp_process copy = *about;

	/* No undo entry is needed: the cell was free at the last commit. */
	copy.cell = process->cell;
	*process = copy;

	pp_add(ctl, ctl->last_member, 1);
	pp_set(ctl, member->id, ctl->last_member);
	pp_set(ctl, member->process, pp_index(ctl, process));
	pp_tree_insert(ctl, &ctl->members, member);
	pp_add(ctl, ctl->nr_members, 1);
	if (about->state & PINPOOL_MEMBER_GUEST)
		pp_add(ctl, ctl->nr_guests, 1);
	return member;
}

static int admit(struct pp_memfd *m, const struct pp_process *about)
{
	struct pp_control *ctl = m->ctl;
	int err;

	pp_members_sweep(m);
	if (ctl->nr_members == PP_MAX_MEMBERS)
		return pp_table_full(PP_MAX_MEMBERS, "members in a pool",
				     "let some leave, or use several pools");
	err = pp_cells_reserve(m);
	if (!err)
		err = pp_lifeline_open(m->control_fd, ctl->last_member + 1,
				       &m->self->lifeline);
	if (!err)
		m->self->member = add(ctl, about);
	return err;
}

/*
 * Makes the calling process a member. @flags are PINPOOL_JOIN_*. Takes and
 * releases the pool's mutex. Returns 0 or a negative errno.
 */
int pp_member_enter(struct pp_memfd *m, unsigned int flags)
{
	struct pp_process about = {
		.joined_ns = pp_now(),
		.pid_namespace = pp_proc_pid_namespace(),
		.pid = getpid(),
		.uid = geteuid(),
	};
	bool read_only = m->read_only || (flags & PINPOOL_JOIN_READ_ONLY);
	int err;

	if (read_only)
		about.state |= PINPOOL_MEMBER_READ_ONLY;
	if (flags & PINPOOL_JOIN_GUEST)
		about.state |= PINPOOL_MEMBER_GUEST;
	m->conn.hint = pp_proc_describe(m->control_fd, about.comm);

	err = pp_memfd_lock(m);
	if (err)
		return err;
	err = admit(m, &about);
	pp_control_unlock(m->ctl);
	if (!err)
		m->read_only = read_only;
	return err;
}

/*
 * Ends the caller's membership. Takes and releases the pool's mutex. If locking
 * fails, the lifeline is still closed, so other members reap this one as dead.
 */
void pp_member_leave(struct pp_memfd *m)
{
	if (!pp_memfd_lock(m)) {
		reap(m, m->self->member);
		pp_control_unlock(m->ctl);
	}
	pp_lifeline_close(m->self->lifeline);
	m->self->member = NULL;
}

/*
 * Returns true if @buffer's first holder is alive. False does not prove that
 * the buffer is unused, because the other holders are not checked.
 */
static bool is_surely_live(struct pp_memfd *m, const struct pp_block *buffer)
{
	const struct pp_hold *hold = pp_cell(m->ctl, buffer->holds);

	return buffer->holds &&
	       pp_member_is_alive(m, pp_cell(m->ctl, hold->member));
}

int pp_memfd_hold(struct pp_memfd *m, void *arg)
{
	struct pinpool_ioc_hold *hold = arg;
	struct pp_block *buffer;

	buffer = pp_cell_find(m->ctl, PP_CELL_BUFFER, hold->buffer);
	if (buffer && !is_surely_live(m, buffer) && pp_members_sweep(m))
		buffer = pp_cell_find(m->ctl, PP_CELL_BUFFER, hold->buffer);
	if (!buffer)
		return -ESTALE;
	return pp_buffer_hold(m, buffer, &hold->extent);
}
