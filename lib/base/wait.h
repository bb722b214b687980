/* SPDX-License-Identifier: MIT */
/*
 * Waiting for another process, which may be stopped at any instruction.
 *
 * A public call says once, in the thread-local pp_patience, how long it will
 * wait. Every wait below it obeys that by calling pp_wait_more() before each
 * sleep, so the layers in between need not pass a deadline down.
 */
#ifndef PP_BASE_WAIT_H
#define PP_BASE_WAIT_H

#include <errno.h>
#include <sys/types.h>

#include "base/util.h"

/* All zero means to wait until a signal comes. */
struct pp_patience {
	uint64_t deadline; /* PINPOOL_NO_DEADLINE in a call without one */
	uint64_t stall_ns; /* give up on a process that is idle for this long */
	bool hurried; /* see pp_hurried() */
	pid_t blocker; /* the process that the last wait gave up on */
	/* A signal ends a wait for a running process too, not only a stalled. */
	bool interruptible;
	bool signalled; /* a signal handler has interrupted this call */
	bool gave_up; /* a wait of this call has failed, and blamed a process */
	/*
	 * The caller cannot fail. Instead of giving up, the memfd back end
	 * queues a rejoin, HOLD or REVOKE for later, and reports success.
	 */
	bool defers;
};

extern _Thread_local struct pp_patience pp_patience;

/*
 * Starts a call that has @timeout_ms, and returns the value that the caller
 * must put back in pp_patience. A timeout of 0 has no deadline, because such a
 * call has always waited its turn behind a process that is working. It gives up
 * on one that has not run for half a second. PINPOOL_FOREVER keeps the limit of
 * pinpool_set_patience().
 */
struct pp_patience pp_patience_begin(int timeout_ms);

/* How long a process must have been idle before a hurried wait gives up. */
#define PP_BRIEF_NS (20 * PP_NS_PER_MS)

/*
 * Evaluates @call so that its waits fail with ETIMEDOUT as soon as the process
 * in the way is seen not to run. It is for code that holds a lock which others
 * need, or that can do without the result.
 */
#define pp_hurried(call)                                \
	({                                              \
		uint64_t stall_ = pp_patience.stall_ns; \
		bool hurried_ = pp_patience.hurried;    \
		__typeof__(call) result_;               \
                                                        \
		pp_patience.stall_ns = PP_BRIEF_NS;     \
		pp_patience.hurried = true;             \
		result_ = (call);                       \
		pp_patience.stall_ns = stall_;          \
		pp_patience.hurried = hurried_;         \
		result_;                                \
	})

/* The same, with pp_patience.defers set. */
#define pp_deferring(call)                         \
	({                                         \
		bool defers_ = pp_patience.defers; \
		int err_;                          \
                                                   \
		pp_patience.defers = true;         \
		err_ = pp_hurried(call);           \
		pp_patience.defers = defers_;      \
		err_;                              \
	})

/* Returns whether the negative errno @err is how a wait gives up. */
static inline bool pp_is_held_up(int err)
{
	return err == -ETIMEDOUT || err == -EINTR;
}

/* One wait. The caller sets the first four fields, and zeroes the rest. */
struct pp_wait {
	const char *doing; /* of the other process: "is growing the pool" */
	pid_t pid; /* that process or one of its threads, or 0 if unknown */
	uint64_t progress; /* any number that changes while it gets on */
	/*
	 * End at the deadline even if that process is running. Otherwise it gets
	 * a little longer, which suits a lock that is held for microseconds.
	 */
	bool exact;

	uint64_t until; /* when the next sleep must end */
	uint64_t began, checked, late_since;
	uint64_t last_progress, last_cpu_ns, idle_ns;
	bool signalled;
};

/*
 * Returns 0 if the caller should sleep until @wait->until and look again.
 * Otherwise returns -ETIMEDOUT or -EINTR, and unless the wait is hurried, names
 * the process with pp_blame().
 */
int pp_wait_more(struct pp_wait *wait);

/* Records that a signal handler has interrupted a sleep of @wait. */
void pp_wait_signalled(struct pp_wait *wait);

/* Calls pp_wait_more() and then sleeps, for a caller that has to poll. */
int pp_wait_poll(struct pp_wait *wait);

/*
 * Locks @mutex, whose holder may itself be waiting for another process, or
 * returns the error of @pause. That is called between attempts, to find out who
 * is in the way and to call pp_wait_poll().
 */
int pp_wait_for_mutex(pthread_mutex_t *mutex, struct pp_wait *wait,
		      int (*pause)(struct pp_wait *wait, void *arg), void *arg);

/* Describes a process for "%s", as in: "python3" (PID 1234, stopped) */
#define PP_PROCESS_SIZE 128
#define PP_PROCESS(pid) pp_name_process((char[PP_PROCESS_SIZE]){ 0 }, pid)
const char *pp_name_process(char *out, pid_t pid);

#endif /* PP_BASE_WAIT_H */
