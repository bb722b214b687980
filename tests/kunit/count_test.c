// SPDX-License-Identifier: GPL-2.0
/* The references that members hold. */

#include <linux/prandom.h>

#include "fixture.h"

#define BUFFERS 6

struct model {
	u64 ids[BUFFERS];
	unsigned int held[BUFFERS][FIXTURE_MEMBERS];
};

static u64 length_of(int slot)
{
	return 100 * slot;
}

static unsigned long holders(const struct model *model, int slot)
{
	unsigned long count = 0;
	int who;

	for (who = 0; who < FIXTURE_MEMBERS; who++)
		count += !!model->held[slot][who];
	return count;
}

static void compare(struct kunit *test, const struct model *model, int who)
{
	u64 bytes = 0;
	int slot;

	for (slot = 0; slot < BUFFERS; slot++) {
		KUNIT_ASSERT_EQ(test, buffer_refs(test, model->ids[slot]),
				holders(model, slot));
		bytes += model->held[slot][who] ? length_of(slot) : 0;
	}
	KUNIT_ASSERT_EQ(test, member_of(test, who)->bytes, bytes);
}

static void replace(struct kunit *test, struct model *model, int who, bool dies)
{
	int slot;

	if (dies)
		member_die(test, who, SIGKILL);
	member_leave(test, who);
	member_join(test, who);
	for (slot = 0; slot < BUFFERS; slot++)
		model->held[slot][who] = 0;
}

static void random_holds_and_deaths_agree_with_a_model(struct kunit *test)
{
	struct model model = {};
	struct rnd_state random;
	int i;

	prandom_seed_state(&random, 1);
	for (i = 0; i < 2000; i++) {
		int who = prandom_u32_state(&random) % FIXTURE_MEMBERS;
		int slot = prandom_u32_state(&random) % BUFFERS;
		int choice = prandom_u32_state(&random) % 32;
		unsigned int *held = &model.held[slot][who];
		u64 id = model.ids[slot];

		if (choice < 2) {
			replace(test, &model, who, choice);
		} else if (choice < 20) {
			expect_ioctl(test, who, RELEASE,
				     ARG(release, .buffer = id),
				     *held ? 0 : -EPERM);
			*held -= !!*held;
		} else {
			expect_ioctl(test, who, HOLD, ARG(hold, .buffer = id),
				     holders(&model, slot) ? 0 : -ESTALE);
			if (!holders(&model, slot))
				model.ids[slot] = buffer_new(test, who,
							     length_of(slot));
			++*held;
		}
		compare(test, &model, who);
	}
}

static void a_count_stops_before_it_overflows(struct kunit *test)
{
	u64 id = buffer_new(test, 0, 1);
	struct pinpool_ioc_send send = { .buffer = id };
	struct pinpool_ioc_claim claim = {};
	struct pinpool_hold *hold;

	expect_ioctl(test, 0, SEND, &send, 0);
	claim.ticket = send.ticket;
	claim.key = send.key;
	hold = pinpool_find(&member_of(test, 0)->holds, id,
			    struct pinpool_hold);
	hold->count = INT_MAX - 1;

	expect_ioctl(test, 0, HOLD, ARG(hold, .buffer = id), 0);
	expect_ioctl(test, 0, HOLD, ARG(hold, .buffer = id), -ENOBUFS);
	expect_ioctl(test, 0, CLAIM, &claim, -ENOBUFS);
	expect_ioctl(test, 1, CLAIM, &claim, 0);
	member_leave(test, 0);
	KUNIT_EXPECT_EQ(test, buffer_refs(test, id), 1);
}

static void ids_that_differ_only_past_32_bits_are_distinct(struct kunit *test)
{
	u64 high, low = buffer_new(test, 0, 1);

	pool_of(test)->last_id = BIT_ULL(32) + low - 1;
	high = buffer_new(test, 0, 1);
	KUNIT_ASSERT_EQ(test, high, BIT_ULL(32) + low);
	expect_ioctl(test, 0, RELEASE, ARG(release, .buffer = high), 0);
	expect_ioctl(test, 1, HOLD, ARG(hold, .buffer = high), -ESTALE);
	KUNIT_EXPECT_EQ(test, buffer_refs(test, low), 1);
}

static void the_next_call_after_a_death_sees_it(struct kunit *test)
{
	buffer_new(test, 1, FIXTURE_SIZE);
	member_die(test, 1, SIGKILL);
	buffer_new(test, 0, FIXTURE_SIZE);
	expect_ioctl(test, 1, HEARTBEAT, ARG(plain), -ENOTCONN);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(random_holds_and_deaths_agree_with_a_model),
	KUNIT_CASE(a_count_stops_before_it_overflows),
	KUNIT_CASE(ids_that_differ_only_past_32_bits_are_distinct),
	KUNIT_CASE(the_next_call_after_a_death_sees_it),
	{}
};

FIXTURE_SUITE(pinpool_counts, cases);
