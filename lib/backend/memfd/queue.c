// SPDX-License-Identifier: MIT
/*
 * The queue of threads that wait for room: whom to wake, and when to hold small
 * requests back for a large one. docs/architecture.md has the rules, under
 * "Waiting for room", and kmod/queue.c follows the same ones.
 */
#include "backend/memfd/queue.h"
#include "backend/memfd/futex.h"

#define CALM_NS (50 * PP_NS_PER_MS) /* the least time before a favour */
#define FAVOUR_MIN_MS 100U
#define FAVOUR_MAX_MS 6400U

/* Each waiter that is woken wakes more, so one call need not wake many. */
#define WAKES_MAX 8

static struct pp_waiter *waiter_at(struct pp_control *ctl, uint32_t index)
{
	return index ? pp_cell(ctl, index) : NULL;
}

#define for_each_waiter(waiter, ctl)                                    \
	for ((waiter) = waiter_at(ctl, (ctl)->waiters.first); (waiter); \
	     (waiter) = waiter_at(ctl, (waiter)->cell.next))

/* From now on, the buffers that exist do not count as having overtaken. */
static void start_epoch(struct pp_control *ctl)
{
	pp_set(ctl, ctl->epoch, ctl->epoch + 1 ?: 1);
	pp_set(ctl, ctl->overtaken, 0);
}

static void end_favour(struct pp_control *ctl, uint64_t calm_ns)
{
	pp_set(ctl, ctl->favoured, 0);
	pp_set(ctl, ctl->phase_end_ns, pp_now() + calm_ns);
	ctl->changed = true;
}

struct pp_waiter *pp_queue_join(struct pp_control *ctl,
				const struct pp_member *member,
				const struct pp_need *need)
{
	struct pp_waiter *waiter = pp_cell_new(ctl, PP_CELL_WAITER);

	if (!ctl->waiters.first) {
		start_epoch(ctl);
		pp_set(ctl, ctl->phase_end_ns, pp_now() + CALM_NS);
	}
	/* No undo entry is needed: the cell was free at the last commit. */
	waiter->need = *need;
	waiter->member = pp_index(ctl, member);
	waiter->favour_ms = FAVOUR_MIN_MS;
	pp_list_append(ctl, &ctl->waiters, &waiter->cell);
	pp_add(ctl, ctl->nr_waiters, 1);
	return waiter;
}

void pp_queue_leave(struct pp_control *ctl, struct pp_waiter *waiter)
{
	if (ctl->favoured == pp_index(ctl, waiter))
		end_favour(ctl, CALM_NS);
	/* Others may have been left asleep because this one was woken. */
	ctl->changed = true;
	pp_list_remove(ctl, &ctl->waiters, &waiter->cell);
	pp_sub(ctl, ctl->nr_waiters, 1);
	pp_cell_free(ctl, &waiter->cell);
}

/* Favours the oldest waiter before @last that only overtakers keep waiting. */
static void start_favour(struct pp_control *ctl, const struct pp_waiter *last)
{
	uint64_t reach = ctl->size - ctl->used + ctl->overtaken;
	struct pp_waiter *waiter;

	for_each_waiter(waiter, ctl)
	{
		if (waiter == last)
			return;
		if (!ctl->overtaken || waiter->woken ||
		    waiter->need.total > reach)
			continue;
		pp_set(ctl, ctl->favoured, pp_index(ctl, waiter));
		pp_set(ctl, ctl->phase_end_ns,
		       pp_now() + waiter->favour_ms * PP_NS_PER_MS);
		return;
	}
	pp_set(ctl, ctl->phase_end_ns, pp_now() + CALM_NS);
}

/* Ends a favour that has run out of time, and lengthens the waiter's next. */
static void expire_favour(struct pp_control *ctl)
{
	struct pp_waiter *waiter = waiter_at(ctl, ctl->favoured);

	if (!waiter || pp_now() < ctl->phase_end_ns)
		return;
	end_favour(ctl, waiter->favour_ms * PP_NS_PER_MS);
	pp_set(ctl, waiter->favour_ms,
	       pp_min(2ULL * waiter->favour_ms, FAVOUR_MAX_MS));
	start_epoch(ctl);
	pp_commit(ctl);
}

bool pp_queue_holds_back(struct pp_control *ctl, const struct pp_waiter *waiter)
{
	expire_favour(ctl);
	if (waiter && waiter->woken)
		return false;
	if (!ctl->favoured && pp_now() >= ctl->phase_end_ns)
		start_favour(ctl, waiter);
	pp_commit(ctl);
	return ctl->favoured && waiter_at(ctl, ctl->favoured) != waiter;
}

/*
 * A search that needs more than one slice is left to the waiter's own timer. It
 * sets *@tired, and then no other is begun under this hold of the mutex.
 * @merged is what pp_segments_mergeable() has returned.
 */
static bool fits(struct pp_control *ctl, const struct pp_waiter *waiter,
		 uint64_t merged, bool *tired)
{
	struct pp_search search = { 0 };
	bool found;

	if (waiter->need.span <= merged)
		return waiter->need.total <= ctl->size - ctl->used;
	if (*tired && waiter->need.align > PINPOOL_MIN_ALIGN)
		return false;
	found = pp_space_find(ctl, &waiter->need, &search);
	*tired |= !!search.span;
	return found;
}

/* Returns whether the waiter will come, which a stopped one will not. */
static bool wake(struct pp_waiter *waiter)
{
	waiter->woken = true;
	return pp_futex_wake(&waiter->woken);
}

/* Returns whether the favour goes on, so that the others must stay asleep. */
static bool serve_favoured(struct pp_control *ctl, uint64_t merged)
{
	struct pp_waiter *waiter = waiter_at(ctl, ctl->favoured);
	bool tired = false;

	if (fits(ctl, waiter, merged, &tired) ? waiter->woken || wake(waiter) :
						ctl->overtaken)
		return true;
	end_favour(ctl, CALM_NS);
	pp_commit(ctl);
	return false;
}

void pp_queue_wake(struct pp_control *ctl)
{
	const struct pp_block *largest = pp_tree_last(ctl, ctl->ranges);
	uint64_t merged = pp_segments_mergeable(ctl);
	uint64_t left = ctl->size - ctl->used;
	struct pp_waiter *waiter;
	bool tired = false;
	int woken = 0;

	expire_favour(ctl);
	if ((ctl->favoured && serve_favoured(ctl, merged)) || !largest)
		return;
	for_each_waiter(waiter, ctl)
	{
		if (waiter->need.span > pp_max(largest->span, merged) ||
		    waiter->need.total > left || waiter->woken ||
		    !fits(ctl, waiter, merged, &tired) || !wake(waiter))
			continue;
		left -= waiter->need.total;
		if (++woken == WAKES_MAX)
			break;
	}
}
