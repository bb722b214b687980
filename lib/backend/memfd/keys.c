// SPDX-License-Identifier: MIT
/*
 * The table of a cache's keys. It uses linear hashing: the table grows by
 * splitting one bucket at a time, so it is never rehashed as a whole.
 *
 * The buckets are in "shelves", which are runs of adjacent cells. A shelf is
 * found through a shelf of shelves, and those are listed in the header.
 */
#include <string.h>

#include "backend/memfd/keys.h"

#define HASH_BITS 24
#define BUCKETS_MAX (1U << HASH_BITS)

/* Each further link of a chain costs a lookup one more miss in the CPU's cache. */
#define BUCKETS_PER_KEY 2

#define CELL_SLOTS PP_ARRAY_SIZE(((struct pp_slots *)0)->slots)
#define SHELF_SLOTS (PP_SHELF_CELLS * CELL_SLOTS)

#define WHOLE_MAX sizeof(((struct pp_key *)0)->whole)
#define HEAD_SIZE sizeof(((struct pp_key *)0)->head)
#define TEXT_CHARS sizeof(((struct pp_text *)0)->chars)

_Static_assert((BUCKETS_MAX - 1) / SHELF_SLOTS / SHELF_SLOTS < PP_TOP_SHELVES,
	       "the header lists enough shelves");
/* The five are a buffer, a free range, a hold, the key and a rounding up. */
_Static_assert(5 + (PINPOOL_KEY_MAX - HEAD_SIZE) / TEXT_CHARS <= PP_STEP_CELLS,
	       "one step has the cells for a block with the longest key");

static size_t size_of(uint32_t digest)
{
	return digest >> HASH_BITS;
}

/* @size is from 1 to PINPOOL_KEY_MAX. This does not need the pool's mutex. */
struct pp_wanted pp_key_wanted(const struct pp_control *ctl, const void *bytes,
			       size_t size)
{
	const uint8_t *at = bytes, *end = at + size;
	uint64_t hash = pp_scramble(ctl, size), word;

	for (; end - at >= (ptrdiff_t)sizeof(word); at += sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		hash = pp_scramble(ctl, hash + word);
	}
	for (word = 0; at < end; at++)
		word = word << 8 | *at;
	hash = pp_scramble(ctl, hash + word);
	return (struct pp_wanted){ bytes,
				   size << HASH_BITS | hash % BUCKETS_MAX };
}

static uint32_t *slot_of(struct pp_control *ctl, uint32_t shelf, uint32_t slot)
{
	struct pp_slots *cell = pp_cell(ctl, shelf + slot / CELL_SLOTS);

	return &cell->slots[slot % CELL_SLOTS];
}

/* These three return where the index of a shelf, or of a key, is stored. */
static uint32_t *top_link(struct pp_control *ctl, uint32_t bucket)
{
	return &ctl->cache.shelves[bucket / SHELF_SLOTS / SHELF_SLOTS];
}

static uint32_t *shelf_link(struct pp_control *ctl, uint32_t bucket)
{
	return slot_of(ctl, *top_link(ctl, bucket),
		       bucket / SHELF_SLOTS % SHELF_SLOTS);
}

static uint32_t *bucket_link(struct pp_control *ctl, uint32_t bucket)
{
	return slot_of(ctl, *shelf_link(ctl, bucket), bucket % SHELF_SLOTS);
}

/* Returns a mask of as many low bits as @value has. @value is not 0. */
static uint32_t mask_for(uint32_t value)
{
	return UINT32_MAX >> __builtin_clz(value);
}

static uint32_t *chain_of(struct pp_control *ctl, uint32_t digest)
{
	uint32_t count = ctl->cache.nr_buckets, mask = mask_for(count);
	uint32_t bucket = (digest % BUCKETS_MAX) & mask;

	return bucket_link(ctl, bucket < count ? bucket : bucket & (mask >> 1));
}

/* Points @link to a new, empty shelf, unless it has one already. */
static int add_shelf(struct pp_memfd *m, uint32_t *link)
{
	struct pp_control *ctl = m->ctl;
	uint32_t i;
	int err;

	if (*link)
		return 0;
	err = pp_cells_reserve_run(m, PP_SHELF_CELLS);
	if (err)
		return err;
	/* No undo entry is needed: these cells have never been in use. */
	for (i = 0; i < PP_SHELF_CELLS; i++)
		*(struct pp_slots *)pp_cell(ctl, ctl->cells_used + i) =
			(struct pp_slots){ .cell.type = PP_CELL_SLOTS };
	pp_set(ctl, *link, ctl->cells_used);
	pp_add(ctl, ctl->cells_used, PP_SHELF_CELLS);
	return 0;
}

static int add_shelves(struct pp_memfd *m, uint32_t bucket)
{
	return add_shelf(m, top_link(m->ctl, bucket)) ?:
		       add_shelf(m, shelf_link(m->ctl, bucket));
}

/* Makes an empty table. Returns 0 or a negative errno. */
int pp_keys_init(struct pp_memfd *m)
{
	int err = add_shelves(m, 0);

	if (!err)
		pp_set(m->ctl, m->ctl->cache.nr_buckets, 1);
	return err;
}

/* Adds a bucket, and moves to it the keys that now belong there. */
static void split(struct pp_control *ctl)
{
	uint32_t bucket = ctl->cache.nr_buckets, mask = mask_for(bucket);
	uint32_t *link = bucket_link(ctl, bucket & (mask >> 1));
	uint32_t *head = bucket_link(ctl, bucket);

	while (*link) {
		struct pp_key *key = pp_cell(ctl, *link);

		if ((key->digest & mask) != bucket) {
			link = &key->chain;
			continue;
		}
		pp_set(ctl, *link, key->chain);
		pp_set(ctl, key->chain, *head);
		pp_set(ctl, *head, pp_index(ctl, key));
	}
	pp_add(ctl, ctl->cache.nr_buckets, 1);
}

/*
 * Grows the table for a key that has been added, and commits. If there is no
 * memory for that, the chains get longer until a later call catches up.
 */
void pp_keys_widen(struct pp_memfd *m)
{
	struct pp_control *ctl = m->ctl;
	const struct pp_cache *cache = &ctl->cache;
	uint32_t goal = pp_min(BUCKETS_PER_KEY * pp_keys_count(ctl),
			       BUCKETS_MAX);

	goal = pp_min(goal, cache->nr_buckets + 2 * BUCKETS_PER_KEY);
	pp_commit(ctl);
	while (cache->nr_buckets < goal && !add_shelves(m, cache->nr_buckets)) {
		split(ctl);
		pp_commit(ctl);
	}
	pp_commit(ctl);
}

/*
 * Starts to load what the lookups of at most PP_KEYS_AT_ONCE keys will need.
 * Each loop follows one more link for all of them, so their misses in the CPU's
 * cache overlap.
 */
void pp_keys_prefetch(struct pp_control *ctl, const struct pp_wanted *wanted,
		      size_t count)
{
	const uint32_t *links[PP_KEYS_AT_ONCE];
	size_t i;

	for (i = 0; i < count; i++) {
		links[i] = chain_of(ctl, wanted[i].digest);
		__builtin_prefetch(links[i]);
	}
	for (i = 0; i < count; i++)
		__builtin_prefetch(pp_cell(ctl, *links[i]));
	for (i = 0; i < count; i++) {
		const struct pp_key *key = pp_cell(ctl, *links[i]);

		if (!*links[i])
			continue;
		if (key->digest != wanted[i].digest) {
			__builtin_prefetch(pp_cell(ctl, key->chain));
			continue;
		}
		__builtin_prefetch(pp_cell(ctl, key->buffer));
		__builtin_prefetch(pp_cell(ctl, key->cell.prev));
		__builtin_prefetch(pp_cell(ctl, key->cell.next));
	}
}

static bool has_bytes(struct pp_control *ctl, const struct pp_key *key,
		      const uint8_t *bytes)
{
	size_t done, size = size_of(key->digest);
	const struct pp_text *text;
	uint32_t index;

	if (size <= WHOLE_MAX)
		return !memcmp(key->whole, bytes, size);
	index = key->text;
	for (done = HEAD_SIZE; done < size; done += TEXT_CHARS) {
		text = pp_cell(ctl, index);
		if (memcmp(text->chars, bytes + done,
			   pp_min(size - done, TEXT_CHARS)) != 0)
			return false;
		index = text->cell.next;
	}
	return !memcmp(key->head, bytes, HEAD_SIZE);
}

/* Returns the key if it is present or reserved, or else NULL. */
struct pp_key *pp_key_find(struct pp_control *ctl,
			   const struct pp_wanted *wanted)
{
	struct pp_key *key;
	uint32_t index;

	for (index = *chain_of(ctl, wanted->digest); index;
	     index = key->chain) {
		key = pp_cell(ctl, index);
		if (key->digest == wanted->digest &&
		    has_bytes(ctl, key, wanted->bytes))
			return key;
	}
	return NULL;
}

/* No undo entry is needed for the bytes: the cells were free at the last commit. */
static void store_bytes(struct pp_control *ctl, struct pp_key *key,
			const uint8_t *bytes, size_t size)
{
	uint32_t *link = &key->text;
	size_t done;

	memcpy(key->whole, bytes, size <= WHOLE_MAX ? size : HEAD_SIZE);
	if (size <= WHOLE_MAX)
		return;
	for (done = HEAD_SIZE; done < size; done += TEXT_CHARS) {
		struct pp_text *text = pp_cell_new(ctl, PP_CELL_TEXT);

		memcpy(text->chars, bytes + done,
		       pp_min(size - done, TEXT_CHARS));
		pp_set(ctl, *link, pp_index(ctl, text));
		link = &text->cell.next;
	}
}

/*
 * Adds an absent key, as reserved by @writer for @buffer. Call
 * pp_cells_reserve() first, and free no cell earlier in the same step.
 */
void pp_key_reserve(struct pp_control *ctl, const struct pp_wanted *wanted,
		    struct pp_block *buffer, const struct pp_member *writer)
{
	struct pp_key *key = pp_cell_new(ctl, PP_CELL_RESERVATION);
	uint32_t *head = chain_of(ctl, wanted->digest);

	store_bytes(ctl, key, wanted->bytes, size_of(wanted->digest));
	pp_set(ctl, key->digest, wanted->digest);
	pp_set(ctl, key->writer, pp_index(ctl, writer));
	pp_set(ctl, key->buffer, pp_index(ctl, buffer));
	pp_set(ctl, key->chain, *head);
	pp_set(ctl, *head, pp_index(ctl, key));
	pp_set(ctl, buffer->cell.next, pp_index(ctl, key));
	pp_add(ctl, ctl->cache.nr_reserved, 1);
}

/* Makes a reserved key present, and gives it a reference on its block. */
void pp_key_publish(struct pp_control *ctl, struct pp_key *key)
{
	struct pp_block *buffer = pp_cell(ctl, key->buffer);

	pp_set(ctl, key->cell.type, PP_CELL_KEY);
	pp_add(ctl, buffer->refs, 1);
	pp_sub(ctl, ctl->cache.nr_reserved, 1);
	pp_add(ctl, ctl->cache.nr_present, 1);
	pp_add(ctl, ctl->cache.bytes, buffer->length);
}

/* Makes @key absent. If it was present, the caller takes over its reference. */
void pp_key_forget(struct pp_control *ctl, struct pp_key *key)
{
	uint32_t index = size_of(key->digest) > WHOLE_MAX ? key->text : 0;
	struct pp_block *buffer = pp_cell(ctl, key->buffer);
	uint32_t *link = chain_of(ctl, key->digest);

	while (*link != pp_index(ctl, key))
		link = &((struct pp_key *)pp_cell(ctl, *link))->chain;
	pp_set(ctl, *link, key->chain);
	if (pp_key_if_idle(ctl, buffer))
		pp_list_remove(ctl, &ctl->cache.idle, &key->cell);
	if (pp_key_is_present(key)) {
		pp_sub(ctl, ctl->cache.nr_present, 1);
		pp_sub(ctl, ctl->cache.bytes, buffer->length);
	} else {
		pp_sub(ctl, ctl->cache.nr_reserved, 1);
	}
	pp_set(ctl, buffer->cell.next, PP_KEYLESS);
	while (index) {
		struct pp_cell *text = pp_cell(ctl, index);

		index = text->next;
		pp_cell_free(ctl, text);
	}
	pp_cell_free(ctl, &key->cell);
}

/* Puts @key, which is in no list, among the idle keys as the youngest. */
void pp_key_rest(struct pp_control *ctl, struct pp_key *key)
{
	pp_list_append(ctl, &ctl->cache.idle, &key->cell);
	pp_set(ctl, key->rested, ++ctl->cache.clock);
}
