// SPDX-License-Identifier: MIT
/* Events about members, and heartbeats. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "actors.h"

static void make_watched_pool(struct pool *pool)
{
	make_small_pool(pool);
	ok(plain(pool->fd, PINPOOL_IOC_SUBSCRIBE, 0));
}

static struct pinpool_ioc_event expect_event(int fd, __u32 type, __u64 member)
{
	struct pinpool_ioc_event event = next_event(fd);

	expect(event.type, type);
	expect(event.member, member);
	return event;
}

static bool readable(int fd, int timeout_ms)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN };

	ok(sys(poll(&entry, 1, timeout_ms)));
	return entry.revents & POLLIN;
}

TEST(each_subscriber_hears_of_joins_and_leaves_from_then_on)
{
	int early, late, visitor;
	struct pool pool;
	__u64 member;

	make_small_pool(&pool);
	early = join(&pool, PINPOOL_JOIN_READ_ONLY);
	late = join(&pool, 0);
	ok(plain(early, PINPOOL_IOC_SUBSCRIBE, 0));
	visitor = join(&pool, 0);
	member = self_of(visitor).member;
	ok(plain(early, PINPOOL_IOC_SUBSCRIBE, 0));
	ok(plain(late, PINPOOL_IOC_SUBSCRIBE, 0));
	close(visitor);

	expect(expect_event(early, PINPOOL_EVENT_JOINED, member).pid, getpid());
	expect_event(early, PINPOOL_EVENT_LEFT, member);
	expect_event(late, PINPOOL_EVENT_LEFT, member);
	expect(ioc(early, event), -ETIMEDOUT);
	assert_false(readable(pool.fd, 0));
	expect(ioc(pool.fd, event), -EINVAL);
}

/* A member's process that exits with the code that it is told. */
static __u64 start_member(struct pool *pool, struct child *peer)
{
	__u64 member;

	if (in_child(peer)) {
		tell(peer, self_of(join(pool, 0)).member);
		_exit(hear(peer));
	}
	member = hear(peer);
	expect_event(pool->fd, PINPOOL_EVENT_JOINED, member);
	return member;
}

static void expect_death(struct pool *pool, struct child *peer, __u64 member,
			 int status)
{
	struct pinpool_ioc_event event;

	assert_true(readable(pool->fd, PATIENCE_MS));
	event = expect_event(pool->fd, PINPOOL_EVENT_DIED, member);
	expect(event.pid, peer->pid);
	expect(event.status, status);
	expect(child_wait(peer), status);
	assert_false(readable(pool->fd, 0));
}

TEST(a_death_comes_with_the_wait_status)
{
	struct child peer;
	struct pool pool;
	__u64 member;

	make_watched_pool(&pool);
	member = start_member(&pool, &peer);
	ok(sys(kill(peer.pid, SIGKILL)));
	expect_death(&pool, &peer, member, SIGKILL);

	member = start_member(&pool, &peer);
	tell(&peer, 3);
	expect_death(&pool, &peer, member, W_EXITCODE(3, 0));
}

static void *exit_after_the_first_thread(void *unused)
{
	await_first_threads_end();
	_exit(3);
	return unused;
}

TEST(a_death_has_the_status_of_the_last_thread)
{
	struct child peer;
	struct pool pool;
	pthread_t thread;
	__u64 member;

	make_watched_pool(&pool);
	if (in_child(&peer)) {
		tell(&peer, self_of(join(&pool, 0)).member);
		hear(&peer);
		expect(pthread_create(&thread, NULL,
				      exit_after_the_first_thread, NULL),
		       0);
		syscall(SYS_exit, 0);
	}
	member = hear(&peer);
	expect_event(pool.fd, PINPOOL_EVENT_JOINED, member);
	tell(&peer, 0);
	expect_death(&pool, &peer, member, W_EXITCODE(3, 0));
}

TEST(a_death_keeps_its_pid_after_the_process_is_reaped)
{
	struct child peer;
	struct pool pool;
	__u64 member;

	make_watched_pool(&pool);
	member = start_member(&pool, &peer);
	child_kill(&peer);
	expect(expect_event(pool.fd, PINPOOL_EVENT_DIED, member).pid, peer.pid);
}

TEST(the_wait_for_an_event_ends_by_one_or_a_signal_or_the_deadline)
{
	struct pinpool_ioc_event arg = ARG(event, .deadline = FOREVER);
	struct pending waiter;
	struct pool pool;
	__u64 deadline;

	make_watched_pool(&pool);
	deadline = in_ms(20);
	expect(ioc(pool.fd, event, .deadline = deadline), -ETIMEDOUT);
	assert_true(monotonic_ns() >= deadline);
	start_wait(&waiter, pool.fd, PINPOOL_IOC_EVENT, &arg);
	expect(interrupt_call(&waiter), -EINTR);
	start_wait(&waiter, pool.fd, PINPOOL_IOC_EVENT, &arg);
	join(&pool, 0);
	ok(finish_call(&waiter));
	expect(arg.type, PINPOOL_EVENT_JOINED);
}

TEST(a_full_queue_says_how_many_events_it_lost)
{
	struct pinpool_ioc_event event;
	struct pool pool;
	int i, kept = 0;

	make_watched_pool(&pool);
	for (i = 0; i < PINPOOL_EVENTS_MAX; i++)
		close(join(&pool, 0));
	for (event = next_event(pool.fd); event.type != PINPOOL_EVENT_OVERFLOW;
	     event = next_event(pool.fd))
		expect(event.type,
		       kept++ % 2 ? PINPOOL_EVENT_LEFT : PINPOOL_EVENT_JOINED);
	assert_in_range(kept, PINPOOL_EVENTS_MAX - 1, PINPOOL_EVENTS_MAX);
	expect(kept + event.lost, 2 * PINPOOL_EVENTS_MAX);
	assert_false(readable(pool.fd, 0));
	expect_event(pool.fd, PINPOOL_EVENT_JOINED,
		     self_of(join(&pool, 0)).member);
}

TEST(epoll_may_watch_a_descriptor_from_before_its_pool_until_after)
{
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = epoll_create1(0), fd = open_device();
	struct child child;
	struct pool pool;

	make_small_pool(&pool);
	ok(sys(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event)));
	ok(try_join(fd, pool.id, pool.self.secret_ro, 0));
	ok(plain(fd, PINPOOL_IOC_SUBSCRIBE, 0));
	expect(epoll_wait(epoll, &event, 1, 0), 0);
	drop_pool(&pool);
	expect(epoll_wait(epoll, &event, 1, PATIENCE_MS), 1);

	/* The child keeps the file, and so its place in the set. */
	if (in_child(&child))
		tell_and_stay(&child, 0);
	hear(&child);
	close(fd);
	ok(sys(epoll_wait(epoll, &event, 1, 0)));
	child_kill(&child);
	eventually(!pool_exists(&pool));
	expect(epoll_wait(epoll, &event, 1, 0), 0);
}

TEST(a_heartbeat_restarts_the_members_age)
{
	struct pinpool_member_rec rec;
	struct pool pool;

	make_small_pool(&pool);
	expect(member_rec(pool.fd, pool.self.member).state, 0);
	eventually(member_rec(pool.fd, pool.self.member).heartbeat_ms >= 50);
	ok(plain(pool.fd, PINPOOL_IOC_HEARTBEAT, 0));
	rec = member_rec(pool.fd, pool.self.member);
	expect(rec.state, PINPOOL_MEMBER_HEARTBEAT);
	assert_true(rec.age_ms >= rec.heartbeat_ms + 40);
}
