// SPDX-License-Identifier: MIT
/*
 * A pool's mapping. All of max_size is mapped once, as PROT_NONE, so the
 * mapping never moves and needs no open descriptor. Each part is made
 * accessible and faulted in when the process first learns of it. A forked child
 * faults it in again when it rejoins.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/wait.h"
#include "handle/map.h"

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif
#ifndef MAP_FIXED_NOREPLACE
#define MAP_FIXED_NOREPLACE 0x100000
#endif

#define TOUCHES_AT_ONCE 256

static int reserve_at(struct pinpool *pool, char *address)
{
	void *got;

	if ((uintptr_t)address & (pool->page_size - 1))
		return pp_fail(
			EINVAL,
			"cannot map the pool at %p: that is not a multiple of its page size, %s",
			address, PP_BYTES(pool->page_size));
	got = mmap(address, pool->max_size, PROT_NONE,
		   PP_MAP_RESERVE | MAP_FIXED_NOREPLACE, -1, 0);
	if (got == address) {
		pool->base = got;
		return 0;
	}
	if (got == MAP_FAILED && errno != EEXIST)
		return pp_fail_call(pp_blame_mapping(pool->max_size),
				    "map the pool at %p", address);
	/*
	 * A sandbox that ignores MAP_FIXED_NOREPLACE may have mapped it
	 * elsewhere.
	 */
	if (got != MAP_FAILED)
		munmap(got, pool->max_size);
	return pp_fail(
		EEXIST,
		"cannot map the pool at %p: part of the %s there is in use; choose another address",
		address, PP_BYTES(pool->max_size));
}

static int reserve(struct pinpool *pool)
{
	if (pool->opts.address)
		return reserve_at(pool, pool->opts.address);
	errno = ENOMEM;
	if (pool->max_size <= SIZE_MAX / 2) {
		/* The padding is given back at once, but it scatters the pools. */
		if (!(pool->opts.flags & PP_FILE_COPY))
			pool->base =
				pp_reserve_aligned(pool->max_size,
						   pp_max(PP_ALIGN_MAX,
							  pool->page_size));
		if (!pool->base)
			pool->base = pp_reserve_aligned(pool->max_size,
							pool->page_size);
	}
	if (pool->base)
		return 0;
	return pp_fail_call(pp_blame_mapping(pool->max_size + pool->page_size),
			    "map the pool");
}

int pp_map_reserve(struct pinpool *pool)
{
	struct pinpool_ioc_plain arg = {
		.size = sizeof(arg),
		.flags = pool->read_only ? 0 : PINPOOL_OPEN_WRITE,
	};
	int err = reserve(pool);
	int fd;

	if (err)
		return err;
	fd = pp_call(pool, PINPOOL_IOC_OPEN, &arg);
	if (fd < 0)
		return pp_fail_call(fd, "open the pool's memory");
	if (mmap(pool->base, pool->max_size, PROT_NONE,
		 MAP_SHARED | MAP_NORESERVE | MAP_FIXED, fd, 0) == MAP_FAILED)
		err = pp_blame_mapping(0);
	close(fd);
	if (err)
		return pp_fail_call(err, "map the pool");
	/* Failure is harmless: the pool reports the page sizes that it gets. */
	madvise(pool->base, pool->max_size, MADV_DONTDUMP);
	if (pool->backing == PINPOOL_BACKING_THP)
		madvise(pool->base, pool->max_size, MADV_HUGEPAGE);
	return 0;
}

static int protect(struct pinpool *pool, uint64_t start, uint64_t end,
		   bool writable)
{
	if (start >= end || !mprotect(pool->base + start, end - start,
				      PROT_READ | (writable ? PROT_WRITE : 0)))
		return 0;
	return pp_fail_call(pp_blame_mapping(0),
			    "set the access to %s of the pool",
			    PP_BYTES(end - start));
}

/* Makes the pool accessible up to @end, ahead of its growth. */
int pp_map_open(struct pinpool *pool, uint64_t end)
{
	return protect(pool, pool->mapped, end, !pool->read_only);
}

/*
 * Lowers pool->mapped and pool->ready to at most @end, and makes everything
 * past pool->mapped inaccessible.
 */
void pp_map_trim(struct pinpool *pool, uint64_t end)
{
	pool->ready = pp_min(pool->ready, end);
	pool->mapped = pp_min(pool->mapped, end);
	if (pool->mapped < pool->max_size)
		mprotect(pool->base + pool->mapped,
			 pool->max_size - pool->mapped, PROT_NONE);
}

/*
 * Has the kernel read @count ranges, by writing them to a pipe.
 * gVisor lacks process_vm_readv(2).
 */
static ssize_t read_by_pipe(const struct iovec *from, size_t count)
{
	ssize_t got;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
		return -1;
	got = writev(ends[1], from, (int)count);
	close(ends[0]);
	close(ends[1]);
	return got;
}

/*
 * Reads one byte from each of @count pages. It has the kernel do the reading,
 * because a load would raise SIGBUS if the pool has just been trimmed.
 */
static void touch(char *at, uint64_t count, uint64_t step)
{
	struct iovec from[TOUCHES_AT_ONCE];
	char bytes[TOUCHES_AT_ONCE];
	struct iovec to = { .iov_base = bytes };
	size_t i;

	for (; count; count -= to.iov_len) {
		to.iov_len = pp_min(count, TOUCHES_AT_ONCE);
		for (i = 0; i < to.iov_len; i++, at += step)
			from[i] = (struct iovec){ at, 1 };
		if (process_vm_readv((pid_t)syscall(SYS_gettid), &to, 1, from,
				     to.iov_len, 0) < 0 &&
		    (errno != ENOSYS || read_by_pipe(from, to.iov_len) < 0))
			break;
	}
}

/*
 * Fills in the page tables from @start to @end. Read faults are enough, because
 * shared memory is mapped writable on the first fault, and each read fault also
 * maps the neighbouring pages.
 */
void pp_map_prefault(struct pinpool *pool, uint64_t start, uint64_t end)
{
	uint64_t step = pool->page_size;
	struct pinpool_pool_rec rec;

	if (start >= end ||
	    !madvise(pool->base + start, end - start, MADV_POPULATE_READ) ||
	    errno != EINVAL)
		return;
	/* Linux 5.13 and older lack MADV_POPULATE_READ, so touch each page. */
	if (pp_hurried(pp_conn_query(pool->conn, pool->id, &rec)) ||
	    rec.huge_bytes < rec.size)
		step = sysconf(_SC_PAGESIZE);
	touch(pool->base + start, (end - start) / step, step);
}

static int rejoin(struct pinpool *pool)
{
	struct pp_conn *conn = pool->conn;
	struct pinpool_pool_rec rec = { 0 };
	struct pinpool_ioc_self self = { .size = sizeof(self) };
	int err;

	err = conn->backend->rejoin(
		conn, (pool->guest ? PINPOOL_JOIN_GUEST : 0) |
			      (pool->follows ? PINPOOL_JOIN_FOLLOW : 0));
	if (!err)
		err = pp_conn_call(conn, PINPOOL_IOC_SELF, &self);
	if (!err)
		err = pp_conn_query(conn, pool->id, &rec);
	/* Inside fork(), the pool has the size that the parent knows. */
	if (pp_is_held_up(err) && pp_patience.defers) {
		rec.size = pool->mapped;
		err = 0;
	}
	if (err)
		return pp_fail_join(err, pool->id);
	pool->member = self.member;
	/*
	 * The pool may have shrunk since the fork, and fork() does
	 * not copy the page tables of a shared mapping.
	 */
	pp_map_trim(pool, rec.size);
	pp_map_prefault(pool, 0, pool->mapped);
	pool->layout = rec.layout;
	pool->generation = pp_generation;
	return 0;
}

/* Waits while another thread joins, and blames whoever holds that one up. */
static int await_rejoin(struct pp_wait *wait, void *arg)
{
	struct pinpool *pool = arg;
	struct pinpool_pool_rec rec;
	int err = pp_conn_query(pool->conn, pool->id, &rec);

	wait->progress++;
	return pp_is_held_up(err) ? err : pp_wait_poll(wait);
}

int pp_pool_rejoin(struct pinpool *pool)
{
	struct pp_wait wait = { .doing = "is joining it on another thread",
				.pid = getpid() };
	int err = pp_wait_for_mutex(&pool->lock, &wait, await_rejoin, pool);

	if (err)
		return pp_fail_join(err, pool->id);
	if (pool->generation != pp_generation)
		err = rejoin(pool);
	pthread_mutex_unlock(&pool->lock);
	return err;
}

/* Makes the pool usable up to @end, and raises pool->mapped. */
int pp_map_extend(struct pinpool *pool, uint64_t end)
{
	int err = protect(pool, pool->mapped, end,
			  !pool->read_only && !pool->write_protected);

	if (err || end <= pool->mapped)
		return err;
	pp_map_prefault(pool, pool->mapped, end);
	pool->mapped = end;
	return 0;
}

/* Lifts or restores what pp_pool_protect() did. Otherwise it is a no-op. */
int pp_map_lift(struct pinpool *pool, bool writable)
{
	if (!pool->write_protected || pool->read_only)
		return 0;
	return protect(pool, 0, pool->mapped, writable);
}

int pp_pool_protect(struct pinpool *pool)
{
	int err = 0;

	pthread_mutex_lock(&pool->lock);
	if (!pool->write_protected) {
		err = protect(pool, 0, pool->mapped, false);
		pool->write_protected = !err;
	}
	pthread_mutex_unlock(&pool->lock);
	return err;
}

int pinpool_remap(struct pinpool *pool)
{
	char *old;
	int err;

	if (pp_pool_check(pool) || pp_pool_ready(pool))
		return -errno;
	if (pool->opts.address || pool->write_protected || pool->cuda)
		return pp_fail(
			EBUSY,
			"cannot map the pool again: it has a fixed address, is write-protected, or is in use with CUDA");
	old = pool->base;
	pool->base = NULL;
	err = pp_map_reserve(pool);
	if (!err)
		err = protect(pool, 0, pool->mapped, !pool->read_only);
	if (err) {
		if (pool->base)
			munmap(pool->base, pool->max_size);
		pool->base = old;
		return err;
	}
	pp_map_prefault(pool, 0, pool->mapped);
	return 0;
}
