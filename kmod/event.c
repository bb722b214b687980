// SPDX-License-Identifier: GPL-2.0
/* Events: who joined, left and died, for the members that subscribe. */

#include <linux/fs.h>
#include <linux/kfifo.h>
#include <linux/mm.h>
#include <linux/pid.h>
#include <linux/poll.h>

#include "pinpool.h"

struct pinpool_event {
	u64 member;
	struct pid *process; /* counted; read in the reader's PID namespace */
	u32 type;
	u32 status;
};

struct pinpool_events {
	struct list_head link; /* in pool->subscribers */
	struct pinpool_member *member;
	/*
	 * The number of events dropped since the queue filled. While it is
	 * nonzero all new events are dropped too, so the reader sees one gap.
	 */
	u32 lost;
	DECLARE_KFIFO(queue, struct pinpool_event, PINPOOL_EVENTS_MAX);
};

static bool has_events(struct pinpool_events *events)
{
	return events && (events->lost || !kfifo_is_empty(&events->queue));
}

void pinpool_event_post(struct pinpool_member *about, u32 type)
{
	struct pinpool_event event = {
		.member = about->node.id,
		.process = about->process,
		.type = type,
		.status = type == PINPOOL_EVENT_DIED ? about->exit_status : 0,
	};
	struct pinpool_events *events;

	lockdep_assert_held(&about->pool->lock);
	list_for_each_entry(events, &about->pool->subscribers, link) {
		if (!events->lost && kfifo_put(&events->queue, event))
			get_pid(event.process);
		else if (events->lost < U32_MAX)
			events->lost++;
		wake_up_all(&events->member->wait);
	}
}

void pinpool_events_drop(struct pinpool_member *member)
{
	struct pinpool_events *events = member->events;
	struct pinpool_event event;

	if (!events)
		return;
	while (kfifo_get(&events->queue, &event))
		put_pid(event.process);
	list_del(&events->link);
	pinpool_object_free(events);
	member->events = NULL;
}

int pinpool_ioctl_subscribe(struct pinpool_call *call)
{
	struct pinpool_events *events;

	if (call->member->events)
		return 0;
	events = pinpool_object_new(call->member, sizeof(*events));
	if (IS_ERR(events))
		return PTR_ERR(events);
	INIT_KFIFO(events->queue);
	events->member = call->member;
	list_add_tail(&events->link, &call->pool->subscribers);
	call->member->events = events;
	return 0;
}

int pinpool_ioctl_event(struct pinpool_call *call)
{
	struct pinpool_event event = { .type = PINPOOL_EVENT_OVERFLOW };
	struct pinpool_events *events = call->member->events;
	struct pinpool_ioc_event *arg = &call->arg.event;
	bool queued;
	int ret;

	if (!events)
		return -EINVAL;
	while (!has_events(events)) {
		ret = pinpool_wait(call, &call->member->wait, arg->deadline);
		if (ret)
			return ret;
	}

	queued = kfifo_peek(&events->queue, &event);
	arg->member = event.member;
	arg->type = event.type;
	arg->pid = pid_vnr(event.process);
	arg->status = event.status;
	arg->lost = queued ? 0 : events->lost;
	ret = pinpool_reply(call);
	if (ret)
		return ret;

	if (queued)
		kfifo_skip(&events->queue);
	else
		events->lost = 0;
	put_pid(event.process);
	return 0;
}

__poll_t pinpool_poll(struct file *file, struct poll_table_struct *table)
{
	struct pinpool_member *member = file->private_data;
	struct pinpool_pool *pool = pinpool_member_pool(member);
	__poll_t mask = 0;

	/* The member, and so this queue, lasts at least as long as the file. */
	poll_wait(file, &member->wait, table);
	if (!pool)
		return 0;

	/*
	 * Do not use pinpool_pool_lock(). It reaps dead members, which wakes
	 * pollers, and epoll does not allow that inside ->poll(). reap_work
	 * will reap them.
	 */
	mutex_lock(&pool->lock);
	if (!member->live)
		mask = EPOLLHUP;
	else if (has_events(member->events))
		mask = EPOLLIN | EPOLLRDNORM;
	mutex_unlock(&pool->lock);
	return mask;
}
