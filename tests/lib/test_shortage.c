// SPDX-License-Identifier: MIT
/* Running out: an error that names the cause, nobody killed, nothing left. */
#include <grp.h>
#include <sys/resource.h>

#include "baseline.h"
#include "names.h"

#define PARAMETERS "/sys/module/pinpool/parameters/"
#define RACERS 3

static const char *changed;
static uint64_t original;
static struct test_cgroup cgroup;
static struct baseline baseline;

static void begin(void)
{
	need_vm();
	baseline = take_baseline();
}

static void restore_limit(void)
{
	if (changed)
		write_number(original, PARAMETERS "%s", changed);
	changed = NULL;
}

static void set_limit(const char *name, uint64_t value)
{
	skip_without_module();
	restore_limit();
	assert_back_at(baseline);
	original = read_number(PARAMETERS "%s", name);
	changed = name;
	write_number(value, PARAMETERS "%s", name);
}

static int check_and_restore(void **state)
{
	struct test_cgroup used = cgroup;

	restore_limit();
	cgroup.dir[0] = '\0';
	if (used.dir[0])
		cgroup_remove(&used);
	assert_back_at(baseline);
	return drop_huge_pages(state);
}

static void become_limited(void)
{
	if (cgroup.dir[0])
		cgroup_enter(&cgroup);
	become_tester();
}

static void exceed_bytes(struct child *parent UNUSED, void *arg UNUSED)
{
	struct pinpool_buf *buf;
	struct pinpool *pool;
	size_t len = 2 * MIB;

	become_limited();
	assert_int_equal(system_now().free_bytes, 10 * MIB);
	assert_refused(pinpool_alloc_big(12 * MIB, NULL), EDQUOT, changed);
	assert_said("12 MiB");
	assert_said("leaves 10 MiB of 10 MiB");
	assert_said(PARAMETERS);

	/* What is needed is there, though there is none to spare. */
	pool = create(OPTS(.size = 8 * MIB, .max_size = GIB));
	alloc(pool, 8 * MIB);
	alloc(pool, len);
	assert_refused(pinpool_alloc(pool, len), EDQUOT, changed);
	assert_fails(pinpool_alloc_many(pool, &len, 1, 0, 0, 10, &buf),
		     ETIMEDOUT, changed);
	len = 11 * MIB;
	assert_fails(pinpool_alloc_many(pool, &len, 1, 0, 0, PINPOOL_FOREVER,
					&buf),
		     EDQUOT, changed);
	assert_int_equal(stats_of(pool).size, 10 * MIB);
}

static void each_limit_on_bytes_is_named_with_its_numbers(void **state UNUSED)
{
	begin();
	set_limit("max_bytes", 10 * MIB);
	run_in_child(exceed_bytes, NULL);
	set_limit("max_user_bytes", 10 * MIB);
	run_in_child(exceed_bytes, NULL);
}

static void exceed_members(struct child *parent UNUSED, void *pool)
{
	assert_refused(pinpool_alloc(pool, 1), ENOBUFS, "max_members");
}

static void exceed_table(struct child *parent UNUSED, void *arg UNUSED)
{
	struct pinpool_ticket tickets[2];
	struct pinpool_buf *bufs[2];
	struct pinpool *pool;

	become_limited();
	pool = create(OPTS(.size = 2 * MIB, .max_size = GIB));
	bufs[0] = filled(pool, 1, 1);
	if (!strcmp(changed, "max_pools")) {
		assert_refused(pinpool_create(OPTS(.size = 1)), ENOBUFS,
			       changed);
	} else if (!strcmp(changed, "max_members")) {
		run_in_child(exceed_members, pool);
	} else if (!strcmp(changed, "max_tickets")) {
		bufs[1] = filled(pool, 1, 2);
		assert_fails(pinpool_send_many(bufs, 2, 0, 0, tickets), ENOBUFS,
			     changed);
		assert_int_equal(stats_of(pool).tickets, 0);
		assert_int_equal(stats_of(pool).buffers, 2);
	} else {
		assert_refused(pinpool_alloc(pool, 2 * MIB), ENOBUFS, changed);
	}
	assert_true(is_all(bufs[0], 1));
}

static void each_full_table_is_named(void **state UNUSED)
{
	static const char *const tables[] = { "max_pools", "max_members",
					      "max_buffers", "max_tickets",
					      "max_segments" };
	size_t i;

	begin();
	for (i = 0; i < ARRAY_SIZE(tables); i++) {
		set_limit(tables[i], 1);
		run_in_child(exceed_table, NULL);
	}
}

static void exceed_cgroup(struct child *parent UNUSED, void *backend)
{
	int i;

	setenv("PINPOOL_BACKEND", backend, 1);
	become_limited();
	assert_in_range(system_now().free_bytes, 20 * MIB, 32 * MIB);
	assert_refused(pinpool_alloc_big(64 * MIB, NULL), ENOMEM, "cgroup");
	assert_said("of 32 MiB");
	assert_said("memory.max");
	/* Each needs the memory of the one before. */
	for (i = 0; i < 3; i++)
		pinpool_close(create(OPTS(.size = 18 * MIB)));
}

static void a_cgroup_s_limit_is_an_error_and_not_a_kill(void **state UNUSED)
{
	begin();
	cgroup_create(&cgroup, 32 * MIB);
	run_in_child(exceed_cgroup, "module");
	assert_back_at(baseline);
	run_in_child(exceed_cgroup, "memfd");
}

static void exceed_huge_pages(struct child *parent UNUSED, void *arg UNUSED)
{
	struct pinpool_opts *opts = OPTS(.size = 6 * MIB, .max_size = GIB,
					 .pages = PINPOOL_PAGES_HUGETLB,
					 .page_size = 2 * MIB,
					 .flags = PINPOOL_REQUIRE_PAGES);
	struct pinpool *pool;

	become_limited();
	assert_refused(pinpool_create(opts), ENOMEM, "huge pages leaves 4 MiB");
	assert_said("6 MiB on pages of 2 MiB");
	assert_said("nr_hugepages");
	opts->size = 2 * MIB;
	pool = create(opts);
	assert_fails(pinpool_grow(pool, 6 * MIB), ENOMEM, "huge pages");
	assert_false(is_writable((char *)pinpool_base(pool) + 2 * MIB));
	assert_ok(pinpool_grow(pool, 4 * MIB));
}

static void missing_huge_pages_are_named(void **state UNUSED)
{
	need_vm();
	reserve_huge_pages(2);
	begin();
	run_in_child(exceed_huge_pages, NULL);
}

static void exceed_node(struct child *parent UNUSED, void *arg UNUSED)
{
	uint64_t size = meminfo("MemTotal") * 3 / 4;

	become_limited();
	assert_refused(pinpool_create(OPTS(.size = size, .node = 1,
					   .placement = PINPOOL_PLACE_REQUIRE)),
		       ENOMEM, "on node 1: the required NUMA node leaves");
	assert_said("prefer");
}

static void exceed_memory(struct child *parent UNUSED, void *arg UNUSED)
{
	become_limited();
	assert_null(pinpool_alloc_big(4 * meminfo("MemTotal"), NULL));
	assert_true(errno == ENOMEM || errno == EDQUOT);
	assert_said(" leaves ");
}

static void more_than_the_node_or_the_machine_has_is_refused(void **state UNUSED)
{
	begin();
	run_in_child(exceed_node, NULL);
	run_in_child(exceed_memory, NULL);
}

static void run_racer(struct child *parent, void *opts)
{
	bool won;

	become_limited();
	child_step(parent);
	child_await(parent);
	won = pinpool_create(opts);
	assert_worked(won || errno == ENOMEM || errno == EDQUOT);
	child_write(parent, &won, sizeof(won));
	child_await(parent);
}

static void race(struct pinpool_opts *opts)
{
	struct child racers[RACERS];
	int winners = 0, i;
	bool won;

	for (i = 0; i < RACERS; i++) {
		child_start(&racers[i], run_racer, opts);
		child_await(&racers[i]);
	}
	for (i = 0; i < RACERS; i++)
		child_step(&racers[i]);
	for (i = 0; i < RACERS; i++) {
		child_read(&racers[i], &won, sizeof(won));
		winners += won;
	}
	for (i = 0; i < RACERS; i++)
		child_kill(&racers[i]);
	assert_int_equal(winners, 1);
}

static void one_racer_gets_the_last_of_a_limit(void **state UNUSED)
{
	begin();
	set_limit("max_bytes", 24 * MIB);
	race(OPTS(.size = 16 * MIB));
}

static void one_racer_gets_the_last_huge_pages(void **state UNUSED)
{
	need_vm();
	reserve_huge_pages(20);
	begin();
	race(OPTS(.size = 32 * MIB, .pages = PINPOOL_PAGES_HUGETLB,
		  .page_size = 2 * MIB, .flags = PINPOOL_REQUIRE_PAGES));
}

static void one_racer_gets_the_last_of_a_cgroup(void **state UNUSED)
{
	begin();
	cgroup_create(&cgroup, 64 * MIB);
	race(OPTS(.size = 40 * MIB));
}

static void be_an_outsider(struct child *parent UNUSED, void *arg UNUSED)
{
	const struct pinpool_opts *opts =
		OPTS(.size = 1, .backend = PINPOOL_BACKEND_MODULE);
	struct pinpool_system system;

	unsetenv("PINPOOL_BACKEND");
	assert_return_code(setgroups(0, NULL), errno);
	assert_return_code(setgid(TESTER_UID), errno);
	assert_return_code(setuid(TESTER_UID), errno);
	system = system_now();
	assert_int_equal(system.backend, PINPOOL_BACKEND_MEMFD);
	assert_non_null(strstr(system.reason, "usermod -aG pinpool"));
	assert_refused(pinpool_create(opts), EACCES, "usermod -aG pinpool");
}

static void a_device_that_may_not_be_opened_comes_with_a_remedy(
	void **state UNUSED)
{
	begin();
	run_in_child(be_an_outsider, NULL);
}

static void exceed_descriptors(struct child *parent UNUSED, void *arg UNUSED)
{
	uint32_t backend = system_now().backend;
	unsigned int fds = count_fds();
	struct pinpool *pool = NULL;
	struct rlimit limit;
	rlim_t most;

	become_limited();
	getrlimit(RLIMIT_NOFILE, &limit);
	for (most = 1; !pool; most++) {
		setrlimit(RLIMIT_NOFILE,
			  &(struct rlimit){ most, limit.rlim_max });
		pool = pinpool_create(OPTS(.size = 1));
		assert_worked(pool || errno == EMFILE);
		setrlimit(RLIMIT_NOFILE, &limit);
		assert_true(pool || count_fds() == fds);
	}
	assert_int_equal(stats_of(pool).backend, backend);
}

static void running_out_of_descriptors_leaks_none(void **state UNUSED)
{
	baseline = take_baseline();
	run_in_child(exceed_descriptors, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(
			each_limit_on_bytes_is_named_with_its_numbers,
			check_and_restore),
		cmocka_unit_test_teardown(each_full_table_is_named,
					  check_and_restore),
		cmocka_unit_test_teardown(
			a_cgroup_s_limit_is_an_error_and_not_a_kill,
			check_and_restore),
		cmocka_unit_test_teardown(missing_huge_pages_are_named,
					  check_and_restore),
		cmocka_unit_test_teardown(
			more_than_the_node_or_the_machine_has_is_refused,
			check_and_restore),
		cmocka_unit_test_teardown(one_racer_gets_the_last_of_a_limit,
					  check_and_restore),
		cmocka_unit_test_teardown(one_racer_gets_the_last_huge_pages,
					  check_and_restore),
		cmocka_unit_test_teardown(one_racer_gets_the_last_of_a_cgroup,
					  check_and_restore),
		cmocka_unit_test_teardown(
			a_device_that_may_not_be_opened_comes_with_a_remedy,
			check_and_restore),
		cmocka_unit_test_teardown(running_out_of_descriptors_leaks_none,
					  check_and_restore),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
