// SPDX-License-Identifier: MIT
/*
 * A stopped process hangs nobody. It stays stopped until the call under test has
 * returned, so a call that waits for it hangs the test.
 */
#include <pthread.h>
#include <sys/socket.h>

#include "stops.h"

#define SIZE (4 * MIB)
#define LARGE (256 * MIB)
#define MANY 3000 /* more than one slice of deferred work */

struct scene {
	struct pinpool *pool;
	struct pinpool_buf *buf;
	struct pinpool_ticket ticket;
	struct child blocker;
};

static struct pinpool *memfd_pool(void)
{
	if (on_module())
		skip_because("nobody can be stopped inside the module");
	return create(OPTS(.size = SIZE));
}

static void end_scene(struct scene *s)
{
	child_kill(&s->blocker);
	pinpool_release(s->buf);
	pinpool_close(s->pool);
}

static void do_nothing(struct child *parent UNUSED, void *arg UNUSED)
{
}

static void no_stop_keeps_an_allocation_past_its_timeout(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = SIZE));
	bool module = on_module();
	struct child member;
	int i, err;

	start_churning(&member, pool);
	for (i = 0; i < 100; i++) {
		stop(&member);
		err = try_alloc(pool, 64, 1);
		if (err) {
			assert_false(module);
			assert_int_equal(err, -ETIMEDOUT);
			assert_named(&member);
		}
		resume(&member);
		usleep(i * 10);
	}
	child_kill(&member);
	pinpool_close(pool);
}

static void each_timeout_ends_and_names_the_holder(void **state UNUSED)
{
	struct scene s = { .pool = memfd_pool() };
	const size_t lens[] = { 64, 64 };
	struct pinpool_buf *bufs[2];
	uint64_t start;

	block(&s.blocker, s.pool);
	start = now_ms();
	assert_fails(try_alloc(s.pool, 64, 50), ETIMEDOUT, ", stopped)");
	assert_true(now_ms() - start >= 50);
	assert_named(&s.blocker);
	assert_fails(try_alloc(s.pool, 64, 0), ETIMEDOUT, "let it continue");
	assert_named(&s.blocker);
	assert_fails(pinpool_alloc_many(s.pool, lens, 2, 0, 0, 5, bufs),
		     ETIMEDOUT, "mutex");
	resume(&s.blocker);
	assert_ok(try_alloc(s.pool, 64, PINPOOL_FOREVER));
	end_scene(&s);
}

static int call_alloc(struct scene *s)
{
	return pinpool_alloc(s->pool, 64) ? 0 : -errno;
}

static int call_alloc_forever(struct scene *s)
{
	return try_alloc(s->pool, 64, PINPOOL_FOREVER);
}

static int call_claim(struct scene *s)
{
	return pinpool_claim(&s->ticket, 0) ? 0 : -errno;
}

static int call_claim_many(struct scene *s)
{
	const struct pinpool_ticket tickets[] = { s->ticket, s->ticket };
	struct pinpool_buf *bufs[2];

	return pinpool_claim_many(tickets, 2, 0, bufs);
}

static int call_send(struct scene *s)
{
	return pinpool_send(s->buf, &s->ticket);
}

static int call_hold(struct scene *s)
{
	return pinpool_hold(s->pool, pinpool_id(s->buf), 0) ? 0 : -errno;
}

static int call_label(struct scene *s)
{
	return pinpool_label(s->buf, "label", 0);
}

static int call_revoke(struct scene *s)
{
	return pinpool_revoke(&s->ticket);
}

static int call_grow(struct scene *s)
{
	return pinpool_grow(s->pool, SIZE);
}

static int call_stats(struct scene *s)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };

	return pinpool_get_stats(s->pool, &stats);
}

static int (*const calls[])(struct scene *) = {
	call_alloc, call_alloc_forever, call_claim, call_claim_many,
	call_send,  call_hold,		call_label, call_revoke,
	call_grow,  call_stats,
};

static void make_each_call(struct child *parent, void *arg)
{
	struct scene *s = arg;
	size_t i;

	catch_interrupts();
	s->buf = alloc(s->pool, 64);
	assert_ok(pinpool_send(alloc(s->pool, 64), &s->ticket));
	child_step(parent);
	child_read(parent, &s->blocker, sizeof(s->blocker));
	for (i = 0; i < ARRAY_SIZE(calls); i++) {
		assert_fails(calls[i](s), EINTR, "a signal ended the wait");
		assert_named(&s->blocker);
	}
	child_step(parent);
	pause();
}

static void a_signal_ends_every_wait_for_the_mutex(void **state UNUSED)
{
	struct scene s = { .pool = memfd_pool() };
	struct child caller;

	child_start(&caller, make_each_call, &s);
	child_await(&caller);
	block(&s.blocker, s.pool);
	child_write(&caller, &s.blocker, sizeof(s.blocker));
	interrupt_until_it_speaks(&caller);
	kill(caller.pid, SIGKILL);
	child_wait(&caller);
	end_scene(&s);
}

static void a_thread_can_limit_the_calls_that_have_no_timeout(
	void **state UNUSED)
{
	struct scene s = { .pool = memfd_pool() };
	size_t i;

	s.buf = alloc(s.pool, 64);
	assert_ok(pinpool_send(alloc(s.pool, 64), &s.ticket));
	block(&s.blocker, s.pool);
	assert_int_equal(pinpool_set_patience(30), PINPOOL_FOREVER);
	for (i = 0; i < ARRAY_SIZE(calls); i++) {
		assert_fails(calls[i](&s), ETIMEDOUT, "is not running");
		assert_named(&s.blocker);
	}
	assert_int_equal(pinpool_set_patience(PINPOOL_FOREVER), 30);
	resume(&s.blocker);
	assert_ok(pinpool_revoke(&s.ticket));
	end_scene(&s);
}

static void release_many(struct child *parent, void *pool)
{
	static struct pinpool_buf *bufs[MANY];
	size_t i;

	for (i = 0; i < MANY; i++)
		bufs[i] = alloc(pool, 64);
	child_step(parent);
	child_await(parent);
	pinpool_release(bufs[0]);
	pinpool_release_many(bufs + 1, MANY - 1);
	child_step(parent);
	child_await(parent);
	eventually(count_threads() == 1 || SANITIZED);
}

static void a_release_returns_and_takes_effect_with_no_further_call(
	void **state UNUSED)
{
	struct scene s = { .pool = memfd_pool() };
	struct child holder;

	child_start(&holder, release_many, s.pool);
	child_await(&holder);
	block(&s.blocker, s.pool);
	child_step(&holder);
	child_await(&holder);
	resume(&s.blocker);
	eventually(!stats_of(s.pool).used);
	child_step(&holder);
	child_finish(&holder);
	end_scene(&s);
}

static void the_next_call_sees_a_release_that_had_to_wait(void **state UNUSED)
{
	struct scene s = { .pool = memfd_pool() };
	struct pinpool_buf *all = alloc(s.pool, SIZE);

	block(&s.blocker, s.pool);
	pinpool_release(all);
	resume(&s.blocker);
	s.buf = alloc(s.pool, SIZE);
	end_scene(&s);
}

static void hold_then_close(struct child *parent, void *pool)
{
	struct pinpool_buf *buf = alloc(pool, 64);
	struct pinpool_ticket ticket;

	assert_ok(pinpool_send_many(&buf, 1, 0, PINPOOL_KEEP | PINPOOL_NO_GRACE,
				    &ticket));
	child_step(parent);
	child_await(parent);
	pinpool_release(buf);
	pinpool_close(pool);
	child_step(parent);
	child_await(parent);
}

static void a_close_returns_and_leaves_nothing(void **state UNUSED)
{
	struct scene s = { .pool = memfd_pool() };
	struct child holder;

	child_start(&holder, hold_then_close, s.pool);
	child_await(&holder);
	block(&s.blocker, s.pool);
	child_step(&holder);
	child_await(&holder);
	resume(&s.blocker);
	assert_int_equal(stats_of(s.pool).members, 2);
	assert_int_equal(stats_of(s.pool).used, 0);
	child_step(&holder);
	child_finish(&holder);
	end_scene(&s);
}

static void *claim_for_long(void *ticket)
{
	return claim(ticket);
}

/* Its sweeper meets one blocked pool, while a thread waits to join another. */
static void use_other_pools(struct child *parent, void *inherited)
{
	struct pinpool_ticket blocked, own;
	struct pinpool *pool;
	pthread_t thread;
	void *buf;

	pinpool_close(inherited);
	pinpool_release(claim_from(parent));
	child_step(parent);
	blocked = read_ticket(parent);
	assert_ok(pthread_create(&thread, NULL, claim_for_long, &blocked));
	usleep(1200000);

	pool = create(OPTS(.size = SIZE));
	assert_ok(pinpool_invite(pool, 0, &own));
	pinpool_close(join(&own));
	run_in_child(do_nothing, NULL);
	pinpool_flush();
	pinpool_close(pool);
	child_step(parent);

	pthread_join(thread, &buf);
	assert_true(is_all(buf, 7));
}

static void a_blocked_pool_holds_up_neither_other_pools_nor_fork(
	void **state UNUSED)
{
	struct scene cached = { .pool = memfd_pool() }, joining;
	struct child user;

	child_start(&user, use_other_pools, cached.pool);
	joining = (struct scene){ .pool = memfd_pool() };
	send_to(&user, alloc(cached.pool, 64), 0, 0);
	child_await(&user);
	assert_ok(pinpool_send(filled(joining.pool, 64, 7), &joining.ticket));
	block(&cached.blocker, cached.pool);
	block(&joining.blocker, joining.pool);
	child_write(&user, &joining.ticket, sizeof(joining.ticket));
	child_await(&user);
	resume(&joining.blocker);
	child_finish(&user);
	end_scene(&joining);
	end_scene(&cached);
}

enum parting {
	RELEASES,
	DIES,
	FORKS_TWICE,
};

struct family {
	struct pinpool *pool;
	enum parting parting;
};

/* The last descendant takes over the link to the test, and makes no call. */
static void bequeath(struct child *test, void *arg)
{
	const struct family *family = arg;
	struct pinpool_buf *buf;
	size_t len = SIZE;
	pid_t pid;

	assert_ok(pinpool_alloc_many(family->pool, &len, 1, 0, PINPOOL_INHERIT,
				     0, &buf));
	memset(pinpool_data(buf), 7, len);
	child_step(test);
	child_await(test);
	if (fork()) {
		if (family->parting == RELEASES)
			pinpool_release(buf);
		child_step(test);
		if (family->parting == RELEASES)
			pause();
		_exit(0);
	}
	if (family->parting == FORKS_TWICE && fork())
		_exit(0);
	child_await(test);
	pid = is_all(buf, 7) ? getpid() : 0;
	child_write(test, &pid, sizeof(pid));
	_exit(0);
}

static void keeps_an_inherited_buffer(enum parting parting)
{
	struct scene s = { .pool = memfd_pool() };
	struct family family = { s.pool, parting };
	struct child parent;
	pid_t heir;

	if (SANITIZED)
		skip_because("a sanitizer allows no thread inside fork()");
	child_start(&parent, bequeath, &family);
	child_await(&parent);
	block(&s.blocker, s.pool);
	child_step(&parent);
	child_await(&parent);
	child_kill(&s.blocker);

	assert_fails(try_alloc(s.pool, 64, 200), ETIMEDOUT, "full");
	assert_int_equal(stats_of(s.pool).used, SIZE);
	child_step(&parent);
	child_read(&parent, &heir, sizeof(heir));
	assert_int_not_equal(heir, 0);
	assert_ok(try_alloc(s.pool, SIZE, PATIENCE_MS));
	kill(parent.pid, SIGKILL);
	child_wait(&parent);
	pinpool_close(s.pool);
}

static void a_child_keeps_what_its_parent_releases(void **state UNUSED)
{
	keeps_an_inherited_buffer(RELEASES);
}

static void a_child_keeps_what_its_parent_dies_with(void **state UNUSED)
{
	keeps_an_inherited_buffer(DIES);
}

static void a_daemon_keeps_what_it_forks_twice_with(void **state UNUSED)
{
	keeps_an_inherited_buffer(FORKS_TWICE);
}

static bool armed;

static int stop_midway(uint64_t done, uint64_t total, void *arg UNUSED)
{
	if (armed && done && done < total) {
		armed = false;
		kill(getpid(), SIGSTOP);
	}
	return 0;
}

static void grow_and_stop(struct child *parent UNUSED, void *pool)
{
	armed = true;
	assert_ok(pinpool_grow(pool, LARGE));
}

static void start_stopped_grower(struct scene *s)
{
	int status;

	pinpool_close(memfd_pool());
	s->pool = create(OPTS(.size = SIZE, .max_size = 2 * LARGE, .threads = 1,
			      .pages = PINPOOL_PAGES_BASE,
			      .progress = stop_midway));
	child_start(&s->blocker, grow_and_stop, s->pool);
	assert_int_equal(waitpid(s->blocker.pid, &status, WUNTRACED),
			 s->blocker.pid);
	assert_true(WIFSTOPPED(status));
}

static void *alloc_for_long(void *pool)
{
	assert_ok(try_alloc(pool, 2 * SIZE, PINPOOL_FOREVER));
	return NULL;
}

static void grow_until_interrupted(struct child *parent, void *pool)
{
	catch_interrupts();
	child_step(parent);
	assert_fails(pinpool_grow(pool, LARGE), EINTR, "is growing the pool");
	child_step(parent);
}

static void a_stopped_growth_holds_up_only_those_who_will_wait(
	void **state UNUSED)
{
	struct child interrupted;
	struct scene s = { 0 };
	pthread_t thread;

	start_stopped_grower(&s);
	assert_ok(try_alloc(s.pool, SIZE, 0));
	assert_fails(try_alloc(s.pool, 2 * SIZE, 20), ETIMEDOUT, "is growing");
	assert_named(&s.blocker);
	assert_fails(try_alloc(s.pool, 2 * SIZE, 0), ETIMEDOUT, "not running");

	child_start(&interrupted, grow_until_interrupted, s.pool);
	child_await(&interrupted);
	interrupt_until_it_speaks(&interrupted);
	child_finish(&interrupted);

	/* Nor does a thread that will wait pass its wait on to another. */
	assert_ok(pthread_create(&thread, NULL, alloc_for_long, s.pool));
	usleep(50000);
	assert_fails(try_alloc(s.pool, 2 * SIZE, 20), ETIMEDOUT, "is growing");
	assert_named(&s.blocker);
	resume(&s.blocker);
	pthread_join(thread, NULL);
	child_finish(&s.blocker);
	assert_int_equal(stats_of(s.pool).size, LARGE);
	pinpool_close(s.pool);
}

static void a_waiter_takes_over_from_a_stopped_grower_that_is_killed(
	void **state UNUSED)
{
	struct scene s = { 0 };
	pthread_t thread;

	start_stopped_grower(&s);
	assert_ok(pthread_create(&thread, NULL, alloc_for_long, s.pool));
	child_kill(&s.blocker);
	pthread_join(thread, NULL);
	pinpool_close(s.pool);
}

static void a_growth_is_kept_if_the_mutex_is_blocked_at_its_end(
	void **state UNUSED)
{
	struct scene s = { 0 };
	struct child holder;
	char status[32];

	start_stopped_grower(&s);
	block(&holder, s.pool);
	resume(&s.blocker);
	snprintf(status, sizeof(status), "/proc/%d/status", s.blocker.pid);
	eventually(file_field(status, "RssShmem") >= LARGE - SIZE);
	usleep(100000);
	child_kill(&holder);
	child_finish(&s.blocker);
	assert_int_equal(stats_of(s.pool).size, LARGE);
	pinpool_close(s.pool);
}

#define TRADERS 4
#define STOPS 300

static void check_inheritance(struct pinpool_buf *buf, int byte)
{
	pid_t pid = fork();
	int status;

	if (!pid) {
		usleep(2000);
		_exit(!is_all(buf, byte));
	}
	pinpool_release(buf);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
}

/* Between them the traders want more than the pool has, and so they wait too. */
static void trade(struct child *parent, void *pool)
{
	unsigned int seed, round;
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	size_t len;
	int byte;

	child_read(parent, &seed, sizeof(seed));
	for (round = 0; recv(parent->fd, &byte, 1, MSG_DONTWAIT) < 0; round++) {
		len = 64 << rand_r(&seed) % 8;
		if (pinpool_alloc_many(pool, &len, 1, 0, PINPOOL_INHERIT, 2,
				       &buf)) {
			assert_int_equal(errno, ETIMEDOUT);
			continue;
		}
		byte = rand_r(&seed) % 256;
		memset(pinpool_data(buf), byte, len);
		if (round % 64 == 0 && !SANITIZED) {
			check_inheritance(buf, byte);
			continue;
		}
		assert_ok(pinpool_send(buf, &ticket));
		buf = claim(&ticket);
		assert_true(is_all(buf, byte));
		pinpool_release(buf);
	}
}

static void random_stops_change_no_byte_and_leak_nothing(void **state UNUSED)
{
	struct pinpool *pool =
		create(OPTS(.size = 16 * KIB, .pages = PINPOOL_PAGES_BASE));
	struct child traders[TRADERS];
	unsigned int i, seed = 1;

	for (i = 0; i < TRADERS; i++) {
		child_start(&traders[i], trade, pool);
		child_write(&traders[i], &i, sizeof(i));
	}
	for (i = 0; i < STOPS; i++) {
		const struct child *trader = &traders[rand_r(&seed) % TRADERS];

		stop(trader);
		usleep(rand_r(&seed) % 4000);
		resume(trader);
		usleep(rand_r(&seed) % 1000);
	}
	for (i = 0; i < TRADERS; i++)
		child_step(&traders[i]);
	for (i = 0; i < TRADERS; i++)
		child_finish(&traders[i]);
	assert_int_equal(stats_of(pool).buffers, 0);
	assert_int_equal(stats_of(pool).members, 1);
	pinpool_close(pool);
}

static bool frozen_in_mutex(struct test_cgroup *cgroup, struct pinpool *pool)
{
	char events[sizeof(cgroup->dir) + 16];

	snprintf(events, sizeof(events), "%s/cgroup.events", cgroup->dir);
	write_number(1, "%s/cgroup.freeze", cgroup->dir);
	eventually(file_field(events, "frozen"));
	if (try_alloc(pool, 0, 0))
		return true;
	write_number(0, "%s/cgroup.freeze", cgroup->dir);
	return false;
}

static void a_frozen_cgroup_counts_as_stopped(void **state UNUSED)
{
	struct test_cgroup cgroup;
	struct scene s = { 0 };

	need_vm();
	skip_unless_root();
	s.pool = create(OPTS(.size = SIZE, .backend = PINPOOL_BACKEND_MEMFD));
	s.buf = alloc(s.pool, 64);
	cgroup_create(&cgroup, LARGE);
	start_churning(&s.blocker, s.pool);
	write_number(s.blocker.pid, "%s/cgroup.procs", cgroup.dir);
	eventually(frozen_in_mutex(&cgroup, s.pool));
	assert_said("is not running");
	assert_named(&s.blocker);
	pinpool_release(s.buf);
	pinpool_close(s.pool);
	child_kill(&s.blocker);
	cgroup_remove(&cgroup);
}

static void wait_for_lock(struct child *parent, void *pool)
{
	child_step(parent);
	assert_ok(pinpool_lock(pool, 0, PINPOOL_FOREVER, NULL));
	child_step(parent);
	pause();
}

static void a_stopped_waiter_does_not_keep_a_lock_but_a_holder_is_named(
	void **state UNUSED)
{
	struct scene s = { 0 };

	skip_without_module();
	s.pool = create(OPTS(.size = SIZE));
	assert_ok(pinpool_lock(s.pool, 0, 0, NULL));
	child_start(&s.blocker, wait_for_lock, s.pool);
	child_await(&s.blocker);
	await_sleep(s.blocker.pid);
	stop(&s.blocker);
	assert_ok(pinpool_unlock(s.pool, 0));
	assert_ok(pinpool_lock(s.pool, 0, 0, NULL));
	assert_ok(pinpool_unlock(s.pool, 0));

	resume(&s.blocker);
	child_await(&s.blocker);
	stop(&s.blocker);
	assert_fails(pinpool_lock(s.pool, 0, 5, NULL), ETIMEDOUT, "held it");
	assert_named(&s.blocker);
	end_scene(&s);
}

static int stop_at_once(uint64_t done UNUSED, uint64_t total UNUSED,
			void *arg UNUSED)
{
	return kill(getpid(), SIGSTOP);
}

static void load_and_stop(struct child *parent UNUSED, void *path)
{
	pinpool_load(path, OPTS(.progress = stop_at_once));
}

static void load_until_interrupted(struct child *parent, void *loader)
{
	catch_interrupts();
	child_step(parent);
	assert_refused(pinpool_load(names_path("file"), NULL), EINTR, "locked");
	assert_named(loader);
	child_step(parent);
}

static void a_stopped_load_holds_up_only_its_own_file(void **state UNUSED)
{
	struct child loader, waiter;
	int status;

	write_pattern(names_path("file"), MIB, 1);
	write_pattern(names_path("other"), MIB, 2);
	child_start(&loader, load_and_stop, (void *)names_path("file"));
	assert_int_equal(waitpid(loader.pid, &status, WUNTRACED), loader.pid);
	pinpool_release(must(load_with(names_path("other"), 0)));

	pinpool_set_patience(0);
	assert_refused(pinpool_load(names_path("file"), NULL), ETIMEDOUT,
		       "locked");
	assert_named(&loader);
	pinpool_set_patience(PINPOOL_FOREVER);

	child_start(&waiter, load_until_interrupted, &loader);
	child_await(&waiter);
	interrupt_until_it_speaks(&waiter);
	child_finish(&waiter);
	child_kill(&loader);
}

static void ask_for_ever(struct child *parent, void *pool)
{
	stats_of(pool);
	child_step(parent);
	for (;;)
		stats_of(pool);
}

static void load_until_blocked(struct child *parent, void *path)
{
	struct pinpool_buf *buf =
		must(pinpool_load(path, OPTS(.flags = PINPOOL_WRITABLE)));
	struct pinpool *pool = pinpool_pool_of(buf);
	struct child blocker;

	child_start(&blocker, ask_for_ever, pool);
	child_await(&blocker);
	eventually(stopped_in_mutex(&blocker, pool));
	child_step(parent);
	pause();
}

static void a_blocked_copy_does_not_hold_up_the_files_next_version(
	void **state UNUSED)
{
	struct pinpool_buf *buf;
	struct child user;

	pinpool_close(memfd_pool());
	write_pattern(names_path("file"), MIB, 1);
	child_start(&user, load_until_blocked, (void *)names_path("file"));
	child_await(&user);

	write_pattern(names_path("file"), 2 * MIB, 2);
	buf = must(load_with(names_path("file"), 0));
	assert_pattern(buf, 2 * MIB, 2);
	pinpool_release(buf);
	child_kill(&user);
}

static void serve_nobody(struct child *parent, void *arg UNUSED)
{
	must(pinpool_serve("daemon", 0));
	child_step(parent);
	pause();
}

static void a_stopped_daemon_is_named(void **state UNUSED)
{
	struct child daemon;

	child_start(&daemon, serve_nobody, NULL);
	child_await(&daemon);
	stop(&daemon);
	assert_fails(pinpool_call("daemon", NULL, 0, 5, NULL), ETIMEDOUT,
		     ", stopped)");
	assert_named(&daemon);
	child_kill(&daemon);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_stop_keeps_an_allocation_past_its_timeout),
		cmocka_unit_test(each_timeout_ends_and_names_the_holder),
		cmocka_unit_test(a_signal_ends_every_wait_for_the_mutex),
		cmocka_unit_test(
			a_release_returns_and_takes_effect_with_no_further_call),
		cmocka_unit_test(the_next_call_sees_a_release_that_had_to_wait),
		cmocka_unit_test(a_close_returns_and_leaves_nothing),
		cmocka_unit_test(
			a_blocked_pool_holds_up_neither_other_pools_nor_fork),
		cmocka_unit_test(a_child_keeps_what_its_parent_releases),
		cmocka_unit_test(a_child_keeps_what_its_parent_dies_with),
		cmocka_unit_test(a_daemon_keeps_what_it_forks_twice_with),
		cmocka_unit_test(
			a_stopped_growth_holds_up_only_those_who_will_wait),
		cmocka_unit_test(
			a_waiter_takes_over_from_a_stopped_grower_that_is_killed),
		cmocka_unit_test(
			a_growth_is_kept_if_the_mutex_is_blocked_at_its_end),
		cmocka_unit_test(
			a_thread_can_limit_the_calls_that_have_no_timeout),
		cmocka_unit_test(random_stops_change_no_byte_and_leak_nothing),
		cmocka_unit_test(a_frozen_cgroup_counts_as_stopped),
		cmocka_unit_test(
			a_stopped_waiter_does_not_keep_a_lock_but_a_holder_is_named),
		names_test(a_stopped_load_holds_up_only_its_own_file),
		names_test(
			a_blocked_copy_does_not_hold_up_the_files_next_version),
		names_test(a_stopped_daemon_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
