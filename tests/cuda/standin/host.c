// SPDX-License-Identifier: MIT
/* Registered host memory. */
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "internal.h"

#define MAX_RINGS 64 /* each takes a descriptor */
#define MAX_IOVEC (1UL << 30) /* io_uring's limit */

#define PAGEMAP_PRESENT_OR_MOVING (3ULL << 62)

static struct registration *registrations;
static unsigned int rings;

/* Whether every byte is mapped with the rights that the driver's pin needs. */
static bool permitted(const char *start, size_t len, bool write)
{
	uintptr_t at = (uintptr_t)start, from, to;
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL, *rest;
	size_t size = 0;

	if (!maps)
		undefined("cannot read /proc/self/maps");
	while (at < (uintptr_t)start + len && getline(&line, &size, maps) > 0) {
		from = strtoul(line, &rest, 16);
		to = strtoul(rest + 1, &rest, 16);
		if (to <= at)
			continue;
		if (from > at || rest[1] != 'r' || (write && rest[2] != 'w'))
			break;
		at = to;
	}
	free(line);
	fclose(maps);
	return at >= (uintptr_t)start + len;
}

/* Also false past the end of the backing file, where a load would be SIGBUS. */
static bool readable(const char *byte)
{
	int ends[2];
	bool ok;

	if (pipe2(ends, O_CLOEXEC))
		undefined("out of descriptors");
	/* Not write(), which a sanitizer would take for an access of ours. */
	ok = syscall(SYS_write, ends[1], byte, 1) == 1;
	close(ends[0]);
	close(ends[1]);
	return ok;
}

/*
 * io_uring takes the same long-term pin as the driver. Returns false only if
 * the memory cannot be pinned: io_uring's own limits leave it unpinned.
 */
static bool pin(struct registration *reg)
{
	size_t i, count = (reg->len + MAX_IOVEC - 1) / MAX_IOVEC;
	struct io_uring_params params = { 0 };
	struct iovec *parts;
	int ring, err = 0;

	if (rings == MAX_RINGS || (reg->flags & PP_CU_REGISTER_READ_ONLY))
		return true;
	ring = (int)syscall(SYS_io_uring_setup, 1, &params);
	if (ring < 0)
		return true;

	parts = zalloc(count * sizeof(*parts));
	for (i = 0; i < count; i++) {
		parts[i].iov_base = reg->start + i * MAX_IOVEC;
		parts[i].iov_len = i + 1 < count ? MAX_IOVEC :
						   reg->len - i * MAX_IOVEC;
	}
	if (syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, parts,
		    count))
		err = errno;
	free(parts);
	if (err) {
		close(ring);
		return err != EFAULT;
	}
	reg->ring = ring;
	rings++;
	state.pinned_bytes += (long long)reg->len;
	return true;
}

/*
 * A GPU keeps the pages that were registered, even if they are cut from their
 * file and the CPU gets new ones. The cut unmaps them everywhere, so a mapping
 * that nothing touches again shows it. Files are cut from the end, so the last
 * page is enough. Private memory and hugetlb pages cannot be mapped twice.
 */
static void add_witness(struct registration *reg)
{
	char *last = reg->start + reg->len - 1;
	size_t page = getpagesize();
	char *witness = mremap(last - (uintptr_t)last % page, 0, page,
			       MREMAP_MAYMOVE);

	if (witness == MAP_FAILED)
		return;
	madvise(witness, page, MADV_DONTFORK);
	readable(witness);
	reg->witness = witness;
}

void check_pages(const struct registration *reg)
{
	uintptr_t page = (uintptr_t)reg->witness / getpagesize();
	uint64_t entry;
	int fd;

	if (!reg->witness)
		return;
	/* A process that has changed its user may not read this. */
	fd = open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return;
	if (pread(fd, &entry, sizeof(entry), (off_t)(page * sizeof(entry))) >
		    0 &&
	    !(entry & PAGEMAP_PRESENT_OR_MOVING))
		undefined(
			"a copy used registered pages that have been replaced");
	close(fd);
}

static void drop(struct registration **link)
{
	struct registration *reg = *link;

	if (reg->copies)
		undefined("memory was unregistered under a queued copy");
	if (!readable(reg->start + reg->len - 1))
		state.stale_unregisters++;
	if (reg->ring >= 0) {
		/* Closing alone would unpin some time later. */
		syscall(SYS_io_uring_register, reg->ring,
			IORING_UNREGISTER_BUFFERS, NULL, 0);
		close(reg->ring);
		rings--;
		state.pinned_bytes -= (long long)reg->len;
	}
	if (reg->witness)
		munmap(reg->witness, getpagesize());
	state.registrations--;
	state.registered_bytes -= (long long)reg->len;
	*link = reg->next;
	free(reg);
}

void drop_registrations(struct CUctx_st *context)
{
	struct registration **link = &registrations;

	while (*link) {
		if ((*link)->context == context)
			drop(link);
		else
			link = &(*link)->next;
	}
}

static struct registration *overlapping(const char *start, size_t len)
{
	struct registration *reg;

	for (reg = registrations; reg; reg = reg->next)
		if (start < reg->start + reg->len && reg->start < start + len)
			break;
	return reg;
}

unsigned int find_host(const void *host, size_t len,
		       struct registration **found)
{
	struct registration *reg = overlapping(host, len);
	const char *start = host;

	*found = NULL;
	if (!reg)
		return 0;
	if (start < reg->start || start + len > reg->start + reg->len)
		return PP_CU_INVALID_VALUE;
	if (reg->context == current_context() ||
	    (reg->flags & PP_CU_REGISTER_PORTABLE))
		*found = reg;
	return 0;
}

static unsigned int check_register(char *start, size_t len, unsigned int flags)
{
	bool read_only = flags & PP_CU_REGISTER_READ_ONLY;

	if (!start || !len || len > (unsigned long long)state.max_register ||
	    (flags & ~(PP_CU_REGISTER_PORTABLE | PP_CU_REGISTER_DEVICEMAP |
		       PP_CU_REGISTER_READ_ONLY)))
		return PP_CU_INVALID_VALUE;
	if (read_only && !state.read_only)
		return PP_CU_NOT_SUPPORTED;
	if (overlapping(start, len))
		return PP_CU_REGISTERED;
	if (!permitted(start, len, !read_only) || !readable(start + len - 1))
		return PP_CU_INVALID_VALUE;
	return take(&state.registers_left) ? 0 : PP_CU_OUT_OF_MEMORY;
}

unsigned int cuMemHostRegister_v2(void *start, size_t len, unsigned int flags)
{
	unsigned int err = enter(NEED_CONTEXT | NEED_NO_CAPTURE);
	struct registration *reg;

	state.register_calls++;
	if (!err)
		err = check_register(start, len, flags);
	if (err)
		return leave(err);

	reg = zalloc(sizeof(*reg));
	*reg = (struct registration){
		.next = registrations,
		.context = current_context(),
		.start = start,
		.len = len,
		.flags = flags,
		.ring = -1,
	};
	if (!pin(reg)) {
		free(reg);
		return leave(PP_CU_INVALID_VALUE);
	}
	add_witness(reg);
	registrations = reg;
	state.registrations++;
	state.registered_bytes += (long long)len;
	return leave(0);
}

unsigned int cuMemHostUnregister(void *start)
{
	unsigned int err = enter(NEED_CONTEXT | NEED_NO_CAPTURE);
	struct registration **link = &registrations;

	if (err)
		return leave(err);
	/* The driver waits for the whole GPU, not only for this memory's copies. */
	state.unregistering++;
	drain(current_context());
	state.unregistering--;
	while (*link && (*link)->start != start)
		link = &(*link)->next;
	if (!*link)
		return leave(PP_CU_NOT_REGISTERED);
	drop(link);
	return leave(0);
}

unsigned int cuMemHostAlloc(void **start, size_t len, unsigned int flags)
{
	unsigned int err;

	*start = zalloc(len);
	err = cuMemHostRegister_v2(*start, len, flags);
	if (err)
		free(*start);
	return err;
}

unsigned int cuMemFreeHost(void *start)
{
	unsigned int err = cuMemHostUnregister(start);

	if (!err)
		free(start);
	return err;
}

static unsigned int enter_registered(void *host, struct registration **reg)
{
	unsigned int err = enter(NEED_CONTEXT);

	if (!err)
		err = find_host(host, 1, reg);
	if (!err && !*reg)
		return PP_CU_INVALID_VALUE;
	return err;
}

unsigned int cuMemHostGetFlags(unsigned int *flags, void *host)
{
	struct registration *reg;
	unsigned int err = enter_registered(host, &reg);

	if (!err)
		*flags = reg->flags;
	return leave(err);
}

unsigned int cuPointerGetAttribute(void *value, unsigned int attribute,
				   unsigned long long pointer)
{
	struct registration *reg;
	unsigned int err = enter_registered((void *)(uintptr_t)pointer, &reg);

	if (!err && attribute != PP_CU_POINTER_MEMORY_TYPE)
		err = PP_CU_INVALID_VALUE;
	if (!err)
		*(unsigned int *)value = PP_CU_MEMORY_HOST;
	return leave(err);
}

unsigned int cuMemHostGetDevicePointer_v2(unsigned long long *pointer,
					  void *host, unsigned int flags)
{
	struct registration *reg;
	unsigned int err = enter_registered(host, &reg);

	if (err)
		return leave(err);
	if (flags || !(reg->flags & PP_CU_REGISTER_DEVICEMAP))
		return leave(PP_CU_INVALID_VALUE);
	*pointer = (uintptr_t)host;
	return leave(0);
}
