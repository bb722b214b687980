// SPDX-License-Identifier: GPL-2.0
/* The cache, against a model of LRU. */

#include <linux/prandom.h>
#include <linux/uaccess.h>

#include "cache.h"
#include "fixture.h"

#define KEY_COUNT 40
#define UNIT SZ_1K
#define UNITS (FIXTURE_SIZE / UNIT)
#define NONE (-1)

struct block {
	u64 id; /* 0 if no block starts here */
	int units;
	int key; /* or NONE */
	int writer; /* or NONE */
	unsigned int held[FIXTURE_MEMBERS];
	u64 used;
};

struct model {
	struct kunit *test;
	struct block blocks[UNITS]; /* by offset */
	u64 clock, hits, misses, evictions;
	bool one_size;
};

static struct block *block_from(struct model *m, struct block *block)
{
	while (block < m->blocks + UNITS && !block->id)
		block++;
	return block < m->blocks + UNITS ? block : NULL;
}

#define for_each_block(block, m)                        \
	for (block = block_from(m, (m)->blocks); block; \
	     block = block_from(m, block + 1))

/* Returns the entry's result. @extent goes in and comes out. */
static long run_key(struct kunit *test, int who, u32 op, u32 key,
		    struct pinpool_extent *extent)
{
	void __user *user = ((struct fixture *)test->priv)->user + SZ_2K;
	struct {
		struct pinpool_keys_entry entry;
		u64 key;
	} copy = { .key = key };

	copy.entry.key = (unsigned long)user + sizeof(copy.entry);
	copy.entry.key_size = sizeof(copy.key);
	copy.entry.extent = *extent;
	KUNIT_ASSERT_EQ(test, copy_to_user(user, &copy, sizeof(copy)), 0);
	expect_ioctl(test, who, KEYS,
		     ARG(keys, .op = op, .count = 1,
			 .entries = (unsigned long)user),
		     1);
	KUNIT_ASSERT_EQ(test, copy_from_user(&copy, user, sizeof(copy)), 0);
	*extent = copy.entry.extent;
	return copy.entry.result;
}

static unsigned long holders(const struct block *block)
{
	unsigned long count = 0;
	int who;

	for (who = 0; who < FIXTURE_MEMBERS; who++)
		count += !!block->held[who];
	return count;
}

static bool is_present(const struct block *block)
{
	return block->key != NONE && block->writer == NONE;
}

static struct block *block_of(struct model *m, int key)
{
	struct block *block;

	for_each_block(block, m)
		if (block->key == key)
			return block;
	return NULL;
}

static long state_of(const struct block *block)
{
	return !block ? -ENOENT : is_present(block) ? 0 : -EINPROGRESS;
}

static void forget(struct block *block)
{
	block->key = NONE;
	block->writer = NONE;
	if (!holders(block))
		block->id = 0;
}

static void let_go(struct model *m, struct block *block, int who)
{
	block->held[who] = 0;
	block->used = ++m->clock;
	if (block->writer == who || block->key == NONE)
		forget(block);
}

/* Returns whether @units fit in a row, with or without evicting. */
static bool has_room(struct model *m, int units, bool evicting)
{
	struct block *block;
	int start = 0;

	for_each_block(block, m) {
		if (evicting && !holders(block))
			continue;
		if (block - m->blocks - start >= units)
			return true;
		start = block - m->blocks + block->units;
	}
	return UNITS - start >= units;
}

static struct block *oldest_idle(struct model *m)
{
	struct block *block, *oldest = NULL;

	for_each_block(block, m)
		if (!holders(block) && (!oldest || block->used < oldest->used))
			oldest = block;
	return oldest;
}

/* Exactly the blocks that lay where the new one does must have been evicted. */
static void evict_under(struct model *m, struct block *fresh, int units)
{
	bool had_room = has_room(m, units, false);
	struct block *block;

	for_each_block(block, m) {
		if (block >= fresh + units || block + block->units <= fresh)
			continue;
		KUNIT_ASSERT_FALSE(m->test, had_room);
		KUNIT_ASSERT_EQ(m->test, holders(block), 0);
		if (m->one_size)
			KUNIT_ASSERT_PTR_EQ(m->test, block, oldest_idle(m));
		block->id = 0;
		m->evictions++;
	}
}

static void reserve(struct model *m, int who, int key, int units)
{
	struct pinpool_extent extent = { .length = units * UNIT };
	long got = run_key(m->test, who, PINPOOL_KEYS_RESERVE, key, &extent);
	struct block *block = block_of(m, key);

	if (block) {
		KUNIT_ASSERT_EQ(m->test, got, state_of(block) ?: -EEXIST);
		block->used = ++m->clock;
		return;
	}
	KUNIT_ASSERT_EQ(m->test, got, has_room(m, units, true) ? 0 : -ENOSPC);
	if (got)
		return;
	block = &m->blocks[extent.offset / UNIT];
	evict_under(m, block, units);
	*block = (struct block){ extent.buffer, units, key, who };
	block->held[who] = 1;
}

static void look(struct model *m, int who, int key, u32 op)
{
	struct block *block = block_of(m, key);
	struct pinpool_extent extent = {};
	long want = state_of(block);

	if (op == PINPOOL_KEYS_DELETE && block)
		want = 0;
	KUNIT_ASSERT_EQ(m->test, run_key(m->test, who, op, key, &extent), want);
	if (want) {
		m->misses += op == PINPOOL_KEYS_GET;
	} else if (op == PINPOOL_KEYS_GET) {
		KUNIT_ASSERT_EQ(m->test, extent.buffer, block->id);
		block->held[who]++;
		m->hits++;
	} else if (op == PINPOOL_KEYS_TOUCH) {
		block->used = ++m->clock;
	} else if (op == PINPOOL_KEYS_DELETE) {
		forget(block);
	}
}

/* Takes one step towards being done with a block that @who holds. */
static void finish(struct model *m, int who, struct block *block, bool aborts)
{
	struct pinpool_extent extent = { .buffer = block->id };

	if (block->writer == who && !aborts) {
		KUNIT_ASSERT_EQ(m->test,
				run_key(m->test, who, PINPOOL_KEYS_PUBLISH, 0,
					&extent),
				0);
		block->writer = NONE;
		return;
	}
	expect_ioctl(m->test, who, RELEASE, ARG(release, .buffer = block->id),
		     0);
	if (!--block->held[who])
		let_go(m, block, who);
}

/* Returns the block with the lowest id among those that @who holds. */
static struct block *first_held(struct model *m, int who)
{
	struct block *block, *first = NULL;

	for_each_block(block, m)
		if (block->held[who] && (!first || block->id < first->id))
			first = block;
	return first;
}

static void kill_and_replace(struct model *m, int who)
{
	struct block *block;

	member_die(m->test, who, SIGKILL);
	member_leave(m->test, who);
	member_join(m->test, who);
	while ((block = first_held(m, who)))
		let_go(m, block, who);
}

static void compare(struct model *m)
{
	u64 blocks = 0, present = 0, reserved = 0, bytes = 0, idle = 0;
	struct pinpool_cache *cache = pool_of(m->test)->cache;
	struct block *block;

	for_each_block(block, m) {
		KUNIT_ASSERT_EQ(m->test, buffer_refs(m->test, block->id),
				holders(block) + is_present(block));
		blocks++;
		present += is_present(block);
		reserved += block->writer != NONE;
		bytes += is_present(block) * block->units * UNIT;
		idle += !holders(block) * block->units * UNIT;
	}
	KUNIT_ASSERT_EQ(m->test, pool_of(m->test)->buffers.count, blocks);
	KUNIT_ASSERT_EQ(m->test, cache->present, present);
	KUNIT_ASSERT_EQ(m->test, cache->reserved, reserved);
	KUNIT_ASSERT_EQ(m->test, cache->bytes, bytes);
	KUNIT_ASSERT_EQ(m->test, cache->idle_bytes, idle);
	KUNIT_ASSERT_EQ(m->test, cache->hits, m->hits);
	KUNIT_ASSERT_EQ(m->test, cache->misses, m->misses);
	KUNIT_ASSERT_EQ(m->test, cache->evictions, m->evictions);
}

static void random_step(struct model *m, struct rnd_state *random)
{
	int who = prandom_u32_state(random) % FIXTURE_MEMBERS;
	int key = prandom_u32_state(random) % KEY_COUNT;
	int choice = prandom_u32_state(random) % 100;
	int units = 1 + prandom_u32_state(random) % (choice % 4 ? 4 : 24);
	struct block *held = first_held(m, who);

	if (choice < 1)
		kill_and_replace(m, who);
	else if (choice < 4)
		look(m, who, key, PINPOOL_KEYS_DELETE);
	else if (choice < 24)
		look(m, who, key, choice % (PINPOOL_KEYS_GET + 1));
	else if (choice < 48 || !held)
		reserve(m, who, key, m->one_size ? 4 : units);
	else
		finish(m, who, held, choice < 52);
}

static void run_model(struct kunit *test, bool one_size)
{
	struct model *m = kunit_kzalloc(test, sizeof(*m), GFP_KERNEL);
	struct rnd_state random;
	int i;

	KUNIT_ASSERT_NOT_NULL(test, m);
	m->test = test;
	m->one_size = one_size;
	expect_ioctl(test, 0, CACHE, ARG(cache), 0);
	prandom_seed_state(&random, 1);
	for (i = 0; i < 3000; i++) {
		random_step(m, &random);
		compare(m);
	}
	KUNIT_EXPECT_GT(test, m->evictions, 100);
	KUNIT_EXPECT_GT(test, m->hits, 20);
}

static void blocks_of_one_size_go_in_exact_lru_order(struct kunit *test)
{
	run_model(test, true);
}

static void mixed_sizes_evict_only_what_is_in_the_way(struct kunit *test)
{
	run_model(test, false);
}

/* The hash is keyed, so only a test on the inside can find such a pair. */
static void two_keys_with_one_hash_stay_apart(struct kunit *test)
{
	/* Under the key of all zeros, their hashes share the low 32 bits. */
	static const u64 keys[] = { 137968, 143709 };
	struct pinpool_extent extent = {};
	struct pinpool_cache *cache;

	expect_ioctl(test, 0, CACHE, ARG(cache), 0);
	cache = pool_of(test)->cache;
	cache->hash_key = (siphash_key_t){};
	KUNIT_ASSERT_EQ(test, (u32)siphash(&keys[0], 8, &cache->hash_key),
			(u32)siphash(&keys[1], 8, &cache->hash_key));

	KUNIT_ASSERT_EQ(test,
			run_key(test, 0, PINPOOL_KEYS_RESERVE, keys[0],
				&extent),
			0);
	KUNIT_ASSERT_EQ(test,
			run_key(test, 0, PINPOOL_KEYS_RESERVE, keys[1],
				&extent),
			0);
	KUNIT_ASSERT_EQ(test,
			run_key(test, 0, PINPOOL_KEYS_PUBLISH, 0, &extent), 0);
	KUNIT_EXPECT_EQ(test,
			run_key(test, 0, PINPOOL_KEYS_PEEK, keys[0], &extent),
			-EINPROGRESS);
	KUNIT_EXPECT_EQ(test,
			run_key(test, 0, PINPOOL_KEYS_PEEK, keys[1], &extent),
			0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(blocks_of_one_size_go_in_exact_lru_order),
	KUNIT_CASE(mixed_sizes_evict_only_what_is_in_the_way),
	KUNIT_CASE(two_keys_with_one_hash_stay_apart),
	{}
};

FIXTURE_SUITE(pinpool_cache, cases);
