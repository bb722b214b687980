// SPDX-License-Identifier: MIT
/* Joining and leaving a pool. */
#include <string.h>
#include <unistd.h>

#include "backend/memfd/call.h"
#include "backend/memfd/deferred.h"
#include "backend/memfd/proc.h"
#include "backend/memfd/tables.h"
#include "backend/memfd/visitor.h"
#include "base/wait.h"

/* Adds the member @id to the tables, as m->self->about describes it. */
static int admit(struct pp_memfd *m, uint64_t id)
{
	struct pp_process about = m->self->about, *process;
	struct pp_control *ctl = m->ctl;
	struct pp_member *member;
	int err;

	if (ctl->evicted)
		return -ESTALE;
	if (ctl->nr_members == PP_MAX_MEMBERS)
		return pp_table_full(PP_MAX_MEMBERS, "members in a pool",
				     "let some leave, or use several pools");
	err = pp_cells_reserve(m);
	if (err)
		return err;
	process = pp_cell_new(ctl, PP_CELL_PROCESS);
	member = pp_cell_new(ctl, PP_CELL_MEMBER);

	/* No undo entry is needed: the cell was free at the last commit. */
	about.cell = process->cell;
	*process = about;

	pp_set(ctl, member->id, id);
	pp_set(ctl, member->process, pp_index(ctl, process));
	pp_tree_insert(ctl, &ctl->members, member);
	pp_add(ctl, ctl->nr_members, 1);
	if (about.state & PINPOOL_MEMBER_GUEST)
		pp_add(ctl, ctl->nr_guests, 1);
	if (about.state & PINPOOL_MEMBER_FOLLOWS)
		pp_add(ctl, ctl->nr_followers, 1);
	m->self->member = member;
	ctl->used_ns = pp_now();
	return 0;
}

static int sweep_and_admit(struct pp_memfd *m, uint64_t id)
{
	int err = pp_members_sweep(m);

	if (pp_patience.defers) {
		err = pp_memfd_finish(m, admit, id);
		return err == PP_DEFERRED ? 0 : err;
	}
	err = err ?: pp_memfd_lock(m);
	if (err)
		return err;
	err = admit(m, id);
	pp_control_unlock(m->ctl);
	return err;
}

/*
 * Makes the calling process a member. @flags are PINPOOL_JOIN_*. Takes and
 * releases the pool's mutex. Returns 0 or a negative errno.
 */
int pp_member_enter(struct pp_memfd *m, unsigned int flags)
{
	bool read_only = m->read_only || (flags & PINPOOL_JOIN_READ_ONLY);
	uint64_t id = ++m->ctl->last_member;
	struct pp_self *self = m->self;
	int err;

	err = pp_visitor_arrive(m);
	if (err)
		return err;
	self->about = (struct pp_process){
		.joined_ns = pp_now(),
		.pid_namespace = m->pid_namespace,
		.pid = getpid(),
		.uid = geteuid(),
	};
	if (read_only)
		self->about.state |= PINPOOL_MEMBER_READ_ONLY;
	if (flags & PINPOOL_JOIN_GUEST)
		self->about.state |= PINPOOL_MEMBER_GUEST;
	if (flags & PINPOOL_JOIN_FOLLOW)
		self->about.state |= PINPOOL_MEMBER_FOLLOWS;
	m->conn.hint = pp_proc_describe(m->control_fd, self->about.comm);

	err = pp_lifeline_open(m, id, &self->lifeline);
	if (err)
		return err;
	self->id = id;
	err = sweep_and_admit(m, id);
	if (err) {
		pp_tether_cut(&self->lifeline);
		self->id = 0;
		return err;
	}
	m->read_only = read_only;
	memmove(m->lineage + 1, m->lineage, sizeof(m->lineage) - sizeof(id));
	m->lineage[0] = id;
	return 0;
}

/*
 * Ends the caller's membership. It does not wait for a stopped process that
 * holds the pool's mutex. The other members then reap this one as dead.
 */
void pp_member_leave(struct pp_memfd *m)
{
	struct pp_self *self = m->self;

	m->ctl->used_ns = pp_now();
	pp_deferred_drop(m);
	pp_tether_cut(&self->lifeline);
	(void)pp_hurried(pp_member_reap(m, self->id));
	self->member = NULL;
	self->id = 0;
}

static int note_registered(struct pp_memfd *m, uint64_t unused)
{
	struct pp_control *ctl = m->ctl;
	struct pp_process *process;

	(void)unused;
	if (!m->self->member)
		return -ENOTCONN;
	process = pp_cell(ctl, m->self->member->process);
	if (!(process->state & PINPOOL_MEMBER_REGISTERED)) {
		pp_add(ctl, process->state, PINPOOL_MEMBER_REGISTERED);
		pp_add(ctl, ctl->nr_registered, 1);
	}
	return 0;
}

/* If this is deferred, it still takes effect before the member's next listing. */
int pp_memfd_register(struct pp_memfd *m, void *arg)
{
	int err = pp_memfd_finish(m, note_registered, 0);

	(void)arg;
	return err == PP_DEFERRED ? 0 : err;
}
