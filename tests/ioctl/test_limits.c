// SPDX-License-Identifier: MIT
/* Running out: an error that names the cause, with nobody killed. */
#include <sys/prctl.h>
#include <sys/resource.h>

#include "actors.h"
#include "kinds.h"

static void expect_shortage(struct pool *pool, __u64 target, long error,
			    __u64 cause)
{
	__u64 size = pool_rec(pool->fd).size, bytes = module_info().bytes;

	expect(grow(pool, target), error);
	expect(pool->shortage.cause, cause);
	assert_true(pool->shortage.available < target - size);
	expect(pool_rec(pool->fd).size, size);
	expect(module_info().bytes, bytes);
}

TEST(max_bytes_bounds_all_users_together)
{
	struct pool mine, theirs;

	set_limit("max_bytes", 3 * SMALL_POOL);
	make_small_pool(&mine);
	become(STRANGER_UID);
	make_small_pool(&theirs);
	expect(module_info().free_bytes, SMALL_POOL);
	expect_shortage(&theirs, 2 * SMALL_POOL + 1, -EDQUOT,
			PINPOOL_CAUSE_MAX_BYTES);
	expect(theirs.shortage.available, SMALL_POOL);
	expect(theirs.shortage.limit, 3 * SMALL_POOL);
	ok(grow(&theirs, 2 * SMALL_POOL));
}

TEST(max_user_bytes_bounds_each_user_alone)
{
	struct pool first, second, theirs;

	set_limit("max_user_bytes", 2 * SMALL_POOL);
	make_small_pool(&first);
	make_small_pool(&second);
	expect_shortage(&second, SMALL_POOL + 1, -EDQUOT,
			PINPOOL_CAUSE_MAX_USER_BYTES);
	expect(second.shortage.limit, 2 * SMALL_POOL);

	become(STRANGER_UID);
	make_small_pool(&theirs);
	expect(module_info().user_bytes, SMALL_POOL);
}

TEST(a_limit_lowered_below_its_use_only_stops_growth)
{
	struct pool pool;

	make_small_pool(&pool);
	set_limit("max_bytes", PAGE);
	expect(module_info().free_bytes, 0);
	expect_shortage(&pool, SMALL_MAX, -EDQUOT, PINPOOL_CAUSE_MAX_BYTES);
	expect(pool.shortage.available, 0);
	alloc(pool.fd, SMALL_POOL);
	set_limit("max_bytes", SMALL_MAX);
	ok(grow(&pool, SMALL_MAX));
}

TEST(a_limit_takes_suffixes_and_refuses_nonsense)
{
	static const char *const nonsense[] = {
		"x",
		"-1",
		"1x",
		"1 1",
		"1.5G",
		"\n",
		"99999999999999999999",
		"99999999999T",
	};
	const char *path = "/sys/module/pinpool/parameters/max_bytes";
	size_t i;

	put(path, "3G\n");
	for (i = 0; i < ARRAY_SIZE(nonsense); i++)
		if (!try_put(path, nonsense[i]))
			fail_msg("max_bytes took \"%s\"", nonsense[i]);
	expect(read_number("%s", path), 3 * GIB);
	expect(module_info().max_bytes, 3 * GIB);
}

static __u64 bytes_of(uid_t user)
{
	become(user);
	return module_info().user_bytes;
}

TEST(a_refund_goes_to_the_user_who_was_charged)
{
	struct pool pool;
	int owner;

	make_small_pool(&pool);
	owner = pool.fd;
	become(STRANGER_UID);
	pool.fd = join(&pool, 0);
	ok(grow(&pool, 3 * SMALL_POOL));
	expect(bytes_of(TESTER_UID) + bytes_of(STRANGER_UID), 3 * SMALL_POOL);
	close(owner);

	become(0);
	ok(ioc(pool.fd, shrink, .target = SMALL_POOL));
	expect(bytes_of(TESTER_UID), SMALL_POOL);
	expect(bytes_of(STRANGER_UID), 0);
	drop_pool(&pool);
	eventually(bytes_of(TESTER_UID) == 0);
	expect(bytes_of(STRANGER_UID), 0);
	expect(bytes_of(0), 0);
}

TEST(max_pools_bounds_each_user_alone)
{
	struct pool pool, theirs;
	int fd = open_device();

	set_limit("max_pools", 1);
	make_small_pool(&pool);
	expect(create_base(fd, .max_size = MIB), -ENOBUFS);
	become(STRANGER_UID);
	make_small_pool(&theirs);
	become(TESTER_UID);
	drop_pool(&pool);
	ok(create_base(fd, .max_size = MIB));
}

TEST(max_user_kernel_bytes_bounds_every_kind_of_object)
{
	int other, fd = open_device();
	struct pool pool;
	__u64 buffer;

	make_small_pool(&pool);
	other = join(&pool, 0);
	buffer = alloc(pool.fd, 1).buffer;
	set_limit("max_user_kernel_bytes", module_info().user_kernel_bytes);

	expect(create_base(fd, .max_size = MIB), -ENOBUFS);
	expect(try_join(fd, pool.id, pool.self.secret_rw, 0), -ENOBUFS);
	expect(ioc(pool.fd, alloc, .length = 1), -ENOBUFS);
	expect(hold(other, buffer), -ENOBUFS);
	expect(ioc(pool.fd, send, .buffer = buffer), -ENOBUFS);
	expect(set_label(pool.fd, "a", buffer, 0), -ENOBUFS);
	expect(ioc(pool.fd, lock, .lock = 0), -ENOBUFS);
	expect(plain(pool.fd, PINPOOL_IOC_SUBSCRIBE, 0), -ENOBUFS);

	close(other);
	ok(set_label(pool.fd, "a", buffer, 0));
}

TEST(kernel_memory_is_charged_to_the_user_who_made_the_object)
{
	__u64 mine, theirs, buffer;
	struct pool pool;
	int guest;

	make_small_pool(&pool);
	buffer = alloc(pool.fd, 1).buffer;
	mine = module_info().user_kernel_bytes;
	set_limit("max_user_kernel_bytes", 4 * mine);

	become(STRANGER_UID);
	guest = join(&pool, PINPOOL_JOIN_READ_ONLY);
	ok(hold(guest, buffer));
	while (!ioc(guest, send, .buffer = buffer))
		continue;
	theirs = module_info().user_kernel_bytes;
	assert_in_range(theirs, 4 * mine - KIB, 4 * mine);

	become(TESTER_UID);
	expect(module_info().top_kernel_bytes, mine);
	expect(module_info().top_kernel_uid, TESTER_UID);
	send_new(pool.fd, 0);
	become(0);
	expect(module_info().user_kernel_bytes, 0);
	expect(module_info().top_kernel_bytes, theirs);
	expect(module_info().top_kernel_uid, STRANGER_UID);
}

TEST(max_members_bounds_joining_and_rejoining)
{
	int other, fd = open_device();
	struct pool pool;

	set_limit("max_members", 2);
	make_small_pool(&pool);
	other = join(&pool, 0);
	expect(try_join(fd, pool.id, pool.self.secret_rw, 0), -ENOBUFS);
	expect(plain(pool.fd, PINPOOL_IOC_REJOIN, 0), -ENOBUFS);
	close(other);
	ok(try_join(fd, pool.id, pool.self.secret_rw, 0));
}

TEST(a_full_descriptor_table_leaves_no_member_behind)
{
	const struct rlimit none = { 0, 0 };
	struct pool pool;

	make_small_pool(&pool);
	ok(sys(setrlimit(RLIMIT_NOFILE, &none)));
	expect(plain(pool.fd, PINPOOL_IOC_REJOIN, 0), -EMFILE);
	expect(plain(pool.fd, PINPOOL_IOC_OPEN, 0), -EMFILE);
	expect(pool_rec(pool.fd).members, 1);
}

TEST(max_buffers_counts_empty_ones_too)
{
	struct pool pool;
	__u64 buffer;

	set_limit("max_buffers", 2);
	make_small_pool(&pool);
	alloc(pool.fd, 0);
	buffer = alloc(pool.fd, 1).buffer;
	expect(ioc(pool.fd, alloc, .length = 0), -ENOBUFS);
	ok(release(pool.fd, buffer));
	alloc(pool.fd, 1);
}

TEST(max_tickets_refuses_a_move_without_losing_the_reference)
{
	struct pinpool_ioc_send ticket;
	struct pool pool;
	__u64 buffer;

	set_limit("max_tickets", 1);
	make_small_pool(&pool);
	ticket = send_new(pool.fd, 0);
	buffer = alloc(pool.fd, 1).buffer;
	expect(ioc(pool.fd, send, .buffer = buffer, .flags = PINPOOL_SEND_MOVE),
	       -ENOBUFS);
	ok(claim(pool.fd, &ticket));
	send_buffer(pool.fd, buffer, 0, PINPOOL_SEND_MOVE);
}

TEST(max_labels_still_lets_a_label_be_replaced)
{
	struct pool pool;
	__u64 buffer;

	set_limit("max_labels", 1);
	make_small_pool(&pool);
	ok(set_label(pool.fd, "a", alloc(pool.fd, 1).buffer, 0));
	buffer = alloc(pool.fd, 1).buffer;
	expect(set_label(pool.fd, "b", buffer, 0), -ENOBUFS);
	ok(set_label(pool.fd, "a", buffer, 0));
}

TEST(max_segments_bounds_the_number_of_growths)
{
	struct pool pool;

	set_limit("max_segments", 1);
	make_small_pool(&pool);
	expect(grow(&pool, SMALL_MAX), -ENOBUFS);
	expect(module_info().bytes, SMALL_POOL);
	ok(ioc(pool.fd, shrink, .target = 0));
	ok(grow(&pool, SMALL_MAX));
}

TEST(too_few_reserved_huge_pages_are_named_and_given_back)
{
	struct pool pool;

	make_pool(&pool, .backing = PINPOOL_BACKING_HUGETLB, .page_shift = 21,
		  .max_size = 3 * HUGE_PAGE);
	expect_shortage(&pool, 1, -ENOMEM, PINPOOL_CAUSE_HUGE_PAGES);
	reserve_2m_pages(0, 2);
	expect_shortage(&pool, 3 * HUGE_PAGE, -ENOMEM,
			PINPOOL_CAUSE_HUGE_PAGES);
	expect(huge_page_count(HUGE_2M, "free"), 2);
	ok(grow(&pool, 2 * HUGE_PAGE));
}

TEST(the_hugetlb_cgroup_is_an_error_and_no_signal)
{
	struct pool pool;

	enter_test_cgroup();
	put(TEST_CGROUP "/hugetlb.2MB.max", "%llu", KIND_POOL + HUGE_PAGE);
	make_pool_of(&pool, PINPOOL_BACKING_HUGETLB);
	expect_shortage(&pool, 2 * KIND_POOL, -ENOMEM,
			PINPOOL_CAUSE_HUGE_PAGES);
	expect(read_number(TEST_CGROUP "/hugetlb.2MB.current"), KIND_POOL);
}

TEST(transparent_huge_pages_can_be_required_or_only_preferred)
{
	struct pool required, preferred;

	need_thp();
	make_pool(&required, .max_size = HUGE_PAGE,
		  .flags = PINPOOL_CREATE_REQUIRE_PAGES);
	make_pool(&preferred, .max_size = HUGE_PAGE);
	ok(sys(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)));

	expect_shortage(&required, HUGE_PAGE, -ENOMEM,
			PINPOOL_CAUSE_HUGE_PAGES);
	ok(grow(&preferred, HUGE_PAGE));
	expect(pool_rec(preferred.fd).huge_bytes, 0);
	expect(bytes_at(preferred.fd, PINPOOL_LIST_PAGE_SIZES,
			__builtin_ctz(PAGE)),
	       HUGE_PAGE);
}

static void expect_no_oom_kill(void)
{
	expect(file_field(TEST_CGROUP "/memory.events", "oom_kill"), 0);
}

TEST(a_memory_cgroup_is_charged_and_named_when_full)
{
	struct pool pool;

	enter_test_cgroup();
	put(TEST_CGROUP "/memory.max", "32M");
	make_pool(&pool, .max_size = 64 * MIB);
	expect_shortage(&pool, 64 * MIB, -ENOMEM, PINPOOL_CAUSE_CGROUP);
	expect(pool.shortage.limit, 32 * MIB);
	ok(grow(&pool, 16 * MIB));
	assert_true(read_number(TEST_CGROUP "/memory.current") >= 16 * MIB);
	expect_shortage(&pool, 32 * MIB, -ENOMEM, PINPOOL_CAUSE_CGROUP);
	expect_no_oom_kill();
}

TEST(growing_in_small_steps_to_a_cgroups_limit_kills_nobody)
{
	struct pool pool;
	__u64 size = 0;

	enter_test_cgroup();
	put(TEST_CGROUP "/memory.max", "16M");
	make_pool(&pool, .backing = PINPOOL_BACKING_BASE, .max_size = 32 * MIB);
	do
		size += 256 * KIB;
	while (!grow(&pool, size));
	expect(pool.shortage.cause, PINPOOL_CAUSE_CGROUP);
	assert_in_range(size, 4 * MIB, 16 * MIB);
	expect_no_oom_kill();
}

TEST(a_cgroup_that_other_memory_has_filled_kills_nobody)
{
	struct pool pool;

	enter_test_cgroup();
	/* Each of the two CPUs charges up to 64 pages in advance. */
	put(TEST_CGROUP "/memory.max", "%llu", 24 * MIB + 128 * PAGE);
	ok(sys((long)mmap(NULL, 16 * MIB, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0)));
	make_pool(&pool, .max_size = 16 * MIB);
	expect_shortage(&pool, 16 * MIB, -ENOMEM, PINPOOL_CAUSE_CGROUP);
	ok(grow(&pool, HUGE_PAGE));
	expect_no_oom_kill();
}

TEST(metadata_is_charged_to_the_callers_cgroup)
{
	/* A cgroup is charged in batches of 64 pages, so exceed one of those. */
	const __u64 buffers = 10000 * (PAGE / (4 * KIB));
	struct pool pool;
	__u64 before;

	make_small_pool(&pool);
	enter_test_cgroup();
	before = read_number(TEST_CGROUP "/memory.current");
	for (__u64 i = 0; i < buffers; i++)
		alloc(pool.fd, 0);
	assert_true(read_number(TEST_CGROUP "/memory.current") >
		    before + buffers * 48);
}

TEST(more_than_the_machine_has_is_refused)
{
	__u64 size = meminfo("MemTotal");
	struct pool pool;

	set_limit("max_bytes", 2 * size);
	set_limit("max_user_bytes", 2 * size);
	make_pool(&pool, .max_size = size);
	expect_shortage(&pool, size, -ENOMEM, PINPOOL_CAUSE_MEMORY);
}

TEST(one_racer_gets_the_last_of_a_module_limit)
{
	set_limit("max_bytes", 24 * MIB);
	race_for(16 * MIB, PINPOOL_BACKING_THP, -EDQUOT);
}

TEST(one_racer_gets_the_last_huge_pages)
{
	reserve_2m_pages(0, 16);
	race_for(32 * MIB, PINPOOL_BACKING_HUGETLB, -ENOMEM);
}

TEST(one_racer_gets_the_last_of_a_cgroup)
{
	enter_test_cgroup();
	put(TEST_CGROUP "/memory.max", "64M");
	race_for(40 * MIB, PINPOOL_BACKING_THP, -ENOMEM);
	expect_no_oom_kill();
}

TEST(a_request_waits_for_a_pool_that_is_being_freed)
{
	struct pool pool;

	set_limit("max_bytes", 32 * MIB);
	for (int round = 0; round < 3; round++) {
		make_pool(&pool, .max_size = 32 * MIB);
		ok(grow(&pool, 32 * MIB));
		drop_pool(&pool);
	}
}

/* Many times more than the module drops in one hold of a pool's lock. */
#define MANY 20000

static void expect_room_for_another_pool(void)
{
	struct pool pool;

	make_small_pool(&pool);
	drop_pool(&pool);
}

TEST(closing_a_pool_of_many_buffers_makes_room_for_the_next_at_once)
{
	struct pool pool;
	int i;

	set_limit("max_user_bytes", SMALL_POOL);
	make_small_pool(&pool);
	for (i = 0; i < MANY; i++)
		alloc(pool.fd, 0);
	drop_pool(&pool);
	expect_room_for_another_pool();
}

TEST(removing_a_pool_of_many_tickets_makes_room_for_the_next_at_once)
{
	int i, fd = open_device();
	struct pool pool;
	__u64 buffer;

	set_limit("max_user_bytes", SMALL_POOL);
	make_pool(&pool, .backing = PINPOOL_BACKING_BASE, .max_size = MIB,
		  .grace_ms = PINPOOL_GRACE_MAX_MS);
	ok(grow(&pool, SMALL_POOL));
	buffer = alloc(pool.fd, 1).buffer;
	for (i = 0; i < MANY; i++)
		send_buffer(pool.fd, buffer, 0, 0);
	drop_pool(&pool);
	ok(ioc(fd, remove, .pool = pool.id));
	expect_room_for_another_pool();
}
