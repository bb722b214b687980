// SPDX-License-Identifier: GPL-2.0
/* The queue of events. */

#include <linux/pid.h>

#include "fixture.h"

static struct pinpool_ioc_event expect_event(struct kunit *test, u32 type)
{
	struct pinpool_ioc_event event = {};

	expect_ioctl(test, 0, EVENT, &event, 0);
	KUNIT_ASSERT_EQ(test, event.type, type);
	return event;
}

/* Two events a time. */
static void come_and_go(struct kunit *test, int times)
{
	while (times--) {
		member_leave(test, 1);
		member_join(test, 1);
	}
}

static void a_death_is_told_from_a_leave_and_told_once(struct kunit *test)
{
	u64 victim = member_of(test, 1)->node.id;
	struct pinpool_ioc_event event;

	expect_ioctl(test, 0, SUBSCRIBE, ARG(plain), 0);
	member_die(test, 1, SIGSEGV);
	member_leave(test, 1);
	member_leave(test, 2);

	event = expect_event(test, PINPOOL_EVENT_DIED);
	KUNIT_EXPECT_EQ(test, event.member, victim);
	KUNIT_EXPECT_EQ(test, event.status, SIGSEGV);
	KUNIT_EXPECT_EQ(test, expect_event(test, PINPOOL_EVENT_LEFT).status, 0);
	expect_ioctl(test, 0, EVENT, ARG(event), -ETIMEDOUT);
}

static void an_overflow_is_one_gap_in_its_place(struct kunit *test)
{
	int i;

	expect_ioctl(test, 0, SUBSCRIBE, ARG(plain), 0);
	come_and_go(test, PINPOOL_EVENTS_MAX / 2 + 1);
	for (i = 0; i < PINPOOL_EVENTS_MAX / 2; i++) {
		expect_event(test, PINPOOL_EVENT_LEFT);
		expect_event(test, PINPOOL_EVENT_JOINED);
		/* There is room again, but these would come before the gap. */
		if (!i)
			come_and_go(test, 1);
	}
	KUNIT_EXPECT_EQ(test, expect_event(test, PINPOOL_EVENT_OVERFLOW).lost,
			4);
	come_and_go(test, 1);
	expect_event(test, PINPOOL_EVENT_LEFT);
}

static void unread_events_let_go_of_their_pids(struct kunit *test)
{
	refcount_t *count = &task_tgid(current)->count;
	unsigned int before = refcount_read(count);

	expect_ioctl(test, 0, SUBSCRIBE, ARG(plain), 0);
	come_and_go(test, 3);
	KUNIT_EXPECT_EQ(test, refcount_read(count), before + 6);
	member_leave(test, 0);
	KUNIT_EXPECT_EQ(test, refcount_read(count), before - 1);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(a_death_is_told_from_a_leave_and_told_once),
	KUNIT_CASE(an_overflow_is_one_gap_in_its_place),
	KUNIT_CASE(unread_events_let_go_of_their_pids),
	{}
};

FIXTURE_SUITE(pinpool_events, cases);
