// SPDX-License-Identifier: MIT
/*
 * Trades a buffer from a 32-bit x86 process, and exits with the number of the
 * step that failed. It has no C library, so that building it needs none.
 */
#include <asm/unistd.h>
#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <linux/pinpool.h>

#define SIZE (2UL << 20)

static long call(long number, long first, long second, long third)
{
	long result;

	asm volatile("int $0x80"
		     : "=a"(result)
		     : "a"(number), "b"(first), "c"(second), "d"(third)
		     : "memory");
	return result;
}

static void step(int passed)
{
	static int number;

	number++;
	if (!passed)
		call(__NR_exit, number, 0, 0);
}

#define ioc(fd, command, arg)          \
	((arg)->size = sizeof(*(arg)), \
	 call(__NR_ioctl, fd, PINPOOL_IOC_##command, (long)(arg)))

static char *map(long file)
{
	/* The old mmap takes its arguments in memory. */
	long args[] = { 0, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0 };

	return (char *)call(__NR_mmap, (long)args, 0, 0);
}

void _start(void)
{
	static struct pinpool_ioc_create create = { .max_size = SIZE };
	static struct pinpool_ioc_plain open = { .flags = PINPOOL_OPEN_WRITE };
	static struct pinpool_ioc_plain rejoin;
	static struct pinpool_ioc_grow grow = { .target = SIZE };
	static struct pinpool_ioc_alloc alloc = { .length = 100 };
	static struct pinpool_ioc_send send = { .size = sizeof(send) };
	static struct pinpool_ioc_batch batch = { .command = PINPOOL_IOC_SEND };
	static struct pinpool_ioc_claim claim;
	static struct pinpool_ioc_list list;
	static struct pinpool_pool_rec pool;
	long fd, file, other;
	char *base;

	fd = call(__NR_open, (long)"/dev/pinpool", O_RDWR, 0);
	create.backing = PINPOOL_BACKING_BASE;
	step(!ioc(fd, CREATE, &create));
	file = ioc(fd, OPEN, &open);
	step(file >= 0);
	base = map(file);
	grow.addr = (unsigned long)base;
	step(!ioc(fd, GROW, &grow));
	step(!ioc(fd, ALLOC, &alloc) && alloc.extent.segment_end == SIZE);
	base[alloc.extent.offset] = 42;

	send.buffer = alloc.extent.buffer;
	batch.args = (unsigned long)&send;
	batch.count = 1;
	batch.stride = sizeof(send);
	step(ioc(fd, BATCH, &batch) == 1);
	other = ioc(fd, REJOIN, &rejoin);
	claim.ticket = send.ticket;
	claim.key = send.key;
	step(!ioc(other, CLAIM, &claim) && claim.extent.length == 100);
	step(map(file)[claim.extent.offset] == 42);

	list.count = 1;
	list.records = (unsigned long)&pool;
	list.stride = sizeof(pool);
	step(ioc(fd, LIST, &list) == 1 && pool.size == SIZE &&
	     pool.members == 2);
	alloc.length = 1ULL << 32;
	step(ioc(fd, ALLOC, &alloc) == -EFBIG);
	call(__NR_exit, 0, 0, 0);
}
