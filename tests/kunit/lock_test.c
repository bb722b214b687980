// SPDX-License-Identifier: GPL-2.0
/* Locks, without waiting: the ioctl tests have the queues. */

#include <linux/prandom.h>

#include "fixture.h"

#define LOCKS 3

struct model {
	u64 holder;
	u64 previous;
	u64 sequence;
	bool died;
};

static void try_lock(struct kunit *test, int who, u32 number,
		     struct model *lock)
{
	struct pinpool_ioc_lock arg = { .lock = number };
	u64 me = member_of(test, who)->node.id;
	bool busy = lock->holder && lock->holder != me;
	u64 state = 0;

	expect_ioctl(test, who, LOCK, &arg, busy ? -EBUSY : 0);
	if (busy)
		return;
	if (lock->holder)
		state |= PINPOOL_LOCKED_ALREADY;
	if (lock->previous == me)
		state |= PINPOOL_LOCKED_AGAIN;
	if (lock->died)
		state |= PINPOOL_LOCKED_HOLDER_DIED;
	lock->sequence += !lock->holder;
	lock->holder = me;
	KUNIT_ASSERT_EQ(test, arg.state, state);
	KUNIT_ASSERT_EQ(test, arg.previous, lock->previous);
	KUNIT_ASSERT_EQ(test, arg.sequence, lock->sequence);
}

static bool let_go(struct model *lock, u64 member, bool died)
{
	if (lock->holder != member)
		return false;
	lock->holder = 0;
	lock->previous = member;
	lock->died = died;
	return true;
}

static void random_locking_and_deaths_agree_with_a_model(struct kunit *test)
{
	struct model locks[LOCKS] = {};
	struct rnd_state random;
	int i;

	prandom_seed_state(&random, 1);
	for (i = 0; i < 1500; i++) {
		int who = prandom_u32_state(&random) % FIXTURE_MEMBERS;
		u32 number = prandom_u32_state(&random) % LOCKS;
		int choice = prandom_u32_state(&random) % 24;
		u64 me = member_of(test, who)->node.id;

		if (choice < 2) {
			if (choice)
				member_die(test, who, SIGKILL);
			member_leave(test, who);
			member_join(test, who);
			for (number = 0; number < LOCKS; number++)
				let_go(&locks[number], me, choice);
		} else if (choice < 14) {
			bool mine = let_go(&locks[number], me, false);

			expect_ioctl(test, who, UNLOCK,
				     ARG(unlock, .lock = number),
				     mine ? 0 : -EPERM);
		} else {
			try_lock(test, who, number, &locks[number]);
		}
	}
}

static void a_death_frees_every_lock_there_can_be(struct kunit *test)
{
	struct pinpool_ioc_lock arg = {};

	for (arg.lock = 0; arg.lock < PINPOOL_LOCKS_MAX; arg.lock++)
		expect_ioctl(test, 0, LOCK, &arg, 0);
	member_die(test, 0, SIGKILL);
	arg.lock = PINPOOL_LOCKS_MAX - 1;
	expect_ioctl(test, 1, LOCK, &arg, 0);
	KUNIT_EXPECT_EQ(test, arg.state, PINPOOL_LOCKED_HOLDER_DIED);
	KUNIT_EXPECT_EQ(test, member_of(test, 0)->nr_locks, 0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(random_locking_and_deaths_agree_with_a_model),
	KUNIT_CASE(a_death_frees_every_lock_there_can_be),
	{}
};

FIXTURE_SUITE(pinpool_locks, cases);
