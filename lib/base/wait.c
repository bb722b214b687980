// SPDX-License-Identifier: MIT
#include <pinpool/base.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/errors.h"
#include "base/wait.h"

/* A profiler stops a process for less than this, and a debugger for more. */
#define STALL_NS (500 * PP_NS_PER_MS)

/* How long a running process is waited for after the deadline or a signal. */
#define GRACE_NS (100 * PP_NS_PER_MS)

/* Each sleep lasts a quarter of the time waited so far, within these bounds. */
#define SLEEP_MIN_NS PP_NS_PER_MS
#define SLEEP_MAX_NS (100 * PP_NS_PER_MS)

_Thread_local struct pp_patience pp_patience;

struct task {
	pid_t process; /* 0 if /proc does not show it */
	char state; /* as in proc_pid_stat(5) */
};

struct pp_patience pp_patience_begin(int timeout_ms)
{
	struct pp_patience outer = pp_patience;

	pp_patience = (struct pp_patience){
		.deadline = pp_deadline(timeout_ms) ?: PINPOOL_NO_DEADLINE,
	};
	if (timeout_ms < 0)
		pp_patience.stall_ns = outer.stall_ns;
	else if (!timeout_ms)
		pp_patience.stall_ns = STALL_NS;
	return outer;
}

int pinpool_set_patience(int patience_ms)
{
	int before = (int)(pp_patience.stall_ns / PP_NS_PER_MS);

	pp_patience.stall_ns = patience_ms < 0 ?
				       0 :
				       pp_max(patience_ms * PP_NS_PER_MS,
					      PP_BRIEF_NS);
	return before ?: PINPOOL_FOREVER;
}

static struct task read_task(pid_t pid)
{
	static const char key[] = "\nState:\t";
	struct task task = { 0 };
	const char *state;
	char text[256];

	if (pid <= 0)
		return task;
	pp_read_text(text, sizeof(text), "/proc/%d/status", pid);
	state = strstr(text, key);
	if (state) {
		task.state = state[sizeof(key) - 1];
		task.process = (pid_t)pp_text_field(state, "Tgid:");
	}
	return task;
}

static bool is_stopped(struct task task)
{
	return task.state == 'T' || task.state == 't';
}

static uint64_t cpu_time(pid_t process)
{
	struct timespec time;
	clockid_t clock;

	if (!process || clock_getcpuclockid(process, &clock) ||
	    clock_gettime(clock, &time))
		return 0;
	return time.tv_sec * PP_NS_PER_S + time.tv_nsec;
}

const char *pp_name_process(char *out, pid_t pid)
{
	struct task task = read_task(pid);
	char command[17];

	if (!task.process || pp_read_text(command, sizeof(command),
					  "/proc/%d/comm", task.process) <= 0) {
		snprintf(out, PP_PROCESS_SIZE,
			 pid > 0 ? "PID %d" :
				   "a process that is not visible from here",
			 pid);
		return out;
	}
	command[strcspn(command, "\n")] = '\0';
	snprintf(out, PP_PROCESS_SIZE, "%.80s (PID %d%s)", PP_QUOTE(command),
		 task.process, is_stopped(task) ? ", stopped" : "");
	return out;
}

/*
 * Returns whether the other process has been idle for @limit. A frozen process
 * looks asleep in /proc, so it is recognised by using no CPU time. Only the time
 * that the caller meant to sleep counts, because Ctrl-Z stops both processes.
 */
static bool has_stalled(struct pp_wait *wait, uint64_t limit, uint64_t now)
{
	struct task task = read_task(wait->pid);
	uint64_t cpu_ns = cpu_time(task.process);
	bool idle = is_stopped(task) ||
		    (task.state != 'R' && cpu_ns == wait->last_cpu_ns);

	wait->last_cpu_ns = cpu_ns;
	if (!idle || wait->progress != wait->last_progress) {
		wait->idle_ns = 0;
		return false;
	}
	wait->idle_ns += pp_excess(pp_min(now, wait->until), wait->checked);
	return wait->idle_ns >= limit ||
	       (limit == PP_BRIEF_NS && is_stopped(task));
}

static int give_up(const struct pp_wait *wait, bool stalled)
{
	/* A caller that retries after each signal must reach its timeout too. */
	bool timed_out = !wait->signalled ||
			 (stalled && pp_patience.stall_ns > PP_BRIEF_NS) ||
			 (pp_patience.deadline &&
			  pp_now() >= pp_patience.deadline);
	int err = timed_out ? -ETIMEDOUT : -EINTR;

	pp_patience.blocker = wait->pid;
	if (pp_patience.hurried)
		return err;
	pp_patience.gave_up = !!pp_patience.deadline;
	return pp_blame(
		err, "%s%s %s%s",
		timed_out ? "" : "a signal ended the wait while ",
		PP_PROCESS(wait->pid), wait->doing,
		stalled ? ", and is not running; let it continue, or kill it" :
			  "; wait longer");
}

/* Returns whether to give up on a process that may well be running. */
static bool is_too_late(const struct pp_wait *wait, uint64_t now,
			uint64_t deadline)
{
	if (now >= deadline && wait->exact)
		return true;
	return (now >= deadline ||
		(wait->signalled && pp_patience.interruptible)) &&
	       now >= wait->late_since + GRACE_NS;
}

int pp_wait_more(struct pp_wait *wait)
{
	uint64_t deadline = pp_patience.deadline ?: PINPOOL_NO_DEADLINE;
	uint64_t now = pp_now(), limit = pp_patience.stall_ns, sleep;
	bool stalled;

	wait->signalled |= pp_patience.signalled;
	if (!wait->late_since &&
	    (wait->signalled || pp_patience.gave_up || now >= deadline))
		wait->late_since = now;
	if (pp_patience.gave_up || (wait->late_since && !limit))
		limit = PP_BRIEF_NS;

	if (wait->began) {
		stalled = limit && has_stalled(wait, limit, now);
		if (stalled || is_too_late(wait, now, deadline))
			return give_up(wait, stalled);
	} else {
		wait->began = now;
	}

	sleep = pp_min((now - (wait->late_since ?: wait->began)) / 4,
		       SLEEP_MAX_NS);
	wait->until = pp_max(pp_min(now + sleep, deadline), now + SLEEP_MIN_NS);
	wait->checked = now;
	wait->last_progress = wait->progress;
	return 0;
}

/*
 * A wait for a running process usually ends well despite the signal. The call
 * remembers it, so that a later wait of the same call does not miss Ctrl-C.
 */
void pp_wait_signalled(struct pp_wait *wait)
{
	wait->signalled = true;
	pp_patience.signalled = !!pp_patience.deadline;
}

int pp_wait_poll(struct pp_wait *wait)
{
	int err = pp_wait_more(wait);

	if (!err && pp_sleep_until(wait->until) == -EINTR)
		pp_wait_signalled(wait);
	return err;
}

int pp_wait_for_mutex(pthread_mutex_t *mutex, struct pp_wait *wait,
		      int (*pause)(struct pp_wait *wait, void *arg), void *arg)
{
	struct timespec until;
	int err = 0;

	/* Most holders are done within this first, uninterruptible sleep. */
	clock_gettime(CLOCK_REALTIME, &until);
	until = pp_timespec(until.tv_sec * PP_NS_PER_S + until.tv_nsec +
			    SLEEP_MIN_NS);
	if (!pthread_mutex_timedlock(mutex, &until))
		return 0;
	while (!err && pthread_mutex_trylock(mutex))
		err = pause(wait, arg);
	return err;
}
