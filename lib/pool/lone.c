// SPDX-License-Identifier: MIT
/*
 * Lone buffers, for which the program has no pool.
 *
 * Each gets a pool of its own, which costs a descriptor and some mappings. So a
 * process that has many pools already packs its small buffers into shared ones.
 * Such a pack is an ordinary pool, which only its buffers keep alive.
 */
#include <string.h>

#include "handle/options.h"
#include "handle/registry.h"
#include "handle/stats.h"
#include "pool/verbs.h"

#define LONE_FLAGS                                                 \
	(PINPOOL_CUDA | PINPOOL_REQUIRE_PAGES | PINPOOL_NEAR_GPU | \
	 PINPOOL_INHERIT)

#define POOLS_BEFORE_PACKING 128
#define PACKED_MAX PP_MIB

/* Only the newest packs are tried, and older ones are left to empty. */
#define PACKS_TRIED 4

/* Any other option says something about the pool, so the buffer gets its own. */
static bool may_pack(size_t len, const struct pinpool_opts *opts)
{
	const struct pinpool_opts plain = {
		.sz = opts->sz,
		.flags = opts->flags & (PINPOOL_CUDA | PINPOOL_INHERIT),
		.backend = opts->backend,
		.pages = opts->pages == PINPOOL_PAGES_BASE ? opts->pages : 0,
		.threads = opts->threads,
		.progress = opts->progress,
		.progress_arg = opts->progress_arg,
	};

	/* NOLINTNEXTLINE(*-memory-comparison,cert-*): it has no padding. */
	return len <= PACKED_MAX && !memcmp(opts, &plain, sizeof(plain));
}

/* Takes a reference on the newest packs like @wanted, and returns how many. */
static int find_packs(const struct pinpool_opts *wanted,
		      struct pinpool *packs[PACKS_TRIED])
{
	struct pinpool *pool;
	int count = 0;

	pthread_mutex_lock(&pp_registry.lock);
	LIST_FOREACH(pool, &pp_registry.packs, pack_link)
		if (count < PACKS_TRIED && pool->opts.flags == wanted->flags &&
		    pool->opts.backend == wanted->backend)
			packs[count++] = pp_pool_get(pool);
	pthread_mutex_unlock(&pp_registry.lock);
	return count;
}

/* Asking first avoids the cost of a full pool's error message. */
static bool has_room(struct pinpool *pack, size_t len)
{
	uint64_t needed = len + pack->page_size;
	struct pinpool_pool_rec rec;

	return !pp_pool_query(pack, &rec) &&
	       (rec.largest_free >= needed ||
		rec.size + needed <= PP_PACK_SIZE);
}

/*
 * The buffer has whole pages to itself, as it would in a pool of its own. There
 * a forked child could also go on reading it after the parent had released it.
 * Here the memory is reused, so children must hold the buffer.
 */
static struct pinpool_buf *alloc_in(struct pinpool *pack, size_t len)
{
	struct pinpool_buf *buf = NULL;

	if (((pack->opts.flags & PINPOOL_CUDA) &&
	     pp_pool_use_cuda(pack, NULL)) ||
	    pinpool_alloc_many(pack, &len, 1, pack->page_size, PINPOOL_INHERIT,
			       0, &buf))
		return NULL;
	buf->flags |= PP_BUF_WHOLE_PAGES;
	memset(pp_buf_data(buf), 0, pinpool_mapped_size(buf));
	return buf;
}

static struct pinpool_buf *alloc_packed(size_t len,
					const struct pinpool_opts *from)
{
	int backend = pp_backend_for(from->backend), i, count;
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.flags = (from->flags & PINPOOL_CUDA) | PP_PACK,
		.backend = backend,
		.max_size = PP_PACK_SIZE,
		.pages = PINPOOL_PAGES_BASE,
		.title = "small buffers",
	};
	struct pinpool *packs[PACKS_TRIED], *pack;
	struct pinpool_buf *buf = NULL;

	if (backend < 0)
		return NULL;
	count = find_packs(&opts, packs);
	for (i = 0; i < count; i++) {
		if (!buf && has_room(packs[i], len))
			buf = alloc_in(packs[i], len);
		pp_pool_put(packs[i]);
	}
	pack = buf ? NULL : pp_pool_create(&opts);
	if (pack) {
		buf = alloc_in(pack, len);
		pinpool_close(pack);
	}
	return buf;
}

struct pinpool_buf *pinpool_alloc_big(size_t len,
				      const struct pinpool_opts *from)
{
	struct pinpool_buf *buf = NULL;
	struct pinpool_opts opts;
	struct pinpool *pool;

	if (pp_opts_load(&opts, from, LONE_FLAGS, __func__))
		return NULL;
	if (opts.size || opts.max_size) {
		pp_fail(EINVAL,
			"%s() sizes the pool itself; leave size and max_size zero",
			__func__);
		return NULL;
	}
	if (pp_registry.count >= POOLS_BEFORE_PACKING && may_pack(len, &opts))
		return alloc_packed(len, &opts);

	opts.size = len;
	opts.max_size = pp_max(len, 1);
	pool = pp_pool_create(&opts);
	if (!pool)
		return NULL;
	if (!pinpool_alloc_many(pool, &len, 1, 0, opts.flags & PINPOOL_INHERIT,
				0, &buf))
		buf->flags |= PP_BUF_WHOLE_PAGES;
	pinpool_close(pool);
	return buf;
}
