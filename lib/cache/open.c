// SPDX-License-Identifier: MIT
/* Opening a cache by its name, and reading its counts. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cache/keys.h"
#include "handle/stats.h"
#include "persist/named.h"
#include "pool/verbs.h"

/* The version of a cache's stored form, which docs/formats.md describes. */
#define CACHE_VERSION 1

_Static_assert(PINPOOL_TAG_MAX + 1 == PINPOOL_TAG_SIZE, "a tag ends in a NUL");

struct cache_opener {
	struct pp_opener opener; /* must be first: the callbacks cast it back */
	const char *tag; /* NULL to accept any */
};

/* Reads the cache's record, or returns -ENODATA. Sets no error message. */
static int describe(struct pinpool *cache, struct pinpool_cache_rec *rec)
{
	int err = pp_conn_record(cache->conn, cache->id, PINPOOL_LIST_CACHE, 0,
				 cache->id, rec, sizeof(*rec));

	/* A module without caches does not know that kind of list. */
	return err == -ESTALE || err == -EINVAL ? -ENODATA : err;
}

static struct pinpool *make_cache(struct pp_opener *opener)
{
	struct pinpool_ioc_cache arg = { .size = sizeof(arg),
					 .version = CACHE_VERSION };
	const char *tag = ((struct cache_opener *)opener)->tag;
	struct pinpool *pool = pp_create_evicting(&opener->opts, NULL);
	int err;

	if (!pool)
		return NULL;
	snprintf(arg.tag, sizeof(arg.tag), "%s", tag ?: "");
	err = pp_call(pool, PINPOOL_IOC_CACHE, &arg);
	if (!err)
		return pool;
	pinpool_close(pool);
	if (err == -ENOTTY)
		pp_fail(EOPNOTSUPP,
			"cannot make a cache: the loaded module is too old; load the new one, or set PINPOOL_BACKEND=memfd");
	else
		pp_fail_cache(err, "make");
	return NULL;
}

static int check_cache(struct pp_opener *opener, struct pinpool *pool)
{
	const char *tag = ((struct cache_opener *)opener)->tag;
	const char *name = opener->name.shown;
	struct pinpool_cache_rec rec;
	int err = describe(pool, &rec);

	if (err == -ENODATA)
		return pp_fail(
			EMEDIUMTYPE,
			"cannot open %s as a cache: it is an ordinary pool; choose another name, or remove it with pinpool-ctl remove",
			name);
	if (err)
		return pp_fail_cache(err, "open");
	if (rec.version != CACHE_VERSION)
		return pp_fail(
			EPROTONOSUPPORT,
			"cannot open the cache %s: it is stored in version %" PRIu64
			", and this library knows only version %d; upgrade pinpool, or choose another name",
			name, (uint64_t)rec.version, CACHE_VERSION);
	rec.tag[sizeof(rec.tag) - 1] = '\0';
	if (!tag || !strcmp(tag, rec.tag))
		return 0;
	/* The remedy comes first, because long tags may cut the message short. */
	return pp_fail(
		EMEDIUMTYPE,
		"cannot open the cache %s: it has another tag; give that tag, choose another name, or discard its blocks with pinpool-ctl remove (its tag is %s, not %s)",
		name, PP_QUOTE(rec.tag), PP_QUOTE(tag));
}

static int check_request(const char *tag, const struct pinpool_opts *opts)
{
	if (strnlen(tag, PINPOOL_TAG_SIZE) > PINPOOL_TAG_MAX)
		return pp_fail(
			ENAMETOOLONG,
			"a cache's tag has at most %d bytes; use a hash of a longer one",
			PINPOOL_TAG_MAX);
	if ((opts->max_size && opts->max_size != opts->size) ||
	    opts->trim_after_ms)
		return pp_fail(
			EINVAL,
			"a cache has one fixed size; leave max_size and trim_after_ms zero");
	if ((opts->flags & PINPOOL_ANY_TAG) &&
	    (*tag || (opts->flags & PINPOOL_CREATE)))
		return pp_fail(
			EINVAL,
			"PINPOOL_ANY_TAG only joins a cache; give no tag, and drop PINPOOL_CREATE");
	if ((opts->flags & PINPOOL_CREATE) && !opts->size)
		return pp_fail(EINVAL, "a new cache needs a size above 0");
	return opts->flags & PINPOOL_CUDA ? pinpool_cuda_devices() : 0;
}

struct pinpool *pinpool_cache_open(const char *name, const char *tag,
				   const struct pinpool_opts *from)
{
	struct cache_opener cache = {
		.opener.make = make_cache,
		.opener.check = check_cache,
		.tag = tag ?: "",
	};
	struct pinpool_opts *opts = &cache.opener.opts;
	struct pinpool *pool;
	bool cuda;

	if (pp_opener_init(&cache.opener, name, from, PINPOOL_ANY_TAG,
			   __func__) ||
	    check_request(cache.tag, opts) < 0)
		return NULL;
	if (opts->flags & PINPOOL_ANY_TAG)
		cache.tag = NULL;

	/* Registering is slow, so it waits for the tag's check and the unlock. */
	cuda = opts->flags & PINPOOL_CUDA;
	opts->flags = (opts->flags & ~PINPOOL_CUDA) | PP_CACHE;
	pool = pp_open_named(&cache.opener);
	if (pool && cuda && pp_pool_use_cuda(pool, opts)) {
		pinpool_close(pool);
		return NULL;
	}
	return pool;
}

int pinpool_cache_get_stats(struct pinpool *cache,
			    struct pinpool_cache_stats *to)
{
	struct pinpool_cache_stats stats;
	struct pinpool_cache_rec rec;
	struct pinpool_pool_rec pool;
	int err;

	err = pp_keys_check(cache, NULL, 0, __func__) ?:
		      pp_pool_query(cache, &pool);
	if (err)
		return err;
	err = describe(cache, &rec);
	if (err)
		return pp_fail_cache(err, "count");
	stats = (struct pinpool_cache_stats){
		.size = pool.size,
		.keys = rec.keys,
		.bytes = rec.bytes,
		.hits = rec.hits,
		.misses = rec.misses,
		.evictions = rec.evictions,
	};
	return pp_sized_store(to, &stats, sizeof(stats), __func__);
}
