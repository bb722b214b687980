// SPDX-License-Identifier: MIT
/* What a full cache evicts, and how many keys it can hold. */
#include "actors.h"
#include "keys.h"
#include "machine.h"

#define PAGES ((int)(SMALL_POOL / PAGE))
#define UNIT PINPOOL_MIN_ALIGN

/* The result lasts until the thread's next call. */
static const char *name(int number)
{
	static _Thread_local char text[16];

	sprintf(text, "%d", number);
	return text;
}

static bool has(int fd, int number)
{
	return !on_key(fd, PEEK, name(number));
}

/* Blocks 0 to 15 have a page each, and lie in that order. */
static void make_full_cache(struct pool *pool)
{
	int i;

	make_small_cache(pool);
	for (i = 0; i < PAGES; i++)
		put_block(pool->fd, name(i), PAGE);
	expect(cache_rec(pool->fd).bytes, SMALL_POOL);
}

/* Bit N is set if block N has gone. */
static long gone(int fd)
{
	long bits = 0;
	int i;

	for (i = 0; i < PAGES; i++)
		bits |= (long)!has(fd, i) << i;
	return bits;
}

static void make_cache(struct pool *pool, __u64 size)
{
	make_pool(pool, .backing = PINPOOL_BACKING_BASE, .max_size = size);
	ok(grow(pool, size));
	ok(ioc(pool->fd, cache));
}

/* Runs @op on the @count keys from @first on, and returns how many succeeded. */
static long run_many(int fd, __u32 op, __u64 first, __u64 count, __u32 key_size)
{
	static struct pinpool_keys_entry entries[256];
	static __u64 keys[256][32];
	long good = 0, i, batch;

	for (; count; count -= batch) {
		batch = count < ARRAY_SIZE(entries) ? count :
						      ARRAY_SIZE(entries);
		for (i = 0; i < batch; i++) {
			keys[i][0] = first++;
			entries[i] = (struct pinpool_keys_entry){
				.key = (uintptr_t)keys[i],
				.key_size = key_size,
				.extent.length = UNIT,
			};
		}
		expect(run_keys(fd, op, 0, entries, batch), batch);
		if (op == PINPOOL_KEYS_RESERVE)
			expect(run_keys(fd, PINPOOL_KEYS_PUBLISH,
					PINPOOL_KEYS_RELEASE, entries, batch),
			       batch);
		for (i = 0; i < batch; i++)
			good += !entries[i].result;
	}
	return good;
}

static void put_many(int fd, __u64 first, __u64 count, __u32 key_size)
{
	expect(run_many(fd, PINPOOL_KEYS_RESERVE, first, count, key_size),
	       count);
}

TEST(get_touch_and_reserve_are_uses_and_peek_is_not)
{
	struct pool pool;

	make_full_cache(&pool);
	ok(release(pool.fd, ok(on_key(pool.fd, GET, "0"))));
	ok(on_key(pool.fd, TOUCH, "1"));
	expect(reserve_key(pool.fd, "2", 1), -EEXIST);
	ok(on_key(pool.fd, PEEK, "3"));
	put_block(pool.fd, "a", PAGE);
	put_block(pool.fd, "b", PAGE);
	expect(gone(pool.fd), 1 << 3 | 1 << 4);
	expect(cache_rec(pool.fd).evictions, 2);
}

TEST(a_hold_a_ticket_or_a_label_keeps_a_block_and_is_a_use_until_it_ends)
{
	struct pool pool;
	__u64 buffer;
	int i;

	make_full_cache(&pool);
	buffer = ok(on_key(pool.fd, GET, "0"));
	ok(release(pool.fd, buffer));
	ok(hold(pool.fd, buffer));
	send_buffer(pool.fd, ok(on_key(pool.fd, GET, "1")), 0,
		    PINPOOL_SEND_MOVE);
	buffer = ok(on_key(pool.fd, GET, "2"));
	ok(set_label(pool.fd, "l", buffer, 0));
	ok(release(pool.fd, buffer));
	for (i = 0; i < 2 * PAGES; i++)
		put_block(pool.fd, name(100 + i), PAGE);
	expect(gone(pool.fd), 0xfff8);

	ok(set_label(pool.fd, "l", 0, 0));
	for (i = 0; i < PAGES - 3; i++)
		put_block(pool.fd, name(200 + i), PAGE);
	assert_true(has(pool.fd, 2));
	put_block(pool.fd, "a", PAGE);
	expect(gone(pool.fd), 0xfffc);
}

TEST(a_large_block_evicts_only_the_oldest_run_that_it_can_use)
{
	struct pool pool;
	int i;

	make_full_cache(&pool);
	for (i = 1; i < PAGES; i += 2)
		ok(on_key(pool.fd, TOUCH, name((i + 8) % PAGES)));
	put_block(pool.fd, "a", 3 * PAGE);
	expect(gone(pool.fd), 7 << 8);
}

TEST(nothing_is_evicted_for_a_block_that_cannot_fit)
{
	struct pool pool;
	int i;

	make_full_cache(&pool);
	for (i = 3; i < PAGES; i += 4)
		ok(on_key(pool.fd, GET, name(i)));
	expect(reserve_key(pool.fd, "a", 3 * PAGE + 1), -ENOSPC);
	expect(reserve_key(pool.fd, "a", SMALL_POOL), -ENOSPC);
	expect(reserve_key(pool.fd, "a", SMALL_MAX + 1), -EFBIG);
	expect(reserve_key(pool.fd, "a", ~0ULL), -EFBIG);
	expect(ioc(pool.fd, alloc, .length = 1), -ENOSPC);
	expect(gone(pool.fd), 0);
	expect(on_key(pool.fd, PEEK, "a"), -ENOENT);
	put_block(pool.fd, "a", 3 * PAGE);
	expect(gone(pool.fd), 7);
}

TEST(a_block_that_cannot_fit_does_not_stop_a_smaller_one_in_its_batch)
{
	struct pinpool_keys_entry entries[] = { entry_for("a"), entry_for("b"),
						entry_for("c") };
	struct pool pool;

	make_full_cache(&pool);
	ok(on_key(pool.fd, GET, "8"));
	entries[0].extent.length = 9 * PAGE;
	entries[1].extent.length = 9 * PAGE;
	entries[2].extent.length = 8 * PAGE;
	expect(run_keys(pool.fd, PINPOOL_KEYS_RESERVE, 0, entries, 3), 3);
	expect(entries[0].result, -ENOSPC);
	expect(entries[1].result, -ENOSPC);
	expect(entries[2].result, 0);
	expect(gone(pool.fd), 0xff);
}

TEST(a_block_never_crosses_a_segment_and_a_pool_can_be_grown_first)
{
	struct pinpool_keys_entry entry = entry_for("a");
	const __u32 reserve = PINPOOL_KEYS_RESERVE;
	struct pool pool;

	make_full_cache(&pool);
	entry.extent.length = SMALL_POOL;
	expect(run_entry(pool.fd, reserve, PINPOOL_KEYS_AT_MAX, &entry),
	       -ENOSPC);
	ok(grow(&pool, 2 * SMALL_POOL));
	put_block(pool.fd, "b", SMALL_POOL);
	expect(reserve_key(pool.fd, "c", SMALL_POOL + 1), -ENOSPC);
	ok(grow(&pool, SMALL_MAX));
	alloc(pool.fd, SMALL_MAX - 2 * SMALL_POOL);
	expect(gone(pool.fd), 0);
	ok(run_entry(pool.fd, reserve, PINPOOL_KEYS_AT_MAX, &entry));
	expect(gone(pool.fd), 0xffff);
}

TEST(a_killed_readers_blocks_can_be_evicted_at_once)
{
	struct child reader;
	struct pool pool;

	make_cache(&pool, 4096 * UNIT);
	put_many(pool.fd, 0, 4096, 8);
	if (in_child(&reader))
		tell_and_stay(&reader,
			      run_many(join(&pool, PINPOOL_JOIN_READ_ONLY),
				       PINPOOL_KEYS_GET, 0, 4096, 8));
	expect(hear(&reader), 4096);
	expect(reserve_key(pool.fd, "a", 1), -ENOSPC);
	child_kill(&reader);
	put_block(pool.fd, "a", 4096 * UNIT);
}

/* The search and the eviction both take several slices. */
TEST(a_long_window_is_found_wherever_it_lies)
{
	struct pool pool;

	make_cache(&pool, 8192 * UNIT);
	put_many(pool.fd, 0, 8192, 8);
	expect(run_many(pool.fd, PINPOOL_KEYS_GET, 3000, 1, 8), 1);
	expect(run_many(pool.fd, PINPOOL_KEYS_GET, 5500, 1, 8), 1);
	expect(run_many(pool.fd, PINPOOL_KEYS_TOUCH, 0, 4000, 8), 4000);
	expect(reserve_key(pool.fd, "a", 3001 * UNIT), -ENOSPC);
	expect(cache_rec(pool.fd).evictions, 0);
	put_block(pool.fd, "a", 3000 * UNIT);
	expect(cache_rec(pool.fd).evictions, 3000);
	expect(run_many(pool.fd, PINPOOL_KEYS_PEEK, 3000, 5192, 8), 5192);
}

/* Writes, reads and deletes blocks, of which every 300th spans many slices. */
static void churn(const struct pool *pool, int who)
{
	unsigned short seed[3] = { who };
	struct pinpool_keys_entry entry;
	int fd = join(pool, 0), i, key;
	char *bytes;
	long ret;

	for (i = 1; i <= 6000; i++) {
		key = nrand48(seed) % 6000;
		entry = entry_for(name(key));
		entry.extent.length = i % 300 ? UNIT : 1100 * UNIT;
		if (i % 16 == 1)
			run_entry(fd, PINPOOL_KEYS_DELETE, 0, &entry);
		ret = run_entry(fd, PINPOOL_KEYS_RESERVE, 0, &entry);
		if (ret > 0) {
			memset(pool->base + entry.extent.offset, key % 251,
			       entry.extent.length);
			publish(fd, ret, 0);
		} else {
			ret = run_entry(fd, PINPOOL_KEYS_GET, 0, &entry);
		}
		if (ret < 0)
			continue;
		bytes = pool->base + entry.extent.offset;
		assert_true(
			all_bytes_are(bytes, entry.extent.length, key % 251));
		ok(release(fd, ret));
	}
}

TEST(long_evictions_among_other_writers_and_readers_tear_no_block)
{
	struct child workers[3];
	struct pool pool;
	size_t i;

	make_cache(&pool, 4096 * UNIT);
	for (i = 0; i < ARRAY_SIZE(workers); i++) {
		if (in_child(&workers[i])) {
			churn(&pool, i);
			_exit(0);
		}
	}
	for (i = 0; i < ARRAY_SIZE(workers); i++)
		child_finish(&workers[i]);
	assert_true(cache_rec(pool.fd).evictions > 4096);
	expect(cache_rec(pool.fd).bytes, pool_rec(pool.fd).used);
	put_block(pool.fd, "all", 4096 * UNIT);
}

TEST(at_the_limit_on_buffers_the_oldest_block_goes_even_if_it_is_empty)
{
	struct pool pool;

	set_limit("max_buffers", 2);
	make_small_cache(&pool);
	put_block(pool.fd, "0", 0);
	put_block(pool.fd, "1", 1);
	put_block(pool.fd, "2", 0);
	expect(gone(pool.fd) & 7, 1);
	put_block(pool.fd, "3", 1);
	expect(gone(pool.fd) & 15, 3);

	ok(on_key(pool.fd, GET, "2"));
	ok(on_key(pool.fd, GET, "3"));
	expect(reserve_key(pool.fd, "4", 1), -ENOBUFS);
	expect(pool_rec(pool.fd).used, UNIT);
}

TEST(a_cache_evicts_before_it_has_all_of_its_users_kernel_memory)
{
	struct pool pool, other;

	set_limit("max_user_kernel_bytes", MIB);
	make_cache(&pool, MIB);
	put_many(pool.fd, 0, 8000, 8);
	assert_in_range(module_info().user_kernel_bytes, 3 * MIB / 4,
			7 * MIB / 8 + KIB);
	expect(run_many(pool.fd, PINPOOL_KEYS_PEEK, 5000, 3000, 8), 3000);

	make_cache(&other, MIB);
	put_many(other.fd, 0, 100, 8);
	expect(cache_rec(other.fd).keys, 100);
}

TEST(a_cache_above_a_lowered_limit_on_kernel_memory_shrinks_to_fit)
{
	struct pool pool;

	make_cache(&pool, MIB);
	put_many(pool.fd, 0, 8000, 8);
	set_limit("max_user_kernel_bytes", MIB);
	put_many(pool.fd, 8000, 1, 8);
	assert_in_range(module_info().user_kernel_bytes, 3 * MIB / 4, MIB);
	expect(run_many(pool.fd, PINPOOL_KEYS_PEEK, 5001, 3000, 8), 3000);
}

TEST(a_key_costs_at_most_400_bytes_beyond_its_own)
{
	static const __u32 sizes[] = { 8, 32, 33, 193, PINPOOL_KEY_MAX };
	struct pool pool;
	__u64 before, each;
	size_t i;

	make_cache(&pool, MIB);
	for (i = 0; i < ARRAY_SIZE(sizes); i++) {
		before = module_info().user_kernel_bytes;
		put_many(pool.fd, 0, 1000, sizes[i]);
		each = (module_info().user_kernel_bytes - before) / 1000;
		printf("# a key of %u bytes takes %llu\n", sizes[i], each);
		assert_in_range(each, sizes[i], sizes[i] + 400);
	}
}

/*
 * Starts a process that lists the cache until it has at most @least keys. It then
 * tells how many different counts it has seen.
 */
static void watch_keys(struct child *watcher, const struct pool *pool,
		       __u64 least)
{
	__u64 keys, last = 0, seen = 0;
	int fd;

	if (!in_child(watcher)) {
		hear(watcher);
		return;
	}
	fd = join(pool, 0);
	tell(watcher, 0);
	do {
		keys = cache_rec(fd).keys;
		seen += keys != last;
		last = keys;
	} while (keys > least);
	tell(watcher, seen);
	_exit(0);
}

/* A job that kept the pool's lock throughout would let the watcher see two. */
static void expect_many_counts(struct child *watcher, const char *job)
{
	long seen = hear(watcher);

	child_finish(watcher);
	printf("# during %s, another process saw %ld counts of keys\n", job,
	       seen);
	assert_true(seen > 10);
}

/* "make test-cache-scale" runs this in a guest that is large enough. */
TEST(a_cache_holds_4_million_keys_and_stays_usable_while_they_go)
{
	const __u64 count = 1 << 22;
	struct child watcher;
	struct pool pool;
	__u64 slab;

	if (meminfo("MemTotal") < 11 * GIB)
		skip_test("it needs the guest of make test-cache-scale");
	make_cache(&pool, count * UNIT);
	slab = meminfo("Slab");
	put_many(pool.fd, 0, count, 32);
	slab = (meminfo("Slab") - slab) / count;
	printf("# Slab has grown by %llu bytes for each key of 32 bytes\n",
	       slab);
	assert_in_range(slab, 32, 32 + 400);
	expect(cache_rec(pool.fd).keys, count);
	put_many(pool.fd, count, 1000, 32);
	expect(run_many(pool.fd, PINPOOL_KEYS_PEEK, 1000, count, 32), count);
	expect(cache_rec(pool.fd).evictions, 1000);

	watch_keys(&watcher, &pool, count / 2 + 1);
	put_block(pool.fd, "half", count / 2 * UNIT);
	expect_many_counts(&watcher, "the eviction of half");
	watch_keys(&watcher, &pool, 0);
	ok(plain(pool.fd, PINPOOL_IOC_CLEAR, 0));
	expect_many_counts(&watcher, "CLEAR");
}
