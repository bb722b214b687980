/* SPDX-License-Identifier: MIT */
/* Telling the other growers on this host how much memory is about to be taken. */
#ifndef PP_MEMFD_PROMISE_H
#define PP_MEMFD_PROMISE_H

#include "base/fork.h"
#include "base/room.h"

/* Where the locks cannot be had, a promise does nothing and sees no others. */
struct pp_promise {
	struct pp_clofork *file;
	uint32_t slot;
	uint32_t pid_space; /* a hash of the PID namespace */
	size_t count;
	unsigned int groups[PP_BOUNDS_MAX]; /* in which it is published */
};

#define PP_PROMISES_MAX 512

struct pp_promise_lock {
	uint32_t slot, length;
	uint16_t group;
	bool is_local; /* a signature from this PID namespace */
};

struct pp_promises {
	uint64_t total;
	size_t count;
	struct pp_promise_lock items[PP_PROMISES_MAX];
};

void pp_promise_open(struct pp_promise *promise);
void pp_promise_close(struct pp_promise *promise);

/* Publishes that @bytes will be taken from each limit of @room. */
void pp_promise_make(struct pp_promise *promise, const struct pp_room *room,
		     uint64_t bytes);

/* Lowers the promise to @bytes. */
void pp_promise_lower(struct pp_promise *promise, uint64_t bytes);

/* Reads every promise on the host but @own. */
void pp_promises_read(const struct pp_promise *own, struct pp_promises *others);

/* Returns how much of @bound, which is one of @room's, @others will take. */
uint64_t pp_promised(const struct pp_promises *others,
		     const struct pp_room *room, const struct pp_bound *bound);

/* Returns the process that will take the most of it, or 0 if that is not known. */
pid_t pp_promiser(const struct pp_promises *others, const struct pp_room *room,
		  const struct pp_bound *bound);

#endif /* PP_MEMFD_PROMISE_H */
