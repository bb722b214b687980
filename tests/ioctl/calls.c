// SPDX-License-Identifier: MIT
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "calls.h"

long call(int fd, unsigned long command, void *arg)
{
	return sys(ioctl(fd, command, arg));
}

long plain(int fd, unsigned long command, __u32 flags)
{
	return call(fd, command, &ARG(plain, .flags = flags));
}

int open_device(void)
{
	return ok(sys(open("/dev/pinpool", O_RDWR | O_CLOEXEC)));
}

struct pinpool_ioc_info module_info(void)
{
	struct pinpool_ioc_info info = ARG(info);
	int fd = open_device();

	ok(call(fd, PINPOOL_IOC_INFO, &info));
	close(fd);
	return info;
}

struct pinpool_ioc_self self_of(int fd)
{
	struct pinpool_ioc_self self = ARG(self);

	ok(call(fd, PINPOOL_IOC_SELF, &self));
	return self;
}

__u32 *map_anchor(int fd)
{
	return (__u32 *)ok(
		sys((long)mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0)));
}

void remove_all_pools(void)
{
	int fd = open_device();
	__u64 ids[256];
	long count;

	for (count = ok(list(fd, POOLS, ids)); count; count--)
		ioc(fd, remove, .pool = ids[count - 1]);
	close(fd);
}

char *map_file(int file, __u64 length, __u64 align, int prot)
{
	char *room, *start;

	room = mmap(NULL, length + align, PROT_NONE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	ok(sys((long)room));
	start = room + (-(uintptr_t)room & (align - 1));
	ok(sys((long)mmap(start, length, prot,
			  MAP_SHARED | MAP_NORESERVE | MAP_FIXED, file, 0)));
	if (start > room)
		munmap(room, start - room);
	munmap(start + length, room + align - start);
	return start;
}

void create_pool(struct pool *pool, struct pinpool_ioc_create *arg)
{
	struct pinpool_pool_rec rec;
	struct pinpool_ioc_info info = ARG(info);

	pool->fd = open_device();
	ok(call(pool->fd, PINPOOL_IOC_INFO, &info));
	if (arg->backing == PINPOOL_BACKING_THP && !info.thp_shift) {
		arg->backing = PINPOOL_BACKING_BASE;
		arg->page_shift = 0;
	}
	ok(call(pool->fd, PINPOOL_IOC_CREATE, arg));
	pool->self = self_of(pool->fd);
	pool->id = pool->self.pool;
	pool->file = ok(plain(pool->fd, PINPOOL_IOC_OPEN, PINPOOL_OPEN_WRITE));
	rec = pool_rec(pool->fd);
	pool->mapped = rec.max_size;
	pool->base = map_file(pool->file, rec.max_size, 1ULL << rec.page_shift,
			      PROT_READ | PROT_WRITE);
	if (arg->backing == PINPOOL_BACKING_THP)
		ok(sys(madvise(pool->base, pool->mapped, MADV_HUGEPAGE)));
}

void need_thp(void)
{
	if (!module_info().thp_shift)
		skip_test("the kernel gives tmpfs no transparent huge pages");
}

void make_small_pool(struct pool *pool)
{
	make_pool(pool, .backing = PINPOOL_BACKING_BASE, .max_size = SMALL_MAX,
		  .grace_ms = 1);
	ok(grow(pool, SMALL_POOL));
}

void follow(struct pool *pool)
{
	int fd = join(pool, PINPOOL_JOIN_FOLLOW);

	ok(sys(dup2(fd, pool->fd)));
	close(fd);
	pool->self = self_of(pool->fd);
}

void drop_pool(struct pool *pool)
{
	ok(sys(munmap(pool->base, pool->mapped)));
	ok(sys(close(pool->file)));
	ok(sys(close(pool->fd)));
}

long grow(struct pool *pool, __u64 target)
{
	struct pinpool_ioc_grow arg = ARG(grow, .target = target,
					  .addr = (uintptr_t)pool->base);
	long result = call(pool->fd, PINPOOL_IOC_GROW, &arg);

	pool->shortage = arg.shortage;
	return result;
}

void set_policy(struct pool *pool, int mode, unsigned long nodes)
{
	ok(sys(syscall(SYS_mbind, pool->base, pool->mapped, mode, &nodes,
		       8 * sizeof(nodes), 0)));
}

long try_join(int fd, __u64 pool, const __u8 *secret, __u32 flags)
{
	struct pinpool_ioc_join arg = ARG(join, .flags = flags, .pool = pool);

	memcpy(arg.secret, secret, sizeof(arg.secret));
	return call(fd, PINPOOL_IOC_JOIN, &arg);
}

/* Asks without joining, which would prolong the pool's life. */
bool pool_exists(const struct pool *pool)
{
	int fd = open_device();
	__u64 id[1];
	long count;

	count = ok(list(fd, POOLS, id, .start = pool->id));
	close(fd);
	return count && id[0] == pool->id;
}

int join(const struct pool *pool, __u32 flags)
{
	int fd = open_device();

	ok(try_join(fd, pool->id, pool->self.secret_rw, flags));
	return fd;
}

struct pinpool_extent alloc(int fd, __u64 length)
{
	struct pinpool_ioc_alloc arg = ARG(alloc, .length = length);

	ok(call(fd, PINPOOL_IOC_ALLOC, &arg));
	return arg.extent;
}

long hold(int fd, __u64 buffer)
{
	return ioc(fd, hold, .buffer = buffer);
}

long release(int fd, __u64 buffer)
{
	return ioc(fd, release, .buffer = buffer);
}

struct pinpool_ioc_send send_buffer(int fd, __u64 buffer, __u64 to, __u32 flags)
{
	struct pinpool_ioc_send arg = ARG(send, .flags = flags,
					  .buffer = buffer, .to = to);

	ok(call(fd, PINPOOL_IOC_SEND, &arg));
	return arg;
}

struct pinpool_ioc_send send_new(int fd, __u64 to)
{
	return send_buffer(fd, alloc(fd, PAGE).buffer, to, PINPOOL_SEND_MOVE);
}

long claim(int fd, const struct pinpool_ioc_send *ticket)
{
	return ioc(fd, claim, .ticket = ticket->ticket, .key = ticket->key);
}

long set_label(int fd, const char *name, __u64 buffer, __u32 flags)
{
	struct pinpool_ioc_label arg = ARG(label, .flags = flags,
					   .buffer = buffer);

	memcpy(arg.name, name, strnlen(name, sizeof(arg.name)));
	return call(fd, PINPOOL_IOC_LABEL, &arg);
}

long lookup(int fd, const char *name)
{
	struct pinpool_ioc_lookup arg = ARG(lookup);

	memcpy(arg.name, name, strnlen(name, sizeof(arg.name)));
	return call(fd, PINPOOL_IOC_LOOKUP, &arg) ?: (long)arg.extent.buffer;
}

struct pinpool_ioc_lock take_lock(int fd, __u32 lock)
{
	struct pinpool_ioc_lock arg = ARG(lock, .lock = lock,
					  .deadline = in_ms(PATIENCE_MS));

	ok(call(fd, PINPOOL_IOC_LOCK, &arg));
	return arg;
}

struct pinpool_ioc_event next_event(int fd)
{
	struct pinpool_ioc_event arg = ARG(event,
					   .deadline = in_ms(PATIENCE_MS));

	ok(call(fd, PINPOOL_IOC_EVENT, &arg));
	return arg;
}

long list_records(int fd, struct pinpool_ioc_list *arg, __u32 max)
{
	long got, total = 0;

	for (; total < max; total += got) {
		arg->count = max - total;
		got = call(fd, PINPOOL_IOC_LIST, arg);
		if (got <= 0)
			return got ?: total;
		arg->records += got * arg->stride;
		memcpy(&arg->start, (char *)arg->records - arg->stride,
		       sizeof(arg->start));
		arg->start++;
	}
	return total;
}

struct pinpool_pool_rec pool_rec(int fd)
{
	struct pinpool_pool_rec rec[1];

	expect(list(fd, POOLS, rec, .pool = self_of(fd).pool), 1);
	return rec[0];
}

struct pinpool_member_rec member_rec(int fd, __u64 member)
{
	struct pinpool_member_rec rec[1];

	expect(list(fd, MEMBERS, rec, .start = member), 1);
	expect(rec[0].id, member);
	return rec[0];
}

__u32 refs_of(int fd, __u64 buffer)
{
	struct pinpool_buffer_rec rec[1];
	long count = ok(list(fd, BUFFERS, rec, .start = buffer));

	return count && rec[0].id == buffer ? rec[0].refs : 0;
}

__u64 bytes_at(int fd, __u32 kind, __u64 id)
{
	struct pinpool_bytes_rec rec = { 0 };

	ok(ioc(fd, list, .kind = kind, .count = 1, .start = id,
	       .records = (uintptr_t)&rec, .stride = sizeof(rec)));
	return rec.id == id ? rec.bytes : 0;
}

bool all_bytes_are(const void *memory, size_t length, int value)
{
	const unsigned char *bytes = memory;

	return bytes[0] == value && !memcmp(bytes, bytes + 1, length - 1);
}
