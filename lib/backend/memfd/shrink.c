// SPDX-License-Identifier: MIT
/*
 * SHRINK and TRIM. The caller marks the pool as a grower does, and takes the
 * space out of the tables. It cuts the file without the pool's mutex, because
 * that is slow. If it dies meanwhile, whoever reaps it cuts the file.
 */
#include "backend/memfd/call.h"
#include "backend/memfd/deferred.h"
#include "backend/memfd/pages.h"
#include "backend/memfd/tables.h"

static int unmark(struct pp_memfd *m, uint64_t unused)
{
	(void)unused;
	pp_growth_discard(m);
	return 0;
}

/* Frees everything past @target, and releases the pool's mutex. */
static void shrink(struct pp_memfd *m, uint64_t target)
{
	char *locked_base = m->self->locked_base;
	struct pp_control *ctl = m->ctl;
	uint64_t size = ctl->size;

	pp_set(ctl, ctl->grower, m->self->id);
	pp_segments_cut(ctl, target);
	pp_control_unlock(ctl);

	pp_pages_cut(m, target);
	if (locked_base)
		munlock(locked_base + target, size - target);
	pp_memfd_finish(m, unmark, 0);
}

static uint64_t whole_pages(const struct pp_control *ctl, uint64_t bytes)
{
	return pp_round_up(pp_min(bytes, ctl->size), pp_page_size(ctl));
}

int pp_memfd_shrink(struct pp_memfd *m, void *arg)
{
	const struct pinpool_ioc_shrink *request = arg;
	int err = pp_members_sweep(m) ?: pp_memfd_lock_member(m);
	struct pp_control *ctl = m->ctl;
	uint64_t target;

	if (err)
		return err;
	target = whole_pages(ctl, request->target);
	if (target < ctl->size) {
		if (ctl->nr_members == 1 && !ctl->grower &&
		    pp_space_top(ctl, false) <= target) {
			shrink(m, target);
			return 0;
		}
		err = -EBUSY;
	}
	pp_control_unlock(ctl);
	return err;
}

/*
 * Returns how much an idle trim must keep, and starts the next period. Any
 * number of members may ask, so only the first in each period gets less than all.
 */
static uint64_t recently_used(struct pp_control *ctl)
{
	uint64_t now = pp_now(), reach = ctl->reach;

	if (now < ctl->trim_due_ns)
		return ctl->size;
	ctl->trim_due_ns = now + ctl->made.trim_ms * PP_NS_PER_MS;
	ctl->reach = pp_space_top(ctl, false);
	return pp_max(reach, ctl->made.trim_keep);
}

int pp_memfd_trim(struct pp_memfd *m, void *arg)
{
	const unsigned int flags = PINPOOL_JOIN_GUEST | PINPOOL_JOIN_FOLLOW;
	struct pinpool_ioc_trim *trim = arg;
	struct pp_control *ctl = m->ctl;
	uint64_t keep;
	int err = 0;

	/* Only a member's death is noticed, so an observer has to join. */
	if (!m->self->id)
		err = m->observer ? pp_member_enter(m, flags) : -ENOTCONN;
	if (!err)
		err = pp_members_sweep(m) ?: pp_memfd_lock_member(m);
	/* An observer gets EBUSY for a stopped process, but here that means fixed. */
	if (err)
		return err == -EBUSY ? -ETIMEDOUT : err;

	keep = trim->flags & PP_TRIM_IDLE ? recently_used(ctl) : trim->keep;
	keep = whole_pages(ctl, pp_max(keep, pp_segments_in_use(ctl)));
	trim->freed = ctl->grower ? 0 : ctl->size - keep;
	if (trim->freed && pp_is_flexible(ctl)) {
		shrink(m, keep);
		return 0;
	}
	pp_control_unlock(ctl);
	return trim->freed ? -EBUSY : 0;
}
