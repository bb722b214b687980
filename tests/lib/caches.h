/* SPDX-License-Identifier: MIT */
/* Shorthand for the tests of caches, whose keys are strings. */
#ifndef TESTS_CACHES_H
#define TESTS_CACHES_H

#include "pools.h"

#define KEY(text) (&(struct pinpool_key){ text, strlen(text) })

static inline struct pinpool_buf *get(struct pinpool *cache, const char *key)
{
	return pinpool_cache_get(cache, key, strlen(key), 0);
}

/* Returns NULL if the key is taken, or on failure. */
static inline struct pinpool_buf *reserve(struct pinpool *cache,
					  const char *key, size_t len)
{
	struct pinpool_buf *block = NULL;

	pinpool_cache_reserve_many(cache, KEY(key), &len, 1, 0, &block);
	return block;
}

static inline struct pinpool_cache_stats counts_of(struct pinpool *cache)
{
	struct pinpool_cache_stats stats = { .sz = sizeof(stats) };

	assert_ok(pinpool_cache_get_stats(cache, &stats));
	return stats;
}

#endif /* TESTS_CACHES_H */
