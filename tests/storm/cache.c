// SPDX-License-Identifier: MIT
/*
 * The storm's cache. Every worker writes and reads blocks of it, and keeps some
 * reservations and blocks in hand, so that each kill strikes both kinds.
 */
#include <errno.h>
#include <string.h>

#include "storm.h"

#define CACHE_SIZE (256 << 10)
#define BLOCK_MAX (16 << 10)
#define BLOCK_HANDS 6
#define BATCH 8

struct hand {
	struct pinpool_buf *block;
	uint64_t seed;
	unsigned int key;
	bool writing;
};

/* These belong to one worker. */
static struct hand hands[BLOCK_HANDS];
static uint64_t *random_state;

/* The keys have every length from 2 bytes to the longest. */
static struct pinpool_key key_of(unsigned int number)
{
	static uint16_t keys[KEYS][PINPOOL_KEY_MAX / 2 + 1];

	keys[number][0] = number;
	return (struct pinpool_key){ keys[number],
				     2 + number % (PINPOOL_KEY_MAX - 1) };
}

static unsigned int random_key(void)
{
	return random_below(random_state, 1 + random_below(random_state, KEYS));
}

static size_t random_length(void)
{
	return 8 * (2 + random_below(random_state,
				     (BLOCK_MAX / 8 - 2) >>
					     random_below(random_state, 6)));
}

/* Returns the block's seed, which has to be @seed unless that is 0. */
static uint64_t verify_block(const struct pinpool_buf *block, unsigned int key,
			     uint64_t seed)
{
	const uint64_t *words = pinpool_data(block);

	if (!has_pattern(words, pinpool_size(block), seed ?: words[0], key))
		fail("the block of key %u %s", key,
		     seed ? "changed while it was held" : "is torn");
	return words[0];
}

static void put(const struct storm *storm)
{
	static uint64_t words[BLOCK_MAX / 8];
	unsigned int number = random_key();
	struct pinpool_key key = key_of(number);
	size_t length = random_length();
	int ret;

	write_pattern(words, length, next_random(random_state) | 1, number);
	ret = pinpool_cache_put(storm->cache, key.data, key.len, words, length);
	require(ret >= 0 || ret == -ENOSPC);
}

/* A writer's mark is its place, and the number of its life plus one. */
static void mark_writer(const struct storm *storm, unsigned int place,
			unsigned int key)
{
	uint64_t mark = (storm->life + 1) * WORKERS + place;
	uint64_t last = atomic_exchange(&storm->board->writers[key], mark);

	if (!last || storm->deletes)
		return;
	if (storm->board->lives[last % WORKERS].number + 1 == last / WORKERS)
		fail("key %u has two writers", key);
	storm->board->inherited_keys++;
}

static void reserve(const struct storm *storm, unsigned int place,
		    struct hand *hand)
{
	size_t length = random_length();
	struct pinpool_key key;
	int ret;

	*hand = (struct hand){ .seed = next_random(random_state) | 1,
			       .key = random_key(),
			       .writing = true };
	key = key_of(hand->key);
	ret = pinpool_cache_reserve_many(storm->cache, &key, &length, 1, 0,
					 &hand->block);
	require(ret >= 0 || ret == -ENOSPC);
	if (ret <= 0) {
		hand->block = NULL;
		return;
	}
	mark_writer(storm, place, hand->key);
	/* Until it is finished, any reader would find the block torn. */
	memset(pinpool_data(hand->block), 0, length / 2);
}

static void finish_writing(const struct storm *storm, struct hand *hand)
{
	write_pattern(pinpool_data(hand->block), pinpool_size(hand->block),
		      hand->seed, hand->key);
	storm->board->writers[hand->key] = 0;
	require(!pinpool_cache_publish(&hand->block, 1, 0));
}

/* Checks a batch of blocks, and keeps the first in @hand. */
static void get(const struct storm *storm, struct hand *hand)
{
	struct pinpool_buf *blocks[BATCH];
	struct pinpool_key keys[BATCH];
	unsigned int numbers[BATCH], i;
	uint64_t seed = 0;
	int found;

	for (i = 0; i < BATCH; i++) {
		numbers[i] = random_key();
		keys[i] = key_of(numbers[i]);
	}
	found = pinpool_cache_get_many(storm->cache, keys, BATCH, 0, blocks);
	require(found >= 0);
	while (i--)
		seed = blocks[i] ? verify_block(blocks[i], numbers[i], 0) : 0;
	storm->board->blocks += found;
	*hand = (struct hand){ blocks[0], seed, numbers[0], false };
	pinpool_release_many(blocks + 1, BATCH - 1);
}

static void delete_some(const struct storm *storm)
{
	struct pinpool_key key = key_of(random_key());

	if (random_below(random_state, 50))
		require(pinpool_cache_delete_many(storm->cache, &key, 1,
						  NULL) >= 0);
	else
		require(!pinpool_cache_clear(storm->cache));
}

void use_cache(const struct storm *storm, unsigned int place, uint64_t *random)
{
	struct hand *hand = &hands[random_below(random, BLOCK_HANDS)];
	unsigned int choice = random_below(random, 100);

	random_state = random;
	if (!hand->block) {
		if (choice < 40)
			reserve(storm, place, hand);
		else if (choice < 60)
			put(storm);
		else if (choice < 65 && storm->deletes)
			delete_some(storm);
		else
			get(storm, hand);
		return;
	}
	if (!hand->writing) {
		verify_block(hand->block, hand->key, hand->seed);
		pinpool_release(hand->block);
	} else if (choice < 90) {
		finish_writing(storm, hand);
	} else {
		storm->board->writers[hand->key] = 0;
		pinpool_release(hand->block);
	}
	hand->block = NULL;
}

/* The workers inherit the handle, so the cache needs no name for long. */
void start_cache(struct storm *storm, const char *name)
{
	struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.flags = PINPOOL_CREATE | PINPOOL_EXCLUSIVE,
		.size = CACHE_SIZE,
		.pages = PINPOOL_PAGES_BASE,
	};

	memset(storm->board->writers, 0, sizeof(storm->board->writers));
	storm->cache = pinpool_cache_open(name, NULL, &opts);
	require(storm->cache && !pinpool_remove(name, NULL));
}

/* Returns the block's length, or 0 if the key is absent and can be reserved. */
static size_t check_key(struct pinpool *cache, unsigned int number)
{
	struct pinpool_key key = key_of(number);
	struct pinpool_buf *block;
	size_t length = 0;

	block = pinpool_cache_get(cache, key.data, key.len, 0);
	if (block) {
		verify_block(block, number, 0);
		length = pinpool_size(block);
	} else {
		require(pinpool_cache_reserve_many(cache, &key, &length, 1, 0,
						   &block) == 1);
	}
	pinpool_release(block);
	return length;
}

/* With every worker dead, one block of the cache's whole size has to fit. */
void end_cache(struct storm *storm)
{
	struct pinpool_cache_stats stats = { .sz = sizeof(stats) };
	struct pinpool_key key = { "w", 1 };
	size_t length = CACHE_SIZE, bytes = 0;
	struct pinpool_buf *block;
	unsigned int number;

	for (number = 0; number < KEYS; number++)
		bytes += check_key(storm->cache, number);
	require(!pinpool_cache_get_stats(storm->cache, &stats));
	require(stats.bytes == bytes && stats.size == CACHE_SIZE);
	storm->board->evictions += stats.evictions;

	require(pinpool_cache_reserve_many(storm->cache, &key, &length, 1, 0,
					   &block) == 1);
	pinpool_release(block);
	require(!pinpool_cache_get_stats(storm->cache, &stats));
	require(!stats.keys && !stats.bytes);
	pinpool_close(storm->cache);
}
