/* SPDX-License-Identifier: GPL-2.0 */
/* What cache.c, evict.c and keys.c share. Everything is under pool->lock. */
#ifndef PINPOOL_CACHE_H
#define PINPOOL_CACHE_H

#include "pinpool.h"

/* It lasts from PINPOOL_IOC_CACHE until the pool's memory is freed. */
struct pinpool_cache {
	/* These three are constant, and may be read without the lock. */
	siphash_key_t hash_key;
	u64 version;
	char tag[PINPOOL_TAG_SIZE];

	/* The blocks whose keys are reserved or present, by hash and then key. */
	struct rb_root keys;
	/*
	 * The idle blocks, least recently used first. Empty ones have a list of
	 * their own, because evicting them makes no room.
	 */
	struct list_head idle;
	struct list_head idle_empty;
	u64 idle_bytes; /* the sizes of their ranges */
	u64 clock; /* rises with each use of a block */

	/*
	 * A RESERVE is making room, and has dropped pool->lock between two
	 * slices. Other RESERVEs wait for it, or they would take that room.
	 */
	bool evicting;
	/* How many have waited, and not yet had their turn. */
	unsigned int queued;
	wait_queue_head_t evict_wait;

	u64 present;
	u64 bytes;
	u64 reserved;
	u64 hits;
	u64 misses;
	u64 evictions;
};

/*
 * A buffer with a key. It stays a block after it has lost the key, and is freed
 * with the buffer's last reference. A present key counts as one of those.
 */
struct pinpool_block {
	struct pinpool_buffer buffer;
	struct rb_node by_key; /* cleared once the key is absent */
	struct list_head lru; /* empty unless the block is idle */
	/*
	 * NULL unless the key is reserved. The writer has a hold on the block,
	 * and a member is not freed before its holds.
	 */
	struct pinpool_member *writer;
	u64 used; /* cache->clock when it last became idle */
	u32 hash;
	u32 key_size;
	u8 key[];
};

static inline struct pinpool_block *pinpool_block_of(
	struct pinpool_buffer *buffer)
{
	if (!buffer->is_block)
		return NULL;
	return container_of(buffer, struct pinpool_block, buffer);
}

static inline bool pinpool_block_is_idle(const struct pinpool_block *block)
{
	return !list_empty(&block->lru);
}

/* cache.c */
struct pinpool_block *pinpool_block_new(struct pinpool_member *member,
					const struct pinpool_key *key);
struct pinpool_block *pinpool_block_find(struct pinpool_pool *pool,
					 const struct pinpool_key *key);
void pinpool_block_reserve(struct pinpool_block *block,
			   const struct pinpool_key *key,
			   struct pinpool_member *writer);
void pinpool_block_publish(struct pinpool_pool *pool,
			   struct pinpool_block *block);
void pinpool_block_touch(struct pinpool_pool *pool,
			 struct pinpool_block *block);
void pinpool_block_delete(struct pinpool_pool *pool,
			  struct pinpool_block *block);

/* evict.c */
int pinpool_evict_for_memory(struct pinpool_call *call);
int pinpool_evict_wait(struct pinpool_call *call);
int pinpool_evict_and_place(struct pinpool_call *call,
			    struct pinpool_range *range, u64 size,
			    bool may_evict);

#endif /* PINPOOL_CACHE_H */
