// SPDX-License-Identifier: MIT
/* What a holder of the backing file cannot do to it. */
#include <linux/fs.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/xattr.h>

#include "actors.h"
#include "kinds.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)

static void expect_refusal(long result)
{
	assert_true(result < 0);
}

TEST_EACH_KIND(a_writer_cannot_truncate_punch_or_extend_the_file)
{
	const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
	struct stat before, after;
	int file = pool->file;

	memset(pool->base, 0x5a, KIND_POOL);
	ok(sys(fstat(file, &before)));

	expect_refusal(ftruncate(file, 0));
	expect_refusal(ftruncate(file, 4 * KIND_POOL));
	expect_refusal(fallocate(file, punch, 0, HUGE_PAGE));
	expect_refusal(madvise(pool->base, HUGE_PAGE, MADV_REMOVE));
	expect_refusal(fallocate(file, 0, KIND_POOL, HUGE_PAGE));
	expect_refusal(
		fallocate(file, FALLOC_FL_KEEP_SIZE, KIND_POOL, HUGE_PAGE));
	expect_refusal(pwrite(file, "x", 1, KIND_POOL));
	expect_refusal(fcntl(file, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));

	ok(sys(fstat(file, &after)));
	expect(after.st_size, before.st_size);
	expect(after.st_blocks, before.st_blocks);
	assert_true(all_bytes_are(pool->base, KIND_POOL, 0x5a));
}

TEST_EACH_KIND(a_read_only_descriptor_cannot_be_made_to_write)
{
	int file = ok(plain(pool->fd, PINPOOL_IOC_OPEN, 0));
	char *view = map_file(file, KIND_POOL, HUGE_PAGE, PROT_READ);

	expect(sys(mprotect(view, HUGE_PAGE, READ_WRITE)), -EACCES);
	expect(sys((long)mmap(NULL, HUGE_PAGE, READ_WRITE, MAP_SHARED, file,
			      0)),
	       -EACCES);
	expect_refusal(pwrite(file, "x", 1, 0));
	expect_refusal(madvise(view, HUGE_PAGE, MADV_REMOVE));

	pool->base[1] = 7;
	expect(view[0], 0);
	expect(view[1], 7);
}

TEST_EACH_KIND(not_even_the_creator_can_reopen_the_file)
{
	int file = ok(plain(pool->fd, PINPOOL_IOC_OPEN, 0));
	struct fsxattr no_attributes = { 0 };
	int no_flags = 0;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	expect_refusal(call(file, FS_IOC_SETFLAGS, &no_flags));
	expect_refusal(call(file, FS_IOC_FSSETXATTR, &no_attributes));
	expect_refusal(fchmod(file, 0666));
	expect_refusal(fchown(file, TESTER_UID, -1));
	expect_refusal(fsetxattr(file, "user.x", "x", 1, 0));
	expect_refusal(open(path, O_RDWR));
	expect_refusal(open(path, O_RDONLY | O_TRUNC));
	expect_refusal(truncate(path, 0));
}

static void touching_past_the_end_takes_nothing(__u32 backing)
{
	struct child peer;
	struct pool pool;
	struct stat file;

	make_pool_of(&pool, backing);
	ok(grow(&pool, 2 * KIND_POOL));
	ok(ioc(pool.fd, shrink, .target = KIND_POOL));
	if (in_child(&peer)) {
		pool.base[KIND_POOL] = 1;
		_exit(0);
	}
	expect(child_wait(&peer), SIGBUS);
	ok(sys(fstat(pool.file, &file)));
	expect(file.st_size, KIND_POOL);
	expect(file.st_blocks * 512, KIND_POOL);
}

TEST(touching_past_the_end_takes_no_huge_page)
{
	touching_past_the_end_takes_nothing(PINPOOL_BACKING_THP);
}

TEST(touching_past_the_end_takes_no_base_page)
{
	touching_past_the_end_takes_nothing(PINPOOL_BACKING_BASE);
}

TEST(hugetlb_pages_touched_past_the_end_are_not_committed_dirty)
{
	struct child peer;
	struct pool pool;

	make_pool_of(&pool, PINPOOL_BACKING_HUGETLB);
	if (in_child(&peer)) {
		/* A writable mapping raises the size of a hugetlbfs file. */
		map_file(pool.file, pool.mapped, HUGE_PAGE, READ_WRITE);
		memset(pool.base + KIND_POOL, 0xa5, PAGE);
		_exit(0);
	}
	child_wait(&peer);
	ok(grow(&pool, 2 * KIND_POOL));
	assert_true(all_bytes_are(pool.base + KIND_POOL, KIND_POOL, 0));
}

TEST(a_growth_frees_hugetlb_pages_touched_past_max_size)
{
	struct pool pool;
	struct stat file;
	char *beyond;

	make_pool_of(&pool, PINPOOL_BACKING_HUGETLB);
	beyond = map_file(pool.file, pool.mapped + HUGE_PAGE, HUGE_PAGE,
			  READ_WRITE);
	beyond[pool.mapped] = 1;
	ok(grow(&pool, KIND_POOL + HUGE_PAGE));
	ok(sys(fstat(pool.file, &file)));
	expect(file.st_blocks * 512, KIND_POOL + HUGE_PAGE);
}

/* Puts something else in place of the last of the pages that a growth adds. */
static void grow_over(struct pool *pool, int prot, int flags, int file,
		      __u64 offset)
{
	char *last = pool->base + KIND_POOL + HUGE_PAGE;
	__u64 bytes = module_info().bytes;

	ok(sys((long)mmap(last, HUGE_PAGE, prot,
			  flags | MAP_FIXED | MAP_NORESERVE, file, offset)));
	expect(grow(pool, 2 * KIND_POOL), -EFAULT);
	expect(pool_rec(pool->fd).size, KIND_POOL);
	expect(module_info().bytes, bytes);
}

TEST_EACH_KIND(growth_pins_only_the_right_pages_of_the_right_file)
{
	const __u64 right = KIND_POOL + HUGE_PAGE;
	struct pinpool_pool_rec rec = pool_rec(pool->fd);
	struct pool other;

	make_pool(&other, .backing = rec.backing, .page_shift = rec.page_shift,
		  .max_size = 2 * KIND_POOL);
	ok(grow(&other, 2 * KIND_POOL));

	grow_over(pool, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	grow_over(pool, READ_WRITE, MAP_SHARED, other.file, right);
	drop_pool(&other);
	eventually(!pool_exists(&other));
	grow_over(pool, READ_WRITE, MAP_SHARED, pool->file, 0);
	grow_over(pool, READ_WRITE, MAP_SHARED, pool->file, KIND_POOL);
	grow_over(pool, READ_WRITE, MAP_PRIVATE, pool->file, right);
	grow_over(pool, PROT_READ, MAP_SHARED, pool->file, right);
	grow_over(pool, PROT_NONE, MAP_SHARED, pool->file, right);

	ok(sys(mprotect(pool->base, pool->mapped, READ_WRITE)));
	ok(grow(pool, 2 * KIND_POOL));
}

TEST(growth_refuses_an_address_that_is_not_mapped)
{
	const __u64 addresses[] = { 0, -PAGE, -SMALL_POOL, 1ULL << 63 };
	struct pool pool;
	size_t i;

	make_small_pool(&pool);
	for (i = 0; i < ARRAY_SIZE(addresses); i++)
		expect(ioc(pool.fd, grow, .target = 2 * SMALL_POOL,
			   .addr = addresses[i]),
		       -EFAULT);
	expect(pool_rec(pool.fd).size, SMALL_POOL);
}

TEST(a_growth_that_userfaultfd_stalls_holds_nobody_up)
{
	struct uffdio_register range = { .mode = UFFDIO_REGISTER_MODE_MISSING };
	struct uffdio_api api = { .api = UFFD_API };
	struct pollfd faults = { .events = POLLIN };
	struct pinpool_ioc_send ticket;
	struct pinpool_ioc_grow arg, behind;
	struct pending growth, queued;
	struct utsname kernel;
	struct pool pool;
	int other;

	make_small_pool(&pool);
	become(0);
	faults.fd = ok(sys(syscall(SYS_userfaultfd, O_NONBLOCK)));
	become(TESTER_UID);
	range.range.start = (uintptr_t)pool.base + SMALL_POOL;
	range.range.len = SMALL_POOL;
	ok(call(faults.fd, UFFDIO_API, &api));
	ok(call(faults.fd, UFFDIO_REGISTER, &range));

	arg = ARG(grow, .target = 2 * SMALL_POOL, .addr = (uintptr_t)pool.base);
	start_call(&growth, pool.fd, PINPOOL_IOC_GROW, &arg);
	eventually(poll(&faults, 1, 0) || growth.result);
	if (growth.result) {
		expect_refusal(finish_call(&growth));
		expect(pool_rec(pool.fd).size, SMALL_POOL);
		ok(sys(uname(&kernel)));
		assert_true(strverscmp(kernel.release, "6.2") < 0);
		skip_test(
			"before Linux 6.2 a long-term pin never waits for userfaultfd");
	}

	other = join(&pool, 0);
	ticket = send_new(other, 0);
	ok(claim(pool.fd, &ticket));
	take_lock(other, 0);
	expect(pool_rec(other).growth_target, 2 * SMALL_POOL);

	/* A growth that waits behind it can be called off. */
	behind = ARG(grow, .target = 3 * SMALL_POOL);
	start_wait(&queued, other, PINPOOL_IOC_GROW, &behind);
	ok(ioc(other, grow, .flags = PINPOOL_GROW_CANCEL,
	       .target = behind.target));
	expect(finish_call(&queued), -ECANCELED);
	close(other);

	close(faults.fd);
	ok(finish_call(&growth));
}

TEST(an_open_that_waits_for_a_lease_holds_nobody_up)
{
	struct pinpool_ioc_plain arg = ARG(plain, .flags = PINPOOL_OPEN_WRITE);
	struct pending opening;
	struct pool pool;
	int fd, file;

	make_small_pool(&pool);
	fd = join(&pool, 0);
	drop_pool(&pool);
	file = ok(plain(fd, PINPOOL_IOC_OPEN, 0));
	signal(SIGIO, SIG_IGN);
	become(0);
	if (fcntl(file, F_SETLEASE, F_RDLCK))
		skip_test("this kernel gives no lease on the file");
	become(TESTER_UID);

	start_wait(&opening, fd, PINPOOL_IOC_OPEN, &arg);
	alloc(fd, PAGE);
	expect(opening.result, 0);
	close(file);
	ok(finish_call(&opening));
}

TEST(new_descriptors_close_on_exec)
{
	struct pool pool;

	make_small_pool(&pool);
	expect(fcntl(pool.file, F_GETFD), FD_CLOEXEC);
	expect(fcntl(ok(plain(pool.fd, PINPOOL_IOC_REJOIN, 0)), F_GETFD),
	       FD_CLOEXEC);
}
