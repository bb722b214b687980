/* SPDX-License-Identifier: MIT */
/*
 * The keys of a cache: a hash table that finds them, and a list of the idle ones
 * from the oldest to the youngest. The functions need the pool's mutex.
 */
#ifndef PP_MEMFD_KEYS_H
#define PP_MEMFD_KEYS_H

#include "backend/memfd/tables.h"

/* How many keys are looked up together, under one hold of the mutex. */
#define PP_KEYS_AT_ONCE 64

/* A key as the caller has it. */
struct pp_wanted {
	const uint8_t *bytes;
	uint32_t digest; /* as in struct pp_key */
};

static inline bool pp_is_cache(const struct pp_control *ctl)
{
	return ctl->cache.nr_buckets;
}

static inline uint32_t pp_keys_count(const struct pp_control *ctl)
{
	return ctl->cache.nr_present + ctl->cache.nr_reserved;
}

/* Returns the key of @buffer, present or reserved, or NULL if it has none. */
static inline struct pp_key *pp_key_of(struct pp_control *ctl,
				       const struct pp_block *buffer)
{
	return buffer->cell.next > PP_KEYLESS ?
		       pp_cell(ctl, buffer->cell.next) :
		       NULL;
}

static inline bool pp_key_is_present(const struct pp_key *key)
{
	return key->cell.type == PP_CELL_KEY;
}

/* Returns the key of @block if that is an idle block of a cache, or else NULL. */
static inline struct pp_key *pp_key_if_idle(struct pp_control *ctl,
					    const struct pp_block *block)
{
	struct pp_key *key;

	if (block->cell.type != PP_CELL_BUFFER || block->refs != 1)
		return NULL;
	key = pp_key_of(ctl, block);
	return key && pp_key_is_present(key) ? key : NULL;
}

/* Returns the key that @hold's member has reserved for its buffer, or NULL. */
static inline struct pp_key *pp_key_reserved_by(struct pp_control *ctl,
						const struct pp_hold *hold)
{
	struct pp_key *key = pp_key_of(ctl, pp_cell(ctl, hold->buffer));

	return key && !pp_key_is_present(key) && key->writer == hold->member ?
		       key :
		       NULL;
}

/* keys.c */
struct pp_wanted pp_key_wanted(const struct pp_control *ctl, const void *bytes,
			       size_t size);
int pp_keys_init(struct pp_memfd *m);
void pp_keys_widen(struct pp_memfd *m);
void pp_keys_prefetch(struct pp_control *ctl, const struct pp_wanted *wanted,
		      size_t count);
struct pp_key *pp_key_find(struct pp_control *ctl,
			   const struct pp_wanted *wanted);
void pp_key_reserve(struct pp_control *ctl, const struct pp_wanted *wanted,
		    struct pp_block *buffer, const struct pp_member *writer);
void pp_key_publish(struct pp_control *ctl, struct pp_key *key);
void pp_key_forget(struct pp_control *ctl, struct pp_key *key);
void pp_key_rest(struct pp_control *ctl, struct pp_key *key);

/* evict.c */

/* The search for room for one block. It starts as zero, but for @span. */
struct pp_eviction {
	uint64_t span;
	uint64_t cursor; /* the id of the block at which to go on, or 0 */
	uint64_t first; /* the id of the first block of the run so far */
	uint64_t start; /* the offset of that block */
	bool chosen; /* the search is over, and @cursor is the next to evict */
	bool wrapped; /* the search has begun again at the lowest address */
};

void pp_key_delete(struct pp_control *ctl, struct pp_key *key);
bool pp_evict_oldest(struct pp_control *ctl);
int pp_evict(struct pp_control *ctl, struct pp_eviction *eviction,
	     unsigned int *steps);

#endif /* PP_MEMFD_KEYS_H */
