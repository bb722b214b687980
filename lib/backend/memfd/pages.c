// SPDX-License-Identifier: MIT
/*
 * Allocating the data file's pages. Each is allocated by a system call, which
 * can return an error, and never by a page fault, which could only raise
 * SIGBUS.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/memfd/pages.h"

/* EAGAIN from a collapse means that a page was busy for a moment. */
#define COLLAPSE_TRIES 4

/* The usual numbers of nodes divide it, and a huge page has more base pages. */
#define NODE_CYCLE 240

/* What is zeroed before a filler gets it. It should fit in the CPU's cache. */
#define FILL_STEP (2 * PP_MIB)

/* How much of a dead member's growth is freed under one hold of the mutex. */
#define DISCARD_SLICE (4 * PP_MIB)

static int cut(struct pp_memfd *m, uint64_t size)
{
	if (!m->conn.one_file)
		return ftruncate(m->data_fd, (off_t)size);
	if (size >= m->tables_at)
		return 0;
	return fallocate(m->data_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			 (off_t)size, (off_t)(m->tables_at - size));
}

/*
 * Frees the pool's pages from @size on, which cannot fail. A growth can run in
 * the background, so the program may have closed the file since that began.
 */
void pp_pages_cut(struct pp_memfd *m, uint64_t size)
{
	while (pp_memfd_has_files(m) && cut(m, size) && errno == EINTR)
		continue;
}

/*
 * Truncates the data file to the pool's size, clears ctl->grower, and commits.
 * Needs the pool's mutex.
 */
void pp_growth_discard(struct pp_memfd *m)
{
	struct pp_control *ctl = m->ctl;

	pp_pages_cut(m, ctl->size);
	pp_set(ctl, ctl->grower, 0);
	pp_set(ctl, ctl->growth_target, 0);
	ctl->changed = true;
	pp_commit(ctl);
}

/* The same a slice at a time, from the end. Returns whether it has finished. */
bool pp_growth_discard_slice(struct pp_memfd *m)
{
	uint64_t slice = pp_max(DISCARD_SLICE, pp_page_size(m->ctl));
	struct stat st;

	if (fstat(m->data_fd, &st) ||
	    pp_excess(st.st_size, m->ctl->size) <= slice) {
		pp_growth_discard(m);
		return true;
	}
	pp_pages_cut(m, st.st_size - slice);
	return false;
}

static bool is_hugetlb(const struct pp_control *ctl)
{
	return ctl->made.backing == PINPOOL_BACKING_HUGETLB;
}

static int required_node(const struct pp_control *ctl)
{
	return ctl->made.numa == PINPOOL_NUMA_REQUIRE ? (int)ctl->made.node :
							-1;
}

/* The caller of the back end finds the figures, once the pages are given back. */
static int out_of_pages(const struct pp_control *ctl,
			struct pinpool_shortage *shortage)
{
	*shortage = (struct pinpool_shortage){
		.cause = is_hugetlb(ctl) ? PINPOOL_CAUSE_HUGE_PAGES :
					   PINPOOL_CAUSE_MEMORY,
	};
	return -ENOMEM;
}

/*
 * Begins @grant, and lengthens the file to @end. For hugetlb it also sets the
 * pages aside, all or none, so that of two growths that race for the last ones
 * neither gets half: a shared mapping reserves for the file, which keeps that
 * until it is cut.
 */
int pp_pages_reserve(struct pp_memfd *m, struct pp_grant *grant, char *base,
		     uint64_t start, uint64_t end,
		     struct pinpool_shortage *shortage)
{
	const struct pp_origin origin = {
		.hugetlb = is_hugetlb(m->ctl) ? pp_page_size(m->ctl) : 0,
		.node = required_node(m->ctl),
		.address = base + start,
	};
	void *map;
	int err;

	/* An earlier attempt's pages have been freed. */
	if (m->conn.filler)
		m->conn.filler->done = 0;
	err = pp_grant_begin(grant, &origin, end - start, shortage);
	if (!err)
		err = pp_file_lengthen(m, m->data_fd, end);
	if (err || !is_hugetlb(m->ctl))
		return err;
	map = mmap(NULL, end - start, PROT_NONE, MAP_SHARED, m->data_fd,
		   (off_t)start);
	if (map == MAP_FAILED)
		return out_of_pages(m->ctl, shortage);
	munmap(map, end - start);
	return 0;
}

/*
 * Allocates a range's pages, and returns whether it could. It goes through the
 * mapping if the kernel allows, because the mapping has the NUMA policy.
 */
static bool populate(struct pp_memfd *m, char *base, uint64_t start,
		     uint64_t length)
{
	uint64_t step = is_hugetlb(m->ctl) ? pp_page_size(m->ctl) :
					     (uint64_t)getpagesize();
	uint64_t at;

	if (!madvise(base + start, length, MADV_POPULATE_WRITE))
		return true;
	if (errno != EINVAL)
		return false;

	/* Before Linux 5.14. */
	while (fallocate(m->data_fd, 0, (off_t)start, (off_t)length))
		if (errno != EINTR)
			return false;
	for (at = start; at < start + length; at += step)
		__atomic_store_n(base + at, 0, __ATOMIC_RELAXED);
	return true;
}

/*
 * Faults in the huge page at @start, and returns whether it really is huge. A
 * pread() into the mapping faults it in on any kernel and, unlike fallocate(2),
 * honours MADV_HUGEPAGE. If the last base page is then present too, they are
 * one huge page.
 */
static bool fault_huge(struct pp_memfd *m, char *base, uint64_t start)
{
	char *last = base + start + pp_page_size(m->ctl) - getpagesize();
	unsigned char present;

	return pread(m->data_fd, base + start, 1, (off_t)start) == 1 &&
	       !mincore(last, 1, &present) && (present & 1);
}

/*
 * A collapse puts the huge page at @start on the node of its one base page, and
 * Linux interleaves base pages by their index. The first ones would all share a
 * node, so this picks one whose index counts up with the huge page's number.
 */
static uint64_t seed_offset(const struct pp_control *ctl, uint64_t start)
{
	uint64_t base = getpagesize();
	uint64_t lead = start / base - start / pp_page_size(ctl);

	if (ctl->made.numa != PINPOOL_NUMA_INTERLEAVE)
		return start;
	return start + (NODE_CYCLE - lead % NODE_CYCLE) % NODE_CYCLE * base;
}

/*
 * Makes huge pages with MADV_COLLAPSE, and returns whether it could. Each needs
 * one base page to start from. Writing that with pwrite() creates no page table
 * for the collapse to remove again.
 */
static bool seed(struct pp_memfd *m, uint64_t start, uint64_t end)
{
	for (; start < end; start += pp_page_size(m->ctl))
		if (pwrite(m->data_fd, "", 1,
			   (off_t)seed_offset(m->ctl, start)) != 1)
			return false;
	return true;
}

static bool collapse(char *start, uint64_t length)
{
	int tries;

	for (tries = 0; tries < COLLAPSE_TRIES; tries++) {
		if (!madvise(start, length, MADV_COLLAPSE))
			return true;
		if (errno != EAGAIN)
			break;
	}
	return false;
}

/* Returns how much of @left to allocate at once. */
static uint64_t next_step(const struct pp_memfd *m, uint64_t left)
{
	if (!m->conn.filler)
		return left;
	return pp_min(left, pp_max(FILL_STEP, pp_page_size(m->ctl)));
}

static void fill(struct pp_memfd *m, char *base, uint64_t start,
		 uint64_t length)
{
	if (m->conn.filler)
		m->conn.filler->fill(m->conn.filler, base + start, start,
				     length);
}

/*
 * Each collapse drains every CPU's page lists, so this seeds the whole range
 * first, and collapses as much at once as it may. Returns how many bytes from
 * @start on are done.
 */
static uint64_t collapse_range(struct pp_memfd *m, struct pp_grant *grant,
			       char *base, uint64_t start, uint64_t end,
			       struct pinpool_shortage *shortage)
{
	uint64_t at, step;

	if (pp_host()->thp_on_fault || !seed(m, start, end))
		return 0;
	for (at = start; at < end; at += step) {
		step = next_step(m, end - at);
		if (pp_grant_check(grant, end - at, shortage) ||
		    !collapse(base + at, step))
			break;
		fill(m, base, at, step);
	}
	return at - start;
}

static int64_t commit_thp(struct pp_memfd *m, struct pp_grant *grant,
			  char *base, uint64_t start, uint64_t end,
			  struct pinpool_shortage *shortage)
{
	uint64_t huge = collapse_range(m, grant, base, start, end, shortage);
	uint64_t page = pp_page_size(m->ctl);
	int err;

	for (start += huge; start < end; start += page) {
		/* The failed call may have made any number of the later pages. */
		err = pp_grant_check(grant, page, shortage);
		if (err)
			return err;
		/*
		 * Linux 6.1 can report failure for a collapse that succeeded.
		 */
		if ((pp_host()->thp_on_fault && fault_huge(m, base, start)) ||
		    (seed(m, start, start + page) &&
		     collapse(base + start, page)) ||
		    fault_huge(m, base, start)) {
			huge += page;
		} else if (m->ctl->made.flags & PINPOOL_CREATE_REQUIRE_PAGES) {
			shortage->cause = PINPOOL_CAUSE_HUGE_PAGES;
			return -ENOMEM;
		} else if (!populate(m, base, start, page)) {
			return out_of_pages(m->ctl, shortage);
		}
		fill(m, base, start, page);
	}
	return (int64_t)huge;
}

/*
 * Allocates the zeroed pages from @start to @end, and faults them into the
 * pool's mapping at @base. Returns how many of those bytes are on huge pages,
 * or a negative errno.
 */
int64_t pp_pages_commit(struct pp_memfd *m, struct pp_grant *grant, char *base,
			uint64_t start, uint64_t end,
			struct pinpool_shortage *shortage)
{
	int err = pp_grant_check(grant, end - start, shortage);
	uint64_t at, step;

	if (err)
		return err;
	if (!pp_memfd_has_files(m))
		return -ENOTCONN;
	if (m->ctl->made.backing == PINPOOL_BACKING_THP)
		return commit_thp(m, grant, base, start, end, shortage);
	for (at = start; at < end; at += step) {
		step = next_step(m, end - at);
		err = pp_grant_check(grant, end - at, shortage);
		if (err)
			return err;
		if (!populate(m, base, at, step))
			return out_of_pages(m->ctl, shortage);
		fill(m, base, at, step);
	}
	return is_hugetlb(m->ctl) ? (int64_t)(end - start) : 0;
}

/*
 * Returns -ENOMEM if the pool requires a node, and any page of the range is on
 * another. That can happen if mbind(2) was refused, or a collapse ignored it.
 */
int pp_pages_check_node(struct pp_memfd *m, uint64_t start, uint64_t end,
			struct pinpool_shortage *shortage)
{
	int node = required_node(m->ctl), err;
	uint64_t bytes[PP_NODES_MAX];

	if (node < 0)
		return 0;
	err = pp_nodes_count(m, start, end, bytes);
	if (err || bytes[node] == end - start)
		return err;
	*shortage = (struct pinpool_shortage){ .cause = PINPOOL_CAUSE_NODE,
					       .available = bytes[node] };
	return -ENOMEM;
}
