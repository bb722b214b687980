// SPDX-License-Identifier: MIT
/* Death, fork, exec and dup: whose a member is, and when it ends. */
#include <sched.h>

#include "actors.h"
#include "machine.h"

#define PATTERN 0x5a

/* In a peer: joins, takes all of the pool and lock 0, and returns the member. */
static int take_everything(struct pool *pool)
{
	int fd = join(pool, 0);

	alloc(fd, SMALL_POOL);
	take_lock(fd, 0);
	return fd;
}

static void expect_everything_taken(struct pool *pool)
{
	expect(ioc(pool->fd, alloc, .length = 1), -ENOSPC);
	expect(ioc(pool->fd, lock, .lock = 0), -EBUSY);
}

static void expect_everything_back(struct pool *pool)
{
	ok(ioc(pool->fd, alloc, .length = SMALL_POOL));
	ok(ioc(pool->fd, lock, .lock = 0));
	expect(pool_rec(pool->fd).members, 1);
}

TEST(all_that_a_killed_member_held_is_back_when_it_is_reaped)
{
	struct child victim;
	struct pool pool;

	make_small_pool(&pool);
	if (in_child(&victim))
		tell_and_stay(&victim, take_everything(&pool));
	hear(&victim);
	expect_everything_taken(&pool);
	child_kill(&victim);
	expect_everything_back(&pool);
}

TEST(a_waiter_gets_the_memory_of_a_member_that_nobody_reaps)
{
	struct child victim;
	struct pool pool;

	make_small_pool(&pool);
	if (in_child(&victim))
		tell_and_stay(&victim, take_everything(&pool));
	hear(&victim);
	ok(sys(kill(victim.pid, SIGKILL)));
	ok(ioc(pool.fd, alloc, .length = 1, .deadline = in_ms(PATIENCE_MS)));
}

/* The first process of a PID namespace cannot end before the others are reaped. */
TEST(a_member_holds_on_until_its_process_has_fully_exited)
{
	struct child victim, straggler;
	struct pool pool;
	__u64 member;

	make_small_pool(&pool);
	become(0);
	ok(sys(unshare(CLONE_NEWPID)));
	become(TESTER_UID);
	if (in_child(&victim))
		tell_and_stay(&victim, self_of(take_everything(&pool)).member);
	member = hear(&victim);
	if (in_child(&straggler))
		tell_and_stay(&straggler, 0);
	hear(&straggler);

	/* The victim closes its files first, and then kills the straggler. */
	ok(sys(kill(victim.pid, SIGKILL)));
	ok(sys(waitid(P_PID, straggler.pid, &(siginfo_t){ 0 },
		      WEXITED | WNOWAIT)));
	expect(member_rec(pool.fd, member).state, PINPOOL_MEMBER_EXITING);
	expect_everything_taken(&pool);

	child_wait(&straggler);
	child_wait(&victim);
	expect_everything_back(&pool);
}

/* A sender that made the pool, a receiver, and a ticket on its way. */
struct handover {
	struct pool pool;
	struct child sender;
	struct child receiver;
	struct pinpool_ioc_send ticket;
};

static _Noreturn void be_sender(struct handover *h, __u64 grace_ms)
{
	make_pool(&h->pool, .max_size = HUGE_PAGE, .grace_ms = grace_ms);
	ok(grow(&h->pool, HUGE_PAGE));
	memset(h->pool.base, PATTERN, PAGE);
	h->ticket = send_buffer(h->pool.fd, alloc(h->pool.fd, PAGE).buffer, 0,
				0);
	child_write(&h->sender, &h->pool, sizeof(h->pool));
	child_write(&h->sender, &h->ticket, sizeof(h->ticket));

	hear(&h->sender);
	assert_true(all_bytes_are(h->pool.base, PAGE, PATTERN));
	_exit(refs_of(h->pool.fd, h->ticket.buffer));
}

static _Noreturn void be_receiver(struct handover *h)
{
	int fd = join(&h->pool, 0);
	const char *view = map_file(ok(plain(fd, PINPOOL_IOC_OPEN, 0)),
				    HUGE_PAGE, HUGE_PAGE, PROT_READ);

	tell(&h->receiver, 0);
	hear(&h->receiver);
	tell(&h->receiver, ok(claim(fd, &h->ticket)));
	hear(&h->receiver);
	assert_true(all_bytes_are(view, PAGE, PATTERN));
	_exit(refs_of(fd, h->ticket.buffer));
}

static void start_handover(struct handover *h, __u64 grace_ms)
{
	if (in_child(&h->sender))
		be_sender(h, grace_ms);
	child_read(&h->sender, &h->pool, sizeof(h->pool));
	child_read(&h->sender, &h->ticket, sizeof(h->ticket));
	if (in_child(&h->receiver))
		be_receiver(h);
	hear(&h->receiver);
}

static void let_claim(struct handover *h)
{
	tell(&h->receiver, 0);
	hear(&h->receiver);
}

static void expect_data_and_refs(struct child *survivor, int refs)
{
	tell(survivor, 0);
	expect(child_wait(survivor), W_EXITCODE(refs, 0));
}

TEST(the_sender_killed_before_the_claim_costs_the_receiver_nothing)
{
	struct handover h;

	start_handover(&h, PINPOOL_GRACE_MAX_MS);
	child_kill(&h.sender);
	let_claim(&h);
	expect_data_and_refs(&h.receiver, 1);
}

TEST(the_sender_killed_after_the_claim_costs_the_receiver_nothing)
{
	struct handover h;

	start_handover(&h, PINPOOL_GRACE_MAX_MS);
	let_claim(&h);
	child_kill(&h.sender);
	expect_data_and_refs(&h.receiver, 1);
}

TEST(the_receiver_killed_before_the_claim_leaves_the_ticket)
{
	struct handover h;

	start_handover(&h, 1);
	child_kill(&h.receiver);
	expect_data_and_refs(&h.sender, 2);
}

TEST(the_receiver_killed_after_the_claim_gives_its_reference_back)
{
	struct handover h;

	start_handover(&h, PINPOOL_GRACE_MAX_MS);
	let_claim(&h);
	child_kill(&h.receiver);
	expect_data_and_refs(&h.sender, 1);
}

TEST(both_killed_before_the_claim_leave_nothing_after_the_grace)
{
	struct handover h;

	start_handover(&h, 50);
	child_kill(&h.sender);
	child_kill(&h.receiver);
	eventually(!pool_exists(&h.pool));
}

TEST(both_killed_after_the_claim_leave_nothing)
{
	struct handover h;

	start_handover(&h, PINPOOL_GRACE_MAX_MS);
	let_claim(&h);
	child_kill(&h.receiver);
	child_kill(&h.sender);
	eventually(!pool_exists(&h.pool));
}

TEST(a_child_does_not_keep_its_dead_parents_references_or_locks)
{
	struct child parent, child;
	struct pool pool;

	make_small_pool(&pool);
	if (in_child(&parent)) {
		take_everything(&pool);
		if (in_child(&child))
			tell_and_stay(&child, 0);
		tell_and_stay(&parent, hear(&child));
	}
	hear(&parent);
	child_kill(&parent);
	expect_everything_back(&pool);
}

TEST(an_inherited_descriptor_keeps_the_pool_and_lets_an_orphan_join)
{
	struct child parent;
	struct pool pool;
	int line, fd;

	if (in_child(&parent)) {
		make_small_pool(&pool);
		memset(pool.base, PATTERN, SMALL_POOL);
		alloc(pool.fd, SMALL_POOL);
		if (ok(sys(fork())))
			tell_and_stay(&parent, 0);
		hear(&parent);
		fd = ok(plain(pool.fd, PINPOOL_IOC_REJOIN, 0));
		assert_true(all_bytes_are(pool.base, SMALL_POOL, PATTERN));
		expect(pool_rec(fd).members, 1);
		tell_and_stay(&parent, alloc(fd, SMALL_POOL).length);
	}
	hear(&parent);
	line = dup(parent.fd);
	child_kill(&parent);
	parent.fd = line;
	tell(&parent, 0);
	expect(hear(&parent), SMALL_POOL);
}

TEST(a_child_that_closes_or_dies_takes_nothing_from_its_parent)
{
	struct child child;
	struct pool pool;
	int fd;

	make_small_pool(&pool);
	fd = take_everything(&pool);
	if (in_child(&child))
		tell_and_stay(&child, close(fd));
	hear(&child);
	child_kill(&child);
	expect_everything_taken(&pool);
	ok(ioc(fd, unlock, .lock = 0));
}

TEST(a_descriptor_belongs_to_the_process_that_joins_on_it)
{
	int fd = open_device();
	struct child child;
	struct pool pool;

	make_small_pool(&pool);
	if (in_child(&child))
		tell_and_stay(&child,
			      try_join(fd, pool.id, pool.self.secret_rw, 0));
	expect(hear(&child), 0);
	expect(ioc(fd, alloc), -ENOTCONN);
	child_kill(&child);
	expect_everything_back(&pool);
}

TEST(a_member_leaves_when_closed_although_a_child_has_it_open)
{
	struct child child;
	struct pool pool;
	int fd;

	make_small_pool(&pool);
	fd = take_everything(&pool);
	if (in_child(&child))
		tell_and_stay(&child, 0);
	hear(&child);
	close(fd);
	expect_everything_back(&pool);
}

TEST(a_member_leaves_only_with_the_last_of_its_duplicates)
{
	struct pool pool;
	int fd, copy;

	make_small_pool(&pool);
	fd = take_everything(&pool);
	copy = ok(sys(fcntl(fd, F_DUPFD, 500)));
	close(fd);
	expect_everything_taken(&pool);
	ok(plain(copy, PINPOOL_IOC_HEARTBEAT, 0));
	ok(sys(dup2(pool.file, copy)));
	expect_everything_back(&pool);
}

static void run_thread(void *(*body)(void *), void *data)
{
	pthread_t thread;

	expect(pthread_create(&thread, NULL, body, data), 0);
	expect(pthread_join(thread, NULL), 0);
}

static void *exec_sleep(void *unused)
{
	ok(sys(execlp("sleep", "sleep", "infinity", NULL)));
	return unused;
}

/*
 * Returns once a peer that took everything runs another program. It starts that
 * from a second thread, which is the case in which the first one ends.
 */
static void exec_holding(struct pool *pool, struct child *peer, int fd_flags)
{
	char path[32], name[32];

	make_small_pool(pool);
	if (in_child(peer)) {
		ok(sys(fcntl(take_everything(pool), F_SETFD, fd_flags)));
		run_thread(exec_sleep, NULL);
	}
	snprintf(path, sizeof(path), "/proc/%d/comm", peer->pid);
	eventually(!strcmp(get_text(path, name, sizeof(name)), "sleep\n"));
}

TEST(exec_ends_a_member_that_closes_on_exec)
{
	struct child peer;
	struct pool pool;

	exec_holding(&pool, &peer, FD_CLOEXEC);
	eventually(pool_rec(pool.fd).members == 1);
	expect_everything_back(&pool);
}

TEST(exec_keeps_a_member_that_stays_open)
{
	struct child peer;
	struct pool pool;

	exec_holding(&pool, &peer, 0);
	expect_everything_taken(&pool);
	child_kill(&peer);
	expect_everything_back(&pool);
}

static void *take_and_return(void *pool)
{
	take_everything(pool);
	return NULL;
}

static void *unshare_files_and_return(void *unused)
{
	ok(sys(unshare(CLONE_FILES)));
	return unused;
}

TEST(a_member_outlives_the_thread_that_opened_it)
{
	struct pool pool;

	make_small_pool(&pool);
	run_thread(take_and_return, &pool);
	expect_everything_taken(&pool);
}

TEST(a_member_outlives_a_thread_with_its_own_descriptor_table)
{
	struct pool pool;
	int fd;

	make_small_pool(&pool);
	fd = take_everything(&pool);
	run_thread(unshare_files_and_return, NULL);
	ok(plain(fd, PINPOOL_IOC_HEARTBEAT, 0));
	expect_everything_taken(&pool);
}

static void *unshare_files_and_close(void *fd)
{
	ok(sys(unshare(CLONE_FILES)));
	close(*(int *)fd);
	return NULL;
}

TEST(a_thread_that_closes_its_own_copy_does_not_end_the_member)
{
	struct pool pool;
	int fd;

	make_small_pool(&pool);
	fd = take_everything(&pool);
	run_thread(unshare_files_and_close, &fd);
	expect_everything_taken(&pool);
	close(fd);
	expect_everything_back(&pool);
}

static void *outlive_the_first_thread(void *peer)
{
	await_first_threads_end();
	tell_and_stay(peer, 0);
}

TEST(a_member_outlives_the_first_thread_of_its_process)
{
	static struct child peer;
	struct pool pool;
	pthread_t thread;

	make_small_pool(&pool);
	if (in_child(&peer)) {
		take_everything(&pool);
		pthread_create(&thread, NULL, outlive_the_first_thread, &peer);
		pthread_exit(NULL);
	}
	hear(&peer);
	expect_everything_taken(&pool);
	ok(sys(kill(peer.pid, SIGKILL)));
	child_wait(&peer);
	expect_everything_back(&pool);
}

TEST(closing_a_member_ends_the_waits_of_its_other_threads)
{
	struct pinpool_ioc_alloc room = ARG(alloc, .length = 1,
					    .deadline = FOREVER);
	struct pinpool_ioc_lock lock = ARG(lock, .deadline = FOREVER);
	struct pinpool_ioc_event event = ARG(event, .deadline = FOREVER);
	struct pending waiters[3];
	struct pool pool;
	size_t i;

	make_small_pool(&pool);
	take_everything(&pool);
	ok(plain(pool.fd, PINPOOL_IOC_SUBSCRIBE, 0));
	start_wait(&waiters[0], pool.fd, PINPOOL_IOC_ALLOC, &room);
	start_wait(&waiters[1], pool.fd, PINPOOL_IOC_LOCK, &lock);
	start_wait(&waiters[2], pool.fd, PINPOOL_IOC_EVENT, &event);
	close(pool.fd);
	for (i = 0; i < ARRAY_SIZE(waiters); i++)
		expect(finish_call(&waiters[i]), -ENOTCONN);
}
