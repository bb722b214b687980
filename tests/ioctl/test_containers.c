// SPDX-License-Identifier: MIT
/* What containers can see and remove of each other's, and what each may pin. */
#include <linux/capability.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "actors.h"
#include "machine.h"

#define USUAL (CLONE_NEWPID | CLONE_NEWCGROUP)
#define POOLS_MAX 4
#define UNIT SMALL_POOL

/* Mapped into the test and all its containers. */
static struct shared {
	struct pool pools[POOLS_MAX];
	struct pinpool_shortage shortage;
	__u64 exact_cause;
} * shared;

/* Most steps act on shared->pools[@n]. */
typedef long step_fn(long n);

static void drop_capabilities(void)
{
	struct __user_cap_header_struct header = {
		.version = _LINUX_CAPABILITY_VERSION_3,
	};
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3];

	ok(sys(syscall(SYS_capget, &header, caps)));
	caps[0].effective = 0;
	caps[1].effective = 0;
	ok(sys(syscall(SYS_capset, &header, caps)));
}

/* Returns only in a child that is inside the new @namespaces. */
static void enter(int namespaces)
{
	int status;
	pid_t pid;

	ok(sys(unshare(namespaces)));
	pid = ok(sys(fork()));
	if (!pid)
		return;
	ok(sys(waitpid(pid, &status, 0)));
	_exit(!!status);
}

/*
 * Starts a container in @cgroup, or with NULL in the test's own. Its first
 * process runs the steps that the test sends it. With
 * CLONE_NEWUSER, @uid starts it. Otherwise root does, and it runs as @uid.
 */
static void start(struct child *box, int namespaces, uid_t uid,
		  const char *cgroup)
{
	step_fn *step;

	if (!shared)
		shared = (void *)ok(sys((
			long)mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_ANONYMOUS, -1, 0)));
	if (!in_child(box))
		return;
	if (cgroup)
		put(cgroup, "0");
	become(namespaces & CLONE_NEWUSER ? uid : 0);
	enter(namespaces);
	if (!(namespaces & CLONE_NEWUSER))
		become(uid);
	drop_capabilities();
	/* It ends when it is told to, or when the test has ended. */
	while (read(box->fd, &step, sizeof(step)) == sizeof(step) && step)
		tell(box, step(hear(box)));
	_exit(0);
}

static long in(struct child *box, step_fn *step, long n)
{
	tell(box, (uintptr_t)step);
	tell(box, n);
	return hear(box);
}

static void stop(struct child *box)
{
	tell(box, 0);
	child_finish(box);
}

#define OUTER TEST_CGROUP "/cgroup.procs"
#define INNER CHILD_CGROUP "/cgroup.procs"

static void make_cgroups(void)
{
	enter_test_cgroup();
	leave_test_cgroup();
	become(0);
	ok(sys(mkdir(CHILD_CGROUP, 0755)));
}

static long make(long n)
{
	make_pool(&shared->pools[n], .backing = PINPOOL_BACKING_BASE,
		  .max_size = 16 * UNIT, .grace_ms = 1);
	return 0;
}

/* The members that this process got by joining. */
static struct pool joined[POOLS_MAX];

static struct pool *own(long n)
{
	return joined[n].fd ? &joined[n] : &shared->pools[n];
}

static long join_to_write(long n)
{
	struct pool *pool = &joined[n];

	pool->fd = join(&shared->pools[n], 0);
	pool->file = ok(plain(pool->fd, PINPOOL_IOC_OPEN, PINPOOL_OPEN_WRITE));
	pool->mapped = 16 * UNIT;
	pool->base = map_file(pool->file, pool->mapped, PAGE,
			      PROT_READ | PROT_WRITE);
	return 0;
}

static long join_to_read(long n)
{
	joined[n].fd = join(&shared->pools[n], PINPOOL_JOIN_READ_ONLY);
	return 0;
}

static long leave(long n)
{
	return sys(close(own(n)->fd));
}

static long add_unit(long n)
{
	struct pinpool_ioc_grow arg =
		ARG(grow, .target = pool_rec(own(n)->fd).size + UNIT,
		    .addr = (uintptr_t)own(n)->base);
	long result = call(own(n)->fd, PINPOOL_IOC_GROW, &arg);

	shared->shortage = arg.shortage;
	shared->exact_cause = arg.exact_cause;
	return result;
}

static long make_unit(long n)
{
	return make(n) ?: add_unit(n);
}

static long persist(long n)
{
	struct pinpool_ioc_persist arg = ARG(persist);
	long result = call(own(n)->fd, PINPOOL_IOC_PERSIST, &arg);

	shared->shortage = arg.shortage;
	shared->exact_cause = arg.exact_cause;
	return result;
}

static long keep_unit(long n)
{
	return make_unit(n) ?: persist(n);
}

static long try_create(long n)
{
	(void)n;
	return create_base(open_device(), .max_size = PAGE);
}

static long count(long kind)
{
	__u64 ids[8];

	return list_records(open_device(),
			    &ARG(list, .kind = kind, .records = (uintptr_t)ids,
				 .stride = sizeof(*ids)),
			    ARRAY_SIZE(ids));
}

static long count_members(long n)
{
	__u64 ids[8];

	return list(open_device(), MEMBERS, ids, .pool = shared->pools[n].id);
}

static long remove_by_id(long n)
{
	return ioc(open_device(), remove, .pool = shared->pools[n].id);
}

static long remove_as_member(long n)
{
	return ioc(own(n)->fd, remove, .pool = shared->pools[n].id);
}

static long free_bytes(long n)
{
	(void)n;
	return module_info().free_bytes;
}

/* From now on, the steps run in a container inside this one. */
static long nest(long n)
{
	(void)n;
	enter(CLONE_NEWUSER | USUAL);
	return 0;
}

/* The same for a sandbox, which keeps the cgroup namespace. */
static long nest_sandbox(long n)
{
	(void)n;
	enter(CLONE_NEWUSER | CLONE_NEWPID);
	return 0;
}

static void expect_shortage(long result, __u64 cause, __u64 exact_cause,
			    __u64 limit)
{
	expect(result, -EDQUOT);
	expect(shared->shortage.cause, cause);
	expect(shared->exact_cause, exact_cause);
	expect(shared->shortage.limit, limit);
	expect(shared->shortage.available, 0);
}

#define expect_pinned_shortage(result, exact, limit)          \
	expect_shortage(result, PINPOOL_CAUSE_MAX_USER_BYTES, \
			PINPOOL_CAUSE_##exact, limit)
#define expect_persistent_shortage(result, exact, limit)            \
	expect_shortage(result, PINPOOL_CAUSE_MAX_PERSISTENT_BYTES, \
			PINPOOL_CAUSE_PERSISTENT_##exact, limit)

static void expect_isolation(int namespaces, uid_t uid)
{
	struct child first, second;
	long n;

	start(&first, namespaces, uid, NULL);
	start(&second, namespaces, uid, NULL);
	become(uid);
	ok(keep_unit(0));
	ok(in(&first, keep_unit, 1));
	ok(in(&second, keep_unit, 2));

	expect(in(&second, count, PINPOOL_LIST_POOLS), 1);
	expect(in(&second, count, PINPOOL_LIST_ACCOUNTS), 1);
	for (n = 0; n < 2; n++) {
		expect(in(&second, count_members, n), -EPERM);
		expect(in(&second, remove_by_id, n), -EPERM);
	}
	expect(in(&second, count_members, 2), 1);
	ok(in(&second, remove_by_id, 2));

	expect(count(PINPOOL_LIST_POOLS), 3);
	ok(remove_by_id(0));
	ok(remove_by_id(1));
	expect(module_info().persistent_bytes, 0);
}

TEST(root_in_a_container_neither_sees_nor_removes_the_pools_of_others)
{
	expect_isolation(USUAL, 0);
}

TEST(a_container_with_the_hosts_cgroup_namespace_is_kept_apart)
{
	expect_isolation(CLONE_NEWPID, 0);
}

TEST(a_container_with_the_hosts_pid_namespace_is_kept_apart)
{
	expect_isolation(CLONE_NEWCGROUP, 0);
}

TEST(one_users_rootless_containers_are_kept_apart_but_not_from_that_user)
{
	expect_isolation(CLONE_NEWUSER | USUAL, TESTER_UID);
}

TEST(a_process_with_only_its_own_mounts_is_no_container)
{
	struct child service;

	start(&service, CLONE_NEWNS | CLONE_NEWIPC, TESTER_UID, NULL);
	ok(keep_unit(0));
	set_limit("max_container_bytes", 0);
	ok(in(&service, make_unit, 1));
	ok(in(&service, remove_by_id, 0));
}

TEST(the_secret_gives_the_owner_its_rights_in_any_container)
{
	struct child maker, reader, writer, stranger;

	start(&maker, USUAL, 0, NULL);
	start(&reader, USUAL, 0, NULL);
	start(&writer, USUAL, 0, NULL);
	start(&stranger, USUAL, STRANGER_UID, NULL);
	ok(in(&maker, make_unit, 0));

	ok(in(&reader, join_to_read, 0));
	expect(in(&reader, count_members, 0), 2);
	expect(in(&reader, remove_as_member, 0), -EROFS);
	expect(in(&reader, remove_by_id, 0), -EPERM);
	ok(in(&reader, leave, 0));
	expect(in(&reader, count_members, 0), -EPERM);

	ok(in(&stranger, join_to_write, 0));
	expect(in(&stranger, persist, 0), -EPERM);
	expect(in(&stranger, remove_as_member, 0), -EPERM);

	ok(in(&writer, join_to_write, 0));
	ok(in(&writer, persist, 0));
	expect(in(&writer, remove_by_id, 0), -EPERM);
	ok(in(&writer, remove_as_member, 0));
	expect(module_info().persistent_bytes, 0);
}

TEST(a_restarted_container_takes_its_pool_over_by_joining_it)
{
	struct child old, reader, restarted, other;

	make_cgroups();
	start(&old, USUAL, 0, OUTER);
	ok(in(&old, keep_unit, 0));
	stop(&old);
	start(&reader, USUAL, 0, NULL);
	start(&restarted, USUAL, 0, OUTER);
	start(&other, USUAL, 0, NULL);
	expect(in(&restarted, count, PINPOOL_LIST_POOLS), 0);
	expect(in(&restarted, remove_by_id, 0), -EPERM);

	ok(in(&reader, join_to_read, 0));
	ok(in(&restarted, join_to_write, 0));
	ok(in(&restarted, leave, 0));
	ok(in(&other, join_to_write, 0));
	expect(in(&reader, remove_by_id, 0), -EPERM);
	expect(in(&other, remove_by_id, 0), -EPERM);
	expect(in(&restarted, count, PINPOOL_LIST_POOLS), 1);
	ok(in(&restarted, remove_by_id, 0));
}

/* Each of the two may have one unit, and so may their uid. */
static void expect_shares_of_their_own(int namespaces, uid_t uid)
{
	struct child first, second;

	set_limit("max_user_bytes", UNIT);
	set_limit("max_pools", 1);
	start(&first, namespaces, uid, NULL);
	start(&second, namespaces, uid, NULL);
	become(uid);
	ok(in(&first, make_unit, 0));
	expect_pinned_shortage(in(&first, add_unit, 0), MAX_USER_BYTES, UNIT);
	expect(in(&first, try_create, 0), -ENOBUFS);
	ok(in(&second, make_unit, 1));
	ok(make_unit(2));
}

TEST(containers_that_run_as_root_do_not_share_roots_limits)
{
	expect_shares_of_their_own(CLONE_NEWPID, 0);
}

TEST(containers_that_root_starts_as_one_user_do_not_share_its_limits)
{
	expect_shares_of_their_own(USUAL, TESTER_UID);
}

TEST(a_user_does_not_multiply_its_limits_by_starting_containers)
{
	struct child rootless, sandbox;

	set_limit("max_user_bytes", 2 * UNIT);
	set_limit("max_pools", 2);
	start(&rootless, CLONE_NEWUSER | USUAL, TESTER_UID, NULL);
	/* This is what a setuid sandbox makes. */
	start(&sandbox, CLONE_NEWPID, TESTER_UID, NULL);
	ok(in(&rootless, make_unit, 0));
	ok(in(&sandbox, make_unit, 1));
	expect_pinned_shortage(in(&rootless, add_unit, 0), MAX_USER_BYTES,
			       2 * UNIT);
	expect_pinned_shortage(in(&sandbox, add_unit, 1), MAX_USER_BYTES,
			       2 * UNIT);
	expect(try_create(0), -ENOBUFS);
}

TEST(each_container_pins_up_to_its_limit_and_nesting_does_not_raise_it)
{
	struct child first, second;

	set_limit("max_container_bytes", 2 * UNIT);
	start(&first, USUAL, TESTER_UID, NULL);
	start(&second, USUAL, TESTER_UID, NULL);
	ok(in(&first, make_unit, 0));
	expect(in(&first, free_bytes, 0), UNIT);
	ok(in(&first, nest, 0));
	expect(in(&first, count, PINPOOL_LIST_POOLS), 0);
	ok(in(&first, make_unit, 1));
	expect_pinned_shortage(in(&first, add_unit, 1), CONTAINER, 2 * UNIT);

	ok(in(&second, make_unit, 2));
	ok(in(&second, add_unit, 2));
	ok(make_unit(3) ?: add_unit(3) ?: add_unit(3));
}

TEST(a_sandbox_pays_with_a_container_that_has_the_hosts_pid_namespace)
{
	struct child box;

	set_limit("max_user_bytes", UNIT);
	start(&box, CLONE_NEWCGROUP, TESTER_UID, NULL);
	ok(in(&box, make_unit, 0));
	ok(in(&box, nest_sandbox, 0));
	expect_pinned_shortage(in(&box, make_unit, 1), MAX_USER_BYTES, UNIT);
}

TEST(a_persistent_pool_counts_against_its_keeper_whoever_grows_it)
{
	struct child keeper, other;

	set_limit("max_container_persistent_bytes", 2 * UNIT);
	start(&keeper, USUAL, 0, NULL);
	start(&other, USUAL, 0, NULL);
	ok(in(&keeper, keep_unit, 0));
	ok(in(&other, join_to_write, 0));
	ok(in(&other, add_unit, 0));
	expect_persistent_shortage(in(&other, add_unit, 0), CONTAINER,
				   2 * UNIT);
	expect_persistent_shortage(in(&keeper, keep_unit, 1), CONTAINER,
				   2 * UNIT);
	ok(in(&other, keep_unit, 2));

	ok(in(&keeper, remove_by_id, 0));
	ok(in(&keeper, persist, 1));
	become(0);
	remove_all_pools();
}

TEST(a_restart_does_not_renew_a_containers_share)
{
	struct child box, other;

	make_cgroups();
	set_limit("max_container_bytes", UNIT);
	start(&box, USUAL, 0, OUTER);
	ok(in(&box, keep_unit, 0));
	stop(&box);
	start(&box, USUAL, 0, OUTER);
	start(&other, USUAL, 0, INNER);
	expect_pinned_shortage(in(&box, make_unit, 1), CONTAINER, UNIT);
	ok(in(&other, make_unit, 2));

	ok(remove_by_id(0));
	eventually(module_info().bytes == UNIT);
	ok(in(&box, add_unit, 1));
}

TEST(a_quota_covers_all_that_is_below_its_cgroup_and_nothing_else)
{
	struct pinpool_quota_rec quotas[4];
	struct child outer, inner, outside;

	make_cgroups();
	set_quota("/ioctl", 0, 0);
	set_quota("/ioctl-test", 3 * UNIT, UNIT);
	set_quota("/ioctl-test/child", 2 * UNIT, PINPOOL_NO_QUOTA);
	start(&outer, 0, TESTER_UID, OUTER);
	start(&inner, USUAL, 0, INNER);
	start(&outside, USUAL, 0, NULL);

	ok(in(&inner, keep_unit, 0));
	expect_persistent_shortage(in(&inner, add_unit, 0), QUOTA, UNIT);
	ok(in(&inner, make_unit, 1));
	expect_pinned_shortage(in(&inner, add_unit, 1), QUOTA, 2 * UNIT);
	expect_persistent_shortage(in(&outer, keep_unit, 2), QUOTA, UNIT);
	expect_pinned_shortage(in(&outer, add_unit, 2), QUOTA, 3 * UNIT);
	ok(in(&outside, keep_unit, 3));

	expect(in(&inner, count, PINPOOL_LIST_QUOTAS), 2);
	expect(in(&outside, count, PINPOOL_LIST_QUOTAS), 0);
	expect(list(open_device(), QUOTAS, quotas), 3);
	assert_string_equal(quotas[1].cgroup, "/ioctl-test");
	expect(quotas[1].bytes, 3 * UNIT);
	expect(quotas[1].max_bytes, 3 * UNIT);
	expect(quotas[1].persistent_bytes, UNIT);
	expect(quotas[1].max_persistent_bytes, UNIT);

	set_quota("/ioctl-test", PINPOOL_NO_QUOTA, PINPOOL_NO_QUOTA);
	expect(count(PINPOOL_LIST_QUOTAS), 2);
	ok(in(&outer, add_unit, 2));
	set_quota("/", 0, 0);
	expect_pinned_shortage(in(&outside, add_unit, 3), QUOTA, 0);
	remove_all_pools();
}

TEST(a_quota_counts_what_was_left_in_a_cgroup_that_is_gone)
{
	struct pinpool_account_rec accounts[2];
	struct pinpool_pool_rec pools[1];
	struct child box;

	make_cgroups();
	start(&box, CLONE_NEWCGROUP, 0, INNER);
	ok(in(&box, keep_unit, 0));
	stop(&box);
	eventually(!rmdir(CHILD_CGROUP));

	eventually(list(open_device(), ACCOUNTS, accounts) == 1);
	assert_string_equal(accounts[0].cgroup, "/ioctl-test/child");
	expect(accounts[0].state, PINPOOL_ACCOUNT_CONTAINER |
					  PINPOOL_ACCOUNT_ENDED |
					  PINPOOL_ACCOUNT_OWN_USER);
	expect(accounts[0].bytes, UNIT);
	expect(accounts[0].container_persistent_bytes, UNIT);
	expect(accounts[0].pools, 1);
	expect(list(open_device(), POOLS, pools), 1);
	expect(pools[0].account, accounts[0].id);

	set_quota("/ioctl-test", PINPOOL_NO_QUOTA, UNIT);
	start(&box, USUAL, 0, OUTER);
	expect_persistent_shortage(in(&box, keep_unit, 1), QUOTA, UNIT);
	remove_all_pools();
	stop(&box);
	eventually(!count(PINPOOL_LIST_ACCOUNTS));
}

static long try_quota(long n)
{
	return ioc(open_device(), quota, .max_bytes = n, .cgroup = "/a");
}

TEST(only_the_hosts_administrator_sets_quotas)
{
	struct child box;

	start(&box, USUAL, 0, NULL);
	expect(in(&box, try_quota, 0), -EPERM);
	expect(try_quota(0), -EPERM);
}

TEST(a_quota_needs_a_path_that_the_kernel_could_have_written)
{
	static const char *const bad[] = { "",	    "a",  "//",	 "/a/",
					   "/a//b", "/.", "/..", "/a/../b" };
	struct pinpool_ioc_quota arg = ARG(quota);
	int fd = open_device();
	size_t i;

	become(0);
	for (i = 0; i < ARRAY_SIZE(bad); i++) {
		strcpy(arg.cgroup, bad[i]);
		expect(call(fd, PINPOOL_IOC_QUOTA, &arg), -EINVAL);
	}
	memset(arg.cgroup, 'a', sizeof(arg.cgroup));
	arg.cgroup[0] = '/';
	expect(call(fd, PINPOOL_IOC_QUOTA, &arg), -EINVAL);
	arg.cgroup[PINPOOL_CGROUP_SIZE - 1] = '\0';
	expect(call(fd, PINPOOL_IOC_QUOTA, &arg), -EINVAL);
	arg.cgroup[PINPOOL_CGROUP_SIZE - 2] = '\0';
	set_quota(arg.cgroup, 0, 0);
	set_quota("/.../.a/b.", 0, 0);
}

TEST(a_cgroup_with_a_very_long_path_is_still_under_its_quota)
{
	char path[1024] = CHILD_CGROUP;
	struct child box;
	int depth;

	make_cgroups();
	for (depth = 0; depth < 3; depth++) {
		sprintf(path + strlen(path), "/%0200d", depth);
		ok(sys(mkdir(path, 0755)));
	}
	set_quota("/ioctl-test/child", UNIT, 0);
	start(&box, USUAL, 0, strcat(path, "/cgroup.procs"));
	ok(in(&box, make_unit, 0));
	expect_pinned_shortage(in(&box, add_unit, 0), QUOTA, UNIT);
	stop(&box);
	for (depth = 0; depth < 3; depth++) {
		*strrchr(path, '/') = '\0';
		eventually(!rmdir(path));
	}
}

TEST(the_table_of_quotas_has_a_limit)
{
	char path[16];
	int i;

	if (!access("/proc/self/fail-nth", F_OK))
		skip_test(
			"filling the table takes minutes on the debug kernel");
	become(0);
	for (i = 0; i < PINPOOL_QUOTAS_MAX; i++) {
		sprintf(path, "/%d", i);
		set_quota(path, 0, 0);
	}
	expect(try_quota(0), -ENOBUFS);
	set_quota("/0", 1, 1);
	set_quota("/absent", PINPOOL_NO_QUOTA, PINPOOL_NO_QUOTA);
}
