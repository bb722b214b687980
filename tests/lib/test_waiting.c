// SPDX-License-Identifier: MIT
/* Waiting for room: who is woken, who goes first, and what the dead leave. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "stops.h"

#define SIZE (4 * MIB)
#define SLOTS 16
#define SLOT (SIZE / SLOTS)
#define IDLERS 64
#define MANY 5000 /* several slices of work */

struct wish {
	struct pinpool *pool;
	size_t len, count;
};

static void wish_for(struct child *parent, void *arg)
{
	const struct wish *wish = arg;
	const size_t lens[] = { wish->len, wish->len };
	struct pinpool_buf *bufs[2];

	pinpool_release(alloc(wish->pool, 0));
	child_step(parent);
	assert_ok(pinpool_alloc_many(wish->pool, lens, wish->count, 0, 0,
				     PINPOOL_FOREVER, bufs));
	child_step(parent);
	pause();
}

static uint64_t sleeps_of(const struct child *child)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/status", child->pid);
	return file_field(path, "voluntary_ctxt_switches");
}

static void start_waiter(struct child *child, struct pinpool *pool, size_t len,
			 size_t count)
{
	child_start(child, wish_for, &(struct wish){ pool, len, count });
	child_await(child);
	await_sleep(child->pid);
}

static bool is_served(const struct child *child)
{
	char byte;

	return recv(child->fd, &byte, 1, MSG_DONTWAIT | MSG_PEEK) == 1;
}

static uint64_t sleeps_of_all(const struct child *children)
{
	uint64_t sum = 0;
	int i;

	for (i = 0; i < IDLERS; i++)
		sum += sleeps_of(&children[i]);
	return sum;
}

/* On memfd they wake about every 7 ms between them, to look for the dead. */
static void releases_that_serve_nobody_wake_nobody(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = SIZE));
	struct pinpool_buf *most = alloc(pool, SIZE - SLOT);
	struct child waiters[IDLERS];
	uint64_t before, start;
	int i;

	for (i = 0; i < IDLERS; i++)
		start_waiter(&waiters[i], pool, i % 2 ? SLOT : 2 * SLOT,
			     1 + i % 2);
	start = now_ms();
	before = sleeps_of_all(waiters);
	for (i = 0; i < 200; i++) {
		assert_ok(try_alloc(pool, SLOT / 2, PINPOOL_FOREVER));
		usleep(1000);
	}
	assert_in_range(sleeps_of_all(waiters) - before, 0,
			2 * IDLERS + (now_ms() - start) / 2);
	for (i = 0; i < IDLERS; i++)
		child_kill(&waiters[i]);
	pinpool_release(most);
	pinpool_close(pool);
}

static void one_release_serves_as_many_as_fit(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = SIZE));
	struct pinpool_buf *all = alloc(pool, SIZE);
	struct child waiters[SLOTS];
	int i;

	for (i = 0; i < SLOTS; i++)
		start_waiter(&waiters[i], pool, SLOT, 1);
	pinpool_release(all);
	for (i = 0; i < SLOTS; i++)
		child_await(&waiters[i]);
	for (i = 0; i < SLOTS; i++)
		child_kill(&waiters[i]);
	pinpool_close(pool);
}

static void a_stopped_or_dead_waiter_loses_its_turn(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = SIZE));
	struct pinpool_buf *all = alloc(pool, SIZE);
	struct child stopped, dead, live;

	start_waiter(&dead, pool, SIZE, 1);
	start_waiter(&stopped, pool, SIZE, 1);
	start_waiter(&live, pool, SIZE, 1);
	child_kill(&dead);
	do {
		resume(&stopped);
		stop(&stopped);
	} while (try_alloc(pool, 0, 1));
	pinpool_release(all);
	child_await(&live);

	resume(&stopped);
	child_kill(&live);
	child_await(&stopped);
	child_kill(&stopped);
	pinpool_close(pool);
}

struct stream {
	struct pinpool *pool;
	struct pinpool_buf *first;
	atomic_bool *done;
	pthread_t thread;
};

static void *keep_a_slot_busy(void *arg)
{
	struct stream *stream = arg;
	struct pinpool_buf *buf = stream->first;
	size_t len = SLOT;

	while (!*stream->done) {
		usleep(2000);
		pinpool_release(buf);
		assert_ok(pinpool_alloc_many(stream->pool, &len, 1, 0, 0,
					     PINPOOL_FOREVER, &buf));
	}
	pinpool_release(buf);
	return NULL;
}

/* Half of the slots are in use at almost every moment, and it needs them all. */
static void is_not_starved(size_t count)
{
	const size_t lens[] = { SIZE / count, SIZE / count };
	struct pinpool *pool = create(OPTS(.size = SIZE));
	struct stream streams[SLOTS / 2];
	struct pinpool_buf *bufs[2];
	atomic_bool done = false;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(streams); i++) {
		streams[i] = (struct stream){ .pool = pool,
					      .first = alloc(pool, SLOT),
					      .done = &done };
		assert_ok(pthread_create(&streams[i].thread, NULL,
					 keep_a_slot_busy, &streams[i]));
	}
	assert_ok(
		pinpool_alloc_many(pool, lens, count, 0, 0, PATIENCE_MS, bufs));
	done = true;
	pinpool_release_many(bufs, count);
	for (i = 0; i < ARRAY_SIZE(streams); i++)
		pthread_join(streams[i].thread, NULL);
	pinpool_close(pool);
}

static void a_large_request_is_not_starved_by_small_ones(void **state UNUSED)
{
	is_not_starved(1);
}

static void nor_is_a_request_for_several_buffers(void **state UNUSED)
{
	is_not_starved(2);
}

/* The large request can fit only after each of the small ones has been served. */
static void holding_back_neither_deadlocks_nor_fails_a_call(void **state UNUSED)
{
	const int timeouts[] = { PINPOOL_FOREVER, 1, 0 };
	struct pinpool *pool = create(OPTS(.size = SIZE));
	struct pinpool_buf *older, *newer;
	struct child large;
	size_t i;

	older = alloc(pool, SLOT);
	start_waiter(&large, pool, SIZE, 1);
	for (i = 0; i < ARRAY_SIZE(timeouts); i++) {
		newer = alloc(pool, SLOT);
		pinpool_release(older);
		older = newer;
		usleep(250000);
		assert_ok(try_alloc(pool, SLOT, timeouts[i]));
	}
	assert_false(is_served(&large));
	pinpool_release(older);
	child_await(&large);
	child_kill(&large);
	pinpool_close(pool);
}

/* The call that began the favour gives up, so only the waiter can end it. */
static void a_waiter_goes_back_to_sleep_after_a_favour_in_vain(
	void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = SIZE));
	struct pinpool_buf *older = alloc(pool, SLOT), *newer;
	struct child large;
	uint64_t before, start;

	start_waiter(&large, pool, SIZE, 1);
	newer = alloc(pool, SLOT);
	pinpool_release(older);
	usleep(100000);
	assert_ok(try_alloc(pool, SLOT, 10));
	start = now_ms();
	before = sleeps_of(&large);
	usleep(600000);
	await_sleep(large.pid);
	assert_in_range(sleeps_of(&large) - before, 0, (now_ms() - start) / 4);
	pinpool_release(newer);
	child_await(&large);
	child_kill(&large);
	pinpool_close(pool);
}

static void hold_many(struct child *parent, void *pool)
{
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	int i;

	for (i = 0; i < MANY; i++) {
		buf = alloc(pool, 64);
		assert_ok(pinpool_send_many(&buf, 1, 0,
					    PINPOOL_KEEP | PINPOOL_NO_GRACE,
					    &ticket));
	}
	child_write(parent, &ticket, sizeof(ticket));
	assert_ok(pinpool_share(buf, 0, &ticket));
	child_write(parent, &ticket, sizeof(ticket));
	pause();
}

/* Each round asks another question first, while the clean-up is under way. */
static void a_large_member_is_gone_for_the_first_call_after_its_death(
	void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = SIZE));
	struct pinpool_ticket tickets[2];
	struct child holder;
	int round;

	for (round = 0; round < 4; round++) {
		child_start(&holder, hold_many, pool);
		tickets[0] = read_ticket(&holder);
		tickets[1] = read_ticket(&holder);
		kill(holder.pid, SIGKILL);
		assert_int_equal(waitpid(holder.pid, NULL, 0), holder.pid);
		if (round < 2)
			assert_refused(pinpool_claim(&tickets[round], 0),
				       ESTALE, "cannot claim");
		if (round == 2)
			assert_ok(try_alloc(pool, SIZE, 0));
		assert_int_equal(stats_of(pool).buffers, 0);
		close(holder.fd);
	}
	pinpool_close(pool);
}

static void the_one_aligned_hole_among_many_is_found(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = SIZE));
	static struct pinpool_buf *bufs[SIZE / 256];
	struct pinpool_buf *buf;
	size_t i, len = 256;
	void *aligned;

	for (i = 0; i < ARRAY_SIZE(bufs); i++)
		bufs[i] = alloc(pool, len);
	for (i = 1; i < ARRAY_SIZE(bufs) - 4; i += 2) {
		pinpool_release(bufs[i]);
		bufs[i] = NULL;
	}
	assert_fails(pinpool_alloc_many(pool, &len, 1, 512, 0, 0, &buf), ENOSPC,
		     "full");
	i = ARRAY_SIZE(bufs) - 2;
	aligned = pinpool_data(bufs[i]);
	pinpool_release(bufs[i]);
	assert_ok(pinpool_alloc_many(pool, &len, 1, 512, 0, 0, &bufs[i]));
	assert_ptr_equal(pinpool_data(bufs[i]), aligned);
	pinpool_release_many(bufs, ARRAY_SIZE(bufs));
	pinpool_close(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(releases_that_serve_nobody_wake_nobody),
		cmocka_unit_test(one_release_serves_as_many_as_fit),
		cmocka_unit_test(a_stopped_or_dead_waiter_loses_its_turn),
		cmocka_unit_test(a_large_request_is_not_starved_by_small_ones),
		cmocka_unit_test(nor_is_a_request_for_several_buffers),
		cmocka_unit_test(
			holding_back_neither_deadlocks_nor_fails_a_call),
		cmocka_unit_test(
			a_large_member_is_gone_for_the_first_call_after_its_death),
		cmocka_unit_test(
			a_waiter_goes_back_to_sleep_after_a_favour_in_vain),
		cmocka_unit_test(the_one_aligned_hole_among_many_is_found),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
