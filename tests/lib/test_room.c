// SPDX-License-Identifier: MIT
/* Room, on both back ends: what counts, what is said, and reserved huge pages. */
#include <linux/mempolicy.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "baseline.h"

#define OVERCOMMIT "/proc/sys/vm/overcommit_"

static struct test_cgroup cgroup;
static struct baseline baseline;

typedef void child_fn(struct child *parent, void *backend);

static void begin(uint64_t memory_max, uint64_t huge_pages)
{
	need_vm();
	reserve_huge_pages(huge_pages);
	baseline = take_baseline();
	cgroup_create(&cgroup, memory_max);
}

static int end(void **state)
{
	struct test_cgroup used = cgroup;

	if (!used.dir[0])
		return 0;
	cgroup.dir[0] = '\0';
	write_number(0, OVERCOMMIT "memory");
	write_number(50, OVERCOMMIT "ratio");
	assert_back_at(baseline);
	cgroup_remove(&used);
	return drop_huge_pages(state);
}

static void enter(void *backend)
{
	setenv("PINPOOL_BACKEND", backend, 1);
	cgroup_enter(&cgroup);
	become_tester();
}

static void on_both(child_fn *run)
{
	run_in_child(run, "module");
	assert_back_at(baseline);
	run_in_child(run, "memfd");
}

static uint64_t events(const char *kind)
{
	char path[128];

	snprintf(path, sizeof(path), "%s/memory.events", cgroup.dir);
	return file_field(path, kind);
}

static void exceed_high(struct child *parent UNUSED, void *backend)
{
	enter(backend);
	assert_refused(pinpool_alloc_big(64 * MIB, NULL), ENOMEM,
		       "of 32 MiB; ask for less, or raise memory.high");
	create(OPTS(.size = 16 * MIB));
}

static void memory_high_is_a_limit(void **state UNUSED)
{
	begin(GIB, 0);
	write_number(32 * MIB, "%s/memory.high", cgroup.dir);
	on_both(exceed_high);
	assert_int_equal(events("high"), 0);
}

static void exceed_one_node(const char *limit)
{
	uint64_t size = meminfo("MemTotal") * 5 / 8;

	assert_true(system_now().free_bytes < size);
	assert_refused(pinpool_alloc_big(size, NULL), ENOMEM, limit);
	create(OPTS(.size = 4 * MIB));
}

static void exceed_cpuset(struct child *parent UNUSED, void *backend)
{
	enter(backend);
	exceed_one_node("add nodes to cpuset.mems");
}

static void a_cpuset_is_a_limit(void **state UNUSED)
{
	begin(1024 * GIB, 0);
	write_text("1", "%s/cpuset.mems", cgroup.dir);
	on_both(exceed_cpuset);
}

static void exceed_binding(struct child *parent UNUSED, void *backend)
{
	static const int flags[] = { 0, MPOL_F_STATIC_NODES,
				     MPOL_F_RELATIVE_NODES };
	unsigned long nodes;
	size_t i;

	enter(backend);
	for (i = 0; i < ARRAY_SIZE(flags); i++) {
		/* Relative to two nodes, the fourth is the second. */
		nodes = flags[i] == MPOL_F_RELATIVE_NODES ? 8 : 2;
		assert_return_code(syscall(SYS_set_mempolicy,
					   MPOL_BIND | flags[i], &nodes,
					   8 * sizeof(nodes)),
				   errno);
		exceed_one_node("numactl --membind");
	}
}

static void a_binding_to_nodes_is_a_limit(void **state UNUSED)
{
	begin(1024 * GIB, 0);
	on_both(exceed_binding);
}

static void exceed_commit_limit(struct child *parent UNUSED, void *backend)
{
	enter(backend);
	assert_refused(pinpool_alloc_big(meminfo("CommitLimit"), NULL), ENOMEM,
		       "vm.overcommit_ratio");
}

static void strict_overcommit_is_a_limit(void **state UNUSED)
{
	begin(1024 * GIB, 0);
	write_number(3 + meminfo("Committed_AS") * 100 / meminfo("MemTotal"),
		     OVERCOMMIT "ratio");
	write_number(2, OVERCOMMIT "memory");
	on_both(exceed_commit_limit);
}

static void exceed_hugetlb_cgroup(struct child *parent UNUSED, void *backend)
{
	enter(backend);
	assert_refused(pinpool_create(OPTS(.size = 8 * MIB,
					   .pages = PINPOOL_PAGES_HUGETLB,
					   .page_size = 2 * MIB,
					   .flags = PINPOOL_REQUIRE_PAGES)),
		       ENOMEM, "leaves 4 MiB of 4 MiB; raise hugetlb.*.max");
	assert_int_equal(stats_of(create(OPTS(.size = 8 * MIB))).pages,
			 ordinary_pages());
}

static void the_hugetlb_cgroup_is_a_limit(void **state UNUSED)
{
	begin(GIB, 8);
	write_number(4 * MIB, "%s/hugetlb.2MB.max", cgroup.dir);
	on_both(exceed_hugetlb_cgroup);
}

static void use_reserved_pages(struct child *parent UNUSED, void *backend)
{
	char path[] = "/tmp/pinpool-roomXXXXXX";
	struct pinpool_buf *buf;
	struct pinpool *pool;
	int fd;

	enter(backend);
	assert_refused(pinpool_create(OPTS(.size = 48 * MIB,
					   .pages = PINPOOL_PAGES_THP)),
		       ENOMEM,
		       "64 MiB of reserved huge pages of 2 MiB is free");

	/* Ordinary memory can hold all of this one, so it takes no reserved page. */
	pool = create(OPTS(.size = 2 * MIB, .max_size = 16 * MIB));
	assert_int_equal(stats_of(pool).pages, ordinary_pages());
	pinpool_close(pool);

	pool = create(OPTS(.max_size = 512 * MIB));
	assert_int_equal(stats_of(pool).pages, PINPOOL_PAGES_HUGETLB);
	assert_ok(pinpool_grow(pool, 48 * MIB));
	pinpool_close(pool);

	fd = mkstemp(path);
	assert_return_code(ftruncate(fd, 48 * MIB), errno);
	assert_int_equal(pwrite(fd, "x", 1, 48 * MIB - 1), 1);
	buf = pinpool_load(path, NULL);
	unlink(path);
	assert_worked(buf);
	assert_int_equal(((char *)pinpool_data(buf))[48 * MIB - 1], 'x');
}

static void reserved_pages_serve_when_ordinary_memory_is_short(
	void **state UNUSED)
{
	begin(32 * MIB, 32);
	on_both(use_reserved_pages);
}

/* The callback first runs before the growth, and then while it is under way. */
static int stop_when_begun(uint64_t done, uint64_t total UNUSED, void *stopped)
{
	if (done && !*(bool *)stopped) {
		*(bool *)stopped = true;
		raise(SIGSTOP);
	}
	return 0;
}

static void grow_and_stop(struct child *parent, void *size)
{
	bool stopped = false;
	struct pinpool *pool;
	int err;

	enter("memfd");
	pool = pinpool_create(OPTS(.size = *(uint64_t *)size, .threads = 1,
				   .pages = PINPOOL_PAGES_BASE,
				   .progress = stop_when_begun,
				   .progress_arg = &stopped));
	err = pool ? 0 : errno;
	child_write(parent, &err, sizeof(err));
	child_await(parent);
}

static void start_stopped_growth(struct child *grower, uint64_t size)
{
	int status;

	child_start(grower, grow_and_stop, &size);
	assert_int_equal(waitpid(grower->pid, &status, WUNTRACED), grower->pid);
}

static int resume(struct child *grower)
{
	int err;

	assert_return_code(kill(grower->pid, SIGCONT), errno);
	child_read(grower, &err, sizeof(err));
	child_kill(grower);
	return err;
}

static void on_memfd_room_is_checked_again_during_a_growth(void **state UNUSED)
{
	struct child grower;

	begin(GIB, 0);
	start_stopped_growth(&grower, 512 * MIB);
	write_number(256 * MIB, "%s/memory.high", cgroup.dir);
	assert_int_equal(resume(&grower), ENOMEM);
	assert_int_equal(events("high"), 0);
}

static void take_and_keep(struct child *parent, void *arg UNUSED)
{
	enter("memfd");
	create(OPTS(.size = 128 * MIB));
	child_step(parent);
	child_await(parent);
}

static void on_memfd_a_stopped_growth_loses_its_room_and_kills_nobody(
	void **state UNUSED)
{
	struct child grower, rival;

	begin(600 * MIB, 0);
	start_stopped_growth(&grower, 512 * MIB);
	child_start(&rival, take_and_keep, NULL);
	child_await(&rival);
	assert_int_equal(resume(&grower), ENOMEM);
	child_kill(&rival);
	assert_int_equal(events("max"), 0);
}

static void time_out_behind(struct child *parent UNUSED, void *grower)
{
	size_t size = 128 * MIB;
	struct pinpool_buf *buf;
	char name[32];

	enter("memfd");
	snprintf(name, sizeof(name), "(PID %d, stopped)", *(pid_t *)grower);
	assert_fails(pinpool_alloc_many(create(OPTS(.max_size = size)), &size,
					1, 0, 0, 1, &buf),
		     ETIMEDOUT, name);
}

static void on_memfd_a_timeout_names_the_stopped_grower_of_another_pool(
	void **state UNUSED)
{
	struct child grower;

	begin(600 * MIB, 0);
	start_stopped_growth(&grower, 512 * MIB);
	run_in_child(time_out_behind, &grower.pid);
	child_kill(&grower);
}

static void on_memfd_a_stranger_s_locks_refuse_no_growth(void **state UNUSED)
{
	int fd = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC);
	struct flock lock = { .l_type = F_RDLCK, .l_len = 1 << 26 };
	off_t group;

	need_vm();
	/* These look like promises of 64 TiB on each node, and on both. */
	for (group = 0; group <= 1024; group = group == 1 ? 1024 : group + 1) {
		lock.l_start = group << 48;
		assert_return_code(fcntl(fd, F_OFD_SETLK, &lock), errno);
	}
	pinpool_close(create(
		OPTS(.size = 4 * MIB, .backend = PINPOOL_BACKEND_MEMFD)));
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(memory_high_is_a_limit, end),
		cmocka_unit_test_teardown(a_cpuset_is_a_limit, end),
		cmocka_unit_test_teardown(a_binding_to_nodes_is_a_limit, end),
		cmocka_unit_test_teardown(strict_overcommit_is_a_limit, end),
		cmocka_unit_test_teardown(the_hugetlb_cgroup_is_a_limit, end),
		cmocka_unit_test_teardown(
			reserved_pages_serve_when_ordinary_memory_is_short,
			end),
		cmocka_unit_test_teardown(
			on_memfd_room_is_checked_again_during_a_growth, end),
		cmocka_unit_test_teardown(
			on_memfd_a_stopped_growth_loses_its_room_and_kills_nobody,
			end),
		cmocka_unit_test_teardown(
			on_memfd_a_timeout_names_the_stopped_grower_of_another_pool,
			end),
		cmocka_unit_test(on_memfd_a_stranger_s_locks_refuse_no_growth),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
