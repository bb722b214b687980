// SPDX-License-Identifier: MIT
/* Copy-on-write views, for code that writes to what it was given to read. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/limits.h"
#include "handle/buffer.h"

/*
 * Returns the size of the whole pages that @buf touches, which is one page for
 * an empty buffer. Sets *@lead to the buffer's offset in the first page.
 */
static size_t span(const struct pinpool_buf *buf, size_t *lead)
{
	*lead = buf->offset & (buf->pool->page_size - 1);
	return pp_round_up(*lead + pp_max(buf->length, 1),
			   buf->pool->page_size);
}

/* Only an aligned mapping is given huge pages. */
static char *map_aligned(size_t size, size_t align, int flags, int fd,
			 uint64_t offset)
{
	char *start = pp_reserve_aligned(size, align);

	if (!start || mmap(start, size, PROT_READ | PROT_WRITE,
			   flags | MAP_FIXED, fd, (off_t)offset) == start)
		return start;
	munmap(start, size);
	return NULL;
}

static void fail_to_map(const struct pinpool_buf *buf, size_t size)
{
	if (errno == ENOMEM && buf->pool->backing == PINPOOL_BACKING_HUGETLB)
		pp_fail(ENOMEM,
			"cannot map a private view of %s: on reserved huge pages it needs as many again; reserve more in /sys/kernel/mm/hugepages/*/nr_hugepages, or do without the view (copy_on_write=False in Python)",
			PP_BYTES(size));
	else
		pp_fail_call(pp_blame_mapping(size + buf->pool->page_size),
			     "map a private view");
}

void *pinpool_map_private(const struct pinpool_buf *buf)
{
	struct pinpool_ioc_plain arg = { .size = sizeof(arg) };
	size_t size, lead;
	bool hugetlb;
	char *start;
	int fd;

	if (pp_buf_check(buf))
		return NULL;
	fd = pp_call(buf->pool, PINPOOL_IOC_OPEN, &arg);
	if (fd < 0) {
		pp_fail_call(fd, "map a private view");
		return NULL;
	}
	/* Hugetlb pages must be reserved, or a write could raise SIGBUS. */
	hugetlb = buf->pool->backing == PINPOOL_BACKING_HUGETLB;
	size = span(buf, &lead);
	start = map_aligned(size, buf->pool->page_size,
			    MAP_PRIVATE | (hugetlb ? 0 : MAP_NORESERVE), fd,
			    buf->offset - lead);
	if (!start)
		fail_to_map(buf, size);
	close(fd);
	if (!start)
		return NULL;
	if (buf->pool->backing == PINPOOL_BACKING_THP)
		madvise(start, size, MADV_HUGEPAGE);
	return start + lead;
}

void pinpool_unmap_private(const struct pinpool_buf *buf, void *view)
{
	size_t size, lead;

	if (!buf || !view)
		return;
	size = span(buf, &lead);
	munmap((char *)view - lead, size);
}
