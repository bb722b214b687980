/* SPDX-License-Identifier: MIT */
/* Running PINPOOL_IOC_KEYS on a batch of keys. */
#ifndef PP_CACHE_KEYS_H
#define PP_CACHE_KEYS_H

#include "handle/buffer.h"

/* A batch of up to this many keys needs no malloc(). */
#define PP_KEYS_SMALL 64

struct pp_keys {
	struct pinpool *cache;
	struct pinpool_keys_entry *entries;
	size_t count;
	uint64_t layout; /* for pp_pool_reach() */
	struct pinpool_keys_entry small[PP_KEYS_SMALL];
};

/* Checks the arguments that all of the public calls have. */
int pp_keys_check(struct pinpool *cache, const struct pinpool_key *keys,
		  size_t count, const char *call);

/*
 * Makes an entry for each of the checked @keys, or blank entries if that is NULL.
 * After a success the caller must call pp_keys_end().
 */
int pp_keys_begin(struct pp_keys *batch, struct pinpool *cache,
		  const struct pinpool_key *keys, size_t count);
void pp_keys_end(struct pp_keys *batch);

/*
 * Runs @op on the entries, and returns 0 unless the call as a whole has failed.
 * Either way each entry has a result, which is -ECANCELED if it was not reached.
 */
int pp_keys_run(struct pp_keys *batch, enum pinpool_keys_op op,
		unsigned int flags);

/*
 * Drops the reference of each entry whose result is 0. It preserves errno and the
 * error message.
 */
void pp_keys_release(struct pp_keys *batch);

/* Sets the message for @err, from a call that was to @verb the cache. */
int pp_fail_cache(int err, const char *verb);

/* Checks the caller's memory for each of @count blocks. */
int pp_values_check(const struct pinpool_value *values, size_t count,
		    const char *call);

/* Returns the length of a checked @value. */
size_t pp_value_len(const struct pinpool_value *value);

/*
 * Returns how many of the @count values to copy in one step, which is at least
 * one. Their blocks are held meanwhile, so they must be a small part of the cache.
 */
size_t pp_values_step(const struct pinpool *cache,
		      const struct pinpool_value *values, size_t count);

#endif /* PP_CACHE_KEYS_H */
