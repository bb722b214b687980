// SPDX-License-Identifier: MIT
/* Shared memory as people get it without pinpool. */

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "bench.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define MAX_THREADS 256
#define COLLAPSE_TRIES 16
#define CHUNK (16 * MIB)

static enum {
	BY_COLLAPSE,
	BY_TMPFS,
	BY_HUGETLB
} method;
static bool seeding;
static int tmpfs;

struct job {
	char *data;
	size_t len;
	int fd;
	int source; /* a file to read into each page, or -1 */
	atomic_size_t next;
	atomic_bool failed;
};

void *map_populated(size_t len)
{
	void *data = mmap(NULL, len, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (data == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	return data;
}

/*
 * A collapse needs one base page in each huge page. Writing that with pwrite()
 * is faster than a fault, whose page table the collapse would have to remove.
 */
static void seed(const struct job *job, size_t at, size_t end)
{
	for (; at < end; at += HUGE_SIZE)
		if (pwrite(job->fd, "", 1, (off_t)at) != 1)
			err(EXIT_FAILURE, "write");
}

/* EAGAIN means that a page was busy for a moment. */
static bool collapse(char *start, size_t len)
{
	int tries = COLLAPSE_TRIES;

	while (madvise(start, len, MADV_COLLAPSE))
		if (errno != EAGAIN || !--tries)
			return false;
	return true;
}

static void fault_chunk(struct job *job, size_t at, size_t end)
{
	/* Large collapses are faster, but a page is best read into at once. */
	size_t step = seeding && job->source < 0 ? end - at : HUGE_SIZE;

	if (seeding)
		seed(job, at, end);
	for (; at < end; at += step) {
		if (!seeding)
			job->data[at] = 0;
		if (method == BY_COLLAPSE && !collapse(job->data + at, step))
			job->failed = true;
		if (job->source >= 0 &&
		    pread(job->source, job->data + at, HUGE_SIZE, (off_t)at) !=
			    HUGE_SIZE)
			err(EXIT_FAILURE, "read");
	}
}

static void *fault_pages(void *arg)
{
	struct job *job = arg;
	size_t at;

	while ((at = atomic_fetch_add(&job->next, CHUNK)) < job->len)
		fault_chunk(job, at, pp_min(at + CHUNK, job->len));
	return NULL;
}

/* Maps a file so that its huge pages can be mapped whole. */
char *map_aligned(int fd, size_t len)
{
	char *room = mmap(NULL, len + HUGE_SIZE, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t skip = -(uintptr_t)room & (HUGE_SIZE - 1);

	if (room == MAP_FAILED ||
	    mmap(room + skip, len, PROT_READ | PROT_WRITE,
		 MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	munmap(room, skip);
	munmap(room + skip + len, HUGE_SIZE - skip);
	madvise(room + skip, len, MADV_HUGEPAGE);
	return room + skip;
}

/* An empty file for the kind of pages that prepare_huge_by_hand() has picked. */
int make_huge_file(size_t len)
{
	int fd;

	if (method == BY_TMPFS)
		fd = openat(tmpfs, ".", O_TMPFILE | O_RDWR, 0600);
	else
		fd = memfd_create("by-hand",
				  method == BY_HUGETLB ? MFD_HUGETLB : 0);
	if (fd < 0 || ftruncate(fd, (off_t)len))
		err(EXIT_FAILURE, "cannot make a file of huge pages");
	return fd;
}

/*
 * Maps the file @fd, and faults its huge pages in with a thread for each CPU.
 * Unless @source is -1, each page is read from that file as soon as it exists.
 * Returns NULL if the pages are not huge.
 */
void *fault_by_hand(int fd, size_t len, int source)
{
	struct job job = { map_aligned(fd, len), len, fd, source, 0, false };
	pthread_t threads[MAX_THREADS];
	int i, helpers = 0;
	cpu_set_t cpus;

	if (!sched_getaffinity(0, sizeof(cpus), &cpus))
		helpers = CPU_COUNT(&cpus) - 1;
	for (i = 0; i < helpers && i < MAX_THREADS; i++)
		if (pthread_create(&threads[i], NULL, fault_pages, &job))
			errx(EXIT_FAILURE, "cannot start a thread");
	fault_pages(&job);
	while (i--)
		pthread_join(threads[i], NULL);

	if (!job.failed)
		return job.data;
	munmap(job.data, len);
	return NULL;
}

/* The same for a new file, which goes with its mapping. */
void *read_huge_by_hand(size_t len, int source)
{
	int fd = make_huge_file(len);
	void *data = fault_by_hand(fd, len, source);

	close(fd);
	return data;
}

void *map_huge_by_hand(size_t len)
{
	return read_huge_by_hand(len, -1);
}

/* glibc has wrappers for the new mount calls only from 2.36 on. */
static long configure(int context, int command, const char *key,
		      const char *value)
{
	return syscall(SYS_fsconfig, context, command, key, value, 0);
}

/* A tmpfs with huge=always that is attached nowhere. That takes root. */
static int mount_huge_tmpfs(void)
{
	int context = (int)syscall(SYS_fsopen, "tmpfs", FSOPEN_CLOEXEC);
	int fd = -1;

	if (context < 0)
		return -1;
	if (!configure(context, FSCONFIG_SET_STRING, "huge", "always") &&
	    !configure(context, FSCONFIG_SET_STRING, "size", "0") &&
	    !configure(context, FSCONFIG_CMD_CREATE, NULL, NULL))
		fd = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	close(context);
	return fd;
}

/* Picks the pages that pinpool gets here. NULL, or why they cannot be had. */
const char *prepare_huge_by_hand(void)
{
	uint64_t pinned = system_now().user_bytes;
	struct pinpool_buf *buf = checked(pinpool_alloc_big(config.size, NULL));
	struct pinpool_stats stats = stats_of(buf);
	void *data;

	pinpool_release(buf);
	wait_until_freed(pinned);

	if (stats.pages == PINPOOL_PAGES_HUGETLB) {
		if (stats.page_size != HUGE_SIZE)
			return "pinpool takes larger pages than the baseline can";
		method = BY_HUGETLB;
	} else if (config.module) {
		method = BY_TMPFS;
		tmpfs = mount_huge_tmpfs();
		if (tmpfs < 0)
			return "only root can mount a tmpfs like the module's";
	}

	data = map_huge_by_hand(HUGE_SIZE);
	if (!data)
		return "this kernel has no MADV_COLLAPSE for shared memory";
	munmap(data, HUGE_SIZE);
	return NULL;
}

/* After prepare_huge_by_hand(), switches to the calls that pinpool makes itself. */
const char *prepare_seeding(void)
{
	seeding = method == BY_COLLAPSE;
	return seeding ? NULL : "these huge pages need no MADV_COLLAPSE";
}
