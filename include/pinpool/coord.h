/* SPDX-License-Identifier: MIT */
/*
 * Taking turns and noticing deaths: locks, heartbeats and events. They need the
 * module, and are EOPNOTSUPP without it. All belong to the process's membership
 * of the pool, not to a thread. pinpool_get_members() is the snapshot.
 */
#ifndef PINPOOL_COORD_H
#define PINPOOL_COORD_H

#include <pinpool/pool.h>

/* What the taker of a lock learns. */
struct pinpool_turn {
	size_t sz;
	uint64_t sequence; /* rises by one each time the lock is taken */
	uint64_t previous; /* the member that held it last, or 0 */
	uint32_t already_held; /* by the caller; one unlock still frees it */
	uint32_t held_last; /* by the caller, whose data is still in place */
	uint32_t holder_died; /* @previous died with it */
	uint32_t reserved;
};

/*
 * Takes lock number @lock, which is below 4096. Waiters sleep and are served in
 * order. EBUSY if @timeout_ms is 0, otherwise ETIMEDOUT. @turn may be NULL.
 */
PINPOOL_API int pinpool_lock(struct pinpool *pool, unsigned int lock,
			     int timeout_ms, struct pinpool_turn *turn);

/* EPERM unless this process holds it. */
PINPOOL_API int pinpool_unlock(struct pinpool *pool, unsigned int lock);

/* Resets this member's @heartbeat_ms. Call it from the loop that may stall. */
PINPOOL_API int pinpool_heartbeat(struct pinpool *pool);

enum pinpool_change {
	PINPOOL_JOINED = 1,
	PINPOOL_LEFT, /* it closed the pool */
	PINPOOL_DIED, /* its process ended while it was a member */
	PINPOOL_OVERFLOWED, /* events were lost here; take a snapshot */
};

struct pinpool_event {
	size_t sz;
	uint64_t member;
	uint32_t change; /* enum pinpool_change */
	uint32_t pid; /* 0 if it is in another PID namespace */
	uint32_t status; /* DIED: as wait(2) gives it */
	uint32_t lost; /* OVERFLOWED: how many */
};

/*
 * From now on, queues events about the other members. Returns a descriptor that
 * polls readable while one waits. It is the pool's: neither read nor close it.
 */
PINPOOL_API int pinpool_subscribe(struct pinpool *pool);

/* Takes the oldest event. ETIMEDOUT if none comes in time. */
PINPOOL_API int pinpool_next_event(struct pinpool *pool, int timeout_ms,
				   struct pinpool_event *event);

#endif /* PINPOOL_COORD_H */
