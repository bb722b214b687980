// SPDX-License-Identifier: MIT
/* Send tickets: claimed once, revoked, addressed, and their grace. */
#include "actors.h"

TEST(a_ticket_carries_a_reference_and_is_claimed_once)
{
	struct pinpool_ioc_claim arg = ARG(claim);
	struct pinpool_ioc_send ticket;
	struct pinpool_extent extent;
	struct pool pool;
	int receiver;

	make_small_pool(&pool);
	receiver = join(&pool, 0);
	alloc(pool.fd, 1);
	extent = alloc(pool.fd, 100);
	ticket = send_buffer(pool.fd, extent.buffer, 0, 0);
	expect(refs_of(pool.fd, extent.buffer), 2);
	ok(release(pool.fd, extent.buffer));

	arg.ticket = ticket.ticket;
	arg.key = ticket.key;
	ok(call(receiver, PINPOOL_IOC_CLAIM, &arg));
	assert_memory_equal(&arg.extent, &extent, sizeof(extent));
	expect(claim(receiver, &ticket), -ESTALE);
	expect(claim(pool.fd, &ticket), -ESTALE);
	ok(release(receiver, extent.buffer));
	expect(refs_of(pool.fd, extent.buffer), 0);
}

TEST(a_claim_past_its_limit_leaves_the_ticket)
{
	struct pinpool_ioc_claim arg = ARG(claim);
	struct pinpool_ioc_send ticket;
	struct pinpool_extent extent;
	struct pool pool;

	make_small_pool(&pool);
	alloc(pool.fd, 1);
	extent = alloc(pool.fd, 100);
	ticket = send_buffer(pool.fd, extent.buffer, 0, PINPOOL_SEND_MOVE);
	arg.ticket = ticket.ticket;
	arg.key = ticket.key;
	arg.limit = extent.offset + extent.length;
	expect(call(pool.fd, PINPOOL_IOC_CLAIM, &arg), -ENXIO);
	expect(release(pool.fd, extent.buffer), -EPERM);
	arg.limit++;
	ok(call(pool.fd, PINPOOL_IOC_CLAIM, &arg));
	ok(release(pool.fd, extent.buffer));
}

TEST(a_ticket_is_listed_with_its_age)
{
	struct pinpool_ticket_rec recs[3];
	struct pool pool;

	make_small_pool(&pool);
	send_new(pool.fd, 0);
	usleep(100 * 1000);
	send_new(pool.fd, 0);
	expect(list(pool.fd, TICKETS, recs), 2);
	assert_in_range(recs[0].age_ms - recs[1].age_ms, 80, PATIENCE_MS);
	assert_in_range(recs[1].age_ms, 0, PATIENCE_MS);
}

TEST(a_move_gives_up_exactly_one_reference)
{
	struct pool pool;
	__u64 buffer;

	make_small_pool(&pool);
	buffer = alloc(pool.fd, 1).buffer;
	ok(hold(pool.fd, buffer));
	send_buffer(pool.fd, buffer, 0, PINPOOL_SEND_MOVE);
	ok(release(pool.fd, buffer));
	expect(release(pool.fd, buffer), -EPERM);
	expect(refs_of(pool.fd, buffer), 1);
}

TEST(a_forged_ticket_fails_and_spoils_nothing)
{
	struct pinpool_ioc_send ticket, forged;
	struct pool pool;
	int bit;

	make_small_pool(&pool);
	ticket = send_new(pool.fd, 0);
	for (bit = 0; bit < 64; bit++) {
		forged = ticket;
		forged.key ^= 1ULL << bit;
		expect(claim(pool.fd, &forged), -EKEYREJECTED);
		forged = ticket;
		forged.ticket ^= 1ULL << bit;
		expect(claim(pool.fd, &forged), -ESTALE);
	}
	assert_int_not_equal(send_new(pool.fd, 0).key, ticket.key);
	ok(claim(pool.fd, &ticket));
}

TEST(a_ticket_is_worth_nothing_in_another_pool)
{
	struct pinpool_ioc_send ticket;
	struct pool first, second;

	make_small_pool(&first);
	make_small_pool(&second);
	ticket = send_new(first.fd, 0);
	expect(claim(second.fd, &ticket), -ESTALE);
	ok(claim(first.fd, &ticket));
}

TEST(only_the_sender_revokes_and_only_before_the_claim)
{
	struct pinpool_ioc_send ticket;
	struct pool pool;
	int other;

	make_small_pool(&pool);
	other = join(&pool, 0);
	ticket = send_new(pool.fd, self_of(other).member);
	expect(ioc(other, revoke, .ticket = ticket.ticket), -EPERM);
	ok(ioc(pool.fd, revoke, .ticket = ticket.ticket));
	expect(refs_of(pool.fd, ticket.buffer), 0);
	expect(claim(other, &ticket), -ESTALE);

	ticket = send_new(pool.fd, 0);
	ok(claim(other, &ticket));
	expect(ioc(pool.fd, revoke, .ticket = ticket.ticket), -ESTALE);
	expect(refs_of(pool.fd, ticket.buffer), 1);
}

TEST(of_a_claim_and_a_revocation_that_race_one_wins)
{
	struct pinpool_ioc_revoke arg = ARG(revoke);
	struct pinpool_ioc_send ticket;
	struct pending revoker;
	struct pool pool;
	long claimed;
	int other;

	make_small_pool(&pool);
	other = join(&pool, 0);
	for (int round = 0; round < 50; round++) {
		ticket = send_new(pool.fd, 0);
		arg.ticket = ticket.ticket;
		start_call(&revoker, pool.fd, PINPOOL_IOC_REVOKE, &arg);
		claimed = claim(other, &ticket);
		expect(claimed + finish_call(&revoker), -ESTALE);
		expect(release(other, ticket.buffer), claimed ? -EPERM : 0);
	}
	expect(pool_rec(pool.fd).buffers, 0);
}

TEST(an_addressed_ticket_is_for_a_living_member_and_nobody_else)
{
	struct pinpool_ioc_send ticket;
	struct pool pool;
	__u64 addressee;
	int fd;

	make_small_pool(&pool);
	fd = join(&pool, 0);
	addressee = self_of(fd).member;
	ticket = send_new(pool.fd, addressee);
	expect(claim(pool.fd, &ticket), -EPERM);
	ok(claim(fd, &ticket));

	ticket = send_new(pool.fd, addressee);
	close(fd);
	expect(refs_of(pool.fd, ticket.buffer), 0);
	expect(ioc(pool.fd, send, .buffer = alloc(pool.fd, 1).buffer,
		   .to = addressee),
	       -ESRCH);
}

static void make_pool_with_grace(struct pool *pool, __u64 grace_ms)
{
	make_pool(pool, .backing = PINPOOL_BACKING_BASE, .max_size = SMALL_POOL,
		  .grace_ms = grace_ms);
	ok(grow(pool, SMALL_POOL));
}

TEST(the_grace_ends_only_unaddressed_tickets_of_a_sender_that_is_gone)
{
	struct pinpool_ioc_send of_living, addressed, orphan;
	struct pool pool;
	__u64 earliest;
	int sender;

	make_pool_with_grace(&pool, 50);
	sender = join(&pool, 0);
	of_living = send_new(pool.fd, 0);
	addressed = send_new(sender, pool.self.member);
	orphan = send_new(sender, 0);
	/* A timer may be one tick of 10 ms early. */
	earliest = in_ms(40);
	close(sender);

	eventually(!refs_of(pool.fd, orphan.buffer));
	assert_true(monotonic_ns() >= earliest);
	expect(claim(pool.fd, &orphan), -ESTALE);
	ok(claim(pool.fd, &addressed));
	ok(claim(pool.fd, &of_living));
}

TEST(the_end_of_a_grace_wakes_an_allocation)
{
	struct pool pool;
	int sender;

	make_pool_with_grace(&pool, 20);
	sender = join(&pool, 0);
	send_new(sender, 0);
	close(sender);
	ok(ioc(pool.fd, alloc, .length = SMALL_POOL,
	       .deadline = in_ms(PATIENCE_MS)));
}

TEST(a_ticket_in_its_grace_keeps_the_pool_and_the_data)
{
	struct pinpool_ticket_rec rec[1];
	struct pinpool_ioc_send ticket;
	struct pool pool;
	int fd;

	make_pool_with_grace(&pool, PINPOOL_GRACE_MAX_MS);
	pool.base[0] = 42;
	ticket = send_new(pool.fd, 0);
	drop_pool(&pool);

	fd = join(&pool, 0);
	expect(list(fd, TICKETS, rec), 1);
	assert_in_range(rec[0].expires_ms, PINPOOL_GRACE_MAX_MS - PATIENCE_MS,
			PINPOOL_GRACE_MAX_MS);
	ok(claim(fd, &ticket));
	expect(*map_file(ok(plain(fd, PINPOOL_IOC_OPEN, 0)), PAGE, PAGE,
			 PROT_READ),
	       42);
}

TEST(removal_ends_the_grace)
{
	struct pool pool;

	make_pool_with_grace(&pool, PINPOOL_GRACE_MAX_MS);
	send_new(pool.fd, 0);
	drop_pool(&pool);
	ok(ioc(open_device(), remove, .pool = pool.id));
	eventually(!pool_exists(&pool));
}

TEST(a_ticket_without_grace_goes_with_its_sender)
{
	struct pool pool;
	__u64 buffer;
	int sender;

	make_pool_with_grace(&pool, PINPOOL_GRACE_MAX_MS);
	sender = join(&pool, 0);
	buffer = alloc(sender, 1).buffer;
	send_buffer(sender, buffer, 0, PINPOOL_SEND_NO_GRACE);
	expect(refs_of(pool.fd, buffer), 2);
	close(sender);
	expect(refs_of(pool.fd, buffer), 0);
}
