// SPDX-License-Identifier: MIT
/* Whoever is killed, the living keep their data and the rest comes back. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "baseline.h"

#define POOL_SIZE (4 * MIB)
#define LENGTH (256 * KIB)

enum {
	SENDER = 1,
	RECEIVER = 2
};

struct scene {
	unsigned int victims;
	bool claimed; /* before they are killed */
	uint32_t pages;
};

static void relay(struct child *from, struct child *to)
{
	struct pinpool_ticket ticket = read_ticket(from);

	child_write(to, &ticket, sizeof(ticket));
}

/* What the dead held is free, and using all of it spares the one live buffer. */
static void check_survivor(struct pinpool *pool, struct pinpool_buf *buf,
			   int byte)
{
	struct pinpool_buf *other;

	assert_int_equal(stats_of(pool).members, 1);
	assert_int_equal(stats_of(pool).used, LENGTH);
	while ((other = pinpool_alloc(pool, LENGTH)))
		memset(pinpool_data(other), 0xee, LENGTH);
	assert_int_equal(stats_of(pool).used, POOL_SIZE);
	assert_true(is_all(buf, byte));
}

static void be_sender(struct child *parent, void *arg)
{
	const struct scene *scene = arg;
	struct pinpool_ticket ticket;
	struct pinpool_buf *own;
	struct pinpool *pool;

	become_tester();
	pool = create(
		OPTS(.size = POOL_SIZE, .pages = scene->pages,
		     .page_size = scene->pages ? 2 * MIB : 0,
		     .flags = scene->pages ? PINPOOL_REQUIRE_PAGES : 0,
		     .grace_ms = scene->victims == SENDER ? PATIENCE_MS : 20));
	own = filled(pool, LENGTH, 1);
	assert_ok(pinpool_send(filled(pool, LENGTH, 2), &ticket));
	child_write(parent, &ticket, sizeof(ticket));
	child_await(parent);
	if (!scene->claimed) {
		struct pinpool_buf *back = claim(&ticket);

		assert_true(is_all(back, 2));
		pinpool_release(back);
	}
	check_survivor(pool, own, 1);
}

static void be_receiver(struct child *parent, void *arg)
{
	const struct scene *scene = arg;
	struct pinpool_ticket ticket = read_ticket(parent);
	struct pinpool_buf *buf = NULL;
	struct pinpool *pool;

	become_tester();
	pool = join(&ticket);
	if (scene->claimed)
		buf = claim(&ticket);
	child_step(parent);
	child_await(parent);
	check_survivor(pool, buf ? buf : claim(&ticket), 2);
}

static void end(struct child *child, bool killed)
{
	if (killed)
		return;
	child_step(child);
	child_finish(child);
}

static void play(struct scene *scene)
{
	struct baseline baseline = take_baseline();
	struct child sender, receiver;

	child_start(&sender, be_sender, scene);
	child_start(&receiver, be_receiver, scene);
	relay(&sender, &receiver);
	child_await(&receiver);
	if (scene->victims & SENDER)
		child_kill(&sender);
	if (scene->victims & RECEIVER)
		child_kill(&receiver);
	end(&sender, scene->victims & SENDER);
	end(&receiver, scene->victims & RECEIVER);
	assert_back_at(baseline);
}

static void play_all(uint32_t pages)
{
	unsigned int victims;

	for (victims = SENDER; victims <= (SENDER | RECEIVER); victims++) {
		play(&(struct scene){ victims, false, pages });
		play(&(struct scene){ victims, true, pages });
	}
}

static void either_party_can_be_killed_before_or_after_the_claim(
	void **state UNUSED)
{
	play_all(PINPOOL_PAGES_AUTO);
}

static void reserved_huge_pages_come_back_from_the_killed(void **state UNUSED)
{
	need_vm();
	reserve_huge_pages(POOL_SIZE / (2 * MIB));
	play_all(PINPOOL_PAGES_HUGETLB);
}

static void claim_as_tester(struct child *parent, void *arg UNUSED)
{
	become_tester();
	assert_true(is_all(claim_from(parent), 2));
}

static void a_ticket_alone_keeps_its_pool_for_the_grace_period(
	void **state UNUSED)
{
	struct scene scene = { .victims = SENDER };
	struct child sender, receiver;
	struct pinpool_ticket ticket;
	struct baseline baseline;

	if (!on_module())
		skip_because("a memfd pool needs a living member");
	baseline = take_baseline();
	child_start(&sender, be_sender, &scene);
	child_start(&receiver, claim_as_tester, NULL);
	ticket = read_ticket(&sender);
	child_kill(&sender);
	child_write(&receiver, &ticket, sizeof(ticket));
	child_finish(&receiver);
	assert_back_at(baseline);
}

static void outlive_the_parent(struct child *parent, void *arg UNUSED)
{
	struct pinpool_buf *kept;
	size_t len = LENGTH;
	struct pinpool *pool;

	become_tester();
	pool = create(OPTS(.size = POOL_SIZE));
	alloc(pool, LENGTH);
	assert_ok(pinpool_alloc_many(pool, &len, 1, 0, PINPOOL_INHERIT, 0,
				     &kept));
	memset(pinpool_data(kept), 3, LENGTH);
	if (fork()) {
		child_step(parent);
		pause();
	}
	child_await(parent);
	check_survivor(pool, kept, 3);
}

static void a_forked_child_keeps_only_its_own_from_a_killed_parent(
	void **state UNUSED)
{
	struct baseline baseline = take_baseline();
	struct child child;
	int status;

	assert_return_code(prctl(PR_SET_CHILD_SUBREAPER, 1), errno);
	child_start(&child, outlive_the_parent, NULL);
	child_await(&child);
	assert_return_code(kill(child.pid, SIGKILL), errno);
	assert_int_equal(waitpid(child.pid, NULL, 0), child.pid);
	child_step(&child);
	assert_return_code(wait(&status), errno);
	assert_int_equal(status, 0);
	close(child.fd);
	assert_back_at(baseline);
}

static void idle_after_a_claim(struct child *parent, void *arg UNUSED)
{
	unsigned int fds = count_fds();

	become_tester();
	pinpool_release(claim_from(parent));
	assert_true(count_fds() > fds);
	child_step(parent);
	eventually(count_fds() == fds);
	child_step(parent);
	child_await(parent);
}

static void an_idle_consumer_lets_go_of_a_killed_producer_s_pool(
	void **state UNUSED)
{
	struct baseline baseline = take_baseline();
	struct scene scene = { .victims = SENDER };
	struct child sender, receiver;

	child_start(&sender, be_sender, &scene);
	child_start(&receiver, idle_after_a_claim, NULL);
	relay(&sender, &receiver);
	child_await(&receiver);
	child_kill(&sender);
	child_await(&receiver);
	assert_back_at(baseline);
	end(&receiver, false);
}

struct contained {
	void (*run)(struct child *parent, void *arg);
	void *arg;
};

static void in_namespaces(struct child *parent, void *arg)
{
	const struct contained *contained = arg;
	int status;

	assert_return_code(unshare(CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNS),
			   errno);
	if (!fork()) {
		assert_int_equal(getpid(), 1);
		contained->run(parent, contained->arg);
		return;
	}
	assert_return_code(wait(&status), errno);
	assert_int_equal(status, 0);
}

static void tickets_cross_pid_ipc_and_mount_namespaces(void **state UNUSED)
{
	struct scene scene = { .claimed = true };
	struct child sender, receiver;
	struct baseline baseline;

	if (!on_module() || geteuid())
		skip_because(
			"it needs the module, and root to make namespaces");
	baseline = take_baseline();
	child_start(&sender, in_namespaces,
		    &(struct contained){ be_sender, &scene });
	child_start(&receiver, in_namespaces,
		    &(struct contained){ claim_as_tester, NULL });
	relay(&sender, &receiver);
	child_finish(&receiver);
	end(&sender, false);
	assert_back_at(baseline);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(
			either_party_can_be_killed_before_or_after_the_claim,
			drop_huge_pages),
		cmocka_unit_test_teardown(
			reserved_huge_pages_come_back_from_the_killed,
			drop_huge_pages),
		cmocka_unit_test_teardown(
			a_ticket_alone_keeps_its_pool_for_the_grace_period,
			drop_huge_pages),
		cmocka_unit_test_teardown(
			a_forked_child_keeps_only_its_own_from_a_killed_parent,
			drop_huge_pages),
		cmocka_unit_test_teardown(
			an_idle_consumer_lets_go_of_a_killed_producer_s_pool,
			drop_huge_pages),
		cmocka_unit_test_teardown(
			tickets_cross_pid_ipc_and_mount_namespaces,
			drop_huge_pages),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
