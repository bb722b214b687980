/* SPDX-License-Identifier: MIT */
/* Members that are stopped at the worst moment. */
#ifndef TESTS_STOPS_H
#define TESTS_STOPS_H

#include <signal.h>
#include <sys/wait.h>

#include "names.h"
#include "pools.h"

/* Returns the result of an allocation, whose buffer it releases. */
static inline int try_alloc(struct pinpool *pool, size_t len, int timeout_ms)
{
	struct pinpool_buf *buf;
	int err = pinpool_alloc_many(pool, &len, 1, 0, 0, timeout_ms, &buf);

	if (!err)
		pinpool_release(buf);
	return err;
}

static inline void stop(const struct child *child)
{
	int status;

	assert_return_code(kill(child->pid, SIGSTOP), errno);
	assert_int_equal(waitpid(child->pid, &status, WUNTRACED), child->pid);
	assert_true(WIFSTOPPED(status));
}

static inline void resume(const struct child *child)
{
	assert_return_code(kill(child->pid, SIGCONT), errno);
}

static inline void assert_named(const struct child *child)
{
	char text[32];

	snprintf(text, sizeof(text), "(PID %d", child->pid);
	assert_said(text);
}

/* Its buffers are empty, so that they do not show in the pool's used bytes. */
static inline void churn(struct child *parent, void *pool)
{
	pinpool_release(alloc(pool, 0));
	child_step(parent);
	for (;;)
		pinpool_release(alloc(pool, 0));
}

static inline void start_churning(struct child *child, struct pinpool *pool)
{
	child_start(child, churn, pool);
	child_await(child);
}

static inline bool stopped_in_mutex(struct child *child, struct pinpool *pool)
{
	stop(child);
	if (try_alloc(pool, 0, 1) == -ETIMEDOUT &&
	    strstr(pinpool_last_error(), "mutex"))
		return true;
	resume(child);
	return false;
}

/* Starts a member of a memfd pool, and stops it while it holds the mutex. */
static inline void block(struct child *child, struct pinpool *pool)
{
	start_churning(child, pool);
	eventually(stopped_in_mutex(child, pool));
}

#endif /* TESTS_STOPS_H */
