// SPDX-License-Identifier: MIT
/* Adds up a pool's listings, which must agree while nobody is changing it. */
#include "fuzz.h"

/* Above every limit that the fuzzer sets. */
#define RECORDS 128

static __u64 rounded(__u64 length)
{
	return length + -length % PINPOOL_MIN_ALIGN;
}

static __u64 total_bytes(int fd, __u64 pool, __u32 kind)
{
	struct pinpool_bytes_rec recs[RECORDS];
	__u64 total = 0;
	long count;

	count = list_records(fd,
			     &ARG(list, .kind = kind, .pool = pool,
				  .records = (uintptr_t)recs,
				  .stride = sizeof(recs[0])),
			     RECORDS);
	while (count-- > 0)
		total += recs[count].bytes;
	return total;
}

static const char *audit_members(int fd, __u64 pool, __u64 *holds)
{
	struct pinpool_member_rec members[RECORDS];
	struct pinpool_buffer_rec held[RECORDS];
	long i, count = list(fd, MEMBERS, members, .pool = pool);

	while (count-- > 0) {
		i = list(fd, BUFFERS, held, .pool = pool,
			 .member = members[count].id);
		if (i != members[count].buffers)
			return "a member's count of buffers";
		*holds += i;
		while (i--)
			members[count].bytes -= held[i].length;
		if (members[count].bytes)
			return "a member's bytes";
	}
	return NULL;
}

static const char *audit_buffers(int fd, const struct pinpool_pool_rec *pool,
				 __u64 holds, __u64 keys)
{
	struct pinpool_buffer_rec recs[RECORDS];
	long i, j, count = list(fd, BUFFERS, recs, .pool = pool->id);
	__u64 refs = 0, used = 0;

	for (i = 0; i < count; i++) {
		refs += recs[i].refs;
		used += rounded(recs[i].length);
		if (!recs[i].refs)
			return "a buffer has no reference";
		if (recs[i].offset + recs[i].length >
		    pool->size - pool->free_tail)
			return "a buffer lies in the free tail, or past the end";
		for (j = 0; j < i; j++)
			if (recs[i].offset < recs[j].offset + recs[j].length &&
			    recs[j].offset < recs[i].offset + recs[i].length)
				return "two buffers overlap";
	}
	if (count != pool->buffers || used != pool->used)
		return "the buffers are not the pool's figures";
	if (refs != holds + pool->tickets + pool->labels + keys)
		return "references are not holds, tickets, labels and keys";
	return NULL;
}

static const char *audit_segments(int fd, const struct pinpool_pool_rec *pool)
{
	struct pinpool_segment_rec recs[RECORDS];
	long i, count = list(fd, SEGMENTS, recs, .pool = pool->id);
	__u64 end = 0;

	for (i = 0; i < count; i++) {
		if (recs[i].id != end || !recs[i].bytes ||
		    recs[i].bytes % (1ULL << pool->page_shift))
			return "the segments do not cover the pool in whole pages";
		if (recs[i].serial > pool->layout)
			return "a segment's serial is ahead of the layout";
		end += recs[i].bytes;
	}
	if (end != pool->size || count != pool->segments)
		return "the segments are not the pool's figures";
	return NULL;
}

static const char *audit_pool(int fd, const struct pinpool_pool_rec *pool,
			      __u64 *evictions)
{
	struct pinpool_cache_rec cache[1] = { 0 };
	long found = list(fd, CACHE, cache, .pool = pool->id);
	__u64 holds = 0;

	if (found != !!(pool->state & PINPOOL_POOL_CACHE))
		return "a cache's record does not match the pool's state";
	if (cache->keys + cache->reserved > pool->buffers ||
	    cache->bytes > pool->used)
		return "a cache has more blocks than its pool has buffers";
	*evictions += cache->evictions;
	if (total_bytes(fd, pool->id, PINPOOL_LIST_PAGE_SIZES) != pool->size ||
	    total_bytes(fd, pool->id, PINPOOL_LIST_NODES) != pool->size)
		return "the pages are not the pool's size";
	return audit_segments(fd, pool)			   ?:
		       audit_members(fd, pool->id, &holds) ?:
		       audit_buffers(fd, pool, holds, cache->keys);
}

static const char *audit_accounts(int fd, struct pinpool_ioc_info info)
{
	static struct pinpool_account_rec recs[RECORDS];
	long count = ok(list(fd, ACCOUNTS, recs));

	while (count--) {
		info.bytes -= recs[count].bytes;
		info.persistent_bytes -= recs[count].persistent_bytes;
		info.pools -= recs[count].pools;
		if (recs[count].kernel_bytes > info.max_user_kernel_bytes)
			return "an account's kernel memory";
	}
	if (info.bytes || info.persistent_bytes || info.pools)
		return "the accounts do not add up to the host's figures";
	return NULL;
}

const char *audit_pools(__u64 *evictions)
{
	static struct pinpool_pool_rec pools[RECORDS];
	struct pinpool_ioc_info info = module_info();
	int fd = open_device();
	const char *fault = audit_accounts(fd, info);
	long count;

	for (count = ok(list(fd, POOLS, pools)); count-- && !fault;) {
		fault = audit_pool(fd, &pools[count], evictions);
		info.bytes -= pools[count].size;
		if (pools[count].state & PINPOOL_POOL_PERSISTENT)
			info.persistent_bytes -= pools[count].size;
	}
	close(fd);
	if (!fault && (info.bytes || info.persistent_bytes))
		fault = "the charged bytes are not the pools' sizes";
	return fault;
}
