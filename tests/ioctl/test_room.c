// SPDX-License-Identifier: MIT
/* Room: a growth that cannot be met is refused before it takes any memory. */
#include <linux/mempolicy.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "actors.h"
#include "kinds.h"

#define CGROUP_OPTIONS "memory_hugetlb_accounting"

static __u64 node_size(int node)
{
	char path[64], text[4096];

	snprintf(path, sizeof(path), "/sys/devices/system/node/node%d/meminfo",
		 node);
	get_text(path, text, sizeof(text));
	return strtoull(strchr(text, ':') + 1, NULL, 10) * KIB;
}

static __u64 pins_taken(void)
{
	try_put("/proc/sys/vm/stat_refresh", "1");
	return file_field("/proc/vmstat", "nr_foll_pin_acquired");
}

/* Returns the reply of a growth that failed without pinning a page. */
static struct pinpool_ioc_grow refused(struct pool *pool, __u64 target,
				       __u64 cause, __u64 exact_cause)
{
	struct pinpool_ioc_grow arg = ARG(grow, .target = target,
					  .addr = (uintptr_t)pool->base);
	__u64 pins = pins_taken();

	expect(call(pool->fd, PINPOOL_IOC_GROW, &arg), -ENOMEM);
	expect(pins_taken(), pins);
	expect(arg.shortage.cause, cause);
	expect(arg.exact_cause, exact_cause);
	assert_true(arg.shortage.available < target);
	return arg;
}

static void expect_node_refuses(struct pool *pool, int node, __u64 exact_cause)
{
	struct pinpool_ioc_grow reply =
		refused(pool, node_size(node), PINPOOL_CAUSE_NODE, exact_cause);

	expect(reply.shortage.limit, node_size(node));
	ok(grow(pool, KIND_POOL));
}

TEST(a_cpuset_leaves_only_its_own_nodes)
{
	struct pool pool;

	enter_test_cgroup();
	put(TEST_CGROUP "/cpuset.mems", "1");
	make_pool(&pool, .max_size = meminfo("MemTotal"));
	assert_true(module_info().free_bytes < node_size(1));
	expect_node_refuses(&pool, 1, PINPOOL_CAUSE_CPUSET);
}

static void bind_thread(int mode, unsigned long nodes)
{
	ok(sys(syscall(SYS_set_mempolicy, mode, &nodes, 8 * sizeof(nodes))));
}

TEST(a_thread_that_is_bound_to_a_node_has_only_that_node)
{
	struct pool pool;

	make_pool(&pool, .max_size = meminfo("MemTotal"));
	bind_thread(MPOL_PREFERRED, 1UL << 0);
	assert_true(module_info().free_bytes > node_size(0));
	bind_thread(MPOL_BIND, 1UL << 0);
	assert_true(module_info().free_bytes < node_size(0));
	expect_node_refuses(&pool, 0, PINPOOL_CAUSE_POLICY);
}

TEST(the_policy_that_any_member_gave_the_file_overrides_the_threads)
{
	struct pool pool, other;

	make_pool(&pool, .max_size = meminfo("MemTotal"));
	other = pool;
	other.base = map_file(pool.file, pool.mapped, HUGE_PAGE, PROT_READ);
	set_policy(&other, MPOL_BIND, 1UL << 1);
	bind_thread(MPOL_BIND, 1UL << 0);
	expect_node_refuses(&pool, 1, PINPOOL_CAUSE_POLICY);
}

TEST(a_required_node_is_the_only_one_that_counts)
{
	struct pool pool;

	make_pool(&pool, .max_size = meminfo("MemTotal"),
		  .numa = PINPOOL_NUMA_REQUIRE, .node = 1);
	set_policy(&pool, MPOL_BIND, 1UL << 1);
	expect_node_refuses(&pool, 1, PINPOOL_CAUSE_NODE);
}

TEST(reserved_pages_on_other_nodes_do_not_count)
{
	struct pool pool;

	reserve_2m_pages(0, 1);
	reserve_2m_pages(1, 2);
	make_pool(&pool, .backing = PINPOOL_BACKING_HUGETLB, .page_shift = 21,
		  .max_size = 4 * HUGE_PAGE);
	refused(&pool, 4 * HUGE_PAGE, PINPOOL_CAUSE_HUGE_PAGES,
		PINPOOL_CAUSE_HUGE_PAGES);
	set_policy(&pool, MPOL_BIND, 1UL << 0);
	refused(&pool, 2 * HUGE_PAGE, PINPOOL_CAUSE_NODE, PINPOOL_CAUSE_POLICY);
	ok(grow(&pool, HUGE_PAGE));
}

TEST(reserved_pages_count_where_the_cgroup_is_charged_for_them)
{
	struct pool pool;
	long result;

	reserve_2m_pages(0, 16);
	enter_test_cgroup();
	put(TEST_CGROUP "/memory.max", "24M");
	make_pool(&pool, .backing = PINPOOL_BACKING_HUGETLB, .page_shift = 21,
		  .max_size = 32 * MIB);
	ok(grow(&pool, 32 * MIB));
	ok(ioc(pool.fd, shrink, .target = 0));

	become(0);
	if (mount(NULL, "/sys/fs/cgroup", NULL, MS_REMOUNT, CGROUP_OPTIONS))
		skip_test("this kernel lacks " CGROUP_OPTIONS);
	result = grow(&pool, 32 * MIB);
	ok(sys(mount(NULL, "/sys/fs/cgroup", NULL, MS_REMOUNT, "")));
	expect(result, -ENOMEM);
	expect(pool.shortage.cause, PINPOOL_CAUSE_CGROUP);
}

static void enter_child_cgroup(void)
{
	become(0);
	ok(sys(mkdir(TEST_CGROUP, 0755)));
	put(TEST_CGROUP "/cgroup.subtree_control", "+memory");
	ok(sys(mkdir(CHILD_CGROUP, 0755)));
	put(CHILD_CGROUP "/cgroup.procs", "0");
	become(TESTER_UID);
}

TEST(memory_high_of_an_enclosing_cgroup_is_never_passed)
{
	struct pool pool;

	enter_child_cgroup();
	put(TEST_CGROUP "/memory.high", "32M");
	put(CHILD_CGROUP "/memory.max", "128M");
	make_pool(&pool, .max_size = 64 * MIB);
	expect(refused(&pool, 64 * MIB, PINPOOL_CAUSE_CGROUP,
		       PINPOOL_CAUSE_CGROUP_HIGH)
		       .shortage.limit,
	       32 * MIB);
	ok(grow(&pool, 16 * MIB));
	expect(file_field(TEST_CGROUP "/memory.events", "high"), 0);
}

TEST(page_cache_in_a_cgroup_below_counts_as_room)
{
	const char *device = getenv("PINPOOL_VM_SWAP");
	static char block[MIB];
	struct pool pool;
	int fd, i;

	enter_child_cgroup();
	put(TEST_CGROUP "/memory.max", "48M");
	become(0);
	fd = ok(sys(open(device, O_RDONLY)));
	for (i = 0; i < 32; i++)
		expect(read(fd, block, sizeof(block)), sizeof(block));
	assert_true(read_number(TEST_CGROUP "/memory.current") >= 32 * MIB);

	make_pool(&pool, .max_size = 32 * MIB);
	ok(grow(&pool, 32 * MIB));
	expect(file_field(TEST_CGROUP "/memory.events", "oom_kill"), 0);
}

/* A growth that waits at its first page until @faults is closed. */
struct stalled {
	struct pool pool;
	struct pinpool_ioc_grow arg;
	struct pending call;
	int faults;
};

static void stall_at(struct stalled *s, __u64 size)
{
	struct uffdio_register range = { .mode = UFFDIO_REGISTER_MODE_MISSING };
	struct uffdio_api api = { .api = UFFD_API };
	struct pollfd ready = { .events = POLLIN };

	make_pool(&s->pool, .max_size = size);
	become(0);
	s->faults = ok(sys(syscall(SYS_userfaultfd, O_NONBLOCK)));
	become(TESTER_UID);
	range.range.start = (uintptr_t)s->pool.base;
	range.range.len = HUGE_PAGE;
	ok(call(s->faults, UFFDIO_API, &api));
	ok(call(s->faults, UFFDIO_REGISTER, &range));

	s->arg = ARG(grow, .target = size, .addr = (uintptr_t)s->pool.base);
	start_call(&s->call, s->pool.fd, PINPOOL_IOC_GROW, &s->arg);
	ready.fd = s->faults;
	eventually(poll(&ready, 1, 0) || s->call.result);
	if (s->call.result)
		skip_test(
			"before Linux 6.2 a long-term pin never waits for userfaultfd");
}

static void stall(struct stalled *s)
{
	stall_at(s, 48 * MIB);
}

TEST(room_is_checked_again_at_each_chunk)
{
	struct stalled s;

	enter_test_cgroup();
	stall(&s);
	put(TEST_CGROUP "/memory.high", "32M");
	close(s.faults);
	expect(finish_call(&s.call), -ENOMEM);
	expect(s.arg.exact_cause, PINPOOL_CAUSE_CGROUP_HIGH);
	expect(file_field(TEST_CGROUP "/memory.events", "high"), 0);
}

TEST(what_a_growth_is_going_to_take_is_not_offered_to_others)
{
	struct stalled s;

	enter_test_cgroup();
	put(TEST_CGROUP "/memory.max", "64M");
	stall(&s);
	assert_in_range(module_info().free_bytes, 4 * MIB - 16 * PAGE,
			12 * MIB);
	close(s.faults);
	ok(finish_call(&s.call));
}

/* The margin is 1/128 of what is free, and so 4 MiB for this growth. */
TEST(the_margin_of_a_growth_is_not_offered_to_others_either)
{
	struct stalled s;
	__u64 before;

	enter_test_cgroup();
	put(TEST_CGROUP "/memory.max", "600M");
	before = module_info().free_bytes;
	stall_at(&s, 512 * MIB);
	assert_in_range(before - module_info().free_bytes, 511 * MIB,
			520 * MIB);
	put(TEST_CGROUP "/memory.high", "32M");
	close(s.faults);
	expect(finish_call(&s.call), -ENOMEM);
}

TEST(what_can_never_fit_is_not_tried_again_after_another_growth)
{
	struct stalled s;
	struct pool pool;

	stall(&s);
	enter_test_cgroup();
	put(TEST_CGROUP "/memory.max", "32M");
	make_pool(&pool, .max_size = 32 * MIB);
	expect(refused(&pool, 32 * MIB, PINPOOL_CAUSE_CGROUP,
		       PINPOOL_CAUSE_CGROUP)
		       .restarts,
	       0);
	put(TEST_CGROUP "/memory.max", "max");
	close(s.faults);
	ok(finish_call(&s.call));
}

TEST(with_nowait_a_refusal_says_whether_a_rival_is_its_cause)
{
	struct pinpool_ioc_grow arg;
	struct stalled s;
	struct pool pool;

	enter_test_cgroup();
	put(TEST_CGROUP "/memory.max", "64M");
	stall(&s);
	make_pool(&pool, .max_size = 32 * MIB);
	arg = ARG(grow, .flags = PINPOOL_GROW_NOWAIT, .target = 32 * MIB,
		  .addr = (uintptr_t)pool.base);
	expect(call(pool.fd, PINPOOL_IOC_GROW, &arg), -ENOMEM);
	expect(arg.contested, 1);
	expect(arg.restarts, 0);

	close(s.faults);
	ok(finish_call(&s.call));
	expect(call(pool.fd, PINPOOL_IOC_GROW, &arg), -ENOMEM);
	expect(arg.contested, 0);
}

TEST(a_refusal_does_not_wait_for_a_growth_in_another_cgroup)
{
	struct child job;
	struct stalled s;
	struct pool pool;

	stall(&s);
	if (in_child(&job)) {
		enter_test_cgroup();
		put(TEST_CGROUP "/memory.max", "32M");
		make_pool(&pool, .max_size = 32 * MIB);
		ok(grow(&pool, 16 * MIB));
		tell_and_stay(&job,
			      refused(&pool, 32 * MIB, PINPOOL_CAUSE_CGROUP,
				      PINPOOL_CAUSE_CGROUP)
				      .restarts);
	}
	expect(hear(&job), 0);
	child_kill(&job);
	close(s.faults);
	ok(finish_call(&s.call));
}

TEST(an_argument_of_the_first_release_gets_a_cause_that_it_knows)
{
	struct pinpool_ioc_grow arg;
	struct pool pool;

	enter_test_cgroup();
	put(TEST_CGROUP "/memory.high", "32M");
	make_pool(&pool, .max_size = 64 * MIB);
	arg = ARG(grow, .target = 64 * MIB, .addr = (uintptr_t)pool.base,
		  .exact_cause = 77);
	arg.size = offsetof(struct pinpool_ioc_grow, exact_cause);
	expect(call(pool.fd, PINPOOL_IOC_GROW, &arg), -ENOMEM);
	expect(arg.shortage.cause, PINPOOL_CAUSE_CGROUP);
	expect(arg.exact_cause, 77);
}
