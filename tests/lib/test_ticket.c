// SPDX-License-Identifier: MIT
/* Passing buffers on, the rights that go with them, and the cached mapping. */
#include <pthread.h>

#include "pools.h"

static int flush(void **state UNUSED)
{
	pinpool_flush();
	return 0;
}

static void a_sent_ticket_carries_one_reference_once(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;

	assert_ok(pinpool_send(filled(pool, 1000, 6), &ticket));
	assert_int_equal(stats_of(pool).tickets, 1);
	assert_refused(pinpool_claim(&ticket, PINPOOL_ZERO), EINVAL, "flags");
	buf = claim(&ticket);
	assert_true(is_all(buf, 6));
	assert_refused(pinpool_claim(&ticket, 0), ESTALE, "already");
	assert_fails(pinpool_revoke(&ticket), ESTALE, "already");
	pinpool_release(buf);
	assert_int_equal(stats_of(pool).buffers, 0);
	pinpool_close(pool);
}

static void a_share_ticket_never_reaches_a_newer_buffer(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *buf = alloc(pool, MIB);
	struct pinpool_ticket ticket;

	assert_ok(pinpool_share(buf, 0, &ticket));
	pinpool_release(claim(&ticket));
	pinpool_release(claim(&ticket));
	assert_fails(pinpool_revoke(&ticket), EINVAL, "holds nothing");
	pinpool_release(buf);
	buf = alloc(pool, MIB);
	assert_refused(pinpool_claim(&ticket, 0), ESTALE, "released");
	assert_ok(pinpool_invite(pool, 0, &ticket));
	assert_refused(pinpool_claim(&ticket, 0), EINVAL, "pinpool_join()");
	pinpool_release(buf);
	pinpool_close(pool);
}

static void meddle(struct child *parent UNUSED, void *ticket)
{
	assert_fails(pinpool_revoke(ticket), EPERM, "only its sender");
	assert_refused(pinpool_claim(ticket, 0), EPERM, "another member");
}

static void only_its_sender_and_addressee_can_use_a_ticket(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *buf = filled(pool, 1, 2);
	struct pinpool_ticket ticket;

	assert_fails(pinpool_send_many(&buf, 1, UINT64_MAX, 0, &ticket), ESRCH,
		     "no such member");
	assert_true(is_all(buf, 2));
	assert_ok(
		pinpool_send_many(&buf, 1, stats_of(pool).member, 0, &ticket));
	run_in_child(meddle, &ticket);
	assert_ok(pinpool_revoke(&ticket));
	assert_int_equal(stats_of(pool).buffers, 0);
	assert_refused(pinpool_claim(&ticket, 0), ESTALE, "revoked");
	pinpool_close(pool);
}

static void many_tickets_are_claimed_up_to_the_first_failure(void **state UNUSED)
{
	enum {
		COUNT = 1100,
		SPENT = 700
	};
	struct pinpool *pool = create(OPTS(.size = MIB));
	static struct pinpool_ticket tickets[COUNT];
	static struct pinpool_buf *bufs[COUNT];
	size_t i;

	for (i = 0; i < COUNT; i++)
		bufs[i] = alloc(pool, i % 100);
	assert_ok(pinpool_send_many(bufs, COUNT, 0, 0, tickets));
	assert_ok(pinpool_revoke(&tickets[SPENT]));
	assert_int_equal(pinpool_claim_many(tickets, COUNT, 0, bufs), SPENT);
	assert_said("revoked");
	assert_fails(pinpool_claim_many(tickets + SPENT, 2, 0, bufs), ESTALE,
		     "revoked");
	bufs[SPENT] = NULL;
	assert_int_equal(pinpool_claim_many(tickets + SPENT + 1,
					    COUNT - SPENT - 1, 0,
					    bufs + SPENT + 1),
			 COUNT - SPENT - 1);
	for (i = 1; i < COUNT; i++)
		assert_int_equal(pinpool_size(bufs[i]), i % 100);
	pinpool_release_many(bufs, COUNT);
	assert_int_equal(stats_of(pool).buffers, 0);
	pinpool_close(pool);
}

static void tickets_of_any_kinds_and_pools_are_claimed_together(
	void **state UNUSED)
{
	struct pinpool *a = create(OPTS(.size = 1)),
		       *b = create(OPTS(.size = 1));
	struct pinpool_buf *own[] = { filled(a, 1, 1), filled(b, 1, 2) },
			   *got[3];
	struct pinpool_ticket tickets[3];

	assert_fails(pinpool_send_many(own, 2, 0, 0, tickets), EINVAL,
		     "two pools");
	assert_ok(pinpool_send_many(own, 1, 0, PINPOOL_KEEP, &tickets[0]));
	assert_ok(pinpool_send_many(own + 1, 1, 0, PINPOOL_KEEP, &tickets[1]));
	assert_ok(pinpool_share(own[1], 0, &tickets[2]));
	assert_int_equal(pinpool_claim_many(tickets, 3, 0, got), 3);
	pinpool_release_many(own, 2);
	assert_true(is_all(got[0], 1) && is_all(got[1], 2) &&
		    is_all(got[2], 2));
	pinpool_release_many(got, 3);
	assert_int_equal(stats_of(a).buffers + stats_of(b).buffers, 0);
	pinpool_close(a);
	pinpool_close(b);
}

static void follow_a_pointer(struct child *parent, void *arg UNUSED)
{
	struct pinpool_buf *buf = claim_from(parent);
	const uint64_t *data = pinpool_data(buf);

	assert_ptr_equal(pinpool_translate(buf, data[0]), data + 10);
	assert_refused(pinpool_translate(buf, data[0] - 81), ERANGE, "0x");
	assert_refused(pinpool_translate(buf, data[0] + 8), ERANGE, "0x");
}

static void the_sender_s_addresses_are_translated(void **state UNUSED)
{
	struct pinpool_buf *buf;
	struct pinpool *pool;
	struct child child;
	uint64_t *data;

	child_start(&child, follow_a_pointer, NULL);
	/* The first takes the address that the child would use too. */
	pool = create(OPTS(.size = MIB));
	buf = pinpool_alloc_big(88, NULL);
	data = pinpool_data(buf);
	data[0] = (uintptr_t)(data + 10);
	assert_ptr_equal(pinpool_translate(buf, data[0]), data + 10);
	send_to(&child, buf, 0, 0);
	child_finish(&child);
	pinpool_close(pool);
}

static void use_read_only(struct child *parent, void *arg UNUSED)
{
	struct pinpool_buf *buf = claim_from(parent), *writable;
	struct pinpool *pool = pinpool_pool_of(buf);
	uint64_t member = stats_of(pool).member;

	assert_true(is_all(buf, 8));
	assert_int_equal(pinpool_flags(buf), PINPOOL_READ_ONLY);
	assert_int_equal(stats_of(pool).flags, PINPOOL_READ_ONLY);
	assert_false(is_writable(pinpool_data(buf)));
	assert_refused(pinpool_alloc(pool, 1), EROFS, "read-write ticket");
	assert_fails(pinpool_grow(pool, 4 * MIB), EROFS, "read-only");
	send_to(parent, buf, 0, 0);

	writable = claim_from(parent);
	assert_true(is_writable(pinpool_data(writable)));
	child_write(parent, &member, sizeof(member));
	assert_true(is_all(claim_from(parent), 10));
}

static void a_read_only_ticket_gives_and_passes_on_no_more(void **state UNUSED)
{
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf, *again;
	struct pinpool *pool;
	struct child child;
	uint64_t reader;

	child_start(&child, use_read_only, NULL);
	pool = create(OPTS(.size = 2 * MIB, .max_size = GIB));
	send_to(&child, filled(pool, 100, 8), 0, PINPOOL_READ_ONLY);
	buf = claim_from(&child);
	assert_int_equal(stats_of(pool).members, 2);
	assert_ok(pinpool_share(buf, 0, &ticket));
	again = claim(&ticket);
	assert_int_equal(pinpool_flags(again), PINPOOL_READ_ONLY);

	send_to(&child, alloc(pool, 100), 0, 0);
	child_read(&child, &reader, sizeof(reader));
	assert_int_equal(stats_of(pool).members, 3);
	send_to(&child, filled(pool, 100, 10), reader, PINPOOL_READ_ONLY);
	child_finish(&child);
	pinpool_release(again);
	pinpool_release(buf);
	pinpool_close(pool);
}

static void give_up_rights(struct child *parent, void *arg UNUSED)
{
	struct pinpool_ticket ticket = read_ticket(parent);
	const struct pinpool_opts *opts = OPTS(.flags = PINPOOL_READ_ONLY);
	struct pinpool *pool = pinpool_join(&ticket, opts);

	assert_worked(pool);
	assert_false(is_writable(pinpool_base(pool)));
	assert_ptr_equal(pinpool_join(&ticket, opts), pool);
	assert_int_equal(stats_of(pool).members, 2);
}

static void a_member_can_ask_for_fewer_rights(void **state UNUSED)
{
	struct pinpool *pool;
	struct child child;

	child_start(&child, give_up_rights, NULL);
	pool = create(OPTS(.size = 1));
	invite(&child, pool, 0);
	child_finish(&child);
	pinpool_close(pool);
}

static void a_writer_keeps_its_handle_when_it_joins_again(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = 1));
	struct pinpool_ticket ticket;

	assert_ok(pinpool_invite(pool, 0, &ticket));
	assert_ptr_equal(pinpool_join(&ticket,
				      OPTS(.flags = PINPOOL_READ_ONLY)),
			 pool);
	assert_ok(pinpool_invite(pool, PINPOOL_READ_ONLY, &ticket));
	assert_ptr_equal(join(&ticket), pool);
	assert_false(stats_of(pool).flags & PINPOOL_READ_ONLY);
	assert_int_equal(stats_of(pool).members, 1);
	pinpool_close(pool);
	pinpool_close(pool);
	pinpool_close(pool);
}

static void a_sender_can_ask_whether_a_ticket_arrived(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB, .grace_ms = 7));
	struct pinpool_ticket claimed, revoked, invitation;

	assert_int_equal(stats_of(pool).grace_ms, 7);
	assert_ok(pinpool_send(alloc(pool, 0), &claimed));
	assert_ok(pinpool_send(alloc(pool, 1), &revoked));
	assert_int_equal(pinpool_is_unclaimed(&claimed), 1);
	pinpool_release(claim(&claimed));
	assert_int_equal(pinpool_is_unclaimed(&claimed), 0);
	assert_int_equal(pinpool_is_unclaimed(&revoked), 1);
	assert_ok(pinpool_revoke(&revoked));
	assert_int_equal(pinpool_is_unclaimed(&revoked), 0);
	assert_ok(pinpool_invite(pool, 0, &invitation));
	assert_fails(pinpool_is_unclaimed(&invitation), EINVAL, "were sent");
	assert_fails(pinpool_is_unclaimed(NULL), EINVAL, "NULL");
	pinpool_close(pool);
	assert_fails(pinpool_is_unclaimed(&claimed), EPERM, "not a member");
}

static void produce(struct child *parent, void *arg UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));

	for (;;) {
		send_to(parent, filled(pool, 100, 1), 0, 0);
		child_await(parent);
	}
}

static uint64_t member_of_next_claim(struct child *producer)
{
	struct pinpool_buf *buf = claim_from(producer);
	struct pinpool *pool = pinpool_pool_of(buf);
	uint64_t member = stats_of(pool).member;

	pinpool_close(pool);
	pinpool_release(buf);
	child_step(producer);
	return member;
}

static void the_mapping_is_kept_between_claims_until_a_flush(void **state UNUSED)
{
	unsigned int fds = count_fds();
	struct child producer;
	uint64_t member;

	child_start(&producer, produce, NULL);
	member = member_of_next_claim(&producer);
	/* Making a pool looks for cached ones to leave. */
	pinpool_close(create(OPTS(.size = 1)));
	assert_int_equal(member_of_next_claim(&producer), member);
	pinpool_flush();
	assert_int_equal(count_fds(), fds + 1);
	assert_int_not_equal(member_of_next_claim(&producer), member);
	child_kill(&producer);
}

static void send_a_big_one(struct child *parent, void *arg UNUSED)
{
	unsigned int fds = count_fds();

	send_to(parent, pinpool_alloc_big(MIB + 1, NULL), 0, 0);
	pinpool_flush();
	assert_true(count_fds() > fds);
	child_step(parent);
	child_await(parent);
	eventually(count_fds() == fds);
	child_step(parent);
}

static void sender_and_receiver_stay_only_while_there_is_a_use(
	void **state UNUSED)
{
	unsigned int fds = count_fds(), threads;
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	struct child sender;

	eventually(count_threads() <= 1 + SANITIZED);
	child_start(&sender, send_a_big_one, NULL);
	ticket = read_ticket(&sender);
	child_await(&sender);
	buf = claim(&ticket);
	threads = count_threads();
	assert_true(pinpool_mapped_size(buf) >= MIB + 4 * KIB);
	child_step(&sender);
	child_await(&sender);
	child_finish(&sender);
	assert_true(is_all(buf, 0));
	pinpool_release(buf);
	eventually(count_fds() == fds);
	eventually(count_threads() == threads - 1);
}

static void a_sender_stays_when_it_releases_its_last_buffer(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *bufs[] = { alloc(pool, 1), alloc(pool, 1) };
	struct pinpool_ticket ticket;
	unsigned int fds;

	pinpool_close(pool);
	assert_ok(pinpool_send_many(bufs, 1, 0, PINPOOL_KEEP, &ticket));
	pinpool_release_many(bufs, 2);
	pinpool_release(claim(&ticket));
	pinpool_flush();

	/* With no ticket left it has nothing to stay for. */
	fds = count_fds();
	pool = create(OPTS(.size = MIB));
	bufs[0] = alloc(pool, 1);
	pinpool_close(pool);
	assert_ok(pinpool_send_many(bufs, 1, 0, PINPOOL_KEEP, &ticket));
	assert_ok(pinpool_revoke(&ticket));
	pinpool_release(bufs[0]);
	assert_int_equal(count_fds(), fds);
}

struct sending {
	pthread_barrier_t *start;
	struct pinpool_buf *buf;
	struct pinpool_ticket ticket;
	int err;
};

static void *send_at_the_start(void *arg)
{
	struct sending *sending = arg;

	pthread_barrier_wait(sending->start);
	sending->err = pinpool_send(sending->buf, &sending->ticket);
	return NULL;
}

static void a_sender_stays_whichever_thread_is_last(void **state UNUSED)
{
	pthread_barrier_t start;
	pthread_t thread;
	int round;

	pthread_barrier_init(&start, NULL, 2);
	for (round = 0; round < 50; round++) {
		struct pinpool *pool = create(OPTS(.size = 8 * KIB));
		struct sending ours = { .start = &start,
					.buf = alloc(pool, 1) };
		struct sending its = { .start = &start, .buf = alloc(pool, 1) };

		pinpool_close(pool);
		assert_int_equal(pthread_create(&thread, NULL,
						send_at_the_start, &its),
				 0);
		if (round % 2) {
			send_at_the_start(&ours);
		} else {
			pthread_barrier_wait(&start);
			pinpool_release(ours.buf);
		}
		pthread_join(thread, NULL);
		assert_ok(ours.err || its.err);
		pinpool_release(claim(&its.ticket));
		if (round % 2)
			pinpool_release(claim(&ours.ticket));
	}
	pthread_barrier_destroy(&start);
}

static void relay(struct child *parent, void *arg UNUSED)
{
	unsigned int fds = count_fds();
	struct pinpool_buf *buf = claim_from(parent);
	struct pinpool_ticket ticket;

	assert_ok(pinpool_send_many(&buf, 1, 0, PINPOOL_NO_GRACE, &ticket));
	pinpool_flush();
	child_write(parent, &ticket, sizeof(ticket));
	child_await(parent);
	pinpool_flush();
	assert_int_equal(count_fds(), fds);
}

static void a_flush_spares_a_guest_s_own_tickets_only(void **state UNUSED)
{
	struct pinpool_ticket other;
	struct pinpool *pool;
	struct child child;

	child_start(&child, relay, NULL);
	pool = create(OPTS(.size = MIB));
	assert_ok(pinpool_send(alloc(pool, 1), &other));
	send_to(&child, alloc(pool, 1), 0, 0);
	pinpool_release(claim_from(&child));
	child_step(&child);
	child_finish(&child);
	assert_ok(pinpool_revoke(&other));
	pinpool_close(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(
			a_sent_ticket_carries_one_reference_once, flush),
		cmocka_unit_test_teardown(
			a_share_ticket_never_reaches_a_newer_buffer, flush),
		cmocka_unit_test_teardown(
			only_its_sender_and_addressee_can_use_a_ticket, flush),
		cmocka_unit_test_teardown(
			many_tickets_are_claimed_up_to_the_first_failure,
			flush),
		cmocka_unit_test_teardown(
			tickets_of_any_kinds_and_pools_are_claimed_together,
			flush),
		cmocka_unit_test_teardown(the_sender_s_addresses_are_translated,
					  flush),
		cmocka_unit_test_teardown(
			a_read_only_ticket_gives_and_passes_on_no_more, flush),
		cmocka_unit_test_teardown(a_member_can_ask_for_fewer_rights,
					  flush),
		cmocka_unit_test_teardown(
			a_writer_keeps_its_handle_when_it_joins_again, flush),
		cmocka_unit_test_teardown(
			a_sender_can_ask_whether_a_ticket_arrived, flush),
		cmocka_unit_test_teardown(
			the_mapping_is_kept_between_claims_until_a_flush,
			flush),
		cmocka_unit_test_teardown(
			sender_and_receiver_stay_only_while_there_is_a_use,
			flush),
		cmocka_unit_test_teardown(
			a_sender_stays_when_it_releases_its_last_buffer, flush),
		cmocka_unit_test_teardown(
			a_sender_stays_whichever_thread_is_last, flush),
		cmocka_unit_test_teardown(
			a_flush_spares_a_guest_s_own_tickets_only, flush),
	};

	become_tester();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
