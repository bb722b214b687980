// SPDX-License-Identifier: MIT
/* Making, growing and shrinking a pool. */
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "actors.h"
#include "kinds.h"

/* No test waits for a growth to this size: it takes too long. */
#define ENDLESS GIB

TEST(a_new_pool_is_empty_and_as_described)
{
	struct pinpool_pool_rec rec;
	struct pool pool;

	need_thp();
	make_pool(&pool, .max_size = HUGE_PAGE + 1, .name = "weights",
		  .flags = PINPOOL_CREATE_REQUIRE_PAGES);
	rec = pool_rec(pool.fd);
	expect(rec.size, 0);
	expect(rec.max_size, 2 * HUGE_PAGE);
	expect(rec.page_shift, module_info().thp_shift);
	expect(rec.state, PINPOOL_POOL_REQUIRE_PAGES | PINPOOL_POOL_PINNED);
	expect(rec.grace_ms, PINPOOL_GRACE_DEFAULT_MS);
	expect(rec.uid, TESTER_UID);
	expect(rec.members, 1);
	expect(rec.segments, 0);
	assert_string_equal(rec.name, "weights");
	expect(ioc(pool.fd, alloc, .length = 1), -ENOSPC);
}

TEST(a_pool_that_makes_no_sense_is_refused)
{
	struct pinpool_ioc_create unended =
		ARG(create, .max_size = MIB, .backing = PINPOOL_BACKING_BASE);
	int fd = open_device();

	expect(create_base(fd, .max_size = PINPOOL_SIZE_MAX + 1), -EFBIG);
	expect(create_base(fd, .max_size = ~0ULL), -EFBIG);
	expect(ioc(fd, create, .max_size = MIB, .backing = 3), -EINVAL);
	expect(create_base(fd, .max_size = MIB, .numa = 4), -EINVAL);
	expect(create_base(fd, .max_size = MIB, .node = 1), -EINVAL);
	expect(create_base(fd, .max_size = MIB,
			   .grace_ms = PINPOOL_GRACE_MAX_MS + 1),
	       -EINVAL);
	expect(ioc(fd, create, .max_size = MIB,
		   .backing = PINPOOL_BACKING_HUGETLB),
	       -EINVAL);
	expect(ioc(fd, create, .max_size = MIB,
		   .backing = PINPOOL_BACKING_HUGETLB, .page_shift = 26),
	       -EOPNOTSUPP);
	expect(ioc(fd, create, .max_size = MIB, .page_shift = 30), -EOPNOTSUPP);
	memset(unended.name, 'x', sizeof(unended.name));
	expect(call(fd, PINPOOL_IOC_CREATE, &unended), -EINVAL);

	ok(create_base(fd, .max_size = PINPOOL_SIZE_MAX));
}

TEST(transparent_huge_pages_are_not_offered_over_64_kib_pages)
{
	if (PAGE != 64 * KIB)
		skip_test("base pages are not 64 KiB");
	expect(module_info().thp_shift, 0);
	expect(ioc(open_device(), create, .max_size = GIB,
		   .backing = PINPOOL_BACKING_THP),
	       -EOPNOTSUPP);
}

TEST(each_growth_is_one_segment_of_whole_pages)
{
	struct pool pool;

	make_small_pool(&pool);
	ok(grow(&pool, SMALL_POOL + 1));
	ok(grow(&pool, SMALL_POOL));
	ok(grow(&pool, 0));
	expect(pool_rec(pool.fd).size, SMALL_POOL + PAGE);
	expect(pool_rec(pool.fd).segments, 2);
	expect(bytes_at(pool.fd, PINPOOL_LIST_SEGMENTS, 0), SMALL_POOL);
	expect(bytes_at(pool.fd, PINPOOL_LIST_SEGMENTS, SMALL_POOL), PAGE);
	expect(module_info().bytes, SMALL_POOL + PAGE);
}

TEST(growth_stops_at_max_size)
{
	struct pool pool;

	make_small_pool(&pool);
	expect(grow(&pool, SMALL_MAX + 1), -EFBIG);
	expect(grow(&pool, 1ULL << 63), -EFBIG);
	expect(grow(&pool, ~0ULL), -EFBIG);
	ok(grow(&pool, SMALL_MAX));
}

/* Four threads ask for the whole pool at once, and must get the same answer. */
static void grow_in_parallel(struct pool *pool, long result)
{
	struct pinpool_ioc_grow args[4];
	struct pending threads[4];
	size_t i;

	for (i = 0; i < ARRAY_SIZE(threads); i++) {
		args[i] = ARG(grow, .target = pool->mapped,
			      .addr = (uintptr_t)pool->base, .restarts = 7);
		start_call(&threads[i], pool->fd, PINPOOL_IOC_GROW, &args[i]);
	}
	for (i = 0; i < ARRAY_SIZE(threads); i++)
		expect(finish_call(&threads[i]), result);
	for (i = 0; i < ARRAY_SIZE(threads); i++)
		expect(args[i].restarts, 0);
}

TEST(threads_that_share_a_growth_make_one_segment_charged_once)
{
	struct pool pool;

	make_pool(&pool, .max_size = 128 * MIB);
	set_limit("max_bytes", pool.mapped);
	grow_in_parallel(&pool, 0);
	expect(pool_rec(pool.fd).segments, 1);
	expect(module_info().bytes, pool.mapped);
	expect(smaps(pool.base, pool.mapped, "Rss"), pool.mapped);
}

static void expect_size(struct pool *pool, __u64 size)
{
	struct pinpool_pool_rec rec = pool_rec(pool->fd);
	struct stat file;

	expect(rec.size, size);
	expect(rec.growth_target, 0);
	expect(module_info().bytes, size);
	ok(sys(fstat(pool->file, &file)));
	expect(file.st_size, size);
	expect(file.st_blocks * 512, size);
}

TEST(one_bad_page_fails_a_shared_growth_for_every_thread)
{
	struct pool pool;

	make_pool(&pool, .max_size = 32 * MIB);
	ok(sys(mprotect(pool.base + 30 * MIB, HUGE_PAGE, PROT_NONE)));
	grow_in_parallel(&pool, -EFAULT);
	expect_size(&pool, 0);
}

/*
 * With everybody on one CPU, a growth cannot run on to its end while a busy
 * host holds up the thread that is about to stop it.
 */
static void make_endless_pool(struct pool *pool)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(0, &one);
	ok(sys(sched_setaffinity(0, sizeof(one), &one)));
	make_pool(pool, .backing = PINPOOL_BACKING_BASE, .max_size = ENDLESS);
	ok(grow(pool, SMALL_POOL));
}

static void await_pinning(struct pool *pool)
{
	struct stat file;

	eventually(!fstat(pool->file, &file) &&
		   file.st_blocks * 512ULL > SMALL_POOL);
	expect(pool_rec(pool->fd).growth_target, ENDLESS);
}

static void start_endless_growth(struct pool *pool, struct pending *growth,
				 struct pinpool_ioc_grow *arg)
{
	*arg = ARG(grow, .target = ENDLESS, .addr = (uintptr_t)pool->base);
	start_call(growth, pool->fd, PINPOOL_IOC_GROW, arg);
	await_pinning(pool);
}

static void cancel(struct pool *pool, struct pending *growth)
{
	ok(ioc(pool->fd, grow, .flags = PINPOOL_GROW_CANCEL,
	       .target = ENDLESS));
	expect(finish_call(growth), -ECANCELED);
}

TEST(a_growth_is_charged_first_shown_and_rolled_back_when_cancelled)
{
	struct pinpool_ioc_grow arg;
	struct pending growth;
	struct pool pool;

	make_endless_pool(&pool);
	start_endless_growth(&pool, &growth, &arg);
	expect(module_info().bytes, ENDLESS);
	expect(pool_rec(pool.fd).size, SMALL_POOL);
	expect(ioc(pool.fd, alloc, .length = SMALL_POOL + 1), -ENOSPC);
	eventually(pool_rec(pool.fd).growth_done > SMALL_POOL);

	cancel(&pool, &growth);
	expect_size(&pool, SMALL_POOL);
	ok(grow(&pool, SMALL_MAX));
}

TEST(another_member_waits_its_turn_and_cannot_cancel)
{
	struct pinpool_ioc_grow first_arg, second_arg;
	struct pending first, second;
	struct pool pool;
	int other;

	make_endless_pool(&pool);
	other = join(&pool, 0);
	start_endless_growth(&pool, &first, &first_arg);
	ioc(other, grow, .flags = PINPOOL_GROW_CANCEL, .target = ENDLESS);
	second_arg = ARG(grow, .target = SMALL_MAX,
			 .addr = (uintptr_t)pool.base);
	start_wait(&second, other, PINPOOL_IOC_GROW, &second_arg);
	expect(pool_rec(pool.fd).growth_target, ENDLESS);

	cancel(&pool, &first);
	ok(finish_call(&second));
	expect_size(&pool, SMALL_MAX);
}

TEST(a_member_that_will_not_wait_for_a_growth_learns_whose_it_is)
{
	struct pinpool_ioc_grow arg,
		test = ARG(grow, .flags = PINPOOL_GROW_TEST,
			   .target = SMALL_MAX);
	struct pending growth;
	struct pool pool;
	int other;

	make_endless_pool(&pool);
	other = join(&pool, 0);
	start_endless_growth(&pool, &growth, &arg);
	expect(ioc(other, grow, .flags = PINPOOL_GROW_NOWAIT,
		   .target = SMALL_MAX),
	       -EBUSY);
	ok(ioc(other, grow, .flags = PINPOOL_GROW_TEST, .target = SMALL_POOL));
	ok(call(pool.fd, PINPOOL_IOC_GROW, &test));
	expect(call(other, PINPOOL_IOC_GROW, &test), -EBUSY);
	expect(test.grower, getpid());

	cancel(&pool, &growth);
	ok(call(other, PINPOOL_IOC_GROW, &test));
	expect_size(&pool, SMALL_POOL);
	ok(ioc(other, grow, .flags = PINPOOL_GROW_NOWAIT, .target = SMALL_MAX,
	       .addr = (uintptr_t)pool.base));
	expect_size(&pool, SMALL_MAX);
}

TEST(each_of_several_waiting_growths_can_be_cancelled)
{
	struct pinpool_ioc_grow arg, args[4];
	struct pending growth, waiting[4];
	struct pool pool;
	size_t i;

	make_endless_pool(&pool);
	start_endless_growth(&pool, &growth, &arg);
	for (i = 0; i < ARRAY_SIZE(waiting); i++) {
		args[i] = ARG(grow, .target = (i + 1) * SMALL_MAX);
		start_wait(&waiting[i], pool.fd, PINPOOL_IOC_GROW, &args[i]);
		/* So that none of them runs between the cancellations. */
		ok(sys(sched_setscheduler(waiting[i].tid, SCHED_IDLE,
					  &(struct sched_param){ 0 })));
	}
	for (i = 0; i < ARRAY_SIZE(waiting); i++)
		ok(ioc(pool.fd, grow, .flags = PINPOOL_GROW_CANCEL,
		       .target = args[i].target));
	cancel(&pool, &growth);
	for (i = 0; i < ARRAY_SIZE(waiting); i++)
		expect(finish_call(&waiting[i]), -ECANCELED);
}

TEST(leaving_rolls_a_growth_back)
{
	struct pinpool_ioc_grow arg;
	struct pending growth;
	struct pool pool;
	int other;

	make_endless_pool(&pool);
	other = join(&pool, 0);
	start_endless_growth(&pool, &growth, &arg);
	close(pool.fd);
	expect(finish_call(&growth), -ENOTCONN);
	pool.fd = other;
	expect_size(&pool, SMALL_POOL);
}

TEST(a_growth_waits_for_its_rival_unless_cancelled_or_hopeless)
{
	struct pinpool_ioc_grow rival_arg, arg;
	struct pending rival, growth;
	struct pool large, pool;

	make_small_pool(&pool);
	make_endless_pool(&large);
	set_limit("max_bytes", ENDLESS + SMALL_POOL);
	start_endless_growth(&large, &rival, &rival_arg);
	arg = ARG(grow, .target = SMALL_MAX, .addr = (uintptr_t)pool.base);
	start_wait(&growth, pool.fd, PINPOOL_IOC_GROW, &arg);

	ok(ioc(pool.fd, grow, .flags = PINPOOL_GROW_CANCEL,
	       .target = SMALL_MAX));
	expect(finish_call(&growth), -ECANCELED);
	expect(arg.shortage.cause, PINPOOL_CAUSE_NONE);

	/* Under a limit of nothing, the rival's end could change nothing. */
	set_limit("max_bytes", 0);
	expect(call(pool.fd, PINPOOL_IOC_GROW, &arg), -EDQUOT);
	expect(arg.restarts, 0);

	set_limit("max_bytes", ENDLESS + SMALL_POOL);
	start_wait(&growth, pool.fd, PINPOOL_IOC_GROW, &arg);
	cancel(&large, &rival);
	ok(finish_call(&growth));
	expect(arg.restarts, 1);
}

TEST(a_huge_page_that_straddles_the_end_is_charged_whole)
{
	struct pool pool;

	need_thp();
	put(SHMEM_ENABLED, "force");
	make_pool(&pool, .backing = PINPOOL_BACKING_BASE,
		  .max_size = 2 * HUGE_PAGE);
	pool.base = map_file(pool.file, pool.mapped, HUGE_PAGE,
			     PROT_READ | PROT_WRITE);
	ok(grow(&pool, HUGE_PAGE));
	expect(pool_rec(pool.fd).huge_bytes, HUGE_PAGE);
	ok(ioc(pool.fd, shrink, .target = PAGE));
	expect(module_info().bytes, HUGE_PAGE);
	ok(grow(&pool, 2 * PAGE));
	expect(module_info().user_bytes, HUGE_PAGE);
	ok(grow(&pool, 2 * HUGE_PAGE));
	expect(module_info().bytes, 2 * HUGE_PAGE);
	ok(ioc(pool.fd, shrink, .target = HUGE_PAGE + PAGE));
}

TEST(a_killed_grower_leaves_the_pool_as_it_was)
{
	struct child grower;
	struct pool pool;

	make_endless_pool(&pool);
	memset(pool.base, 0x5a, SMALL_POOL);
	if (in_child(&grower)) {
		pool.fd = join(&pool, 0);
		grow(&pool, ENDLESS);
		_exit(0);
	}
	await_pinning(&pool);
	child_kill(&grower);

	expect_size(&pool, SMALL_POOL);
	assert_true(all_bytes_are(pool.base, SMALL_POOL, 0x5a));
	ok(grow(&pool, SMALL_MAX));
}

TEST(rlimit_fsize_does_not_kill_a_grower)
{
	const struct rlimit limit = { SMALL_POOL, SMALL_POOL };
	struct pool pool;

	make_small_pool(&pool);
	ok(sys(setrlimit(RLIMIT_FSIZE, &limit)));
	ok(grow(&pool, SMALL_MAX));
}

TEST(a_shrink_gives_back_segments_and_parts_of_them)
{
	struct pool pool;

	make_small_pool(&pool);
	ok(grow(&pool, 2 * SMALL_POOL));
	ok(ioc(pool.fd, shrink, .target = SMALL_MAX));
	expect_size(&pool, 2 * SMALL_POOL);

	ok(ioc(pool.fd, shrink, .target = PAGE + 1));
	expect_size(&pool, 2 * PAGE);
	expect(pool_rec(pool.fd).segments, 1);
	expect(ioc(pool.fd, alloc, .length = 2 * PAGE + 1), -ENOSPC);

	ok(ioc(pool.fd, shrink, .target = 0));
	expect_size(&pool, 0);
	expect(pool_rec(pool.fd).segments, 0);
	ok(grow(&pool, SMALL_MAX));
	expect(alloc(pool.fd, SMALL_MAX).segment_end, SMALL_MAX);
}

TEST(only_a_sole_member_may_shrink)
{
	struct pool pool;
	int other;

	make_small_pool(&pool);
	other = join(&pool, PINPOOL_JOIN_READ_ONLY);
	expect(ioc(pool.fd, shrink, .target = 0), -EBUSY);
	close(other);
	ok(ioc(pool.fd, shrink, .target = 0));
}

TEST(a_shrink_never_cuts_a_buffer_whoever_holds_it)
{
	struct pinpool_ioc_send ticket;
	struct pool pool;
	__u64 buffer;

	make_small_pool(&pool);
	buffer = alloc(pool.fd, SMALL_POOL - PAGE + 1).buffer;
	expect(ioc(pool.fd, shrink, .target = SMALL_POOL - PAGE), -EBUSY);
	ticket = send_buffer(pool.fd, buffer, 0, PINPOOL_SEND_MOVE);
	expect(ioc(pool.fd, shrink, .target = 0), -EBUSY);
	ok(ioc(pool.fd, revoke, .ticket = ticket.ticket));
	ok(ioc(pool.fd, shrink, .target = 0));
}
