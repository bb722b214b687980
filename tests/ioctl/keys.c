// SPDX-License-Identifier: MIT
#include "keys.h"

void make_small_cache(struct pool *pool)
{
	make_small_pool(pool);
	ok(ioc(pool->fd, cache));
}

struct pinpool_cache_rec cache_rec(int fd)
{
	struct pinpool_cache_rec rec[1];

	expect(list(fd, CACHE, rec), 1);
	return rec[0];
}

struct pinpool_keys_entry entry_for(const char *key)
{
	return (struct pinpool_keys_entry){ .key = (uintptr_t)key,
					    .key_size = strlen(key) };
}

long run_keys(int fd, __u32 op, __u32 flags, struct pinpool_keys_entry *entries,
	      __u32 count)
{
	return ioc(fd, keys, .op = op, .flags = flags, .count = count,
		   .entries = (uintptr_t)entries);
}

long run_entry(int fd, __u32 op, __u32 flags, struct pinpool_keys_entry *entry)
{
	long done = run_keys(fd, op, flags, entry, 1);

	if (done < 0)
		return done;
	expect(done, 1);
	if (entry->result ||
	    (op != PINPOOL_KEYS_GET && op != PINPOOL_KEYS_RESERVE))
		return entry->result;
	return entry->extent.buffer;
}

long run_key(int fd, __u32 op, const char *key)
{
	struct pinpool_keys_entry entry = entry_for(key);

	return run_entry(fd, op, 0, &entry);
}

long reserve_key(int fd, const char *key, __u64 length)
{
	struct pinpool_keys_entry entry = entry_for(key);

	entry.extent.length = length;
	return run_entry(fd, PINPOOL_KEYS_RESERVE, 0, &entry);
}

long publish(int fd, __u64 buffer, __u32 flags)
{
	struct pinpool_keys_entry entry = { .extent.buffer = buffer };

	return run_entry(fd, PINPOOL_KEYS_PUBLISH, flags, &entry);
}

__u64 put_block(int fd, const char *key, __u64 length)
{
	__u64 buffer = ok(reserve_key(fd, key, length));

	ok(publish(fd, buffer, PINPOOL_KEYS_RELEASE));
	return buffer;
}
