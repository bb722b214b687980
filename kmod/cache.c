// SPDX-License-Identifier: GPL-2.0
/*
 * Caches, and the life of a block: reserved, present, idle, and deleted.
 *
 * The keys are in an rbtree, like every other table here: insertion cannot
 * fail, there is nothing to resize, and all its memory is in the blocks, which
 * their writers pay for. It is sorted by a keyed hash first, so that a lookup
 * seldom compares more than one key, whatever keys a user chooses.
 */

#include <linux/random.h>

#include "cache.h"

/*
 * A block and its key are one object. There is a slab for each step of key
 * sizes, because kmalloc() would round the longer ones up to 512 bytes.
 */
#define KEY_STEP 32

static struct kmem_cache *block_slabs[DIV_ROUND_UP(PINPOOL_KEY_MAX, KEY_STEP)];

/* Returns a block that is in no table yet, or an ERR_PTR(). */
struct pinpool_block *pinpool_block_new(struct pinpool_member *member,
					const struct pinpool_key *key)
{
	struct pinpool_block *block;

	block = pinpool_slab_new(member,
				 block_slabs[(key->size - 1) / KEY_STEP]);
	if (IS_ERR(block))
		return block;
	block->buffer.is_block = true;
	INIT_LIST_HEAD(&block->lru);
	block->hash = key->hash;
	block->key_size = key->size;
	memcpy(block->key, key->bytes, key->size);
	return block;
}

static int compare(const struct pinpool_key *key,
		   const struct pinpool_block *block)
{
	if (key->hash != block->hash)
		return key->hash < block->hash ? -1 : 1;
	if (key->size != block->key_size)
		return key->size < block->key_size ? -1 : 1;
	return memcmp(key->bytes, block->key, key->size);
}

/* Returns the link that points to @key's block, or where that would go. */
static struct rb_node **tree_link(struct pinpool_cache *cache,
				  const struct pinpool_key *key,
				  struct rb_node **parent)
{
	struct rb_node **link = &cache->keys.rb_node;
	int order;

	*parent = NULL;
	while (*link) {
		order = compare(key,
				rb_entry(*link, struct pinpool_block, by_key));
		if (!order)
			break;
		*parent = *link;
		link = order < 0 ? &(*link)->rb_left : &(*link)->rb_right;
	}
	return link;
}

/* Returns the block of a reserved or present key, or NULL. */
struct pinpool_block *pinpool_block_find(struct pinpool_pool *pool,
					 const struct pinpool_key *key)
{
	struct pinpool_block *block;
	struct rb_node *parent;

	lockdep_assert_held(&pool->lock);
	block = rb_entry_safe(*tree_link(pool->cache, key, &parent),
			      struct pinpool_block, by_key);
	/* The holds of a departed member go in slices, but its keys at once. */
	if (block && block->writer && !block->writer->live) {
		pinpool_block_delete(pool, block);
		return NULL;
	}
	return block;
}

/* @key is the block's own, and must be absent. @writer must hold the block. */
void pinpool_block_reserve(struct pinpool_block *block,
			   const struct pinpool_key *key,
			   struct pinpool_member *writer)
{
	struct pinpool_cache *cache = writer->pool->cache;
	struct rb_node *parent, **link = tree_link(cache, key, &parent);

	rb_link_node(&block->by_key, parent, link);
	rb_insert_color(&block->by_key, &cache->keys);
	block->writer = writer;
	cache->reserved++;
}

void pinpool_block_publish(struct pinpool_pool *pool,
			   struct pinpool_block *block)
{
	block->writer = NULL;
	block->buffer.refs++;
	pool->cache->reserved--;
	pool->cache->present++;
	pool->cache->bytes += block->buffer.length;
}

static void begin_idle(struct pinpool_cache *cache, struct pinpool_block *block)
{
	u64 size = block->buffer.range.size;

	block->used = ++cache->clock;
	list_add_tail(&block->lru, size ? &cache->idle : &cache->idle_empty);
	cache->idle_bytes += size;
}

static void end_idle(struct pinpool_cache *cache, struct pinpool_block *block)
{
	if (!pinpool_block_is_idle(block))
		return;
	list_del_init(&block->lru);
	cache->idle_bytes -= block->buffer.range.size;
}

/* A block that is held needs nothing: it is in use until it is released. */
void pinpool_block_touch(struct pinpool_pool *pool, struct pinpool_block *block)
{
	if (!pinpool_block_is_idle(block))
		return;
	end_idle(pool->cache, block);
	begin_idle(pool->cache, block);
}

/* Makes a reserved or present key absent. That frees @block if it was idle. */
void pinpool_block_delete(struct pinpool_pool *pool,
			  struct pinpool_block *block)
{
	struct pinpool_cache *cache = pool->cache;

	rb_erase(&block->by_key, &cache->keys);
	RB_CLEAR_NODE(&block->by_key);
	if (block->writer) {
		block->writer = NULL;
		cache->reserved--;
		return;
	}
	end_idle(cache, block);
	cache->present--;
	cache->bytes -= block->buffer.length;
	pinpool_buffer_put(pool, &block->buffer);
}

/*
 * buffer.c calls the next three for each buffer that is a block. A ticket or a
 * label starts from a hold, so only a new hold can end a block's idleness.
 */
void pinpool_block_note_hold(struct pinpool_pool *pool,
			     struct pinpool_buffer *buffer)
{
	end_idle(pool->cache, pinpool_block_of(buffer));
}

/* @member is about to lose its hold on @buffer. */
void pinpool_block_note_release(struct pinpool_member *member,
				struct pinpool_buffer *buffer)
{
	struct pinpool_block *block = pinpool_block_of(buffer);

	if (block->writer == member)
		pinpool_block_delete(member->pool, block);
}

/* @buffer is down to one reference, which may be its key's. */
void pinpool_block_note_last(struct pinpool_pool *pool,
			     struct pinpool_buffer *buffer)
{
	struct pinpool_block *block = pinpool_block_of(buffer);

	if (!RB_EMPTY_NODE(&block->by_key) && !block->writer)
		begin_idle(pool->cache, block);
}

int pinpool_ioctl_cache(struct pinpool_call *call)
{
	const struct pinpool_ioc_cache *arg = &call->arg.cache;
	struct pinpool_cache *cache = call->pool->cache;

	if (!memchr(arg->tag, 0, sizeof(arg->tag)))
		return -EINVAL;
	if (cache) {
		if (cache->version != arg->version ||
		    strcmp(cache->tag, arg->tag))
			return -EEXIST;
		return 0;
	}

	cache = pinpool_object_new(call->member, sizeof(*cache));
	if (IS_ERR(cache))
		return PTR_ERR(cache);
	get_random_bytes(&cache->hash_key, sizeof(cache->hash_key));
	cache->version = arg->version;
	strscpy_pad(cache->tag, arg->tag, sizeof(cache->tag));
	INIT_LIST_HEAD(&cache->idle);
	INIT_LIST_HEAD(&cache->idle_empty);
	init_waitqueue_head(&cache->evict_wait);
	call->pool->cache = cache;
	return 0;
}

/* Deletes the keys of the blocks that exist now, a slice at a time. */
static int clear(struct pinpool_pool *pool)
{
	struct pinpool_buffer *buffer;
	struct pinpool_block *block;
	u64 id = 0, last = pool->last_id;
	unsigned int steps = 0;

	for (;;) {
		buffer = pinpool_from(&pool->buffers, id,
				      struct pinpool_buffer);
		if (!buffer || buffer->node.id > last)
			return 0;
		id = buffer->node.id + 1;
		block = pinpool_block_of(buffer);
		if (block && !RB_EMPTY_NODE(&block->by_key))
			pinpool_block_delete(pool, block);
		if (++steps % PINPOOL_SLICE)
			continue;
		pinpool_pool_pause(pool);
		if (fatal_signal_pending(current))
			return -EINTR;
	}
}

int pinpool_ioctl_clear(struct pinpool_call *call)
{
	return call->pool->cache ? clear(call->pool) : -ENODATA;
}

/* Called by the worker that frees the pool, when only keys hold buffers. */
void pinpool_cache_drop(struct pinpool_pool *pool)
{
	if (!pool->cache)
		return;
	clear(pool);
	pinpool_object_free(pool->cache);
	pool->cache = NULL;
}

void pinpool_describe_cache(struct pinpool_node *node, void *record)
{
	const struct pinpool_cache *cache =
		container_of(node, struct pinpool_pool, node)->cache;
	struct pinpool_cache_rec *rec = record;

	rec->keys = cache->present;
	rec->bytes = cache->bytes;
	rec->reserved = cache->reserved;
	rec->hits = cache->hits;
	rec->misses = cache->misses;
	rec->evictions = cache->evictions;
	rec->version = cache->version;
	memcpy(rec->tag, cache->tag, sizeof(rec->tag));
}

int __init pinpool_cache_init(void)
{
	unsigned int i, room;
	char name[32];

	for (i = 0; i < ARRAY_SIZE(block_slabs); i++) {
		room = (i + 1) * KEY_STEP;
		snprintf(name, sizeof(name), "pinpool_block_%u", room);
		block_slabs[i] =
			pinpool_slab_create(name, sizeof(struct pinpool_block) +
							  room);
		if (!block_slabs[i]) {
			pinpool_cache_exit();
			return -ENOMEM;
		}
	}
	return 0;
}

void pinpool_cache_exit(void)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(block_slabs); i++)
		kmem_cache_destroy(block_slabs[i]);
}
