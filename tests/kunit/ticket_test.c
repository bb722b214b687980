// SPDX-License-Identifier: GPL-2.0
/* Tickets: who keeps them, and when they end. */

#include "fixture.h"

/* Member 0 sends a new buffer's only reference. */
static struct pinpool_ioc_send send_new(struct kunit *test, u64 to)
{
	struct pinpool_ioc_send send = {
		.flags = PINPOOL_SEND_MOVE,
		.buffer = buffer_new(test, 0, 1),
		.to = to,
	};

	expect_ioctl(test, 0, SEND, &send, 0);
	return send;
}

static long claim(struct kunit *test, int who,
		  const struct pinpool_ioc_send *send)
{
	return ioctl_as(test, who, CLAIM,
			ARG(claim, .ticket = send->ticket, .key = send->key));
}

static void a_claim_moves_the_reference_once(struct kunit *test)
{
	struct pinpool_ioc_send send = send_new(test, 0), forged = send;

	forged.key++;
	KUNIT_EXPECT_EQ(test, member_of(test, 0)->nr_tickets, 1);
	KUNIT_EXPECT_EQ(test, claim(test, 1, &forged), -EKEYREJECTED);
	KUNIT_EXPECT_EQ(test, claim(test, 1, &send), 0);
	KUNIT_EXPECT_EQ(test, claim(test, 2, &send), -ESTALE);
	KUNIT_EXPECT_EQ(test, buffer_refs(test, send.buffer), 1);
	KUNIT_EXPECT_EQ(test, member_of(test, 0)->nr_tickets, 0);
	KUNIT_EXPECT_EQ(test, pool_of(test)->tickets.count, 0);
}

static void an_addressed_ticket_lasts_as_long_as_its_addressee(
	struct kunit *test)
{
	struct pinpool_ioc_send send;

	send = send_new(test, member_of(test, 1)->node.id);
	member_die(test, 0, SIGKILL);
	KUNIT_EXPECT_EQ(test, claim(test, 2, &send), -EPERM);
	KUNIT_EXPECT_TRUE(test, list_empty(&pool_of(test)->orphans));
	KUNIT_EXPECT_EQ(test, member_of(test, 1)->nr_tickets, 1);
	member_die(test, 1, SIGKILL);
	KUNIT_EXPECT_EQ(test, buffer_refs(test, send.buffer), 0);
}

static void a_dead_senders_tickets_last_to_the_end_of_the_grace(
	struct kunit *test)
{
	struct pinpool_ioc_send early = send_new(test, 0);
	struct pinpool_ioc_send late = send_new(test, 0);
	struct pinpool_pool *pool = pool_of(test);

	member_die(test, 0, SIGKILL);
	KUNIT_EXPECT_EQ(test, claim(test, 1, &early), 0);
	KUNIT_EXPECT_TRUE(test, list_is_singular(&pool->orphans));

	pinpool_pool_lock(pool);
	pool->grace_ms = 0;
	pinpool_pool_settle(pool);
	mutex_unlock(&pool->lock);
	KUNIT_EXPECT_EQ(test, claim(test, 1, &late), -ESTALE);
	KUNIT_EXPECT_EQ(test, buffer_refs(test, late.buffer), 0);
	KUNIT_EXPECT_EQ(test, buffer_refs(test, early.buffer), 1);
}

static void a_revocation_takes_the_ticket_from_its_keeper(struct kunit *test)
{
	struct pinpool_ioc_send send;

	send = send_new(test, member_of(test, 1)->node.id);
	expect_ioctl(test, 0, REVOKE, ARG(revoke, .ticket = send.ticket), 0);
	KUNIT_EXPECT_EQ(test, member_of(test, 1)->nr_tickets, 0);
	KUNIT_EXPECT_TRUE(test, list_empty(&member_of(test, 1)->tickets));
	KUNIT_EXPECT_EQ(test, pool_of(test)->space.used, 0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(a_claim_moves_the_reference_once),
	KUNIT_CASE(an_addressed_ticket_lasts_as_long_as_its_addressee),
	KUNIT_CASE(a_dead_senders_tickets_last_to_the_end_of_the_grace),
	KUNIT_CASE(a_revocation_takes_the_ticket_from_its_keeper),
	{}
};

FIXTURE_SUITE(pinpool_tickets, cases);
