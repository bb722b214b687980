// SPDX-License-Identifier: MIT
/* New pools, and the choice of their pages. */
#include <inttypes.h>
#include <stdio.h>

#include "cuda/driver.h"
#include "base/room.h"
#include "handle/follow.h"
#include "handle/options.h"
#include "handle/registry.h"
#include "pool/grow.h"
#include "pool/headroom.h"
#include "pool/verbs.h"

#define CREATE_FLAGS                                               \
	(PINPOOL_CUDA | PINPOOL_REQUIRE_PAGES | PINPOOL_NEAR_GPU | \
	 PINPOOL_FIXED_SEGMENTS)

/* AUTO wastes at most this part of a pool to get gigantic pages. */
#define GIGANTIC_WASTE_DIVISOR 8
#define GIGANTIC_PAGE (64 * PP_MIB)

/* arm64 has reserved pages of 64 KiB, which AUTO must not prefer to THP. */
#define HUGE_PAGE (2 * PP_MIB)

struct pages {
	enum pinpool_backing backing;
	unsigned int shift;
};

/* The kinds of pages to try, best first. */
struct plan {
	struct pages steps[64 + 2];
	size_t count;
};

static void plan_add(struct plan *plan, enum pinpool_backing backing,
		     unsigned int shift)
{
	plan->steps[plan->count++] = (struct pages){ backing, shift };
}

static bool worth_rounding(uint64_t size, uint64_t page)
{
	uint64_t waste = pp_round_up(size, page) - size;

	return page < GIGANTIC_PAGE ? waste < size :
				      waste <= size / GIGANTIC_WASTE_DIVISOR;
}

static int required_node(const struct pinpool_opts *opts)
{
	return opts->placement == PINPOOL_PLACE_REQUIRE ? (int)opts->node : -1;
}

static bool hugetlb_suffices(struct pp_conn *conn,
			     const struct pinpool_opts *opts, uint64_t page)
{
	struct pp_origin origin = { .hugetlb = page,
				    .node = required_node(opts) };
	uint64_t needed = pp_max(pp_round_up(opts->size, page), page);
	struct pinpool_shortage shortage = { 0 };

	if (pp_hugetlb_total(page) < needed)
		return false;
	if (!pp_room_check(&origin, needed, &shortage))
		return true;
	return shortage.limit >= needed && pp_await_frees(conn) &&
	       !pp_room_check(&origin, needed, &shortage);
}

/*
 * Over base pages of 64 KiB the system's default is 512 MiB, while the pages
 * that people reserve are mostly of 2 MiB.
 */
static uint64_t default_hugetlb_size(void)
{
	char text[8192];
	uint64_t size;

	pp_read_text(text, sizeof(text), "/proc/meminfo");
	size = pp_text_field(text, "Hugepagesize:") * PP_KIB;
	return size > HUGE_PAGE && !pp_hugetlb_total(size) ? HUGE_PAGE : size;
}

static void plan_hugetlb(struct plan *plan, struct pp_conn *conn,
			 const struct pinpool_opts *opts, uint64_t sizes)
{
	bool automatic = opts->pages == PINPOOL_PAGES_AUTO;
	int shift;

	for (shift = 63; shift > 0; shift--) {
		uint64_t page = 1ULL << shift;

		if ((sizes & page) &&
		    !((uintptr_t)opts->address & (page - 1)) &&
		    (!automatic || worth_rounding(opts->size, page)) &&
		    hugetlb_suffices(conn, opts, page))
			plan_add(plan, PINPOOL_BACKING_HUGETLB, shift);
	}
}

/*
 * A pool keeps its kind of pages, and others may take the reserved ones before it
 * has grown. So a pool that can grow gets them only if ordinary memory could not
 * hold its max_size, and they would take it further. A gigantic page must be a
 * small part of that, or suit the pool's first size.
 */
static void plan_growable(struct plan *plan, struct pp_conn *conn,
			  const struct pinpool_opts *opts, uint64_t sizes)
{
	struct pp_origin ordinary = { .node = required_node(opts) };
	uint64_t address = (uintptr_t)opts->address, page, room, wanted;

	if (address)
		sizes &= address ^ (address - 1);
	do {
		page = pp_best_hugetlb(sizes, ordinary.node, opts->max_size,
				       &room);
		wanted = pp_min(room, opts->max_size);
		sizes &= ~page;
	} while (page >= GIGANTIC_PAGE &&
		 page > wanted / GIGANTIC_WASTE_DIVISOR &&
		 !(opts->size && worth_rounding(opts->size, page)));
	if (page && pp_room_bytes(&ordinary, wanted) < wanted &&
	    hugetlb_suffices(conn, opts, page))
		plan_add(plan, PINPOOL_BACKING_HUGETLB, __builtin_ctzll(page));
}

static int make_plan(struct plan *plan, struct pp_conn *conn,
		     const struct pinpool_opts *opts)
{
	bool required = opts->flags & PINPOOL_REQUIRE_PAGES;
	struct pinpool_ioc_info info;
	int err = pp_conn_pages(conn, &info);
	bool thp = info.thp_shift && opts->pages != PINPOOL_PAGES_BASE;
	uint64_t page = opts->page_size;

	if (err)
		return err;
	if (opts->pages == PINPOOL_PAGES_HUGETLB) {
		page = page ? page : default_hugetlb_size();
		if (required && !(info.hugetlb_shifts & page))
			return pp_fail(
				EOPNOTSUPP,
				"cannot make the pool: this system has no hugetlb pages of %s; choose a size from /sys/kernel/mm/hugepages, or allow smaller pages",
				page ? PP_BYTES(page) : "any size");
		if (required) {
			plan_add(plan, PINPOOL_BACKING_HUGETLB,
				 __builtin_ctzll(page));
			return 0;
		}
		plan_hugetlb(plan, conn, opts,
			     info.hugetlb_shifts & (page | (page - 1)));
	} else if (opts->pages == PINPOOL_PAGES_AUTO) {
		page = 1ULL << info.thp_shift;
		if (opts->size == opts->max_size)
			plan_hugetlb(plan, conn, opts,
				     info.hugetlb_shifts & ~(HUGE_PAGE - 1));
		else
			plan_growable(plan, conn, opts, info.hugetlb_shifts);
		if (!required && (opts->max_size <= page / 2 ||
				  ((uintptr_t)opts->address & (page - 1))))
			thp = false;
	}

	if (thp)
		plan_add(plan, PINPOOL_BACKING_THP, 0);
	else if (!required || opts->pages == PINPOOL_PAGES_BASE)
		plan_add(plan, PINPOOL_BACKING_BASE, 0);
	if (!plan->count)
		return pp_fail(
			EOPNOTSUPP,
			"cannot make the pool: this system gives no transparent huge pages; use hugetlb pages, or allow smaller ones");
	return 0;
}

static int create(struct pp_conn *conn, const struct pinpool_opts *opts,
		  struct pages pages)
{
	static const uint32_t numa[] = {
		[PINPOOL_PLACE_ANY] = PINPOOL_NUMA_ANY,
		[PINPOOL_PLACE_PREFER] = PINPOOL_NUMA_PREFER,
		[PINPOOL_PLACE_REQUIRE] = PINPOOL_NUMA_REQUIRE,
		[PINPOOL_PLACE_INTERLEAVE] = PINPOOL_NUMA_INTERLEAVE,
	};
	struct pinpool_ioc_create arg = {
		.size = sizeof(arg),
		.max_size = opts->max_size,
		.backing = pages.backing,
		.page_shift = pages.shift,
		.numa = numa[opts->placement],
		.node = opts->node,
		.grace_ms = opts->grace_ms,
		.trim_ms = opts->trim_after_ms,
		.trim_keep = opts->trim_after_ms ? opts->size : 0,
	};
	int err;

	if (opts->flags & PINPOOL_REQUIRE_PAGES)
		arg.flags = PINPOOL_CREATE_REQUIRE_PAGES;
	if (!(opts->flags & PINPOOL_FIXED_SEGMENTS))
		arg.flags |= PINPOOL_CREATE_FOLLOW;
	snprintf(arg.name, sizeof(arg.name), "%s",
		 opts->title ? opts->title : "");
	conn->wants_one_file = opts->flags & PP_FILE_COPY;
	conn->wants_keys = opts->flags & PP_CACHE;
	err = pp_conn_call(conn, PINPOOL_IOC_CREATE, &arg);
	if (err == -E2BIG)
		return pp_fail(
			EPROTO,
			"cannot make the pool: the loaded module is too old to trim it when idle; load the new one");
	if (err == -ENODEV)
		return pp_fail(
			err,
			"cannot make the pool: there is no NUMA node %u with memory; see /sys/devices/system/node/has_memory",
			opts->node);
	if (err == -EOPNOTSUPP)
		return pp_fail(
			err,
			"cannot make the pool: this kernel does not give that kind of pages; choose another");
	return err ? pp_fail_call(err, "make the pool") : 0;
}

static int fill(struct pinpool *pool, const struct pinpool_opts *opts)
{
	int err = 0;

	if (opts->flags & PINPOOL_CUDA)
		err = pp_pool_use_cuda(pool, NULL);
	if (err || !opts->size)
		return err;
	pthread_mutex_lock(&pool->grow_lock);
	err = pp_grow_locked(pool, opts->size, 0);
	pthread_mutex_unlock(&pool->grow_lock);
	if (err == PP_GREW_ANYWAY)
		return pp_fail_call(ECANCELED, "make the pool");
	return err ?: pp_pool_map(pool);
}

/* Takes ownership of @conn, even on failure. */
static struct pinpool *try_pages(struct pp_conn *conn,
				 const struct pinpool_opts *opts,
				 struct pages pages, struct pp_filler *filler)
{
	struct pinpool *pool;
	int err;

	if (create(conn, opts, pages)) {
		pp_conn_close(conn);
		return NULL;
	}
	pool = pp_pool_new(conn, opts);
	if (!pool)
		return NULL;
	conn->filler = filler;
	err = fill(pp_pool_open(pool, opts), opts);
	conn->filler = NULL;
	if (!err)
		return pool;
	pinpool_close(pool);
	return NULL;
}

static int settle_sizes(struct pinpool_opts *opts)
{
	uint64_t most = pp_min(PINPOOL_SIZE_MAX, SIZE_MAX / 2);

	if (!opts->max_size)
		opts->max_size = opts->size;
	if (!opts->max_size)
		return pp_fail(
			EINVAL,
			"cannot make the pool: give it a size, a max_size or both");
	if (pp_max(opts->size, opts->max_size) > most)
		return pp_fail(EFBIG,
			       "cannot make a pool of %s: the most is %s",
			       PP_BYTES(pp_max(opts->size, opts->max_size)),
			       PP_BYTES(most));
	if (opts->size > opts->max_size)
		return pp_fail(EINVAL,
			       "cannot make the pool: its size, %" PRIu64
			       " bytes, is above its max_size, %" PRIu64,
			       opts->size, opts->max_size);
	return 0;
}

static int settle_node(struct pinpool_opts *opts)
{
	int node, err;

	if (!(opts->flags & PINPOOL_NEAR_GPU))
		return 0;
	err = pp_cuda_node(opts->cuda_device, &node);
	if (err)
		return err;
	if (node < 0) {
		opts->placement = PINPOOL_PLACE_ANY;
		return 0;
	}
	opts->node = node;
	if (opts->placement == PINPOOL_PLACE_ANY)
		opts->placement = PINPOOL_PLACE_PREFER;
	return 0;
}

struct pinpool *pp_pool_create_filled(const struct pinpool_opts *given,
				      struct pp_filler *filler)
{
	struct pinpool_opts opts = *given;
	struct plan plan = { .count = 0 };
	struct pinpool *pool;
	struct pp_conn *conn;
	size_t i = 0;

	if (settle_sizes(&opts) || settle_node(&opts))
		return NULL;
	pp_sweep();
	if (pp_backend_open(opts.backend, &conn))
		return NULL;
	opts.backend = conn->backend->id;
	if (make_plan(&plan, conn, &opts)) {
		pp_conn_close(conn);
		return NULL;
	}
	/* Smaller pages may be available, and need less rounding up. */
	while (!(pool = try_pages(conn, &opts, plan.steps[i], filler)))
		if (++i == plan.count ||
		    (errno != ENOMEM && errno != EDQUOT &&
		     errno != EOPNOTSUPP) ||
		    pp_backend_open(opts.backend, &conn))
			break;
	return pool;
}

struct pinpool *pp_pool_create(const struct pinpool_opts *opts)
{
	return pp_pool_create_filled(opts, NULL);
}

struct pinpool *pinpool_create(const struct pinpool_opts *opts)
{
	struct pinpool_opts loaded;

	if (pp_opts_load(&loaded, opts, CREATE_FLAGS, __func__))
		return NULL;
	return pp_pool_create(&loaded);
}
