// SPDX-License-Identifier: MIT
/* Numbered locks: in order, with a deadline, and safe against death. */
#include <sched.h>

#include "actors.h"
#include "machine.h"

#define CONTENDERS 16
#define TURNS 20

static long unlock(int fd, __u64 lock)
{
	return ioc(fd, unlock, .lock = lock);
}

static void expect_taken(int fd, __u32 state, __u64 previous, __u64 sequence)
{
	struct pinpool_ioc_lock taken = take_lock(fd, 0);

	expect(taken.state, state);
	expect(taken.previous, previous);
	expect(taken.sequence, sequence);
}

static long waiters_of(struct pool *pool)
{
	__u64 ids[CONTENDERS];

	return list(pool->fd, WAITERS, ids);
}

TEST(taking_a_lock_tells_who_had_it_last)
{
	struct pinpool_ioc_lock twice;
	struct pool pool;
	int other;

	make_small_pool(&pool);
	other = join(&pool, 0);
	expect_taken(pool.fd, 0, 0, 1);
	twice = take_lock(pool.fd, 0);
	assert_true(twice.state & PINPOOL_LOCKED_ALREADY);
	expect(twice.sequence, 1);
	ok(unlock(pool.fd, 0));

	expect_taken(pool.fd, PINPOOL_LOCKED_AGAIN, pool.self.member, 2);
	ok(unlock(pool.fd, 0));
	expect_taken(other, 0, pool.self.member, 3);
}

TEST(only_the_holder_unlocks)
{
	struct pool pool;

	make_small_pool(&pool);
	expect(unlock(pool.fd, 0), -EPERM);
	take_lock(pool.fd, 0);
	expect(unlock(join(&pool, 0), 0), -EPERM);
	ok(unlock(pool.fd, 0));
	expect(unlock(pool.fd, 0), -EPERM);
}

TEST(locks_are_numbered_below_the_limit_and_independent)
{
	struct pool pool, another;

	make_small_pool(&pool);
	make_small_pool(&another);
	take_lock(pool.fd, 0);
	ok(ioc(another.fd, lock, .lock = 0));
	ok(ioc(join(&pool, 0), lock, .lock = PINPOOL_LOCKS_MAX - 1));
	expect(ioc(pool.fd, lock, .lock = PINPOOL_LOCKS_MAX), -EINVAL);
	expect(unlock(pool.fd, 1ULL << 32), -EINVAL);
}

TEST(a_wait_that_ends_early_leaves_no_waiter)
{
	struct pinpool_ioc_lock arg = ARG(lock, .deadline = FOREVER);
	struct pending waiter;
	struct pool pool;
	__u64 deadline;
	int other;

	make_small_pool(&pool);
	other = join(&pool, 0);
	take_lock(pool.fd, 0);
	expect(ioc(other, lock), -EBUSY);
	deadline = in_ms(20);
	expect(ioc(other, lock, .deadline = deadline), -ETIMEDOUT);
	assert_true(monotonic_ns() >= deadline);
	start_wait(&waiter, other, PINPOOL_IOC_LOCK, &arg);
	expect(interrupt_call(&waiter), -EINTR);

	expect(waiters_of(&pool), 0);
	ok(unlock(pool.fd, 0));
	expect_taken(pool.fd, PINPOOL_LOCKED_AGAIN, pool.self.member, 2);
}

TEST(waiters_are_served_in_order_and_nobody_jumps_the_queue)
{
	struct pinpool_waiter_rec queue[5];
	struct pinpool_ioc_lock args[4];
	struct pending waiters[4];
	struct pool pool;
	int i;

	make_small_pool(&pool);
	take_lock(pool.fd, 7);
	for (i = 0; i < 4; i++) {
		args[i] = ARG(lock, .lock = 7, .deadline = FOREVER);
		start_wait(&waiters[i], join(&pool, 0), PINPOOL_IOC_LOCK,
			   &args[i]);
	}
	expect(list(pool.fd, WAITERS, queue), 4);
	ok(unlock(pool.fd, 7));
	for (i = 0; i < 4; i++) {
		expect(ioc(pool.fd, lock, .lock = 7), -EBUSY);
		ok(finish_call(&waiters[i]));
		expect(args[i].sequence, 2 + i);
		expect(queue[i].lock, 7);
		expect(queue[i].member, self_of(waiters[i].fd).member);
		ok(unlock(waiters[i].fd, 7));
	}
}

TEST(two_threads_of_one_member_both_get_its_lock)
{
	struct pinpool_ioc_lock args[2];
	struct pending waiters[2];
	struct pool pool;
	int i, other;

	make_small_pool(&pool);
	other = join(&pool, 0);
	take_lock(pool.fd, 0);
	for (i = 0; i < 2; i++) {
		args[i] = ARG(lock, .deadline = in_ms(PATIENCE_MS));
		start_wait(&waiters[i], other, PINPOOL_IOC_LOCK, &args[i]);
	}
	ok(unlock(pool.fd, 0));
	for (i = 0; i < 2; i++)
		ok(finish_call(&waiters[i]));
	expect((args[0].state ^ args[1].state) & PINPOOL_LOCKED_ALREADY,
	       PINPOOL_LOCKED_ALREADY);
	ok(unlock(other, 0));
	ok(ioc(pool.fd, lock));
}

/* Returns the id of a new process's member, which then asks for lock 0. */
static __u64 start_locker(struct pool *pool, struct child *peer)
{
	int fd;

	if (in_child(peer)) {
		fd = join(pool, 0);
		tell(peer, self_of(fd).member);
		tell_and_stay(peer, take_lock(fd, 0).state);
	}
	return hear(peer);
}

TEST(the_next_holder_alone_learns_that_the_last_one_died)
{
	struct child first, second;
	struct pool pool;
	__u64 member;

	make_small_pool(&pool);
	start_locker(&pool, &first);
	expect(hear(&first), 0);
	member = start_locker(&pool, &second);
	await_ioctl(second.pid);
	ok(sys(kill(first.pid, SIGKILL)));
	expect(hear(&second), PINPOOL_LOCKED_HOLDER_DIED);

	child_kill(&second);
	expect_taken(pool.fd, PINPOOL_LOCKED_HOLDER_DIED, member, 3);
	ok(unlock(pool.fd, 0));
	expect_taken(pool.fd, PINPOOL_LOCKED_AGAIN, pool.self.member, 4);
}

TEST(a_killed_waiter_is_passed_over)
{
	struct child first, second;
	struct pool pool;

	make_small_pool(&pool);
	take_lock(pool.fd, 0);
	start_locker(&pool, &first);
	await_ioctl(first.pid);
	start_locker(&pool, &second);
	await_ioctl(second.pid);
	child_kill(&first);
	ok(unlock(pool.fd, 0));
	expect(hear(&second), 0);
}

TEST(a_stopped_holder_keeps_its_lock)
{
	struct child holder;
	struct pool pool;

	make_small_pool(&pool);
	start_locker(&pool, &holder);
	hear(&holder);
	ok(sys(kill(holder.pid, SIGSTOP)));
	ok(sys(waitpid(holder.pid, NULL, WUNTRACED)));
	expect(ioc(pool.fd, lock, .deadline = in_ms(50)), -ETIMEDOUT);
}

static _Noreturn void contend(struct pool *pool)
{
	_Atomic __u64 *turns = (void *)pool->base;
	int turn, fd = join(pool, 0);
	__u64 sequence;

	for (turn = 0; turn < TURNS; turn++) {
		sequence = take_lock(fd, 0).sequence;
		/* Nobody has a second turn before all have had their first. */
		assert_true(turn || sequence <= 1 + CONTENDERS);
		expect(*turns, sequence - 2);
		sched_yield();
		expect((*turns)++, sequence - 2);
		ok(unlock(fd, 0));
	}
	_exit(0);
}

TEST(sixteen_processes_neither_overlap_nor_starve)
{
	struct child peers[CONTENDERS];
	struct pool pool;
	int i;

	make_small_pool(&pool);
	take_lock(pool.fd, 0);
	for (i = 0; i < CONTENDERS; i++)
		if (in_child(&peers[i]))
			contend(&pool);
	eventually(waiters_of(&pool) == CONTENDERS);
	ok(unlock(pool.fd, 0));
	for (i = 0; i < CONTENDERS; i++)
		child_finish(&peers[i]);
	expect(take_lock(pool.fd, 0).sequence, 2 + CONTENDERS * TURNS);
}

TEST(waiting_counts_as_a_heartbeat_only_for_one_who_holds_no_lock)
{
	struct pinpool_ioc_lock args[2];
	struct pending idle, holding;
	struct pool pool;

	make_small_pool(&pool);
	take_lock(pool.fd, 0);
	args[0] = ARG(lock, .deadline = FOREVER);
	args[1] = args[0];
	start_wait(&idle, join(&pool, 0), PINPOOL_IOC_LOCK, &args[0]);
	start_wait(&holding, join(&pool, 0), PINPOOL_IOC_LOCK, &args[1]);
	take_lock(holding.fd, 1);
	eventually(
		member_rec(pool.fd, self_of(holding.fd).member).heartbeat_ms >=
		50);
	expect(member_rec(pool.fd, self_of(idle.fd).member).heartbeat_ms, 0);
}

TEST(a_deadline_is_on_the_clock_of_the_callers_time_namespace)
{
	struct child child;
	struct pool pool;
	__u64 deadline;

	make_small_pool(&pool);
	take_lock(pool.fd, 0);
	become(0);
	if (unshare(CLONE_NEWTIME))
		skip_test("this kernel has no time namespaces");
	put("/proc/self/timens_offsets", "%d 86400 0", CLOCK_MONOTONIC);
	become(TESTER_UID);
	if (in_child(&child)) {
		deadline = in_ms(20);
		expect(ioc(join(&pool, 0), lock, .deadline = deadline),
		       -ETIMEDOUT);
		_exit(monotonic_ns() < deadline);
	}
	child_finish(&child);
}
