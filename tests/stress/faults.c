// SPDX-License-Identifier: MIT
/*
 * The failure sweep: fails the first allocation or user copy of a call, then
 * the second, and so on, until a call ends without the fault having fired.
 */
#include "ioctl/commands.h"
#include "ioctl/keys.h"
#include "ioctl/kinds.h"
#include "ioctl/ledger.h"

#define DEBUGFS "/sys/kernel/debug/"
#define POINTS_MAX 500

static int fail_nth;

static void allow_faults(void)
{
	if (access("/proc/self/fail-nth", F_OK))
		skip_test("only the debug kernel injects faults");
	put(DEBUGFS "failslab/ignore-gfp-wait", "N");
	put(DEBUGFS "failslab/verbose", "0");
	put(DEBUGFS "fail_page_alloc/ignore-gfp-wait", "N");
	put(DEBUGFS "fail_page_alloc/ignore-gfp-highmem", "N");
	put(DEBUGFS "fail_page_alloc/min-order", "0");
	put(DEBUGFS "fail_page_alloc/verbose", "0");
	put(DEBUGFS "fail_usercopy/verbose", "0");
	fail_nth = ok(sys(open("/proc/thread-self/fail-nth", O_RDWR)));
}

static void arm(int nth)
{
	char text[16];

	ok(sys(pwrite(fail_nth, text, sprintf(text, "%d", nth), 0)));
}

/* Returns whether the fault fired. If not, it may hit these calls instead. */
static bool disarm(void)
{
	char left = '1';

	if (pread(fail_nth, &left, 1, 0) < 0)
		return false;
	if (pwrite(fail_nth, "0", 1, 0) < 0)
		expect(errno, EFAULT);
	return left == '0';
}

static void expect_no_leak(const struct ledger *before, const char *name,
			   int nth)
{
	const char *leak = await_ledger(before);

	if (leak)
		fail_msg("%s, fault %d, left behind: %s", name, nth, leak);
}

/* What a call that succeeded has done, without the ids that it used up. */
struct effect {
	__u64 counts[17];
};

static struct effect effect_on(struct scene *scene)
{
	struct snapshot now;

	take_snapshot(scene, &now);
	return (struct effect){
		{ now.info.bytes, now.info.persistent_bytes, now.info.members,
		  now.info.buffers, now.info.tickets, now.pool[0].used,
		  now.pool[0].labels, now.lock[0].sequence,
		  now.members[0].bytes, now.accounts, now.quotas[0].max_bytes,
		  now.cache[0].version, now.cache[0].keys,
		  now.cache[0].reserved, now.cache[0].hits, now.cache[0].misses,
		  now.cache[0].evictions }
	};
}

/* Returns whether the fault fired, and counts the calls that it failed. */
static bool try_fault(const struct command *command, int nth,
		      struct effect *effect, int *failures)
{
	struct snapshot before;
	struct scene scene;
	long result;
	bool fired;

	leave_test_cgroup();
	open_scene(&scene, command);
	take_snapshot(&scene, &before);
	arm(nth);
	result = play_scene(&scene, command);
	fired = disarm() && nth;

	if (result < 0) {
		if (!fired || (result != -ENOMEM && result != -EFAULT))
			fail_msg("%s, fault %d: %s", command->name, nth,
				 strerror(-result));
		if (!scene_matches(&scene, &before))
			fail_msg(
				"%s, fault %d: it failed, and changed something",
				command->name, nth);
		ok(play_scene(&scene, command));
		++*failures;
	}
	*effect = effect_on(&scene);
	/* The block that a GET holds has all the room. */
	if (command->number == PINPOOL_IOC_KEYS &&
	    scene.arg.keys.op == PINPOOL_KEYS_GET)
		ok(release(scene.fd, scene.memory.entry.extent.buffer));
	if (pool_rec(scene.pool.fd).state & PINPOOL_POOL_CACHE)
		put_block(scene.pool.fd, "later", 1);
	else
		ok(release(scene.pool.fd, alloc(scene.pool.fd, 1).buffer));
	close_scene(&scene);
	return fired;
}

static void sweep(const struct command *command)
{
	struct effect undisturbed, effect;
	int nth = 0, failures = 0;
	struct ledger before;
	bool fired;

	try_fault(command, 0, &undisturbed, &failures);
	read_ledger(&before);
	do {
		assert_true(++nth < POINTS_MAX);
		fired = try_fault(command, nth, &effect, &failures);
		if (memcmp(&effect, &undisturbed, sizeof(effect)) != 0)
			fail_msg("%s, fault %d: it had another effect",
				 command->name, nth);
		expect_no_leak(&before, command->name, nth);
	} while (fired);

	/* Every call at least reads its argument. */
	assert_true(failures);
	printf("# %s: %d faults, of which %d failed the call\n", command->name,
	       nth - 1, failures);
}

TEST(every_ioctl_survives_a_fault_at_every_point)
{
	const struct command *command;

	allow_faults();
	for (command = commands; command->name; command++)
		sweep(command);
}

/* The table's call of @number, in a scene that @prepare sets instead. */
static void sweep_variant(const char *name, unsigned long number,
			  void (*prepare)(struct scene *scene))
{
	struct command variant = *find_command(number);

	variant.name = name;
	variant.prepare = prepare;
	sweep(&variant);
}

static void grow_huge(struct scene *s, __u32 backing, __u32 flags)
{
	drop_pool(&s->pool);
	make_pool(&s->pool, .backing = backing, .page_shift = 21,
		  .flags = flags, .max_size = HUGE_PAGE);
	eventually(module_info().pools == 1);
	s->arg.grow.target = HUGE_PAGE;
	s->arg.grow.addr = (uintptr_t)s->pool.base;
}

static void grow_thp(struct scene *s)
{
	grow_huge(s, PINPOOL_BACKING_THP, PINPOOL_CREATE_REQUIRE_PAGES);
}

static void grow_hugetlb(struct scene *s)
{
	grow_huge(s, PINPOOL_BACKING_HUGETLB, 0);
}

static void create_hugetlb(struct scene *s)
{
	s->arg.create = ARG(create, .backing = PINPOOL_BACKING_HUGETLB,
			    .page_shift = 21, .max_size = HUGE_PAGE);
}

TEST(huge_pages_survive_a_fault_at_every_point)
{
	allow_faults();
	reserve_2m_pages(0, 2);
	sweep_variant("CREATE on hugetlb", PINPOOL_IOC_CREATE, create_hugetlb);
	sweep_variant("GROW on hugetlb", PINPOOL_IOC_GROW, grow_hugetlb);
	sweep_variant("GROW on THP", PINPOOL_IOC_GROW, grow_thp);
}

static void grow_flexible(struct scene *s)
{
	follow(&s->pool);
	find_command(PINPOOL_IOC_GROW)->prepare(s);
}

static void trim_registered(struct scene *s)
{
	find_command(PINPOOL_IOC_TRIM)->prepare(s);
	ok(plain(s->fd, PINPOOL_IOC_REGISTER, 0));
	ok(grow(&s->pool, 2 * SMALL_POOL));
}

TEST(changing_segments_survive_a_fault_at_every_point)
{
	allow_faults();
	sweep_variant("GROW of the last segment", PINPOOL_IOC_GROW,
		      grow_flexible);
	sweep_variant("TRIM of a registered pool", PINPOOL_IOC_TRIM,
		      trim_registered);
}

static __u32 swept_op;

static void prepare_swept_op(struct scene *s)
{
	prepare_keys_op(s, swept_op);
}

/* The table's own call is a RESERVE that has to evict. */
TEST(each_operation_on_keys_survives_a_fault_at_every_point)
{
	static const char *const names[] = {
		[PINPOOL_KEYS_PEEK] = "KEYS that peeks",
		[PINPOOL_KEYS_TOUCH] = "KEYS that touches",
		[PINPOOL_KEYS_GET] = "KEYS that gets",
		[PINPOOL_KEYS_PUBLISH] = "KEYS that publishes",
		[PINPOOL_KEYS_DELETE] = "KEYS that deletes",
		[PINPOOL_KEYS_CANCEL] = "KEYS that cancels",
	};

	allow_faults();
	for (swept_op = 0; swept_op < ARRAY_SIZE(names); swept_op++)
		if (names[swept_op])
			sweep_variant(names[swept_op], PINPOOL_IOC_KEYS,
				      prepare_swept_op);
}

/* A failed call may have merged the segments, so it has no snapshot to match. */
TEST(an_allocation_that_merges_survives_a_fault_at_every_point)
{
	struct pinpool_ioc_alloc arg = ARG(alloc, .length = SMALL_POOL + PAGE);
	struct ledger before;
	struct pool pool;
	bool fired;
	long result;
	int nth = 0;

	allow_faults();
	read_ledger(&before);
	do {
		assert_true(++nth < POINTS_MAX);
		make_small_pool(&pool);
		follow(&pool);
		ok(plain(pool.fd, PINPOOL_IOC_REGISTER, 0));
		ok(grow(&pool, 2 * SMALL_POOL));
		arm(nth);
		result = call(pool.fd, PINPOOL_IOC_ALLOC, &arg);
		fired = disarm();
		if (result < 0) {
			assert_true(fired);
			expect(pool_rec(pool.fd).used, 0);
			ok(call(pool.fd, PINPOOL_IOC_ALLOC, &arg));
		}
		expect(arg.layout, 1);
		expect(pool_rec(pool.fd).used, arg.length);
		drop_pool(&pool);
		expect_no_leak(&before, "ALLOC that merges", nth);
	} while (fired);
}

/* Each call below is its cgroup's first, and so has to open an account. */
static void from_new_cgroup(void (*prepare)(struct scene *s), struct scene *s)
{
	prepare(s);
	put(TEST_CGROUP "/cgroup.procs", "0");
}

static void first_persist(struct scene *s)
{
	from_new_cgroup(find_command(PINPOOL_IOC_PERSIST)->prepare, s);
}

static void first_growth(struct scene *s)
{
	from_new_cgroup(find_command(PINPOOL_IOC_GROW)->prepare, s);
}

static void list_accounts(struct scene *s)
{
	find_command(PINPOOL_IOC_LIST)->prepare(s);
	s->arg.list.kind = PINPOOL_LIST_ACCOUNTS;
	s->arg.list.pool = 0;
}

TEST(accounts_survive_a_fault_at_every_point)
{
	allow_faults();
	enter_test_cgroup();
	sweep_variant("PERSIST from a new cgroup", PINPOOL_IOC_PERSIST,
		      first_persist);
	sweep_variant("GROW from a new cgroup", PINPOOL_IOC_GROW, first_growth);
	sweep_variant("LIST of accounts", PINPOOL_IOC_LIST, list_accounts);
}

TEST(a_users_first_open_create_and_growth_survive_a_fault_at_every_point)
{
	struct pinpool_ioc_grow arg = ARG(grow, .target = PAGE);
	struct ledger before;
	int fd, file, nth = 0;
	bool fired;

	allow_faults();
	read_ledger(&before);
	do {
		assert_true(++nth < POINTS_MAX);
		arm(nth);
		fd = open("/dev/pinpool", O_RDWR);
		ioc(fd, create, .backing = PINPOOL_BACKING_BASE,
		    .max_size = PAGE);
		file = plain(fd, PINPOOL_IOC_OPEN, PINPOOL_OPEN_WRITE);
		arg.addr = (uintptr_t)mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
					   MAP_SHARED, file, 0);
		call(fd, PINPOOL_IOC_GROW, &arg);
		fired = disarm();

		if (!fired)
			expect(pool_rec(fd).size, PAGE);
		munmap((void *)arg.addr, PAGE);
		close(file);
		close(fd);
		expect_no_leak(&before, "the first pool", nth);
	} while (fired);
	printf("# the first pool: %d faults\n", nth - 1);
}

TEST(a_member_leaves_cleanly_whatever_cannot_be_allocated)
{
	struct pool pool;
	int fd;

	allow_faults();
	make_small_pool(&pool);
	ok(plain(pool.fd, PINPOOL_IOC_SUBSCRIBE, 0));
	fd = join(&pool, 0);
	alloc(fd, 1);
	send_new(fd, 0);
	take_lock(fd, 0);

	arm(1);
	close(fd);
	disarm();
	expect(next_event(pool.fd).type, PINPOOL_EVENT_JOINED);
	expect(next_event(pool.fd).type, PINPOOL_EVENT_LEFT);
	ok(ioc(pool.fd, lock));
	eventually(!pool_rec(pool.fd).buffers);
}
