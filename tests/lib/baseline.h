/* SPDX-License-Identifier: MIT */
/* What the system holds, to show that a test has left nothing behind. */
#ifndef TESTS_BASELINE_H
#define TESTS_BASELINE_H

#include <fcntl.h>
#include <linux/pinpool.h>
#include <sys/ioctl.h>

#include "pools.h"

/* The kernel sums Shmem lazily. Each test's pool is larger than this. */
#define SHMEM_SLACK MIB

struct baseline {
	uint64_t shmem, huge_pages_free;
};

static inline bool module_is_empty(void)
{
	struct pinpool_ioc_info info = { .size = sizeof(info) };
	int fd = open("/dev/pinpool", O_RDWR | O_CLOEXEC);

	assert_return_code(fd, errno);
	assert_return_code(ioctl(fd, PINPOOL_IOC_INFO, &info), errno);
	close(fd);
	return !(info.bytes | info.pools | info.members | info.buffers |
		 info.tickets);
}

static inline uint64_t free_huge_pages(void)
{
	return read_number(HUGE_PAGES_2M "/free_hugepages");
}

/* Outside the VM other programs move these figures, so they are not judged. */
static inline struct baseline take_baseline(void)
{
	if (!in_vm())
		return (struct baseline){ 0 };
	eventually(module_is_empty());
	return (struct baseline){ meminfo("Shmem"), free_huge_pages() };
}

static inline void assert_back_at(struct baseline baseline)
{
	if (!in_vm())
		return;
	eventually(module_is_empty());
	eventually(meminfo("Shmem") <= baseline.shmem + SHMEM_SLACK);
	eventually(free_huge_pages() == baseline.huge_pages_free);
}

static inline void reserve_huge_pages(uint64_t count)
{
	write_number(count, HUGE_PAGES_2M "/nr_hugepages");
	assert_int_equal(free_huge_pages(), count);
}

/* A teardown. */
static inline int drop_huge_pages(void **state UNUSED)
{
	if (in_vm()) {
		take_baseline();
		reserve_huge_pages(0);
	}
	return 0;
}

#endif /* TESTS_BASELINE_H */
