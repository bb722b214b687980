// SPDX-License-Identifier: MIT
/* Locks, heartbeats and events, through the library. */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "names.h"
#include "pools.h"

#define GPU 3
#define CONTENDERS 16
#define ROUNDS 10

/* Children inherit it, and become members when they first use it. */
static struct pinpool *pool;

static int setup(void **state)
{
	if (names_setup(state))
		return -1;
	pool = open_small("pool", PINPOOL_CREATE);
	return pool ? 0 : -1;
}

static int teardown(void **state)
{
	pinpool_close(pool);
	return names_teardown(state);
}

static struct pinpool_turn take(void)
{
	struct pinpool_turn turn = { .sz = sizeof(turn) };

	must(pinpool_lock(pool, GPU, PATIENCE_MS, &turn));
	return turn;
}

/* Says who it is, waits for the lock, reports its turn, and keeps it a while. */
static void take_a_turn(struct child *parent, void *arg UNUSED)
{
	uint64_t id = stats_of(pool).member;
	struct pinpool_turn turn;

	child_write(parent, &id, sizeof(id));
	turn = take();
	child_write(parent, &turn, sizeof(turn));
	child_await(parent);
	must(pinpool_unlock(pool, GPU));
}

/* Returns its id once it holds the lock, or sleeps in the queue. */
static uint64_t enqueue(struct child *child)
{
	uint64_t id;

	child_start(child, take_a_turn, NULL);
	child_read(child, &id, sizeof(id));
	await_sleep(child->pid);
	return id;
}

static struct pinpool_turn turn_of(struct child *child)
{
	struct pinpool_turn turn;

	child_read(child, &turn, sizeof(turn));
	return turn;
}

static void end_turn(struct child *child)
{
	child_step(child);
	child_finish(child);
}

static void without_the_module_each_call_says_how_to_get_it(void **state UNUSED)
{
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.backend = PINPOOL_BACKEND_MEMFD,
		.size = 4096,
	};
	struct pinpool_event event = { .sz = sizeof(event) };
	struct pinpool *memfd = must(pinpool_create(&opts));

	assert_fails(pinpool_lock(memfd, 0, 0, NULL), EOPNOTSUPP, "install");
	assert_fails(pinpool_unlock(memfd, 0), EOPNOTSUPP, "install");
	assert_fails(pinpool_heartbeat(memfd), EOPNOTSUPP, "install");
	assert_fails(pinpool_subscribe(memfd), EOPNOTSUPP, "install");
	assert_fails(pinpool_next_event(memfd, 0, &event), EOPNOTSUPP,
		     "install");
	pinpool_close(memfd);
}

static void a_turn_says_whether_the_callers_data_is_in_place(void **state UNUSED)
{
	struct pinpool_turn turn, unsized = { 0 };
	struct child other;
	uint64_t id;

	skip_without_module();
	assert_fails(pinpool_lock(pool, 4096, 0, NULL), EINVAL, "4095");
	assert_fails(pinpool_lock(pool, GPU, 0, &unsized), EINVAL, "sz");
	turn = take();
	assert_int_equal(turn.sequence, 1);
	assert_false(turn.previous || turn.held_last || turn.already_held);
	assert_true(take().already_held);
	must(pinpool_unlock(pool, GPU));
	assert_fails(pinpool_unlock(pool, GPU), EPERM, "does not hold");

	turn = take();
	assert_true(turn.held_last && !turn.already_held);
	id = enqueue(&other);
	must(pinpool_unlock(pool, GPU));
	assert_int_equal(turn_of(&other).previous, stats_of(pool).member);
	end_turn(&other);

	turn = take();
	assert_false(turn.held_last || turn.holder_died);
	assert_int_equal(turn.previous, id);
	assert_int_equal(turn.sequence, 4);
}

static void a_held_lock_names_its_holder_and_is_its_alone(void **state UNUSED)
{
	struct child holder;
	uint64_t start;
	char pid[32];

	skip_without_module();
	enqueue(&holder);
	turn_of(&holder);
	snprintf(pid, sizeof(pid), "(PID %d)", holder.pid);
	assert_fails(pinpool_lock(pool, GPU, 0, NULL), EBUSY, pid);
	start = now_ms();
	assert_fails(pinpool_lock(pool, GPU, 30, NULL), ETIMEDOUT, pid);
	assert_true(now_ms() - start >= 30);
	assert_fails(pinpool_unlock(pool, GPU), EPERM, "does not hold");
	must(pinpool_lock(pool, GPU + 1, 0, NULL));
	end_turn(&holder);
}

static void waiters_are_served_in_order_past_the_dead(void **state UNUSED)
{
	struct pinpool_turn turn;
	struct child queue[5];
	uint64_t ids[5];
	size_t i;

	skip_without_module();
	for (i = 0; i < ARRAY_SIZE(queue); i++)
		ids[i] = enqueue(&queue[i]);
	child_kill(&queue[1]);
	child_kill(&queue[0]);

	turn = turn_of(&queue[2]);
	assert_true(turn.holder_died);
	assert_int_equal(turn.previous, ids[0]);
	for (i = 3; i < ARRAY_SIZE(queue); i++) {
		end_turn(&queue[i - 1]);
		turn = turn_of(&queue[i]);
		assert_false(turn.holder_died);
		assert_int_equal(turn.previous, ids[i - 1]);
	}
	end_turn(&queue[i - 1]);
}

struct contest {
	volatile pid_t inside;
	volatile unsigned int turns;
	pid_t order[CONTENDERS * ROUNDS];
};

static void contend(struct child *parent, void *arg)
{
	struct contest *contest = arg;
	pid_t self = getpid();
	int round;

	must(pinpool_heartbeat(pool));
	child_step(parent);
	for (round = 0; round < ROUNDS; round++) {
		uint64_t sequence = take().sequence;

		assert_int_equal(sequence, contest->turns + 2);
		assert_int_equal(contest->inside, 0);
		contest->inside = self;
		sched_yield();
		assert_int_equal(contest->inside, self);
		contest->order[contest->turns++] = self;
		contest->inside = 0;
		must(pinpool_unlock(pool, GPU));
	}
}

static void sixteen_contend_with_no_overlap_and_no_starvation(
	void **state UNUSED)
{
	struct child contenders[CONTENDERS];
	struct pinpool_buf *shared;
	struct contest *contest;
	int i;

	skip_without_module();
	shared = must(pinpool_alloc(pool, sizeof(*contest)));
	contest = pinpool_data(shared);
	take();
	for (i = 0; i < CONTENDERS; i++) {
		child_start(&contenders[i], contend, contest);
		child_await(&contenders[i]);
		await_sleep(contenders[i].pid);
	}
	must(pinpool_unlock(pool, GPU));
	for (i = 0; i < CONTENDERS; i++)
		child_finish(&contenders[i]);

	/* Nobody who asks again at once gets ahead of those who were waiting. */
	assert_int_equal(contest->turns, CONTENDERS * ROUNDS);
	for (i = 0; i < CONTENDERS; i++)
		assert_int_equal(contest->order[i], contenders[i].pid);
	pinpool_release(shared);
}

static void wait_until_interrupted(struct child *parent, void *arg UNUSED)
{
	struct pinpool_event event = { .sz = sizeof(event) };

	must(pinpool_subscribe(pool));
	catch_interrupts();
	child_step(parent);
	assert_fails(pinpool_lock(pool, GPU, PINPOOL_FOREVER, NULL), EINTR,
		     "signal");
	assert_fails(pinpool_next_event(pool, PINPOOL_FOREVER, &event), EINTR,
		     "signal");
}

static void a_signal_ends_a_wait(void **state UNUSED)
{
	struct child waiter;

	skip_without_module();
	take();
	child_start(&waiter, wait_until_interrupted, NULL);
	child_await(&waiter);
	interrupt_until_it_speaks(&waiter);
	child_finish(&waiter);
}

static void traced_turn(struct child *parent UNUSED, void *arg UNUSED)
{
	victim_begin();
	take();
	must(pinpool_heartbeat(pool));
	must(pinpool_unlock(pool, GPU));
	victim_end();
}

static void the_lock_goes_on_after_a_kill_at_any_step(void **state UNUSED)
{
	struct child victim, waiter;
	unsigned int step, deaths = 0;
	bool more = true;

	skip_without_module();
	for (step = 0; more; step++) {
		child_start(&victim, traced_turn, NULL);
		more = victim_run_to(&victim, step);
		enqueue(&waiter);
		child_kill(&victim);
		deaths += turn_of(&waiter).holder_died;
		end_turn(&waiter);
	}
	/* It holds the lock before its heartbeat, and before its unlock. */
	assert_int_equal(deaths, 2);
}

enum ending {
	CLOSES,
	EXITS,
	IS_KILLED
};

static void join_and_end(struct child *parent, void *ending)
{
	uint64_t id = stats_of(pool).member;

	child_write(parent, &id, sizeof(id));
	if ((uintptr_t)ending == CLOSES)
		pinpool_close(pool);
	else if ((uintptr_t)ending == EXITS)
		_exit(7);
	else
		raise(SIGKILL);
}

static void events_tell_died_from_left_with_the_wait_status(void **state UNUSED)
{
	struct pinpool_event event = { .sz = sizeof(event) };
	struct pollfd ready = { .events = POLLIN };
	uintptr_t ending;

	skip_without_module();
	assert_fails(pinpool_next_event(pool, 0, &event), EINVAL, "subscribe");
	ready.fd = must(pinpool_subscribe(pool));
	for (ending = CLOSES; ending <= IS_KILLED; ending++) {
		struct child member;
		uint64_t id;
		int status;

		assert_int_equal(poll(&ready, 1, 0), 0);
		child_start(&member, join_and_end, (void *)ending);
		child_read(&member, &id, sizeof(id));
		must(pinpool_next_event(pool, 0, &event));
		assert_int_equal(event.change, PINPOOL_JOINED);

		assert_int_equal(poll(&ready, 1, PATIENCE_MS), 1);
		must(pinpool_next_event(pool, 0, &event));
		status = child_wait(&member);
		assert_int_equal(event.change, ending == CLOSES ? PINPOOL_LEFT :
								  PINPOOL_DIED);
		assert_int_equal(event.member, id);
		assert_int_equal(event.pid, member.pid);
		assert_int_equal(event.status, status);
	}
	assert_fails(pinpool_next_event(pool, 10, &event), ETIMEDOUT,
		     "timeout");
}

static void come_and_go(struct child *parent UNUSED, void *arg UNUSED)
{
	int i;

	pinpool_close(pool);
	for (i = 0; i < 130; i++)
		pinpool_close(must(pinpool_open("pool", NULL)));
}

static void a_full_queue_says_how_many_events_were_lost(void **state UNUSED)
{
	struct pinpool_event event = { .sz = sizeof(event) };
	unsigned int seen = 0;

	skip_without_module();
	must(pinpool_subscribe(pool));
	run_in_child(come_and_go, NULL);
	do {
		must(pinpool_next_event(pool, 0, &event));
	} while (event.change != PINPOOL_OVERFLOWED && ++seen);
	assert_int_equal(seen + event.lost, 2 * 130);
}

static uint64_t own_heartbeat_ms(void)
{
	struct pinpool_member_stats self;

	assert_int_equal(pinpool_get_members(pool, &self, 1, sizeof(self)), 1);
	return self.heartbeat_ms;
}

static void a_heartbeat_ages_until_it_is_stamped(void **state UNUSED)
{
	skip_without_module();
	eventually(own_heartbeat_ms() >= 50);
	eventually(!pinpool_heartbeat(pool) && own_heartbeat_ms() < 50);
}

static void a_member_says_whether_it_has_stamped_one(void **state UNUSED)
{
	struct pinpool_member_stats self;

	skip_without_module();
	assert_int_equal(pinpool_get_members(pool, &self, 1, sizeof(self)), 1);
	assert_int_equal(self.has_heartbeat, 0);
	must(pinpool_heartbeat(pool));
	assert_int_equal(pinpool_get_members(pool, &self, 1, sizeof(self)), 1);
	assert_int_equal(self.has_heartbeat, 1);
}

static void a_waiter_does_not_look_stalled(void **state UNUSED)
{
	struct pinpool_member_stats members[2];
	struct child waiter;
	uint64_t start;

	skip_without_module();
	take();
	enqueue(&waiter);
	start = now_ms();
	eventually(now_ms() - start > 30);
	assert_int_equal(pinpool_get_members(pool, members, 2,
					     sizeof(*members)),
			 2);
	assert_int_equal(members[1].pid, waiter.pid);
	assert_int_equal(members[1].heartbeat_ms, 0);
	child_kill(&waiter);
}

#define pool_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		pool_test(without_the_module_each_call_says_how_to_get_it),
		pool_test(a_turn_says_whether_the_callers_data_is_in_place),
		pool_test(a_held_lock_names_its_holder_and_is_its_alone),
		pool_test(waiters_are_served_in_order_past_the_dead),
		pool_test(sixteen_contend_with_no_overlap_and_no_starvation),
		pool_test(a_signal_ends_a_wait),
		pool_test(the_lock_goes_on_after_a_kill_at_any_step),
		pool_test(events_tell_died_from_left_with_the_wait_status),
		pool_test(a_full_queue_says_how_many_events_were_lost),
		pool_test(a_heartbeat_ages_until_it_is_stamped),
		pool_test(a_member_says_whether_it_has_stamped_one),
		pool_test(a_waiter_does_not_look_stalled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
