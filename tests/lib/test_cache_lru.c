// SPDX-License-Identifier: MIT
/* What a cache evicts, against a model of exact LRU, and how much it holds. */
#include <glob.h>
#include <math.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "names.h"
#include "pools.h"

#define KEYS 4096
#define BATCH 1000

/* The model is limited by bytes, and never has a hole. */
struct model {
	TAILQ_HEAD(, item) order; /* the least recently used first */
	struct item {
		TAILQ_ENTRY(item) link;
		size_t len; /* 0 while it is absent */
	} items[KEYS];
	size_t room;
};

static const char zeros[2 << 20];
static unsigned short seed[3];

static struct pinpool *new_cache(uint64_t size)
{
	struct pinpool *cache = must(pinpool_cache_open(
		"lru", NULL, OPTS(.flags = PINPOOL_CREATE, .size = size)));

	must(pinpool_remove("lru", NULL));
	return cache;
}

static struct pinpool_cache_stats counts(struct pinpool *cache)
{
	struct pinpool_cache_stats stats = { .sz = sizeof(stats) };

	must(pinpool_cache_get_stats(cache, &stats));
	return stats;
}

static void set_seed(unsigned short value)
{
	memcpy(seed, (unsigned short[]){ 1, value, 3 }, sizeof(seed));
}

static void put(struct pinpool *cache, uint32_t key, size_t len)
{
	assert_int_equal(must(pinpool_cache_put(cache, &key, sizeof(key), zeros,
						len)),
			 1);
}

static struct pinpool_buf *get(struct pinpool *cache, uint32_t key)
{
	return pinpool_cache_get(cache, &key, sizeof(key), 0);
}

static bool has(struct pinpool *cache, uint32_t key)
{
	return must(pinpool_cache_contains_many(
		cache, &(struct pinpool_key){ &key, sizeof(key) }, 1, NULL));
}

/* These two look a key up, store it if it is absent, and return if it was there. */
static bool model_visit(struct model *model, uint32_t key, size_t len)
{
	struct item *item = &model->items[key], *oldest;
	bool hit = item->len;

	if (hit)
		TAILQ_REMOVE(&model->order, item, link);
	while (!hit && model->room < len) {
		oldest = TAILQ_FIRST(&model->order);
		TAILQ_REMOVE(&model->order, oldest, link);
		model->room += oldest->len;
		oldest->len = 0;
	}
	model->room -= len - item->len;
	item->len = len;
	TAILQ_INSERT_TAIL(&model->order, item, link);
	return hit;
}

static bool visit(struct pinpool *cache, uint32_t key, size_t len)
{
	struct pinpool_buf *block = get(cache, key);
	bool hit = block;

	if (hit)
		assert_int_equal(pinpool_size(block), len);
	else
		put(cache, key, len);
	pinpool_release(block);
	return hit;
}

/* The chance of the key n is about in proportion to 1/n, as Zipf's law has it. */
static uint32_t skewed_key(void)
{
	return (uint32_t)pow(KEYS, erand48(seed)) - 1;
}

/*
 * Runs a skewed trace, in which the blocks' sizes are spread evenly over the
 * logarithm from @least to @most. Returns by how many points of the hit rate the
 * cache falls short of the model.
 */
static double shortfall(uint64_t size, size_t least, size_t most)
{
	struct pinpool *cache = new_cache(size);
	struct model *model = must(calloc(1, sizeof(*model)));
	unsigned int i, visits = in_vm() ? 20000 : 100000;
	int hits = 0, model_hits = 0;
	struct pinpool_cache_stats stats;
	static size_t lens[KEYS];
	uint32_t key;

	TAILQ_INIT(&model->order);
	model->room = size;
	for (key = 0; key < KEYS; key++)
		lens[key] = (size_t)((double)least *
				     pow((double)most / (double)least,
					 erand48(seed)));
	for (i = 0; i < visits; i++) {
		key = skewed_key();
		hits += visit(cache, key, lens[key]);
		model_hits += model_visit(model, key, lens[key]);
	}
	stats = counts(cache);
	assert_int_equal(stats.hits, hits);
	assert_int_equal(stats.misses, visits - hits);
	assert_int_equal(stats.keys + stats.evictions, stats.misses);
	assert_true(stats.evictions > stats.keys);
	print_message("%zu to %zu bytes: %.2f%% hits, LRU %.2f%%, %.1f%% full\n",
		      least, most, 100.0 * hits / visits,
		      100.0 * model_hits / visits,
		      100.0 * (double)stats.bytes / (double)size);
	free(model);
	pinpool_close(cache);
	return 100.0 * (model_hits - hits) / visits;
}

static void hits_are_within_a_point_of_exact_lru(void **state UNUSED)
{
	unsigned short round;

	for (round = 1; round <= 3; round++) {
		set_seed(round);
		assert_true(fabs(shortfall(2 * MIB, KIB << round,
					   KIB << round)) <= 1);
	}
}

static void mixed_sizes_stay_close_to_exact_lru(void **state UNUSED)
{
	set_seed(4);
	assert_true(shortfall(2 * MIB, 2 * KIB, 8 * KIB) <= 1);
	assert_true(shortfall(4 * MIB, 256, 64 * KIB) <= 1);
}

static void blocks_of_one_size_fill_the_cache(void **state UNUSED)
{
	static const size_t lens[] = { 4096, 7001, 36 * KIB, 65537 };
	const uint64_t size = 8 * MIB;
	struct pinpool *cache = new_cache(size);
	uint32_t i, first, key = 0;
	uint64_t done;

	/* Each size takes over from the last, whose blocks it has to evict. */
	for (i = 0; i < ARRAY_SIZE(lens); i++) {
		first = key;
		for (done = 0; done < 3 * size; done += lens[i])
			put(cache, key++, lens[i]);
		/* An older block may stay in a gap, and does not count. */
		for (done = 0; first < key; first++) {
			struct pinpool_buf *block = get(cache, first);

			done += block ? pinpool_size(block) : 0;
			pinpool_release(block);
		}
		assert_in_range(done, size * 99 / 100, size);
	}
	pinpool_close(cache);
}

/* By age alone, nearly every small block would go before a hole was that large. */
static void a_large_block_evicts_only_its_own_size(void **state UNUSED)
{
	const uint32_t count = 8 * MIB / KIB;
	struct pinpool *cache = new_cache(8 * MIB);
	uint32_t key;

	set_seed(5);
	for (key = 0; key < count; key++)
		put(cache, key, KIB);
	for (key = 0; key < 2 * count; key++)
		pinpool_release(must(get(cache, nrand48(seed) % count)));
	put(cache, count, 64 * KIB);
	assert_int_equal(counts(cache).evictions, 64);
	put(cache, count + 1, MIB);
	assert_in_range(counts(cache).evictions, 1024, 64 + 1024);
	pinpool_close(cache);
}

static void a_block_is_in_use_until_it_is_released(void **state UNUSED)
{
	const uint32_t count = 64;
	struct pinpool *cache = new_cache(2 * MIB);
	struct pinpool_buf *held;
	uint32_t key;

	put(cache, 0, 2 * MIB / count);
	held = must(get(cache, 0));
	for (key = 1; key < 3 * count; key++)
		put(cache, key, 2 * MIB / count);
	assert_true(has(cache, 0));
	pinpool_release(held);
	for (; key < 3 * count + count / 2; key++)
		put(cache, key, 2 * MIB / count);
	assert_true(has(cache, 0));
	for (; key < 5 * count; key++)
		put(cache, key, 2 * MIB / count);
	assert_false(has(cache, 0));
	pinpool_close(cache);
}

static void hold_the_first(struct child *parent, void *cache)
{
	must(get(cache, 0));
	child_step(parent);
	pause();
}

/* No writer is ever refused here, so no refusal makes it look for the dead. */
static void a_dead_readers_block_is_evicted_in_time(void **state UNUSED)
{
	struct pinpool *cache = new_cache(2 * MIB);
	struct child reader;
	uint32_t key;

	put(cache, 0, 256 * KIB);
	child_start(&reader, hold_the_first, cache);
	child_await(&reader);
	for (key = 1; key < 32; key++)
		put(cache, key, 256 * KIB);
	assert_true(has(cache, 0));
	child_kill(&reader);
	eventually((put(cache, key++, 256 * KIB), !has(cache, 0)));
	pinpool_close(cache);
}

/* Returns the memory of memfd's tables, or on the module the kernel's own. */
static uint64_t table_bytes(void)
{
	uint64_t bytes = 0;
	struct stat st;
	char link[128];
	glob_t fds;
	size_t i;

	if (on_module())
		return meminfo("SUnreclaim") + meminfo("SReclaimable") +
		       meminfo("VmallocUsed");
	assert_int_equal(glob("/proc/self/fd/*", 0, NULL, &fds), 0);
	for (i = 0; i < fds.gl_pathc; i++) {
		memset(link, 0, sizeof(link));
		if (readlink(fds.gl_pathv[i], link, sizeof(link) - 1) > 0 &&
		    strstr(link, "-control") && !stat(fds.gl_pathv[i], &st))
			bytes += st.st_blocks * 512;
	}
	globfree(&fds);
	return bytes;
}

/* Returns BATCH keys of @len bytes, from the number @first on. */
static const struct pinpool_key *batch_from(uint32_t first, size_t len)
{
	static char bytes[BATCH][PINPOOL_KEY_MAX];
	static struct pinpool_key keys[BATCH];
	uint32_t i;

	/* The number comes last, so that a key which is cut short is noticed. */
	for (i = 0; i < BATCH; i++, first++) {
		memcpy(bytes[i] + len - sizeof(first), &first, sizeof(first));
		keys[i] = (struct pinpool_key){ bytes[i], len };
	}
	return keys;
}

/* Stores @count keys, each with itself as its block, and finds them all again. */
static void check_capacity(uint32_t count, size_t key_len)
{
	static struct pinpool_value values[BATCH];
	static struct pinpool_buf *blocks[BATCH];
	static struct iovec parts[BATCH];
	struct pinpool *cache = new_cache(64ULL * count);
	uint64_t before = table_bytes(), each;
	const struct pinpool_key *keys;
	uint32_t done, i, number;

	for (done = 0; done < count; done += BATCH) {
		keys = batch_from(done, key_len);
		for (i = 0; i < BATCH; i++) {
			parts[i].iov_base = (char *)keys[i].data + key_len - 4;
			parts[i].iov_len = 4;
			values[i] = (struct pinpool_value){ &parts[i], 1 };
		}
		assert_int_equal(must(pinpool_cache_put_many(cache, keys,
							     values, BATCH,
							     NULL)),
				 BATCH);
	}
	each = (table_bytes() - before) / count;
	print_message("%u keys of %zu bytes: %d bytes of tables each\n", count,
		      key_len, (int)each);
	/* A debug kernel pads each of its objects. */
	if (!on_module() ||
	    strcmp(getenv("PINPOOL_VM_KERNEL") ?: "", "debug") != 0)
		assert_in_range(each, key_len, key_len + 400);

	for (done = 0; done < count; done += BATCH) {
		assert_int_equal(must(pinpool_cache_get_many(
					 cache, batch_from(done, key_len),
					 BATCH, 0, blocks)),
				 BATCH);
		for (i = 0, number = done; i < BATCH; i++, number++)
			assert_memory_equal(pinpool_data(blocks[i]), &number,
					    4);
		pinpool_release_many(blocks, BATCH);
	}
	assert_int_equal(counts(cache).keys, count);
	must(pinpool_cache_clear(cache));
	assert_int_equal(stats_of(cache).used, 0);
	pinpool_close(cache);
}

static void a_key_costs_at_most_400_bytes_beyond_itself(void **state UNUSED)
{
	check_capacity(30000, 8);
	check_capacity(30000, 33);
	check_capacity(30000, PINPOOL_KEY_MAX);
}

static void a_cache_holds_four_million_of_the_longest_keys(void **state UNUSED)
{
	if (!getenv("PINPOOL_TEST_LARGE"))
		skip_because(
			"it takes 3 GiB and a while; set PINPOOL_TEST_LARGE=1");
	check_capacity(4200000, PINPOOL_KEY_MAX);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		names_test(a_key_costs_at_most_400_bytes_beyond_itself),
		names_test(hits_are_within_a_point_of_exact_lru),
		names_test(mixed_sizes_stay_close_to_exact_lru),
		names_test(blocks_of_one_size_fill_the_cache),
		names_test(a_large_block_evicts_only_its_own_size),
		names_test(a_block_is_in_use_until_it_is_released),
		names_test(a_dead_readers_block_is_evicted_in_time),
		names_test(a_cache_holds_four_million_of_the_longest_keys),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
