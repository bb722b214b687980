// SPDX-License-Identifier: MIT
/* The view with one row for each cache. */
#include <stdlib.h>

#include "report.h"

static const struct column cache_columns[] = {
	POOL_ID_COLUMN,
	POOL_TITLE_COLUMN(0),
	{ "SIZE", "size", 0, "memory of the cache",
	  "pinpool_cache_size_bytes" },
	{ "KEYS", "keys", 0, "blocks that readers can find",
	  "pinpool_cache_keys" },
	{ "BYTES", "bytes", 0, "total length of those blocks",
	  "pinpool_cache_bytes" },
	{ "HITS", "hits", COLUMN_COUNTER, "reads that found their block",
	  "pinpool_cache_hits_total" },
	{ "MISSES", "misses", COLUMN_COUNTER, "reads that found no block",
	  "pinpool_cache_misses_total" },
	{ "HIT%", "hit_percent", COLUMN_BAR, "HITS as a share of all reads",
	  NULL },
	{ "EVICTIONS", "evictions", COLUMN_COUNTER,
	  "blocks that were evicted to make room",
	  "pinpool_cache_evictions_total" },
	{ "TAG", "tag", COLUMN_NAME, "what its maker says the blocks are of",
	  NULL },
	{ "RESERVED", "reserved", COLUMN_EXTRA, "blocks that are being written",
	  "pinpool_cache_reserved_keys" },
	{ "VERSION", "version", COLUMN_EXTRA, "version of its stored form",
	  NULL },
};

static void visit_cache(struct table *table, const struct pool *pool)
{
	struct pinpool_cache_rec *rec;
	struct records cache;

	if (!(pool->rec->state & PINPOOL_POOL_CACHE) ||
	    (pool->rec->state & PINPOOL_POOL_FREEING))
		return;
	cache = pool_records(pool, PINPOOL_LIST_CACHE, 0);
	for_each_record(rec, cache) {
		rec->tag[sizeof(rec->tag) - 1] = '\0';
		TABLE_ADD(table, cache_columns, NUMBER(pool->rec->id),
			  pool_title(pool), BYTES(pool->rec->size),
			  NUMBER(rec->keys), BYTES(rec->bytes),
			  NUMBER(rec->hits), NUMBER(rec->misses),
			  percent_of(rec->hits, rec->hits + rec->misses),
			  NUMBER(rec->evictions),
			  cell_if(*rec->tag, TEXT(rec->tag)),
			  NUMBER(rec->reserved), NUMBER(rec->version));
	}
	free(cache.items);
}

const struct view caches_view = {
	.layout = LAYOUT("caches", cache_columns),
	.help = "keys, hits, misses and evictions of each cache",
	.sort_key = "size",
	.visit = visit_cache,
};
