// SPDX-License-Identifier: MIT
/* PINPOOL_IOC_HOLD, which must not revive a buffer that only the dead hold. */
#include "backend/memfd/call.h"
#include "backend/memfd/deferred.h"
#include "backend/memfd/proc.h"
#include "backend/memfd/tables.h"
#include "base/wait.h"

/* Returns false if the first holder is dead. The others are not checked. */
static bool is_surely_live(struct pp_memfd *m, const struct pp_block *buffer)
{
	const struct pp_hold *hold = pp_cell(m->ctl, buffer->holds);
	const struct pp_member *holder;

	if (!buffer->holds)
		return false;
	holder = pp_cell(m->ctl, hold->member);
	return pp_member_is_alive(m, holder->id);
}

static int hold_inherited(struct pp_memfd *m, uint64_t id)
{
	struct pp_block *buffer = pp_cell_find(m->ctl, PP_CELL_BUFFER, id);
	struct pinpool_ioc_hold hold;

	if (!buffer || !m->self->member)
		return -ESTALE;
	return pp_cells_reserve(m) ?:
		       pp_buffer_hold(m, buffer, &hold.extent, &hold.layout);
}

/* Takes the pool's mutex. With @swept, it trusts that the holders are alive. */
static int try_hold(struct pp_memfd *m, struct pinpool_ioc_hold *arg,
		    bool swept)
{
	int err = pp_memfd_lock_member(m);
	struct pp_block *buffer;

	if (err)
		return err;
	buffer = pp_cell_find(m->ctl, PP_CELL_BUFFER, arg->buffer);
	if (!buffer)
		err = -ESTALE;
	else if (!swept && !is_surely_live(m, buffer))
		err = -EBUSY;
	else
		err = pp_cells_reserve(m) ?:
			      pp_buffer_hold(m, buffer, &arg->extent,
					     &arg->layout);
	pp_control_unlock(m->ctl);
	return err;
}

int pp_memfd_hold(struct pp_memfd *m, void *arg)
{
	struct pinpool_ioc_hold *request = arg;
	int err;

	if (pp_patience.defers) {
		err = pp_memfd_inherit(m, hold_inherited, request->buffer);
		return err == PP_DEFERRED ? 0 : err;
	}
	err = try_hold(m, request, false);
	if (!pp_may_blame_the_dead(err))
		return err;
	return pp_members_sweep(m) ?: try_hold(m, request, true);
}
