// SPDX-License-Identifier: MIT
/*
 * What library.c does, with nothing but the ioctls of /dev/pinpool.
 *
 *   cc raw.c
 */
#include <err.h>
#include <fcntl.h>
#include <linux/pinpool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define POOL_SIZE (4 << 20)
#define HUGE_PAGE (2 << 20)

/* What another process needs. The library packs this into its tickets. */
struct message {
	struct pinpool_ioc_join join;
	struct pinpool_ioc_claim claim;
};

#define CALL(fd, command, arg) call(fd, command, #command, arg)

static int call(int fd, unsigned long command, const char *name, void *arg)
{
	int result = ioctl(fd, command, arg);

	if (result < 0)
		err(1, "%s", name);
	return result;
}

static int open_device(void)
{
	int fd = open("/dev/pinpool", O_RDWR | O_CLOEXEC);

	if (fd < 0)
		err(1, "/dev/pinpool");
	return fd;
}

/* Huge pages are mapped as such only at an address aligned to their size. */
static char *map_pool(int fd, int prot)
{
	struct pinpool_ioc_plain arg = {
		.size = sizeof(arg),
		.flags = prot & PROT_WRITE ? PINPOOL_OPEN_WRITE : 0,
	};
	int file = CALL(fd, PINPOOL_IOC_OPEN, &arg);
	char *base = mmap(NULL, POOL_SIZE + HUGE_PAGE, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (base != MAP_FAILED)
		base = mmap(base + (-(uintptr_t)base & (HUGE_PAGE - 1)),
			    POOL_SIZE, prot,
			    MAP_SHARED | MAP_NORESERVE | MAP_FIXED, file, 0);
	if (base == MAP_FAILED)
		err(1, "mmap");
	madvise(base, POOL_SIZE, MADV_HUGEPAGE);
	close(file);
	return base;
}

static int consume(int from)
{
	struct pinpool_ioc_release release = { .size = sizeof(release) };
	const struct pinpool_extent *extent;
	struct message message;
	int fd = open_device();

	if (read(from, &message, sizeof(message)) != sizeof(message))
		errx(1, "no message came");
	CALL(fd, PINPOOL_IOC_JOIN, &message.join);
	CALL(fd, PINPOOL_IOC_CLAIM, &message.claim);
	extent = &message.claim.extent;
	printf("claimed %llu bytes: %s\n", (unsigned long long)extent->length,
	       map_pool(fd, PROT_READ) + extent->offset);
	release.buffer = extent->buffer;
	CALL(fd, PINPOOL_IOC_RELEASE, &release);
	return 0;
}

static void produce(struct message *message)
{
	struct pinpool_ioc_create create = {
		.size = sizeof(create),
		.max_size = POOL_SIZE,
		.backing = PINPOOL_BACKING_THP,
		.name = "example",
	};
	struct pinpool_ioc_grow grow = { .size = sizeof(grow),
					 .target = POOL_SIZE };
	struct pinpool_ioc_alloc alloc = { .size = sizeof(alloc),
					   .length = 1 << 20 };
	struct pinpool_ioc_send send = { .size = sizeof(send),
					 .flags = PINPOOL_SEND_MOVE };
	struct pinpool_ioc_self self = { .size = sizeof(self) };
	struct pinpool_ioc_info info = { .size = sizeof(info) };
	int fd = open_device();
	char *base;

	/* A kernel with 64 KiB pages has no transparent huge pages to give. */
	CALL(fd, PINPOOL_IOC_INFO, &info);
	if (!info.thp_shift)
		create.backing = PINPOOL_BACKING_BASE;
	CALL(fd, PINPOOL_IOC_CREATE, &create);
	base = map_pool(fd, PROT_READ | PROT_WRITE);
	/* The module allocates and pins the pages through this mapping. */
	grow.addr = (uintptr_t)base;
	CALL(fd, PINPOOL_IOC_GROW, &grow);

	CALL(fd, PINPOOL_IOC_ALLOC, &alloc);
	snprintf(base + alloc.extent.offset, alloc.length,
		 "hello from the producer");
	send.buffer = alloc.extent.buffer;
	CALL(fd, PINPOOL_IOC_SEND, &send);

	CALL(fd, PINPOOL_IOC_SELF, &self);
	message->join.pool = self.pool;
	memcpy(message->join.secret, self.secret_ro, sizeof(self.secret_ro));
	message->claim.ticket = send.ticket;
	message->claim.key = send.key;
}

int main(void)
{
	struct message message = {
		.join.size = sizeof(message.join),
		.claim.size = sizeof(message.claim),
	};
	int fds[2], status;

	if (pipe(fds))
		err(1, "pipe");
	switch (fork()) {
	case -1:
		err(1, "fork");
	case 0:
		close(fds[1]);
		return consume(fds[0]);
	default:
		produce(&message);
	}
	if (write(fds[1], &message, sizeof(message)) != sizeof(message))
		err(1, "write");
	if (wait(&status) < 0)
		err(1, "wait");
	return status != 0;
}
