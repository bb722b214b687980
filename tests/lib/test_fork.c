// SPDX-License-Identifier: MIT
/* Handles in a forked child. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "pools.h"

static struct pinpool_buf *inheritable(struct pinpool *pool, size_t len,
				       int byte)
{
	struct pinpool_buf *buf;

	assert_ok(
		pinpool_alloc_many(pool, &len, 1, 0, PINPOOL_INHERIT, 0, &buf));
	memset(pinpool_data(buf), byte, len);
	return buf;
}

static void use_the_pool(struct child *parent, void *pool)
{
	struct pinpool_buf *buf;

	child_step(parent);
	child_await(parent);
	buf = alloc(pool, MIB);
	assert_int_equal(smaps(pinpool_data(buf), MIB, "Rss"), MIB);
	send_to(parent, buf, 0, PINPOOL_KEEP);
	child_await(parent);
}

static void a_child_joins_on_first_use_and_not_before(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct child child;

	child_start(&child, use_the_pool, pool);
	child_await(&child);
	assert_int_equal(stats_of(pool).members, 1);
	child_step(&child);
	pinpool_release(claim_from(&child));
	assert_int_equal(stats_of(pool).members, 2);
	assert_int_equal(stats_of(pool).buffers, 1);
	child_kill(&child);
	assert_int_equal(stats_of(pool).buffers, 0);
	pinpool_close(pool);
}

static void trade_for_a_copy(struct child *parent UNUSED, void *buf)
{
	struct pinpool *pool = pinpool_pool_of(buf);
	char *old = pinpool_data(buf), *moved;

	assert_ok(pinpool_remap(pool));
	moved = pinpool_data(buf);
	assert_ptr_not_equal(moved, old);
	moved[0] = 2;
	assert_int_equal(old[0], 2);

	assert_int_equal(munmap(old, MIB), 0);
	moved[1] = 3;
	memset(pinpool_data(alloc(pool, 4 * MIB)), 4, 4 * MIB);
}

static void a_remapped_pool_no_longer_needs_its_old_addresses(
	void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB, .max_size = 8 * MIB));
	struct pinpool_buf *buf = inheritable(pool, MIB, 1);
	void *address = pinpool_base(pool);

	run_in_child(trade_for_a_copy, buf);
	assert_memory_equal(pinpool_data(buf), "\2\3\1", 3);
	pinpool_release(buf);
	pinpool_close(pool);

	pool = create(OPTS(.size = MIB, .address = address));
	assert_fails(pinpool_remap(pool), EBUSY, "fixed address");
	assert_ptr_equal(pinpool_base(pool), address);
	assert_fails(pinpool_remap(NULL), EINVAL, "NULL");
	pinpool_close(pool);
}

static void misuse(struct child *parent UNUSED, void *arg)
{
	struct pinpool_buf **bufs = arg;
	struct pinpool *pool = pinpool_pool_of(bufs[0]);
	struct pinpool_buf *own = pinpool_hold(pool, pinpool_id(bufs[0]), 0);
	struct pinpool_ticket ticket;

	assert_refused(pinpool_data(bufs[0]), ENOTCONN, "PINPOOL_INHERIT");
	assert_fails(pinpool_send(bufs[0], &ticket), ENOTCONN, "fork()");
	assert_fails(pinpool_share(bufs[0], 0, &ticket), ENOTCONN, "fork()");
	pinpool_release(bufs[0]);
	pinpool_release_many(bufs + 1, 2);
	/* Its own reference on the same buffer is still there to send. */
	assert_ok(pinpool_send_many(&own, 1, 0, PINPOOL_NO_GRACE, &ticket));
}

static void an_unmarked_buffer_can_only_be_released(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *bufs[] = { alloc(pool, 1), alloc(pool, 1),
				       alloc(pool, 1) };

	run_in_child(misuse, bufs);
	assert_int_equal(stats_of(pool).buffers, 3);
	pinpool_release_many(bufs, 3);
	assert_int_equal(stats_of(pool).buffers, 0);
	pinpool_close(pool);
}

static void release_inherited(struct child *parent UNUSED, void *buf)
{
	struct pinpool *pool = pinpool_pool_of(buf);
	struct pinpool_buf *inherited = buf;
	struct pinpool_buf *own = pinpool_hold(pool, pinpool_id(buf), 0);
	struct pinpool_ticket ticket;

	pinpool_release_many(&inherited, 1);
	assert_ok(pinpool_send_many(&own, 1, 0, PINPOOL_NO_GRACE, &ticket));
}

static void releasing_many_spares_the_child_s_own_hold(void **state UNUSED)
{
	struct pinpool_buf *buf = pinpool_alloc_big(1, NULL);

	run_in_child(release_inherited, buf);
	pinpool_release(buf);
}

static void read_it(struct child *parent, void *buf)
{
	child_await(parent);
	assert_int_equal(pinpool_flags(buf), PINPOOL_INHERIT);
	assert_true(is_all(buf, 1));
}

static void hand_it_down(struct child *parent, void *buf)
{
	struct child grandchild;

	child_start(&grandchild, read_it, buf);
	pinpool_release(buf);
	child_await(parent);
	child_step(&grandchild);
	child_finish(&grandchild);
}

static void a_marked_buffer_is_held_before_fork_returns(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *buf = inheritable(pool, MIB, 1);
	struct child child;

	child_start(&child, hand_it_down, buf);
	pinpool_release(buf);
	assert_refused(pinpool_alloc(pool, 1), ENOSPC, "full");
	child_step(&child);
	child_finish(&child);
	assert_int_equal(stats_of(pool).buffers, 0);
	pinpool_close(pool);
}

static void send_one(struct child *parent, void *arg UNUSED)
{
	send_to(parent, filled(create(OPTS(.size = MIB)), 1, 1), 0, 0);
	child_await(parent);
}

static void expect_fds(struct child *parent UNUSED, void *fds)
{
	assert_int_equal(count_fds(), *(unsigned int *)fds);
}

static void a_child_does_not_keep_its_parent_s_cached_pools(void **state UNUSED)
{
	/* The links with the producer and with the child. */
	unsigned int fds = count_fds() + 2;
	struct child producer;

	child_start(&producer, send_one, NULL);
	pinpool_release(claim_from(&producer));
	run_in_child(expect_fds, &fds);
	child_kill(&producer);
	pinpool_flush();
}

static void be_a_new_member(struct child *parent UNUSED, void *pool)
{
	uint64_t member = stats_of(pool).member;
	struct pinpool_member_stats all[2];

	assert_int_equal(pinpool_get_members(pool, all, 2, sizeof(*all)), 2);
	assert_int_equal(all[1].id, member);
	assert_int_equal(all[1].pid, getpid());
}

static void a_child_reports_its_own_member_id(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));

	run_in_child(be_a_new_member, pool);
	pinpool_close(pool);
}

static void a_marked_buffer_costs_a_child_no_descriptor(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *buf = inheritable(pool, 1, 1);
	unsigned int fds = count_fds() + 1; /* the link with the child */

	run_in_child(expect_fds, &fds);
	pinpool_release(buf);
	pinpool_close(pool);
}

static void claim_and_outlive(struct child *parent UNUSED, void *arg UNUSED)
{
	unsigned int fds = count_fds();
	struct child producer;

	child_start(&producer, send_one, NULL);
	pinpool_release(claim_from(&producer));
	child_kill(&producer);
	eventually(count_fds() == fds);
}

/* The parent's thread that leaves unused pools does not exist in the child. */
static void a_child_leaves_unused_pools_by_itself(void **state UNUSED)
{
	struct child producer;

	child_start(&producer, send_one, NULL);
	pinpool_release(claim_from(&producer));
	run_in_child(claim_and_outlive, NULL);
	child_kill(&producer);
	pinpool_flush();
}

static void stay_without_it(struct child *parent, void *buf)
{
	assert_non_null(pinpool_pool_of(buf));
	pinpool_release(buf);
	child_step(parent);
	child_await(parent);
}

/* A guest leaves a pool once only guests are left in it. */
static void the_child_of_a_guest_is_a_guest(void **state UNUSED)
{
	unsigned int fds = count_fds() + 1; /* the link with the child */
	struct child producer, child;
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;

	child_start(&producer, send_one, NULL);
	ticket = read_ticket(&producer);
	buf = pinpool_claim(&ticket, PINPOOL_INHERIT);
	assert_worked(buf);
	child_kill(&producer);
	child_start(&child, stay_without_it, buf);
	child_await(&child);
	pinpool_release(buf);
	eventually(count_fds() == fds);
	child_kill(&child);
}

static void find_it_smaller(struct child *parent, void *pool)
{
	child_await(parent);
	assert_int_equal(stats_of(pool).size, MIB);
	assert_int_equal(smaps(pinpool_base(pool), 1, "Size"), MIB);
}

static void a_child_maps_only_what_its_parent_has_kept(void **state UNUSED)
{
	struct pinpool_buf *buf =
		pinpool_alloc_growable(4 * MIB, 0,
				       OPTS(.pages = PINPOOL_PAGES_BASE));
	struct pinpool *pool = pinpool_pool_of(buf);
	struct child child;

	assert_worked(pinpool_extend(buf, 2 * MIB, 0));
	child_start(&child, find_it_smaller, pool);
	assert_ok(pinpool_truncate(buf, MIB) || pinpool_settle(buf));
	child_step(&child);
	child_finish(&child);
	pinpool_close(pool);
	pinpool_release(buf);
}

static atomic_bool stop;

static void *churn(void *pool)
{
	struct pinpool_ticket ticket;

	while (!stop) {
		if (pinpool_send(pinpool_alloc(pool, 100), &ticket))
			return pool;
		pinpool_release(pinpool_claim(&ticket, PINPOOL_INHERIT));
		pinpool_close(pinpool_create(OPTS(.size = 1)));
	}
	return NULL;
}

static void work_once(struct child *parent UNUSED, void *pool)
{
	struct pinpool_ticket ticket;

	assert_ok(pinpool_send(filled(pool, 100, 2), &ticket));
	assert_true(is_all(claim(&ticket), 2));
	create(OPTS(.size = 1));
}

static void forking_while_a_thread_is_in_the_library_is_safe(void **state UNUSED)
{
	struct pinpool *pool;
	pthread_t thread;
	void *failed;
	int i;

	if (SANITIZED)
		skip_because("a sanitizer's own locks do not survive this");
	pool = create(OPTS(.size = MIB));
	assert_int_equal(pthread_create(&thread, NULL, churn, pool), 0);
	for (i = 0; i < 20; i++)
		run_in_child(work_once, pool);
	stop = true;
	pthread_join(thread, &failed);
	assert_null(failed);
	assert_int_equal(stats_of(pool).buffers, 0);
	pinpool_close(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_child_joins_on_first_use_and_not_before),
		cmocka_unit_test(
			a_remapped_pool_no_longer_needs_its_old_addresses),
		cmocka_unit_test(an_unmarked_buffer_can_only_be_released),
		cmocka_unit_test(releasing_many_spares_the_child_s_own_hold),
		cmocka_unit_test(a_marked_buffer_is_held_before_fork_returns),
		cmocka_unit_test(
			a_child_does_not_keep_its_parent_s_cached_pools),
		cmocka_unit_test(a_child_reports_its_own_member_id),
		cmocka_unit_test(a_marked_buffer_costs_a_child_no_descriptor),
		cmocka_unit_test(a_child_leaves_unused_pools_by_itself),
		cmocka_unit_test(the_child_of_a_guest_is_a_guest),
		cmocka_unit_test(a_child_maps_only_what_its_parent_has_kept),
		cmocka_unit_test(
			forking_while_a_thread_is_in_the_library_is_safe),
	};

	become_tester();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
