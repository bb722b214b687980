// SPDX-License-Identifier: GPL-2.0
/*
 * Pinning a pool's pages. There is one pin for each folio. It is taken through
 * the caller's own mapping, so that the caller's cgroup, cpuset and memory
 * policy apply.
 */

#include <linux/sizes.h>

#include "compat.h"
#include "pinpool.h"

/* Small enough to share among threads, large enough to be cheap to record. */
#define CHUNK_SIZE SZ_16M

/* A chunk is pinned in steps of this size, or of the pool's page if larger. */
#define STEP_SIZE SZ_2M

/* The pins on the file from offset node.id to @end: one page of each folio. */
struct pinpool_chunk {
	struct pinpool_node node;
	u64 end;
	unsigned int nr;
	struct page *pages[];
};

/* A chunk that is being pinned. */
struct pinning {
	struct pinpool_pool *pool;
	unsigned long base;
	u64 pos;
	u64 end;
	struct pinpool_promise *promise;
	u64 unpromised; /* the offset up to which @promise has been reduced */
	u64 *cause;
	struct page **pages;
	unsigned int nr;
};

u64 pinpool_chunk_size(const struct pinpool_pool *pool)
{
	return max_t(u64, CHUNK_SIZE, BIT_ULL(pool->page_shift));
}

static void count_bytes(struct pinpool_pool *pool, struct folio *folio,
			s64 bytes)
{
	pool->bytes_by_shift[folio_shift(folio)] += bytes;
	pool->bytes_by_node[folio_nid(folio)] += bytes;
}

/*
 * Returns the offset at which the folio at @pos ends, but at most @end. Folios
 * are naturally aligned in their file. One can still straddle a chunk's bounds,
 * if shmem_enabled or MADV_COLLAPSE forces huge pages on a pool of base pages.
 */
static u64 folio_end_in(struct folio *folio, u64 pos, u64 end)
{
	return min_t(u64, end, ALIGN(pos + 1, folio_size(folio)));
}

static int short_of(struct pinning *p, u64 cause)
{
	*p->cause = cause;
	return -ENOMEM;
}

/*
 * Checks that @page is the pool's page at p->pos, and has the required size and
 * node. User space may have mapped anything at that address, at any time.
 */
static int check_page(struct pinning *p, struct page *page)
{
	struct pinpool_pool *pool = p->pool;
	struct folio *folio = page_folio(page);
	u64 within = p->pos & (folio_size(folio) - 1);

	if (READ_ONCE(folio->mapping) != pool->file->f_mapping ||
	    compat_folio_pos(folio) != p->pos - within ||
	    page != folio_page(folio, within >> PAGE_SHIFT))
		return -EFAULT;
	if (pool->require_pages && folio_shift(folio) < pool->page_shift)
		return short_of(p, PINPOOL_CAUSE_HUGE_PAGES);
	if (pool->numa == PINPOOL_NUMA_REQUIRE &&
	    folio_nid(folio) != pool->numa_node)
		return short_of(p, PINPOOL_CAUSE_NODE);
	return 0;
}

static bool maps_the_pool(struct pinning *p)
{
	const unsigned long needed = VM_SHARED | VM_WRITE;
	unsigned long addr = p->base + p->pos;
	struct vm_area_struct *vma;
	bool maps;

	if (mmap_read_lock_killable(current->mm))
		return false;
	vma = find_vma(current->mm, addr);
	maps = vma && vma->vm_start <= addr && vma->vm_file &&
	       vma->vm_file->f_mapping == p->pool->file->f_mapping &&
	       (vma->vm_flags & needed) == needed &&
	       vma->vm_start - (vma->vm_pgoff << PAGE_SHIFT) == p->base;
	mmap_read_unlock(current->mm);
	return maps;
}

/*
 * Returns the errno for a failed pin. pin_user_pages_fast() gives -EFAULT both
 * for a wrong address and for a lack of hugetlb pages, so check the mapping.
 */
static int explain_failure(struct pinning *p)
{
	if (fatal_signal_pending(current))
		return -EINTR;
	if (!maps_the_pool(p))
		return -EFAULT;
	if (p->pool->backing == PINPOOL_BACKING_HUGETLB)
		return short_of(p, PINPOOL_CAUSE_HUGE_PAGES);
	if (p->pool->numa == PINPOOL_NUMA_REQUIRE)
		return short_of(p, PINPOOL_CAUSE_NODE);
	return short_of(p, PINPOOL_CAUSE_MEMORY);
}

/*
 * Returns how many pages to pin next. Where a huge folio may start, that is one
 * page, which pins the whole folio. Elsewhere it is every page up to the next
 * multiple of STEP_SIZE.
 */
static int pages_to_ask_for(const struct pinning *p)
{
	u32 shift = p->pool->page_shift;

	if (shift > PAGE_SHIFT && IS_ALIGNED(p->pos, BIT_ULL(shift)))
		return 1;
	return (min_t(u64, p->end, ALIGN(p->pos + 1, STEP_SIZE)) - p->pos) >>
	       PAGE_SHIFT;
}

/*
 * Subtracts the next pages from the promise. This comes before they are
 * allocated, so that they never count as both promised and used.
 */
static void reduce_promise(struct pinning *p)
{
	u64 step = max_t(u64, STEP_SIZE, BIT_ULL(p->pool->page_shift));
	u64 next = min(p->end, ALIGN(p->pos + 1, step));

	atomic64_sub(next - p->unpromised, &p->promise->bytes);
	p->unpromised = next;
}

static int pin_some(struct pinning *p)
{
	struct page **pages = p->pages + p->nr;
	u64 start = p->pos, pos = start;
	int i, got, ret = 0;

	reduce_promise(p);
	got = pin_user_pages_fast(p->base + pos, pages_to_ask_for(p),
				  FOLL_WRITE | FOLL_LONGTERM, pages);
	if (got <= 0)
		return explain_failure(p);

	for (i = 0; i < got; i++, pos += PAGE_SIZE) {
		struct page *page = pages[i];
		bool new_folio = !ret && pos == p->pos;

		if (new_folio)
			ret = check_page(p, page);
		if (ret || !new_folio) {
			unpin_user_page(page);
			continue;
		}
		p->pages[p->nr++] = page;
		p->pos = folio_end_in(page_folio(page), pos, p->end);
	}
	atomic64_sub(p->pos - start, &p->promise->unfinished);
	return ret;
}

static int record_chunk(struct pinning *p, u64 start)
{
	struct pinpool_pool *pool = p->pool;
	struct pinpool_chunk *chunk;
	unsigned int i;
	u64 pos, next;

	chunk = kvmalloc(struct_size(chunk, pages, p->nr), PINPOOL_GFP);
	if (!chunk)
		return short_of(p, PINPOOL_CAUSE_MEMORY);
	chunk->end = p->end;
	chunk->nr = p->nr;
	memcpy(chunk->pages, p->pages, p->nr * sizeof(*p->pages));

	mutex_lock(&pool->lock);
	pinpool_index_add(&pool->chunks, &chunk->node, start);
	for (i = 0, pos = start; i < chunk->nr; i++, pos = next) {
		struct folio *folio = page_folio(chunk->pages[i]);

		next = folio_end_in(folio, pos, chunk->end);
		count_bytes(pool, folio, next - pos);
	}
	mutex_unlock(&pool->lock);
	return 0;
}

/*
 * Allocates and pins the file from @start to @end, which is at most one chunk.
 * The caller maps the pool at @base, and does not hold pool->lock. On -ENOMEM,
 * *@cause says what ran out.
 */
int pinpool_pin(struct pinpool_pool *pool, unsigned long base, u64 start,
		u64 end, struct pinpool_promise *promise, u64 *cause)
{
	bool hugetlb = pool->backing == PINPOOL_BACKING_HUGETLB;
	u64 most = (end - start) >> (hugetlb ? pool->page_shift : PAGE_SHIFT);
	struct pinning p = {
		.pool = pool,
		.base = base,
		.pos = start,
		.end = end,
		.promise = promise,
		.unpromised = start,
		.cause = cause,
	};
	int ret = 0;

	p.pages = kvmalloc_array(most, sizeof(*p.pages), PINPOOL_GFP);
	if (!p.pages)
		return short_of(&p, PINPOOL_CAUSE_MEMORY);

	while (!ret && p.pos < end) {
		ret = fatal_signal_pending(current) ? -EINTR : pin_some(&p);
		cond_resched();
	}
	if (!ret)
		ret = record_chunk(&p, start);
	if (ret)
		unpin_user_pages(p.pages, p.nr);
	kvfree(p.pages);
	return ret;
}

/* Lets reclaim take these pages, in case a mapping outlives the pool. */
static void make_evictable(struct page **pages, unsigned int nr)
{
	struct folio_batch batch;
	unsigned int i;

	folio_batch_init(&batch);
	for (i = 0; i < nr; i++) {
		if (folio_batch_add(&batch, page_folio(pages[i])) && i + 1 < nr)
			continue;
		check_move_unevictable_folios(&batch);
		folio_batch_init(&batch);
	}
}

static void trim_chunk(struct pinpool_pool *pool, struct pinpool_chunk *chunk,
		       u64 from)
{
	unsigned int nr = chunk->nr;

	while (chunk->nr && chunk->end > from) {
		struct folio *folio = page_folio(chunk->pages[chunk->nr - 1]);
		u64 start = ALIGN_DOWN(chunk->end - 1, folio_size(folio));

		start = max(start, chunk->node.id);
		if (start >= from)
			chunk->nr--;
		start = max(start, from);
		count_bytes(pool, folio, start - chunk->end);
		chunk->end = start;
	}

	nr -= chunk->nr;
	if (pool->freeing && pool->backing != PINPOOL_BACKING_HUGETLB)
		make_evictable(chunk->pages + chunk->nr, nr);
	/* Mark them dirty, because a device may have written to them. */
	unpin_user_pages_dirty_lock(chunk->pages + chunk->nr, nr, true);

	if (!chunk->nr) {
		pinpool_index_del(&pool->chunks, &chunk->node);
		kvfree(chunk);
	}
}

/* Returns how many bytes the last pinned folio extends past the last chunk. */
u64 pinpool_pinned_overhang(const struct pinpool_pool *pool)
{
	struct pinpool_chunk *chunk;
	struct folio *folio;

	lockdep_assert_held(&pool->lock);
	chunk = pinpool_last(&pool->chunks, struct pinpool_chunk);
	if (!chunk)
		return 0;
	folio = page_folio(chunk->pages[chunk->nr - 1]);
	return ALIGN(chunk->end, folio_size(folio)) - chunk->end;
}

/* Drops every pin past the offset @from. Call this without pool->lock. */
void pinpool_unpin(struct pinpool_pool *pool, u64 from)
{
	struct pinpool_chunk *chunk;
	bool more;

	do {
		mutex_lock(&pool->lock);
		chunk = pinpool_last(&pool->chunks, struct pinpool_chunk);
		more = chunk && chunk->end > from;
		if (more)
			trim_chunk(pool, chunk, from);
		mutex_unlock(&pool->lock);
		cond_resched();
	} while (more);
}
