/* SPDX-License-Identifier: MIT */
/* Caches: keyed blocks that processes share, and that are evicted when old. */
#ifndef PINPOOL_CACHE_H
#define PINPOOL_CACHE_H

#include <pinpool/named.h>
#include <sys/uio.h>

/* The most bytes in a key and in a tag, and the most keys in one call. */
#define PINPOOL_KEY_MAX 255
#define PINPOOL_TAG_MAX 511
#define PINPOOL_KEYS_MAX 1048576

/**
 * struct pinpool_key - the key of a block
 * @data: Its bytes, which may have any values.
 * @len: How many there are, from 1 to PINPOOL_KEY_MAX.
 *
 * The calls that work on a batch of blocks take an array of these.
 */
struct pinpool_key {
	const void *data;
	size_t len;
};

/**
 * struct pinpool_value - the caller's memory for one block, in one or more parts
 * @parts: The parts, in the order that they have in the block.
 * @count: How many parts there are.
 *
 * pinpool_cache_put_many() gathers a block from the parts, and
 * pinpool_cache_read_many() scatters a block over them.
 */
struct pinpool_value {
	const struct iovec *parts;
	size_t count;
};

/**
 * struct pinpool_cache_stats - a snapshot of one cache
 * @sz: Set by the caller to the size of this struct.
 * @size: How many bytes of blocks the cache can hold.
 * @keys: How many blocks are published.
 * @bytes: The total length of those blocks.
 * @hits: How many times a block was asked for and found.
 * @misses: How many times a block was asked for and not found.
 * @evictions: How many blocks have been evicted to make room.
 *
 * pinpool_cache_get_stats() fills it. The last three fields count the calls of
 * all processes since the cache was made.
 */
struct pinpool_cache_stats {
	size_t sz;
	uint64_t size;
	uint64_t keys, bytes;
	uint64_t hits, misses, evictions;
};

/**
 * pinpool_cache_open() - join or create a cache by name
 * @name: The cache's name, as for pinpool_open().
 * @tag: What the blocks are for, such as a model and its layout: text of at most
 *     PINPOOL_TAG_MAX bytes. NULL is the same as the empty tag.
 * @opts: A &struct pinpool_opts, or NULL to join with the defaults.
 *
 * A cache is a named pool whose buffers, called blocks, are found by their keys.
 * When it has no room for a new block, the least recently used blocks that
 * nobody holds are evicted. The handle is a pool's handle, so pinpool_close(),
 * pinpool_register_pool() and pinpool_get_members() take it, and
 * pinpool_remove() removes the cache.
 *
 * The options and flags are those of pinpool_open(), except that a cache has one
 * fixed @size. An existing cache is joined whatever its size, but only if it
 * was made with the same @tag. The flags may also include:
 * * %PINPOOL_ANY_TAG - Join an existing cache whatever its tag is. This is for
 *   tools that inspect or clear a cache.
 *
 * Context: Blocks as pinpool_open() does. A forked child may call it.
 * Return: A handle that the caller closes with pinpool_close(), or NULL with
 * errno set.
 * Errors: Those of pinpool_open(). Also:
 * * %EMEDIUMTYPE - The cache has another tag, or the name is that of a pool
 *   which is not a cache.
 * * %EPROTONOSUPPORT - The cache was made by a later version of the library.
 * * %EOPNOTSUPP - The loaded module is too old to have caches.
 * * %ENAMETOOLONG - @tag is too long.
 * * %EINVAL - @opts asks for a cache that grows or is trimmed, or
 *   PINPOOL_ANY_TAG is given with a tag or with PINPOOL_CREATE.
 */
PINPOOL_API struct pinpool *pinpool_cache_open(const char *name,
					       const char *tag,
					       const struct pinpool_opts *opts);

/**
 * pinpool_cache_put() - copy one block into a cache
 * @cache: The cache.
 * @key: The key's bytes.
 * @key_len: How many there are, from 1 to PINPOOL_KEY_MAX.
 * @data: The block's bytes.
 * @len: How many there are, which may be 0.
 *
 * Does nothing if the key is present, or if another writer has reserved it. A
 * block is never overwritten: to replace one, delete it first.
 *
 * Context: Does not wait for room or for other writers. A forked child may use
 * a cache handle that it inherited.
 * Return: 1 if the block was stored, 0 if it was not, or a negative errno.
 * Errors: Those of pinpool_cache_put_many().
 */
PINPOOL_API int pinpool_cache_put(struct pinpool *cache, const void *key,
				  size_t key_len, const void *data, size_t len);

/**
 * pinpool_cache_put_many() - copy blocks into a cache
 * @cache: The cache.
 * @keys: The &struct pinpool_key of each block.
 * @values: The &struct pinpool_value that each block is copied from.
 * @count: How many blocks there are, at most PINPOOL_KEYS_MAX.
 * @stored: NULL, or an array that receives 1 for each block that this call
 *     stored, and 0 for the others.
 *
 * Has the effect of pinpool_cache_put() on each block in turn. So a batch may be
 * larger than the cache, and its later blocks then evict its earlier ones. If
 * the call fails part of the way, the blocks that it has stored stay.
 *
 * Context: Does not wait for room or for other writers. A forked child may use
 * a cache handle that it inherited.
 * Return: How many blocks were stored, or a negative errno.
 * Errors: Those of pinpool_cache_reserve_many().
 */
PINPOOL_API int pinpool_cache_put_many(struct pinpool *cache,
				       const struct pinpool_key *keys,
				       const struct pinpool_value *values,
				       size_t count, uint8_t *stored);

/**
 * pinpool_cache_reserve_many() - get blocks to fill in place
 * @cache: The cache.
 * @keys: The &struct pinpool_key of each block.
 * @lens: The length of each block in bytes.
 * @count: How many blocks there are, at most PINPOOL_KEYS_MAX.
 * @flags: 0, or PINPOOL_INHERIT to let forked children hold the blocks too.
 * @blocks: An array that receives a handle for each key that was reserved, and
 *     NULL for each that is present or that another writer has reserved.
 *
 * Of all the writers that ask for a key, one gets its block. That writer fills
 * the block and passes it to pinpool_cache_publish(), and until then readers do
 * not find the key. If the writer releases the block instead, or dies, the key
 * is free again. A new block is not zeroed.
 *
 * If the call fails it reserves nothing, but it may have evicted blocks.
 *
 * Context: Does not wait for room or for other writers. A forked child may use
 * a cache handle that it inherited.
 * Return: How many keys were reserved, or a negative errno.
 * Errors: Those of pinpool_cache_count_prefix(). Also:
 * * %ENOSPC - Too much of the cache is held for a block to fit.
 *   pinpool_last_error() names the processes that hold it.
 * * %EFBIG - A block is larger than the cache.
 * * %ENOBUFS - The cache has as many blocks as it may, and all are held.
 * * %EROFS - This process joined the cache read-only.
 */
PINPOOL_API int pinpool_cache_reserve_many(struct pinpool *cache,
					   const struct pinpool_key *keys,
					   const size_t *lens, size_t count,
					   unsigned int flags,
					   struct pinpool_buf **blocks);

/**
 * pinpool_cache_publish() - let readers find blocks that have been filled
 * @blocks: Handles from pinpool_cache_reserve_many(). NULL entries are skipped.
 * @count: How many entries the array has.
 * @flags: 0, or PINPOOL_KEEP if the caller is to keep its handles.
 *
 * Publishes each block under the key that it was reserved for, and releases its
 * handle. The handles are released even if the call fails, unless @count or
 * @flags is invalid. A handle must not appear twice.
 *
 * A block that pinpool_copy_from_device() is still filling is published when
 * that copy has run, by a thread of the library. For other work on a stream, see
 * pinpool_cache_hold().
 *
 * No writer can change a block that is published. So if anything could still
 * write to this one, such as a kept handle, a forked child or a ticket, the call
 * publishes a copy, and leaves them the original.
 *
 * Context: Does not wait for streams or for other processes. Only the process
 * that reserved a block may publish it.
 * Return: 0, or a negative errno.
 * Errors:
 * * %ENOSPC - A copy was needed, and there is no room for it. The other blocks
 *   are published.
 * * %EINVAL - @blocks is NULL, a handle is not a reservation that is still open,
 *   or a flag is not accepted.
 * * %ENOTCONN - A handle was inherited through fork().
 * * %E2BIG - @count is above PINPOOL_KEYS_MAX.
 */
PINPOOL_API int pinpool_cache_publish(struct pinpool_buf *const *blocks,
				      size_t count, unsigned int flags);

/**
 * pinpool_cache_cancel() - give up a reservation, and keep its memory
 * @block: A handle from pinpool_cache_reserve_many(), which the caller keeps.
 *
 * Frees the key for other writers at once, and turns the block into an ordinary
 * buffer. A writer that no longer uses the memory need only release the handle.
 * The call is a no-op for NULL, and for a handle that is not an open reservation
 * of this process.
 *
 * Context: Does not block. A forked child may pass any handle that it
 * inherited, which does not affect its parent.
 */
PINPOOL_API void pinpool_cache_cancel(struct pinpool_buf *block);

/**
 * pinpool_cache_hold() - keep a block from being evicted or published for now
 * @block: Any buffer. The caller keeps its handle.
 *
 * Returns a second handle. If @block is a reservation, pinpool_cache_publish()
 * does not take effect until that handle has been released. So after queueing a
 * kernel or a copy of your own that uses a block, pass the second handle to
 * pinpool_release_after(). The library's own copies do this by themselves.
 *
 * Context: Does not block. A forked child may use @block only if it is marked
 * PINPOOL_INHERIT.
 * Return: A handle that the caller releases, or NULL with errno set.
 * Errors: Those of pinpool_hold(). Also:
 * * %ENOTCONN - @block was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API struct pinpool_buf *pinpool_cache_hold(struct pinpool_buf *block);

/**
 * pinpool_cache_get() - hold one block of a cache
 * @cache: The cache.
 * @key: The key's bytes.
 * @key_len: How many there are, from 1 to PINPOOL_KEY_MAX.
 * @flags: 0, or PINPOOL_INHERIT to let forked children hold the block too.
 *
 * The block is the cache's own memory, and is not copied. It stays as it is
 * until the handle is released, even if its key is deleted. The handle has
 * PINPOOL_READ_ONLY, and the caller must not write through it.
 *
 * Context: Does not wait for writers. A forked child may use a cache handle that
 * it inherited.
 * Return: A handle that the caller releases with pinpool_release(), or NULL
 * with errno set.
 * Errors: Those of pinpool_cache_get_many(). Also:
 * * %ENOENT - The key is not present.
 */
PINPOOL_API struct pinpool_buf *pinpool_cache_get(struct pinpool *cache,
						  const void *key,
						  size_t key_len,
						  unsigned int flags);

/**
 * pinpool_cache_get_many() - hold blocks of a cache
 * @cache: The cache.
 * @keys: The &struct pinpool_key of each block.
 * @count: How many keys there are, at most PINPOOL_KEYS_MAX.
 * @flags: Any of the flags below, or 0.
 * @blocks: An array that receives a handle for each key that is present, and
 *     NULL for the others. Release them with pinpool_release_many().
 *
 * Has the effect of pinpool_cache_get() on each key. If it fails, it holds
 * nothing. The flags are:
 * * %PINPOOL_PREFIX - Stop at the first key that is not present.
 * * %PINPOOL_INHERIT - Children that this process forks hold the blocks too.
 *
 * Context: Does not wait for writers. A forked child may use a cache handle that
 * it inherited.
 * Return: How many blocks were found, or a negative errno.
 * Errors: Those of pinpool_cache_count_prefix(). Also:
 * * %ENOBUFS - The cache cannot record another reference.
 */
PINPOOL_API int pinpool_cache_get_many(struct pinpool *cache,
				       const struct pinpool_key *keys,
				       size_t count, unsigned int flags,
				       struct pinpool_buf **blocks);

/**
 * pinpool_cache_read_many() - copy blocks out of a cache
 * @cache: The cache.
 * @keys: The &struct pinpool_key of each block.
 * @values: The &struct pinpool_value that each block is copied to.
 * @count: How many keys there are, at most PINPOOL_KEYS_MAX.
 * @flags: 0, or PINPOOL_PREFIX to stop at the first key that is not present.
 * @found: NULL, or an array that receives 1 for each block that was copied, and
 *     0 for the others.
 *
 * Holds each block while it copies it. The memory for a key that is not present
 * is left as it is.
 *
 * Context: Does not wait for writers. A forked child may use a cache handle that
 * it inherited.
 * Return: How many blocks were copied, or a negative errno.
 * Errors: Those of pinpool_cache_get_many(). Also:
 * * %ERANGE - A block is not exactly as long as its value's parts together.
 *   Blocks before it may have been copied.
 */
PINPOOL_API int pinpool_cache_read_many(struct pinpool *cache,
					const struct pinpool_key *keys,
					const struct pinpool_value *values,
					size_t count, unsigned int flags,
					uint8_t *found);

/**
 * pinpool_cache_count_prefix() - count how many of the first keys are present
 * @cache: The cache.
 * @keys: An array of &struct pinpool_key.
 * @count: How many keys there are, at most PINPOOL_KEYS_MAX.
 *
 * The blocks that it counts become the most recently used. It holds none of
 * them, so they can still be evicted before the caller gets them. To count and
 * hold in one step, pass PINPOOL_PREFIX to pinpool_cache_get_many().
 *
 * Context: Does not wait for writers. A forked child may use a cache handle that
 * it inherited.
 * Return: How many keys come before the first that is not present, or a
 * negative errno.
 * Errors:
 * * %EINVAL - A pointer is NULL, @cache is not a cache, a key is empty, or a
 *   flag is not accepted.
 * * %ENAMETOOLONG - A key is longer than PINPOOL_KEY_MAX bytes.
 * * %E2BIG - @count is too large.
 */
PINPOOL_API int pinpool_cache_count_prefix(struct pinpool *cache,
					   const struct pinpool_key *keys,
					   size_t count);

/**
 * pinpool_cache_contains_many() - find out which keys are present
 * @cache: The cache.
 * @keys: An array of &struct pinpool_key.
 * @count: How many keys there are, at most PINPOOL_KEYS_MAX.
 * @found: NULL, or an array that receives 1 for each key that is present, and 0
 *     for the others.
 *
 * The call holds nothing, and does not count as a use of the blocks.
 *
 * Context: Does not wait for writers. A forked child may use a cache handle that
 * it inherited.
 * Return: How many of the keys are present, or a negative errno.
 * Errors: Those of pinpool_cache_count_prefix().
 */
PINPOOL_API int pinpool_cache_contains_many(struct pinpool *cache,
					    const struct pinpool_key *keys,
					    size_t count, uint8_t *found);

/**
 * pinpool_cache_delete_many() - remove keys from a cache
 * @cache: The cache.
 * @keys: An array of &struct pinpool_key.
 * @count: How many keys there are, at most PINPOOL_KEYS_MAX.
 * @found: NULL, or an array that receives 1 for each key that was removed, and 0
 *     for the others.
 *
 * Readers that hold one of the blocks keep it, and its memory is free when they
 * have released it. A key that is reserved is removed too, and its writer's
 * block is then never published.
 *
 * Context: Does not wait for readers or writers. A forked child may use a cache
 * handle that it inherited.
 * Return: How many keys were removed, or a negative errno.
 * Errors: Those of pinpool_cache_count_prefix(). Also:
 * * %EROFS - This process joined the cache read-only.
 */
PINPOOL_API int pinpool_cache_delete_many(struct pinpool *cache,
					  const struct pinpool_key *keys,
					  size_t count, uint8_t *found);

/**
 * pinpool_cache_clear() - remove every key from a cache
 * @cache: The cache.
 *
 * Readers keep the blocks that they hold, as with pinpool_cache_delete_many().
 *
 * Context: Takes time in proportion to the number of keys. A forked child may
 * use a cache handle that it inherited.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EINVAL - @cache is NULL, or is not a cache.
 * * %EROFS - This process joined the cache read-only.
 */
PINPOOL_API int pinpool_cache_clear(struct pinpool *cache);

/**
 * pinpool_cache_get_stats() - get a cache's counts
 * @cache: The cache.
 * @stats: The &struct pinpool_cache_stats to fill. Set its @sz first.
 *
 * Context: Does not block. A forked child may use a cache handle that it
 * inherited.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EINVAL - An argument is NULL, or @cache is not a cache.
 */
PINPOOL_API int pinpool_cache_get_stats(struct pinpool *cache,
					struct pinpool_cache_stats *stats);

#endif /* PINPOOL_CACHE_H */
