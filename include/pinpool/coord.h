/* SPDX-License-Identifier: MIT */
/*
 * Locks, heartbeats and events, with which the members of a pool take turns and
 * notice each other's deaths. All three belong to a process, not to a thread.
 * They need the module, and fail with EOPNOTSUPP on the memfd back end.
 */
#ifndef PINPOOL_COORD_H
#define PINPOOL_COORD_H

#include <pinpool/pool.h>

/**
 * struct pinpool_turn - what the taker of a lock learns about its history
 * @sz: Set by the caller to the size of this struct.
 * @sequence: How many times the lock has been taken, including this time.
 * @previous: The id of the member that held the lock before, or 0 if none has.
 * @already_held: 1 if the caller already held the lock. Locks do not nest, so
 *     one pinpool_unlock() still releases it.
 * @held_last: 1 if @previous is the caller, so nobody else has used what the
 *     lock guards since.
 * @holder_died: 1 if the process of @previous ended while it held the lock, so
 *     what the lock guards may be half changed.
 * @reserved: Always 0.
 *
 * pinpool_lock() fills it.
 */
struct pinpool_turn {
	size_t sz;
	uint64_t sequence;
	uint64_t previous;
	uint32_t already_held;
	uint32_t held_last;
	uint32_t holder_died;
	uint32_t reserved;
};

/**
 * pinpool_lock() - take one of a pool's numbered locks
 * @pool: The pool.
 * @lock: The number of the lock, from 0 to 4095. Locks need not be created.
 * @timeout_ms: How long to wait. 0 does not wait, and PINPOOL_FOREVER waits
 *     without limit.
 * @turn: A &struct pinpool_turn to fill, with its @sz set, or NULL.
 *
 * Waiters sleep, and get the lock in the order in which they asked. A waiter
 * that times out or is interrupted loses its place.
 *
 * The lock belongs to the process, not to the thread, so it does not exclude
 * the caller's other threads. It is released by pinpool_unlock(), or when the
 * process leaves the pool or has fully exited.
 *
 * Context: Waits up to @timeout_ms. A forked child may use a pool handle that
 * it inherited, but does not hold its parent's locks.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EBUSY - @timeout_ms is 0, and another member holds the lock or is next in
 *   line. pinpool_last_error() names the holder.
 * * %ETIMEDOUT - The timeout passed.
 * * %EINTR - A signal handler without SA_RESTART interrupted the wait.
 * * %EROFS - This process joined the pool read-only.
 * * %EINVAL - @pool is NULL, or @lock is too large.
 * * %EOPNOTSUPP - The pool is on the memfd back end. This call needs the
 *   module.
 */
PINPOOL_API int pinpool_lock(struct pinpool *pool, unsigned int lock,
			     int timeout_ms, struct pinpool_turn *turn);

/**
 * pinpool_unlock() - release one of a pool's numbered locks
 * @pool: The pool.
 * @lock: The number that was given to pinpool_lock().
 *
 * Any thread of the holding process may call it. The member that has waited
 * longest gets the lock next.
 *
 * Context: Does not block. A forked child cannot release its parent's locks.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EPERM - This process does not hold the lock.
 * * %EROFS - This process joined the pool read-only.
 * * %EINVAL - @pool is NULL, or @lock is too large.
 * * %EOPNOTSUPP - The pool is on the memfd back end. This call needs the
 *   module.
 */
PINPOOL_API int pinpool_unlock(struct pinpool *pool, unsigned int lock);

/**
 * pinpool_heartbeat() - show that this process is making progress
 * @pool: The pool.
 *
 * Resets the @heartbeat_ms that pinpool_get_members() reports for this process,
 * so that a supervisor can tell when it has stalled. Call it from the loop that
 * does the work, since a separate thread would go on beating while that loop
 * hangs. The library does nothing about a missed heartbeat, and needs none to
 * notice that a process has died.
 *
 * Context: Does not block. A forked child may use a pool handle that it
 * inherited, and has a heartbeat of its own.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EINVAL - @pool is NULL.
 * * %EOPNOTSUPP - The pool is on the memfd back end. This call needs the
 *   module.
 */
PINPOOL_API int pinpool_heartbeat(struct pinpool *pool);

/**
 * enum pinpool_change - what happened to a member of a pool
 * @PINPOOL_JOINED: A process became a member. A forked child does so when it
 *     first uses the pool.
 * @PINPOOL_LEFT: The member closed the pool.
 * @PINPOOL_DIED: The member's process ended without closing the pool.
 * @PINPOOL_OVERFLOWED: More than 256 events were waiting, and some were dropped
 *     at this point. Call pinpool_get_members() to catch up.
 *
 * It is the type of a &struct pinpool_event.
 */
enum pinpool_change {
	PINPOOL_JOINED = 1,
	PINPOOL_LEFT,
	PINPOOL_DIED,
	PINPOOL_OVERFLOWED,
};

/**
 * struct pinpool_event - one change in the membership of a pool
 * @sz: Set by the caller to the size of this struct.
 * @member: The id of the member that the event is about, or 0 for
 *     PINPOOL_OVERFLOWED.
 * @change: An &enum pinpool_change.
 * @pid: The member's process id, or 0 if that is not visible in the caller's
 *     PID namespace.
 * @status: For PINPOOL_DIED, the exit status in the form that wait(2) gives.
 * @lost: For PINPOOL_OVERFLOWED, how many events were dropped.
 *
 * pinpool_next_event() fills it.
 */
struct pinpool_event {
	size_t sz;
	uint64_t member;
	uint32_t change;
	uint32_t pid;
	uint32_t status;
	uint32_t lost;
};

/**
 * pinpool_subscribe() - start receiving events about a pool's members
 * @pool: The pool.
 *
 * From now on, an event is queued whenever another member joins, leaves or
 * dies. Take the events with pinpool_next_event(). To miss nobody, subscribe
 * first and then call pinpool_get_members(). A second call returns the same
 * descriptor and has no other effect.
 *
 * Context: Does not block. A forked child must subscribe for itself, and poll
 * the descriptor that its own call returns.
 * Return: A file descriptor that polls as readable while an event is waiting,
 * or a negative errno. The descriptor belongs to the pool: do not read or close
 * it.
 * Errors:
 * * %EINVAL - @pool is NULL.
 * * %EOPNOTSUPP - The pool is on the memfd back end. This call needs the
 *   module.
 */
PINPOOL_API int pinpool_subscribe(struct pinpool *pool);

/**
 * pinpool_next_event() - take the oldest event about a pool's members
 * @pool: A pool for which this process has called pinpool_subscribe().
 * @timeout_ms: How long to wait. 0 does not wait, and PINPOOL_FOREVER waits
 *     without limit.
 * @event: The &struct pinpool_event to fill. Set its @sz first.
 *
 * Context: Waits up to @timeout_ms. A forked child must subscribe for itself
 * first.
 * Return: 0, or a negative errno.
 * Errors:
 * * %ETIMEDOUT - No event came in time, or none was waiting and @timeout_ms is
 *   0.
 * * %EINTR - A signal handler without SA_RESTART interrupted the wait.
 * * %EINVAL - A pointer is NULL, or this process has not subscribed.
 * * %EOPNOTSUPP - The pool is on the memfd back end. This call needs the
 *   module.
 */
PINPOOL_API int pinpool_next_event(struct pinpool *pool, int timeout_ms,
				   struct pinpool_event *event);

#endif /* PINPOOL_COORD_H */
