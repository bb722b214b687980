// SPDX-License-Identifier: MIT
/* Heartbeats, and events about the other members. */
#include <assert.h>

#include "handle/map.h"

#define SAME(ours, kernels) \
	static_assert((int)(ours) == (kernels), "it is passed on as it is")

SAME(PINPOOL_JOINED, PINPOOL_EVENT_JOINED);
SAME(PINPOOL_LEFT, PINPOOL_EVENT_LEFT);
SAME(PINPOOL_DIED, PINPOOL_EVENT_DIED);
SAME(PINPOOL_OVERFLOWED, PINPOOL_EVENT_OVERFLOW);

static int call_plain(struct pinpool *pool, unsigned int command,
		      const char *what)
{
	struct pinpool_ioc_plain arg = { .size = sizeof(arg) };
	int err;

	err = pp_pool_check(pool);
	if (err)
		return err;
	err = pp_call(pool, command, &arg);
	return err ? pp_fail_call(err, "%s", what) : 0;
}

int pinpool_heartbeat(struct pinpool *pool)
{
	return call_plain(pool, PINPOOL_IOC_HEARTBEAT, "stamp a heartbeat");
}

int pinpool_subscribe(struct pinpool *pool)
{
	return call_plain(pool, PINPOOL_IOC_SUBSCRIBE, "subscribe to events") ?:
		       pool->conn->poll_fd;
}

int pinpool_next_event(struct pinpool *pool, int timeout_ms,
		       struct pinpool_event *event)
{
	struct pinpool_ioc_event arg = {
		.size = sizeof(arg),
		.deadline = pp_deadline(timeout_ms),
	};
	struct pinpool_event ours = { .sz = sizeof(ours) };
	int err;

	/* Check @event first, so that a bad struct does not lose an event. */
	err = pp_pool_check(pool) ?:
		      pp_sized_store(event, &ours, sizeof(ours), __func__);
	if (err)
		return err;
	err = pp_call(pool, PINPOOL_IOC_EVENT, &arg);
	if (err == -EINVAL)
		return pp_fail(
			err,
			"cannot take an event: this process has not called pinpool_subscribe()");
	if (err)
		return pp_fail_call(err, "take an event");

	ours.member = arg.member;
	ours.change = arg.type;
	ours.pid = arg.pid;
	ours.status = arg.status;
	ours.lost = arg.lost;
	return pp_sized_store(event, &ours, sizeof(ours), __func__);
}
