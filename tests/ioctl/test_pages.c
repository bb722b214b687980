// SPDX-License-Identifier: MIT
/* What the memory is: huge, pinned, zeroed, and there without a fault. */
#include <linux/io_uring.h>
#include <linux/mempolicy.h>
#include <sys/swap.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "kinds.h"

#define PAGES (KIND_POOL / PAGE)
#define FRAME_MASK ((1ULL << 55) - 1)

static void touch(const char *memory, __u64 length)
{
	__u64 offset;

	for (offset = 0; offset < length; offset += PAGE)
		(void)*(const volatile char *)(memory + offset);
}

/* This takes the same long-term pin as a GPU's driver. */
static long register_with_io_uring(void *memory, size_t length)
{
	struct iovec range = { memory, length };
	struct io_uring_params params = { 0 };
	int ring = ok(sys(syscall(SYS_io_uring_setup, 1, &params)));
	long result;

	result = sys(syscall(SYS_io_uring_register, ring,
			     IORING_REGISTER_BUFFERS, &range, 1));
	if (!result)
		ok(sys(syscall(SYS_io_uring_register, ring,
			       IORING_UNREGISTER_BUFFERS, NULL, 0)));
	close(ring);
	return result;
}

TEST(transparent_huge_pages_are_mapped_whole_for_every_member)
{
	struct pool pool;
	char *second;
	int file;

	need_thp();
	make_pool_of(&pool, PINPOOL_BACKING_THP);
	expect(smaps(pool.base, pool.mapped, "ShmemPmdMapped"), KIND_POOL);
	expect(pool_rec(pool.fd).huge_bytes, KIND_POOL);
	expect(bytes_at(pool.fd, PINPOOL_LIST_PAGE_SIZES, 21), KIND_POOL);

	file = ok(plain(join(&pool, PINPOOL_JOIN_READ_ONLY), PINPOOL_IOC_OPEN,
			0));
	second = map_file(file, KIND_POOL, HUGE_PAGE, PROT_READ);
	ok(sys(madvise(second, KIND_POOL, MADV_HUGEPAGE)));
	touch(second, KIND_POOL);
	expect(smaps(second, KIND_POOL, "ShmemPmdMapped"), KIND_POOL);
}

static void expect_hugetlb(struct pool *pool, int shift, __u64 size)
{
	expect(smaps(pool->base, pool->mapped, "KernelPageSize"),
	       1ULL << shift);
	expect(smaps(pool->base, pool->mapped, "Shared_Hugetlb") +
		       smaps(pool->base, pool->mapped, "Private_Hugetlb"),
	       size);
	expect(pool_rec(pool->fd).huge_bytes, size);
	expect(bytes_at(pool->fd, PINPOOL_LIST_PAGE_SIZES, shift), size);
}

TEST(reserved_2_mib_pages_are_mapped_whole)
{
	struct pool pool;

	make_pool_of(&pool, PINPOOL_BACKING_HUGETLB);
	expect_hugetlb(&pool, 21, KIND_POOL);
	expect(huge_page_count(HUGE_2M, "free"), 6);
}

TEST(a_1_gib_page_is_mapped_whole_and_can_be_registered)
{
	struct pool pool;

	if (!huge_page_count(HUGE_1G, "free"))
		skip_test("the guest has no free 1 GiB page");
	make_pool(&pool, .backing = PINPOOL_BACKING_HUGETLB, .page_shift = 30,
		  .max_size = 1);
	ok(grow(&pool, 1));
	expect_hugetlb(&pool, 30, GIB);
	expect(alloc(pool.fd, GIB).segment_end, GIB);
	expect(pool.base[GIB - 1], 0);

	/* io_uring counts the whole page against RLIMIT_MEMLOCK. */
	become(0);
	ok(register_with_io_uring(pool.base, KIND_POOL));
}

TEST(base_pages_are_not_huge)
{
	struct pool pool;

	make_pool_of(&pool, PINPOOL_BACKING_BASE);
	expect(smaps(pool.base, pool.mapped, "Rss"), KIND_POOL);
	expect(smaps(pool.base, pool.mapped, "ShmemPmdMapped"), 0);
	expect(pool_rec(pool.fd).huge_bytes, 0);
	expect(bytes_at(pool.fd, PINPOOL_LIST_PAGE_SIZES, __builtin_ctz(PAGE)),
	       KIND_POOL);
}

TEST(a_pool_may_exceed_rlimit_memlock)
{
	struct pool pool;

	make_pool(&pool, .max_size = 16 * MIB);
	ok(grow(&pool, 16 * MIB));
	assert_true(pool_rec(pool.fd).state & PINPOOL_POOL_PINNED);
	expect(module_info().user_bytes, 16 * MIB);
}

TEST_EACH_KIND(io_uring_can_register_the_memory)
{
	ok(register_with_io_uring(pool->base, HUGE_PAGE));
}

TEST_EACH_KIND(memory_is_zero_when_new_and_when_regrown)
{
	assert_true(all_bytes_are(pool->base, KIND_POOL, 0));
	memset(pool->base, 0xa5, KIND_POOL);
	ok(ioc(pool->fd, shrink, .target = HUGE_PAGE));
	ok(grow(pool, KIND_POOL));
	assert_true(all_bytes_are(pool->base, HUGE_PAGE, 0xa5));
	assert_true(all_bytes_are(pool->base + HUGE_PAGE, HUGE_PAGE, 0));
}

TEST(a_new_pool_has_nothing_of_an_old_one)
{
	struct pool pool;

	/* With two huge pages in all, the second pool gets the first one's. */
	reserve_2m_pages(0, 2);
	for (int round = 0; round < 2; round++) {
		make_pool(&pool, .backing = PINPOOL_BACKING_HUGETLB,
			  .page_shift = 21, .max_size = KIND_POOL);
		ok(grow(&pool, KIND_POOL));
		assert_true(all_bytes_are(pool.base, KIND_POOL, 0));
		memset(pool.base, 0xa5, KIND_POOL);
		drop_pool(&pool);
	}
}

TEST_EACH_KIND(a_mapping_outlives_its_pool)
{
	memset(pool->base, 0x5a, KIND_POOL);
	close(pool->file);
	close(pool->fd);
	eventually(!pool_exists(pool));
	expect(module_info().bytes, 0);
	assert_true(all_bytes_are(pool->base, KIND_POOL, 0x5a));
	memset(pool->base, 1, KIND_POOL);
}

static void read_frames(const char *memory, __u64 *frames)
{
	size_t i, size = PAGES * sizeof(*frames);
	int fd;

	touch(memory, KIND_POOL);
	become(0);
	fd = ok(sys(open("/proc/self/pagemap", O_RDONLY)));
	expect(sys(pread(fd, frames, size,
			 (uintptr_t)memory / PAGE * sizeof(*frames))),
	       size);
	close(fd);
	become(TESTER_UID);
	for (i = 0; i < PAGES; i++)
		frames[i] &= FRAME_MASK;
	assert_true(frames[0]);
}

/*
 * Ordinary shared memory, to show that the pressure was real. It is more than
 * the batch of new pages that a CPU keeps to itself, where reclaim misses them.
 */
static char *make_unpinned(void)
{
	char *memory = mmap(NULL, 4 * SMALL_POOL, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	ok(sys((long)memory));
	return memset(memory, 1, 4 * SMALL_POOL);
}

static void stays_put_under_swap_pressure(__u32 backing)
{
	const char *swap = getenv("PINPOOL_VM_SWAP");
	__u64 before[PAGES], after[PAGES];
	struct pool pool;
	__u64 swapped;

	if (!swap)
		skip_test("the guest has no swap device");
	enter_test_cgroup();
	make_pool_of(&pool, backing);
	make_unpinned();
	leave_test_cgroup();
	memset(pool.base, 0x5a, KIND_POOL);
	read_frames(pool.base, before);

	become(0);
	ok(sys(swapon(swap, 0)));
	swapped = file_field("/proc/vmstat", "pswpout");
	put(TEST_CGROUP "/memory.high", "0");
	eventually(file_field("/proc/vmstat", "pswpout") > swapped);
	put(TEST_CGROUP "/memory.high", "max");
	read_frames(pool.base, after);
	become(0);
	ok(sys(swapoff(swap)));

	assert_memory_equal(before, after, sizeof(before));
	assert_true(all_bytes_are(pool.base, KIND_POOL, 0x5a));
}

TEST(huge_pages_stay_put_under_swap_pressure)
{
	need_thp();
	stays_put_under_swap_pressure(PINPOOL_BACKING_THP);
}

TEST(base_pages_stay_put_under_swap_pressure)
{
	stays_put_under_swap_pressure(PINPOOL_BACKING_BASE);
}

/* Returns whether Linux could move the page to the other node. */
static bool migrates(void *page)
{
	int from, to, now;

	ok(sys(syscall(SYS_move_pages, 0, 1, &page, NULL, &from, 0)));
	to = !ok(from);
	ok(sys(syscall(SYS_move_pages, 0, 1, &page, &to, &now, MPOL_MF_MOVE)));
	touch(page, PAGE);
	ok(sys(syscall(SYS_move_pages, 0, 1, &page, NULL, &now, 0)));
	return ok(now) != from;
}

TEST_EACH_KIND(pages_stay_put_under_migration_and_compaction)
{
	__u64 before[PAGES], after[PAGES];

	reserve_2m_pages(1, 1);
	read_frames(pool->base, before);
	assert_true(migrates(make_unpinned()));
	assert_false(migrates(pool->base));
	put("/proc/sys/vm/compact_memory", "1");
	read_frames(pool->base, after);
	assert_memory_equal(before, after, sizeof(before));
}

static void trade(struct pool *pool, int receiver, const char *view, int round)
{
	__u64 length = 1 + round * 7919ULL % (HUGE_PAGE / 2);
	struct pinpool_extent out = alloc(pool->fd, length);
	struct pinpool_ioc_claim in = ARG(claim);
	struct pinpool_ioc_send ticket;

	pool->base[out.offset + length - 1] = (char)round;
	ticket = send_buffer(pool->fd, out.buffer, 0, PINPOOL_SEND_MOVE);
	in.ticket = ticket.ticket;
	in.key = ticket.key;
	ok(call(receiver, PINPOOL_IOC_CLAIM, &in));
	expect(view[in.extent.offset + length - 1], (char)round);
	ok(release(receiver, in.extent.buffer));
}

TEST(ten_thousand_rounds_take_no_fault_and_no_descriptor)
{
	int receiver, descriptors;
	struct pool pool;
	__u64 faults;
	char *view;

	make_pool_of(&pool, PINPOOL_BACKING_THP);
	receiver = join(&pool, PINPOOL_JOIN_READ_ONLY);
	view = map_file(ok(plain(receiver, PINPOOL_IOC_OPEN, 0)), KIND_POOL,
			HUGE_PAGE, PROT_READ);
	/* Automatic NUMA balancing leaves mappings with a policy alone. */
	ok(sys(syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0)));
	touch(view, KIND_POOL);
	descriptors = count_fds();

	/* The first round brings in this program's own pages. */
	count_faults();
	trade(&pool, receiver, view, 0);
	faults = count_faults();
	for (int round = 0; round < 10000; round++)
		trade(&pool, receiver, view, round);
	expect(count_faults(), faults);
	expect(count_fds(), descriptors);
	expect(pool_rec(pool.fd).used, 0);
}
