// SPDX-License-Identifier: MIT
/* Anchors, which keep a member whose descriptors have been closed. */
#include "actors.h"
#include "machine.h"

static long try_map(int fd, size_t length, int prot, off_t offset)
{
	return sys((long)mmap(NULL, length, prot, MAP_SHARED, fd, offset));
}

static long resume(int fd, const void *anchor)
{
	return ioc(fd, resume, .anchor = (uintptr_t)anchor);
}

TEST(an_anchored_member_keeps_its_buffers_and_locks_without_a_descriptor)
{
	struct pool pool;
	__u64 buffer, id;
	__u32 *anchor;
	int fd;

	make_small_pool(&pool);
	fd = join(&pool, 0);
	id = self_of(fd).member;
	buffer = alloc(fd, SMALL_POOL).buffer;
	take_lock(fd, 0);
	anchor = map_anchor(fd);
	close(fd);
	expect(ioc(pool.fd, alloc, .length = 1), -ENOSPC);
	expect(ioc(pool.fd, lock), -EBUSY);

	fd = ok(resume(open_device(), anchor));
	expect(fcntl(fd, F_GETFD), FD_CLOEXEC);
	expect(self_of(fd).member, id);
	ok(release(fd, buffer));
	close(fd);
	expect(pool_rec(pool.fd).members, 2);
	munmap(anchor, PAGE);
	expect(pool_rec(pool.fd).members, 1);
}

TEST(an_anchor_counts_only_its_own_processs_closes)
{
	struct child child;
	struct pool pool;
	__u32 *anchor;
	int fd;

	make_small_pool(&pool);
	fd = join(&pool, 0);
	anchor = map_anchor(fd);
	if (in_child(&child))
		_exit(close(fd));
	child_finish(&child);
	expect(*anchor, 0);
	close(dup(fd));
	expect(*anchor, 1);
	ok(sys(dup2(STDIN_FILENO, fd)));
	expect(*anchor, 2);
	munmap(anchor, PAGE);
}

TEST(a_member_leaves_once_its_anchor_is_gone_whatever_a_child_has)
{
	struct child child;
	struct pool pool;
	void *anchor, *moved;
	int fd;

	make_small_pool(&pool);
	fd = join(&pool, 0);
	anchor = map_anchor(fd);
	moved = mremap(anchor, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
		       map_anchor(fd));
	assert_ptr_not_equal(moved, MAP_FAILED);
	expect(sys(madvise(moved, PAGE, MADV_DOFORK)), -EINVAL);
	if (in_child(&child))
		tell_and_stay(&child, resume(fd, moved));
	expect(hear(&child), -ENOTCONN);

	close(fd);
	fd = ok(resume(pool.fd, moved));
	expect(pool_rec(pool.fd).members, 2);
	munmap(moved, PAGE);
	close(fd);
	expect(pool_rec(pool.fd).members, 1);
	child_kill(&child);
}

TEST(an_anchor_does_not_outlast_a_kill_or_an_exec)
{
	struct child child;
	struct pool pool;
	int fd, execs;

	make_small_pool(&pool);
	for (execs = 0; execs < 2; execs++) {
		if (in_child(&child)) {
			fd = join(&pool, 0);
			map_anchor(fd);
			close(fd);
			tell(&child, 0);
			hear(&child);
			execl("/bin/sleep", "sleep", "1000", NULL);
			abort();
		}
		hear(&child);
		expect(pool_rec(pool.fd).members, 2);
		if (execs) {
			tell(&child, 0);
			eventually(pool_rec(pool.fd).members == 1);
		}
		child_kill(&child);
		expect(pool_rec(pool.fd).members, 1);
	}
}

TEST(only_a_member_can_map_an_anchor_and_only_as_one_page_to_read)
{
	struct child child;
	struct pool pool;
	__u32 *anchor;

	make_small_pool(&pool);
	expect(try_map(open_device(), PAGE, PROT_READ, 0), -ENOTCONN);
	expect(try_map(pool.fd, 2 * PAGE, PROT_READ, 0), -EINVAL);
	expect(try_map(pool.fd, PAGE, PROT_READ, PAGE), -EINVAL);
	expect(try_map(pool.fd, PAGE, PROT_READ | PROT_WRITE, 0), -EINVAL);
	if (in_child(&child))
		tell_and_stay(&child, try_map(pool.fd, PAGE, PROT_READ, 0));
	expect(hear(&child), -ENOTCONN);
	child_kill(&child);

	anchor = map_anchor(pool.fd);
	expect(sys(mprotect(anchor, PAGE, PROT_WRITE)), -EACCES);
	expect(resume(pool.fd, anchor + 1), -ENOTCONN);
	expect(resume(pool.fd, pool.base), -ENOTCONN);
	expect(resume(pool.fd, NULL), -ENOTCONN);
	munmap(anchor, PAGE);
}

TEST(an_anchors_page_is_charged_to_its_user)
{
	struct pool pool;
	__u64 before;
	void *anchor;
	int fd;

	make_small_pool(&pool);
	before = module_info().user_kernel_bytes;
	fd = join(&pool, 0);
	anchor = map_anchor(fd);
	assert_true(module_info().user_kernel_bytes > before + PAGE);
	munmap(anchor, PAGE);
	close(fd);
	expect(module_info().user_kernel_bytes, before);
}

TEST(a_process_in_a_memory_cgroup_can_map_an_anchor)
{
	struct pool pool;
	__u32 *anchor;

	enter_test_cgroup();
	make_small_pool(&pool);
	anchor = map_anchor(pool.fd);
	close(dup(pool.fd));
	expect(*anchor, 1);
	munmap(anchor, PAGE);
}
