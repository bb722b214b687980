// SPDX-License-Identifier: GPL-2.0
/*
 * Room: how much the caller can pin without harming other processes.
 *
 * A pool's own allocations are allowed to fail, but that protects nobody else.
 * Once a node or a cgroup is full of pinned pages, the next page fault there
 * calls the OOM killer, and past memory.high the whole cgroup is throttled. So
 * a growth is refused unless all of it fits with a margin, and it is checked
 * again at each chunk because other processes allocate meanwhile.
 */

#include <linux/cpuset.h>
#include <linux/rwsem.h>
#include <linux/sizes.h>

#include "compat.h"
#include "pinpool.h"

/*
 * The margin is a fixed part, for whatever runs next, and a share of what is
 * free, which pays for the page tables and the other records of the new pages.
 */
#define NODE_MARGIN SZ_32M
#define CGROUP_MARGIN SZ_4M
#define MARGIN_DIVISOR 128

/*
 * A user can make any number of cgroups, and they are walked under promises_lock.
 * The page cache of those beyond this many does not count as room.
 */
#define CGROUPS_PER_SURVEY 32768

/* Guards the list, and each promise's @nodes and @memcg. */
static DECLARE_RWSEM(promises_lock);
static LIST_HEAD(promises); /* oldest first */

/* The state of one check: is there room for @bound.wanted more bytes? */
struct survey {
	struct pinpool_bound bound;
	const struct pinpool_pool *pool; /* NULL for no pool in particular */
	const struct pinpool_promise *own; /* NULL before a growth begins */
	struct mem_cgroup *memcg;
	unsigned int cgroups_walked;
	nodemask_t nodes;
	u64 nodes_cause; /* what restricted @nodes, as a PINPOOL_CAUSE_* */
};

/*
 * A growth counts only the promises that are older than its own. If free memory
 * shrinks, the youngest growth therefore fails, and the others go on.
 */
#define for_each_older_promise(promise, survey)                             \
	for (promise = list_first_entry(&promises, typeof(*promise), link); \
	     &promise->link != &promises && promise != (survey)->own;       \
	     promise = list_next_entry(promise, link))

/*
 * Returns @bytes minus the margin. A growth that is under way needs only half
 * of the @fixed part, so that noise in the kernel's counters does not fail one
 * that barely fitted.
 */
static u64 less_margin(const struct survey *survey, u64 bytes, u64 fixed)
{
	u64 margin = (survey->own ? fixed / 2 : fixed) + bytes / MARGIN_DIVISOR;

	return bytes - min(bytes, margin);
}

/* The margin covers what is @promised too, or its owners would lose theirs. */
static u64 room_from(const struct survey *survey, s64 free, s64 promised,
		     u64 fixed)
{
	s64 room = less_margin(survey, max_t(s64, free, 0), fixed);

	return max_t(s64, room - promised, 0);
}

static bool on_hugetlb(const struct survey *survey)
{
	return survey->pool && survey->pool->backing == PINPOOL_BACKING_HUGETLB;
}

static void confine(struct survey *survey, const nodemask_t *nodes, u64 cause)
{
	if (nodes_subset(survey->nodes, *nodes))
		return;
	nodes_and(survey->nodes, survey->nodes, *nodes);
	survey->nodes_cause = cause;
}

#ifdef CONFIG_NUMA
/* Like the page allocator, this ignores an MPOL_BIND with no allowed node. */
static void apply_policy(struct survey *survey, struct mempolicy *policy)
{
	if (policy && policy->mode == MPOL_BIND &&
	    nodes_intersects(compat_policy_nodes(policy), survey->nodes))
		confine(survey, &compat_policy_nodes(policy),
			PINPOOL_CAUSE_POLICY);
}

/* On tmpfs, mbind() sets the policy of the file, for every process. */
static bool apply_file_policy(struct survey *survey, u64 pos)
{
	struct inode *inode = file_inode(survey->pool->file);
	struct shared_policy *shared = &SHMEM_I(inode)->policy;
	pgoff_t index = pos >> PAGE_SHIFT;
	struct sp_node *range;
	struct rb_node *rb;

	read_lock(&shared->lock);
	for (rb = shared->root.rb_node; rb;) {
		range = rb_entry(rb, struct sp_node, nd);
		if (index >= range->start && index < range->end) {
			apply_policy(survey, range->policy);
			break;
		}
		rb = index < range->start ? rb->rb_left : rb->rb_right;
	}
	read_unlock(&shared->lock);
	return rb;
}

static bool apply_mapping_policy(struct survey *survey, unsigned long addr)
{
	struct vm_area_struct *vma;
	bool found;

	if (mmap_read_lock_killable(current->mm))
		return false;
	vma = find_vma(current->mm, addr);
	found = vma && vma->vm_start <= addr && vma->vm_policy;
	if (found)
		apply_policy(survey, vma->vm_policy);
	mmap_read_unlock(current->mm);
	return found;
}

static void confine_by_policy(struct survey *survey, unsigned long base,
			      u64 pos)
{
	if (on_hugetlb(survey) ? apply_mapping_policy(survey, base + pos) :
				 survey->pool && apply_file_policy(survey, pos))
		return;
	task_lock(current);
	apply_policy(survey, current->mempolicy);
	task_unlock(current);
}
#else
static void confine_by_policy(struct survey *survey, unsigned long base,
			      u64 pos)
{
}
#endif

/*
 * Finds the cgroup and the nodes that the page at @pos would come from. The
 * caller maps the pool at @base.
 */
static void survey_begin(struct survey *survey, unsigned long base, u64 pos)
{
	const struct pinpool_pool *pool = survey->pool;
	nodemask_t required;

	survey->memcg = get_mem_cgroup_from_mm(current->mm);
	survey->nodes = node_states[N_NORMAL_MEMORY];
	survey->nodes_cause = PINPOOL_CAUSE_MEMORY;
	task_lock(current);
	confine(survey, &cpuset_current_mems_allowed, PINPOOL_CAUSE_CPUSET);
	task_unlock(current);
	confine_by_policy(survey, base, pos);

	if (pool && pool->numa == PINPOOL_NUMA_REQUIRE) {
		required = nodemask_of_node(pool->numa_node);
		nodes_and(survey->nodes, survey->nodes, required);
		survey->nodes_cause = PINPOOL_CAUSE_NODE;
	}
}

/* This stops before ZONE_MOVABLE, whose pages cannot be pinned long-term. */
#define for_each_pinnable_zone(zone, nid)       \
	for (zone = NODE_DATA(nid)->node_zones; \
	     zone <= NODE_DATA(nid)->node_zones + ZONE_NORMAL; zone++)

/*
 * Returns the zone's free and reclaimable pages above its reserves. As in
 * MemAvailable, some page cache is left out, so that nothing thrashes.
 */
static long zone_spare_pages(struct zone *zone)
{
	long reserve = high_wmark_pages(zone) + zone->nr_reserved_highatomic +
		       zone->lowmem_reserve[ZONE_NORMAL];
	long cache = zone_page_state(zone, NR_ZONE_ACTIVE_FILE) +
		     zone_page_state(zone, NR_ZONE_INACTIVE_FILE);
	long free = zone_page_state(zone, NR_FREE_PAGES) -
		    zone_page_state(zone, NR_FREE_CMA_PAGES);

	cache -= min_t(long, cache / 2, low_wmark_pages(zone));
	return free + cache - reserve;
}

/* Returns the pages on per-CPU free lists, which can be an eighth of a zone. */
static long zone_listed_pages(struct zone *zone)
{
	long pages = 0;
	int cpu;

	for_each_online_cpu(cpu)
		pages += READ_ONCE(compat_zone_pcp(zone, cpu)->count);
	return pages;
}

/*
 * Returns the spare bytes on the survey's nodes, and sets *@total to their
 * size. The per-CPU free lists are slow to read, so they count only if
 * @thorough.
 */
static s64 nodes_free(const struct survey *survey, bool thorough, u64 *total)
{
	struct zone *zone;
	long pages = 0, spare;
	int nid;

	*total = 0;
	for_each_node_mask(nid, survey->nodes) {
		for_each_pinnable_zone(zone, nid) {
			if (!managed_zone(zone))
				continue;
			spare = zone_spare_pages(zone);
			if (thorough)
				spare += zone_listed_pages(zone);
			pages += max(spare, 0L);
			*total += zone_managed_pages(zone) << PAGE_SHIFT;
		}
		/*
		 * Assume that half of the reclaimable slab can really be freed.
		 */
		pages += atomic_long_read(
				 &NODE_DATA(nid)
					  ->vm_stat[NR_SLAB_RECLAIMABLE_B]) /
			 2;
	}
	return (s64)pages * PAGE_SIZE;
}

/* What the older growths that draw on one limit have yet to take. */
struct rivals {
	unsigned int count;
	s64 bytes;
};

/*
 * A new growth must not be given pages that a rival is allocating right now.
 * One that is under way must not be ended because they count twice.
 */
static void add_rival(const struct survey *survey, struct rivals *rivals,
		      const struct pinpool_promise *promise)
{
	rivals->count++;
	rivals->bytes += atomic64_read(survey->own ? &promise->bytes :
						     &promise->unfinished);
}

static void bound_by(struct survey *survey, struct rivals rivals, u64 cause,
		     u64 room, u64 limit, u64 at_best)
{
	if (pinpool_bound_by(&survey->bound, cause, room, limit, at_best))
		survey->bound.uncontested = !rivals.count;
}

static struct rivals rivals_on_nodes(const struct survey *survey,
				     unsigned int hugetlb_shift)
{
	const struct pinpool_promise *promise;
	struct rivals rivals = {};

	for_each_older_promise(promise, survey)
		if (promise->hugetlb_shift == hugetlb_shift &&
		    nodes_intersects(promise->nodes, survey->nodes))
			add_rival(survey, &rivals, promise);
	return rivals;
}

static u64 nodes_room(const struct survey *survey, s64 promised, u64 *total)
{
	u64 room;

	room = room_from(survey, nodes_free(survey, false, total), promised,
			 NODE_MARGIN);
	if (room >= survey->bound.wanted)
		return room;
	return room_from(survey, nodes_free(survey, true, total), promised,
			 NODE_MARGIN);
}

static void survey_nodes(struct survey *survey)
{
	struct rivals rivals = rivals_on_nodes(survey, 0);
	u64 total, room = nodes_room(survey, rivals.bytes, &total);

	bound_by(survey, rivals, survey->nodes_cause, room, total,
		 less_margin(survey, total, NODE_MARGIN));
}

#ifdef CONFIG_HUGETLBFS
/*
 * Running out of reserved huge pages harms nobody, so this check may be
 * optimistic about those. Surplus pages, which nr_overcommit_hugepages allows,
 * come from ordinary memory, and are checked against it.
 */
static void survey_hugetlb(struct survey *survey)
{
	const struct hstate *h = hstate_file(survey->pool->file);
	u64 most = READ_ONCE(h->nr_overcommit_huge_pages), surplus = 0;
	u64 free = 0, reserved = 0, anywhere, ordinary, room;
	u32 shift = survey->pool->page_shift;
	struct rivals rivals = rivals_on_nodes(survey, shift), others;
	u64 cause = PINPOOL_CAUSE_HUGE_PAGES;
	int nid;

	for_each_node_mask(nid, survey->nodes) {
		free += READ_ONCE(h->free_huge_pages_node[nid]);
		reserved += READ_ONCE(h->nr_huge_pages_node[nid]);
	}
	if (most) {
		surplus = most -
			  min_t(u64, most, READ_ONCE(h->surplus_huge_pages));
		others = rivals_on_nodes(survey, 0);
		rivals.count += others.count;
		room = nodes_room(survey, others.bytes, &ordinary);
		surplus = min(surplus, room >> shift);
		reserved += min(most, ordinary >> shift);
	}
	anywhere = READ_ONCE(h->free_huge_pages) + surplus;
	if (anywhere << shift >= survey->bound.wanted + rivals.bytes &&
	    survey->nodes_cause != PINPOOL_CAUSE_MEMORY)
		cause = survey->nodes_cause;
	room = max_t(s64, ((free + surplus) << shift) - rivals.bytes, 0);
	bound_by(survey, rivals, cause, room, reserved << shift,
		 reserved << shift);
}
#else
static void survey_hugetlb(struct survey *survey)
{
}
#endif

#ifdef CONFIG_MEMCG
/*
 * Returns the page cache of @memcg, without its descendants'. The kernel's own
 * statistics are not exported, so this reads the sizes of the LRU lists.
 */
static long own_cache_pages(struct mem_cgroup *memcg)
{
	struct mem_cgroup_per_node *node;
	long pages = 0;
	int nid, zid;

	for_each_node_state(nid, N_MEMORY) {
		node = memcg->nodeinfo[nid];
		for (zid = 0; zid < MAX_NR_ZONES; zid++)
			pages += compat_lru_file_pages(node, zid);
	}
	return pages;
}

/* The same as css_next_descendant_pre(), which is not exported. */
static struct cgroup_subsys_state *next_below(struct cgroup_subsys_state *css,
					      struct cgroup_subsys_state *top)
{
	struct cgroup_subsys_state *next;

	next = list_first_or_null_rcu(&css->children, typeof(*css), sibling);
	for (; !next && css != top; css = css->parent)
		next = list_next_or_null_rcu(&css->parent->children,
					     &css->sibling, typeof(*css),
					     sibling);
	return next;
}

/*
 * Returns the room in @memcg, counting @free and the page cache of its subtree.
 * It stops counting once there is enough for the request.
 */
static u64 room_with_cache(struct survey *survey, struct mem_cgroup *memcg,
			   s64 free, s64 promised)
{
	struct cgroup_subsys_state *css = &memcg->css;

	rcu_read_lock();
	while (css && survey->cgroups_walked < CGROUPS_PER_SURVEY &&
	       room_from(survey, free, promised, CGROUP_MARGIN) <
		       survey->bound.wanted) {
		survey->cgroups_walked++;
		free += own_cache_pages(mem_cgroup_from_css(css)) * PAGE_SIZE;
		css = next_below(css, &memcg->css);
	}
	rcu_read_unlock();
	return room_from(survey, free, promised, CGROUP_MARGIN);
}

static void survey_cgroup(struct survey *survey, struct mem_cgroup *memcg)
{
	unsigned long high = READ_ONCE(memcg->memory.high);
	unsigned long max = READ_ONCE(memcg->memory.max);
	u64 limit = (u64)min(high, max) << PAGE_SHIFT;
	const struct pinpool_promise *promise;
	struct rivals rivals = {};
	s64 free;

	if (min(high, max) == PAGE_COUNTER_MAX)
		return;
	for_each_older_promise(promise, survey)
		if (promise->memcg &&
		    mem_cgroup_is_descendant(promise->memcg, memcg))
			add_rival(survey, &rivals, promise);
	free = limit - (page_counter_read(&memcg->memory) << PAGE_SHIFT);

	bound_by(survey, rivals,
		 high < max ? PINPOOL_CAUSE_CGROUP_HIGH : PINPOOL_CAUSE_CGROUP,
		 room_with_cache(survey, memcg, free, rivals.bytes), limit,
		 less_margin(survey, limit, CGROUP_MARGIN));
}

static bool charges_cgroup(const struct survey *survey)
{
	return survey->memcg && (!on_hugetlb(survey) ||
				 compat_memcg_counts_hugetlb(survey->memcg));
}

static void survey_cgroups(struct survey *survey)
{
	struct mem_cgroup *memcg = survey->memcg;

	for (; memcg; memcg = parent_mem_cgroup(memcg))
		survey_cgroup(survey, memcg);
}
#else
static bool charges_cgroup(const struct survey *survey)
{
	return false;
}

static void survey_cgroups(struct survey *survey)
{
}
#endif

static int survey_run(struct survey *survey)
{
	lockdep_assert_held(&promises_lock);
	if (charges_cgroup(survey))
		survey_cgroups(survey);
	if (on_hugetlb(survey))
		survey_hugetlb(survey);
	else
		survey_nodes(survey);
	return pinpool_bound_fits(&survey->bound) ? 0 : -ENOMEM;
}

static int survey_check(struct survey *survey, unsigned long base, u64 pos)
{
	int ret;

	survey_begin(survey, base, pos);
	down_read(&promises_lock);
	ret = survey_run(survey);
	up_read(&promises_lock);
	mem_cgroup_put(survey->memcg);
	return ret;
}

/**
 * pinpool_room_promise() - set room aside for a growth
 * @promise: on success, to be ended with pinpool_room_release()
 * @pool: the pool, whose lock the caller does not hold
 * @base: where the caller maps the pool
 * @pos: the offset at which the growth starts
 * @bound: the bytes that are wanted, and on return the tightest limit on them
 *
 * Return: 0, or -ENOMEM if they do not fit.
 */
int pinpool_room_promise(struct pinpool_promise *promise,
			 const struct pinpool_pool *pool, unsigned long base,
			 u64 pos, struct pinpool_bound *bound)
{
	struct survey survey = { .bound = *bound, .pool = pool };
	int ret;

	survey_begin(&survey, base, pos);
	down_write(&promises_lock);
	ret = survey_run(&survey);
	if (!ret) {
		atomic64_set(&promise->bytes, bound->wanted);
		atomic64_set(&promise->unfinished, bound->wanted);
		promise->nodes = survey.nodes;
		promise->hugetlb_shift = on_hugetlb(&survey) ?
						 pool->page_shift :
						 0;
		promise->memcg = NULL;
		if (charges_cgroup(&survey))
			swap(promise->memcg, survey.memcg);
		list_add_tail(&promise->link, &promises);
	}
	up_write(&promises_lock);
	mem_cgroup_put(survey.memcg);
	*bound = survey.bound;
	return ret;
}

/* Returns -ENOMEM and fills @shortage if the rest of @promise no longer fits. */
int pinpool_room_recheck(const struct pinpool_promise *promise,
			 const struct pinpool_pool *pool, unsigned long base,
			 u64 pos, struct pinpool_shortage *shortage)
{
	struct survey survey = { .pool = pool, .own = promise };
	int ret;

	/*
	 * Other threads go on pinning during the check, which shrinks both the
	 * room and the promise. So before failing, compare the room with a
	 * fresh reading of the promise.
	 */
	survey.bound = pinpool_bound(atomic64_read(&promise->bytes));
	ret = survey_check(&survey, base, pos);
	if (!ret ||
	    survey.bound.least.available >= atomic64_read(&promise->bytes))
		return 0;
	*shortage = survey.bound.least;
	return ret;
}

void pinpool_room_release(struct pinpool_promise *promise)
{
	down_write(&promises_lock);
	list_del(&promise->link);
	up_write(&promises_lock);
	mem_cgroup_put(promise->memcg);
}

/* Returns how many bytes of ordinary memory the caller could pin now. */
u64 pinpool_room(void)
{
	struct survey survey = { .bound = pinpool_bound(U64_MAX) };

	survey_check(&survey, 0, 0);
	return survey.bound.least.available;
}
