/* SPDX-License-Identifier: GPL-2.0 */
/* Checking whether a request fits, and setting memory aside for growths. */
#ifndef PINPOOL_ROOM_H
#define PINPOOL_ROOM_H

#include <linux/atomic.h>
#include <linux/list.h>
#include <linux/nodemask.h>
#include <linux/pinpool.h>

struct pinpool_pool;

/* The tightest limit found so far on a request for @wanted bytes. */
struct pinpool_bound {
	u64 wanted;
	struct pinpool_shortage least;
	bool hopeless; /* it would not fit even if all else were freed */
	bool uncontested; /* no growth in progress draws on this limit */
};

static inline struct pinpool_bound pinpool_bound(u64 wanted)
{
	return (struct pinpool_bound){ wanted, { .available = U64_MAX } };
}

/*
 * Checks @bound against one more @limit, which leaves @available bytes now and
 * could never leave more than @at_best. The limit that leaves least is kept.
 * But a limit that the request can never fit always wins over one that it
 * could, because it is more useful to report. Returns whether it is kept.
 */
static inline bool pinpool_bound_by(struct pinpool_bound *bound, u64 cause,
				    u64 available, u64 limit, u64 at_best)
{
	bool hopeless = bound->wanted > at_best;

	available = min(available, at_best);
	if (hopeless == bound->hopeless ? available >= bound->least.available :
					  !hopeless)
		return false;
	bound->least = (struct pinpool_shortage){ cause, available, limit };
	bound->hopeless = hopeless;
	return true;
}

static inline bool pinpool_bound_fits(const struct pinpool_bound *bound)
{
	return bound->wanted <= bound->least.available;
}

/* Returns the nearest of the causes that the first release knew. */
static inline u64 pinpool_general_cause(u64 cause)
{
	switch (cause) {
	case PINPOOL_CAUSE_CGROUP_HIGH:
		return PINPOOL_CAUSE_CGROUP;
	case PINPOOL_CAUSE_CPUSET:
	case PINPOOL_CAUSE_POLICY:
		return PINPOOL_CAUSE_NODE;
	case PINPOOL_CAUSE_CONTAINER:
	case PINPOOL_CAUSE_QUOTA:
		return PINPOOL_CAUSE_MAX_USER_BYTES;
	case PINPOOL_CAUSE_PERSISTENT_CONTAINER:
	case PINPOOL_CAUSE_PERSISTENT_QUOTA:
		return PINPOOL_CAUSE_MAX_PERSISTENT_BYTES;
	}
	return cause;
}

/*
 * Memory that a growth is going to take, and that still looks free. Its threads
 * subtract each page from @bytes just before they allocate it, and from
 * @unfinished just after. The truth lies between the two.
 */
struct pinpool_promise {
	struct list_head link;
	atomic64_t bytes;
	atomic64_t unfinished;
	unsigned int hugetlb_shift; /* 0 for ordinary memory */
	nodemask_t nodes;
	struct mem_cgroup *memcg; /* NULL if no memory cgroup pays */
};

int pinpool_room_promise(struct pinpool_promise *promise,
			 const struct pinpool_pool *pool, unsigned long base,
			 u64 pos, struct pinpool_bound *bound);
int pinpool_room_recheck(const struct pinpool_promise *promise,
			 const struct pinpool_pool *pool, unsigned long base,
			 u64 pos, struct pinpool_shortage *shortage);
void pinpool_room_release(struct pinpool_promise *promise);
u64 pinpool_room(void);

#endif /* PINPOOL_ROOM_H */
