// SPDX-License-Identifier: MIT
/* Making, mapping and inspecting pools, and the checking of options. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "pools.h"

static void a_new_pool_reports_what_it_is(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = 3 * MIB, .max_size = GIB));
	struct pinpool_buf *buf = alloc(pool, 1000);
	struct pinpool_stats stats = stats_of(pool);

	assert_in_range(stats.size, 3 * MIB, 3 * MIB + stats.page_size - 1);
	assert_int_equal(stats.max_size, GIB);
	assert_int_equal(stats.used, 1024);
	assert_int_equal(stats.largest_free, stats.size - 1024);
	assert_int_equal(stats.backend, system_now().backend);
	assert_int_equal(stats.members, 1);
	assert_int_equal(stats.buffers, 1);
	assert_int_equal(stats.flags, 0);
	assert_true(stats.pinned || !on_module());
	pinpool_release(buf);
	pinpool_close(pool);
}

static void a_pool_takes_a_descriptor_and_no_thread(void **state UNUSED)
{
	unsigned int fds = count_fds(), threads = count_threads();
	bool module = on_module();
	struct pinpool *pool = create(OPTS(.size = 32 * MIB));

	assert_in_range(count_fds() - fds, 1, module ? 1 : 4);
	/* ThreadSanitizer starts one of its own, with the program's first. */
	eventually(count_threads() <= threads + SANITIZED);
	pinpool_close(pool);
	assert_int_equal(count_fds(), fds);
}

static void a_terabyte_of_max_size_costs_nothing(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.max_size = 1024 * GIB));
	char *base = pinpool_base(pool);
	struct pinpool_buf *buf;

	assert_int_equal(stats_of(pool).size, 0);
	assert_false(is_writable(base));
	buf = filled(pool, 100, 1);
	assert_in_range(stats_of(pool).size, 100, 2 * MIB);
	assert_false(is_writable(base + 2 * MIB));
	pinpool_release(buf);
	pinpool_close(pool);
}

static void a_buffer_outlives_the_handle_of_its_pool(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *buf = filled(pool, MIB, 7);
	char *base = pinpool_base(pool);

	pinpool_close(pool);
	assert_true(is_all(buf, 7));
	assert_ptr_equal(pinpool_pool_of(buf), pool);
	pinpool_release(buf);
	assert_true(is_writable(base));
	pinpool_close(pool);
	assert_false(is_writable(base));
}

static void joining_twice_gives_the_same_handle(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_ticket ticket;

	assert_ok(pinpool_invite(pool, 0, &ticket));
	assert_ptr_equal(join(&ticket), pool);
	assert_refused(pinpool_join(&ticket, OPTS(.address = (void *)GIB)),
		       EEXIST, "already");
	pinpool_close(pool);
	assert_int_equal(stats_of(pool).members, 1);
	pinpool_close(pool);
	assert_refused(pinpool_join(&ticket, NULL), ESTALE, "pool");
}

static char *free_address(void)
{
	char *range = mmap(NULL, 64 * GIB, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(range, MAP_FAILED);
	munmap(range, 64 * GIB);
	/* An odd multiple of 2 MiB, at the end that is handed out last. */
	return range + (-(uintptr_t)range & (4 * MIB - 1)) + 2 * MIB;
}

static void join_at(struct child *parent, void *address)
{
	struct pinpool_ticket ticket = read_ticket(parent);
	struct pinpool *pool = pinpool_join(&ticket, OPTS(.address = address));

	assert_worked(pool);
	assert_ptr_equal(pinpool_base(pool), address);
	assert_string_equal(*(char **)address, "reached by pointer");
}

static void members_can_agree_on_an_address(void **state UNUSED)
{
	char *address = free_address();
	struct pinpool_buf *buf;
	struct pinpool *pool;
	struct child child;
	size_t len = 64;

	child_start(&child, join_at, address);
	pool = create(OPTS(.size = 2 * MIB, .address = address));
	assert_ptr_equal(pinpool_base(pool), address);
	*(char **)address = address + 64;
	snprintf(address + 64, 64, "reached by pointer");
	invite(&child, pool, 0);
	child_finish(&child);

	assert_refused(pinpool_create(OPTS(.size = MIB, .address = address)),
		       EEXIST, "in use");
	assert_string_equal(address + 64, "reached by pointer");
	assert_refused(pinpool_create(
			       OPTS(.size = MIB, .address = address + 1)),
		       EINVAL, "multiple");
	assert_fails(pinpool_alloc_many(pool, &len, 1, 4 * MIB, 0, 0, &buf),
		     EINVAL, "mapped at");
	pinpool_close(pool);
}

static void create_with_little_address_space(struct child *parent UNUSED,
					     void *arg UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = 2 * MIB));
	struct rlimit limit;

	/* Room for a pool, but not for the gigabyte that aligns it. */
	limit.rlim_cur = file_field("/proc/self/status", "VmSize") + 256 * MIB;
	pinpool_close(pool);
	limit.rlim_max = limit.rlim_cur;
	assert_return_code(setrlimit(RLIMIT_AS, &limit), errno);
	assert_refused(pinpool_create(OPTS(.max_size = 64 * GIB)), ENOMEM,
		       "address space");
	filled(create(OPTS(.size = 2 * MIB)), MIB, 1);
}

static void a_limit_on_address_space_stops_only_what_exceeds_it(
	void **state UNUSED)
{
	if (SANITIZED)
		skip_because("a sanitizer needs unlimited address space");
	run_in_child(create_with_little_address_space, NULL);
}

static void hold_one(struct child *parent, void *arg UNUSED)
{
	alloc(join_from(parent), 5000);
	child_step(parent);
	child_await(parent);
}

static void members_are_listed_with_what_they_hold(void **state UNUSED)
{
	struct {
		struct pinpool_member_stats stats;
		uint64_t later;
	} members[3];
	struct pinpool *pool;
	struct child child;

	child_start(&child, hold_one, NULL);
	pool = create(OPTS(.size = MIB));
	invite(&child, pool, 0);
	child_await(&child);
	memset(members, 0xff, sizeof(members));
	assert_int_equal(pinpool_get_members(pool, NULL, 0, 0), 2);
	assert_int_equal(pinpool_get_members(pool, &members->stats, 3,
					     sizeof(*members)),
			 2);
	assert_int_equal(members[0].stats.id, stats_of(pool).member);
	assert_int_equal(members[1].stats.pid, child.pid);
	assert_int_equal(members[1].stats.uid, geteuid());
	assert_int_equal(members[1].stats.bytes, 5000);
	assert_string_equal(members[1].stats.command, "test_pool");
	assert_int_equal(members[1].later, 0);
	assert_int_equal(members[2].later, UINT64_MAX);
	assert_fails(pinpool_get_members(pool, &members->stats, 1, 0), EINVAL,
		     "stride");
	child_step(&child);
	child_finish(&child);
	pinpool_close(pool);
}

static void bad_options_are_refused_by_name(void **state UNUSED)
{
	char title[257] = "";
	const struct {
		const struct pinpool_opts *opts;
		int err;
		const char *words;
	} cases[] = {
		{ NULL, EINVAL, "give it a size" },
		{ &(struct pinpool_opts){ .size = MIB }, EINVAL, "sz is 0" },
		{ OPTS(.size = 2, .max_size = 1), EINVAL,
		  "above its max_size" },
		{ OPTS(.size = UINT64_MAX), EFBIG, "64 TiB" },
		{ OPTS(.max_size = UINT64_MAX - 4095), EFBIG, "64 TiB" },
		{ OPTS(.size = 1, .flags = PINPOOL_ZERO), EINVAL, "flags 0x4" },
		{ OPTS(.size = 1, .backend = 3), EINVAL, "backend" },
		{ OPTS(.size = 1, .pages = 4), EINVAL, "pages" },
		{ OPTS(.size = 1, .placement = 4), EINVAL, "placement" },
		{ OPTS(.size = 1, .node = 1), EINVAL, "needs a placement" },
		{ OPTS(.size = 1, .page_size = 3), EINVAL, "power of two" },
		{ OPTS(.size = 1, .page_size = GIB), EINVAL,
		  "only for hugetlb" },
		{ OPTS(.size = 1, .grace_ms = UINT32_MAX), EINVAL, "3600000" },
		{ OPTS(.size = 1, .threads = 1025), EINVAL, "at most 1024" },
		{ OPTS(.size = 1, .reserved = 1), EINVAL, "reserved" },
		{ OPTS(.size = 1, .title = title), ENAMETOOLONG, "255" },
		{ OPTS(.size = 1, .placement = PINPOOL_PLACE_PREFER,
		       .node = 63),
		  ENODEV, "node 63" },
		{ OPTS(.size = 1, .pages = PINPOOL_PAGES_HUGETLB,
		       .page_size = 8 * MIB, .flags = PINPOOL_REQUIRE_PAGES),
		  EOPNOTSUPP, "8 MiB" },
	};
	unsigned int fds = count_fds();
	size_t i;

	memset(title, 'x', 256);
	for (i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(pinpool_create(cases[i].opts), cases[i].err,
			       cases[i].words);
	assert_int_equal(count_fds(), fds);
	title[255] = '\0';
	pinpool_close(create(OPTS(.size = 1, .title = title)));
}

static void older_and_newer_structs_work(void **state UNUSED)
{
	struct {
		struct pinpool_opts opts;
		uint64_t later;
	} newer = { { .sz = sizeof(newer), .size = 1 }, 1 };
	struct pinpool_opts older = {
		.sz = offsetof(struct pinpool_opts, max_size),
		.size = 1,
		.max_size = UINT64_MAX,
	};
	struct pinpool_stats stats = {
		.sz = offsetof(struct pinpool_stats, max_size),
		.max_size = 42,
	};
	struct pinpool *pool = create(&older);

	assert_ok(pinpool_get_stats(pool, &stats));
	assert_int_equal(stats.size, sysconf(_SC_PAGESIZE));
	assert_int_equal(stats.max_size, 42);
	pinpool_close(pool);
	assert_refused(pinpool_create(&newer.opts), E2BIG, "upgrade");
	newer.later = 0;
	pinpool_close(create(&newer.opts));
}

static void null_is_an_error_and_not_a_crash(void **state UNUSED)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };
	struct pinpool_ticket ticket;

	pinpool_close(NULL);
	pinpool_release(NULL);
	pinpool_release_many(NULL, 1);
	assert_refused(pinpool_alloc(NULL, 1), EINVAL, "NULL");
	assert_refused(pinpool_hold(NULL, 1, 0), EINVAL, "NULL");
	assert_refused(pinpool_base(NULL), EINVAL, "NULL");
	assert_refused(pinpool_data(NULL), EINVAL, "NULL");
	assert_refused(pinpool_pool_of(NULL), EINVAL, "NULL");
	assert_refused(pinpool_claim(NULL, 0), EINVAL, "NULL");
	assert_refused(pinpool_join(NULL, NULL), EINVAL, "NULL");
	assert_fails(pinpool_grow(NULL, 1), EINVAL, "NULL");
	assert_fails(pinpool_get_stats(NULL, &stats), EINVAL, "NULL");
	assert_fails(pinpool_get_system(NULL), EINVAL, "NULL");
	assert_fails(pinpool_bytes_on_node(NULL, 0), EINVAL, "NULL");
	assert_fails(pinpool_invite(NULL, 0, &ticket), EINVAL, "NULL");
	assert_fails(pinpool_share(NULL, 0, &ticket), EINVAL, "NULL");
	assert_fails(pinpool_send(NULL, &ticket), EINVAL, "NULL");
	assert_fails(pinpool_revoke(NULL), EINVAL, "NULL");
}

static void choose_back_ends(struct child *parent UNUSED, void *arg UNUSED)
{
	bool device = !access("/dev/pinpool", R_OK | W_OK);
	struct pinpool_system system;

	unsetenv("PINPOOL_BACKEND");
	system = system_now();
	assert_int_equal(system.backend, device ? PINPOOL_BACKEND_MODULE :
						  PINPOOL_BACKEND_MEMFD);
	assert_non_null(strstr(system.reason, "/dev/pinpool"));

	setenv("PINPOOL_BACKEND", " MemFD\n", 1);
	system = system_now();
	assert_int_equal(system.backend, PINPOOL_BACKEND_MEMFD);
	assert_int_equal(system.max_bytes, UINT64_MAX);
	assert_non_null(strstr(system.reason, "PINPOOL_BACKEND"));

	setenv("PINPOOL_BACKEND", "module", 1);
	if (!device) {
		assert_null(pinpool_create(OPTS(.size = 1)));
		assert_said("cannot use the module");
	}
	assert_int_equal(stats_of(
				 create(OPTS(.size = 1,
					     .backend = PINPOOL_BACKEND_MEMFD)))
				 .backend,
			 PINPOOL_BACKEND_MEMFD);

	setenv("PINPOOL_BACKEND", "shm\033[2J", 1);
	assert_refused(pinpool_create(OPTS(.size = 1)), EINVAL,
		       "\"shm\\x1b[2J\"");
}

static void the_back_end_is_chosen_with_a_reason(void **state UNUSED)
{
	run_in_child(choose_back_ends, NULL);
}

static void the_version_is_the_build_s(void **state UNUSED)
{
	assert_string_equal(pinpool_version(), PINPOOL_BUILD_VERSION);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_new_pool_reports_what_it_is),
		cmocka_unit_test(a_pool_takes_a_descriptor_and_no_thread),
		cmocka_unit_test(a_terabyte_of_max_size_costs_nothing),
		cmocka_unit_test(a_buffer_outlives_the_handle_of_its_pool),
		cmocka_unit_test(joining_twice_gives_the_same_handle),
		cmocka_unit_test(members_can_agree_on_an_address),
		cmocka_unit_test(
			a_limit_on_address_space_stops_only_what_exceeds_it),
		cmocka_unit_test(members_are_listed_with_what_they_hold),
		cmocka_unit_test(bad_options_are_refused_by_name),
		cmocka_unit_test(older_and_newer_structs_work),
		cmocka_unit_test(null_is_an_error_and_not_a_crash),
		cmocka_unit_test(the_back_end_is_chosen_with_a_reason),
		cmocka_unit_test(the_version_is_the_build_s),
	};

	become_tester();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
