// SPDX-License-Identifier: MIT
/* The tables of a cache. tests/lib/test_cache_lru.c has what users can see. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "inside.h"

#define HANDS 12

static struct pp_memfd *create_cache(uint64_t size, unsigned int segments)
{
	struct pp_memfd *m = create(size, 0);
	unsigned int i;

	for (i = 1; i <= segments; i++)
		grow(m, size / segments * i);
	MUST(m, CACHE, ARG(cache, .version = 1));
	return m;
}

/* Returns the key @number, padded to @size bytes. The next call reuses it. */
static const char *key_for(unsigned int number, int size)
{
	static char key[PINPOOL_KEY_MAX + 1];

	snprintf(key, sizeof(key), "%0*u", size, number);
	return key;
}

static bool has(struct pp_memfd *m, unsigned int number, int size)
{
	return !on_key(m, PINPOOL_KEYS_PEEK, key_for(number, size), NULL);
}

static void take_block(struct pp_memfd *m, struct pinpool_extent *hand,
		       unsigned short seed[3])
{
	unsigned int number = nrand48(seed) % 1000;
	const char *key = key_for(number, (int)(1 + number % PINPOOL_KEY_MAX));
	int result;

	if (!(nrand48(seed) % 10)) {
		on_key(m, PINPOOL_KEYS_DELETE, key, NULL);
		return;
	}
	hand->length = nrand48(seed) % (4U << nrand48(seed) % 14);
	result = on_key(m, PINPOOL_KEYS_RESERVE, key, hand);
	if (result == -EEXIST)
		assert_int_equal(on_key(m, PINPOOL_KEYS_GET, key, hand), 0);
	else if (result)
		assert_true(result == -EINPROGRESS || result == -ENOSPC);
}

static void drop_block(struct pp_memfd *m, struct pinpool_extent *hand,
		       unsigned short seed[3])
{
	unsigned int choice = nrand48(seed) % 10;
	struct pinpool_ioc_claim ticket;

	if (choice < 8)
		on_key(m, choice ? PINPOOL_KEYS_PUBLISH : PINPOOL_KEYS_CANCEL,
		       "", hand);
	if (nrand48(seed) % 8) {
		release(m, hand->buffer);
	} else {
		ticket = send_to(m, hand->buffer, 0);
		MUST(m, REVOKE, ARG(revoke, .ticket = ticket.ticket));
	}
	hand->buffer = 0;
}

static void random_calls_keep_the_tables_valid(void **state)
{
	struct pinpool_extent hands[HANDS] = { 0 };
	struct pp_memfd *members[2] = { create_cache(256 * KIB, 4) };
	unsigned short seed[3] = { 1, 2, 3 };
	unsigned int i, n;

	(void)state;
	members[1] = join(members[0], 0);
	for (i = 1; i <= 40000; i++) {
		n = nrand48(seed) % HANDS;
		(hands[n].buffer ? drop_block : take_block)(members[n % 2],
							    &hands[n], seed);
		if (i % 9000 == 0)
			MUST(members[0], CLEAR, ARG(plain));
		if (i % 100 == 0)
			audit(members[0]);
	}
	assert_true(query_cache(members[0]).evictions > 1000);
	assert_true(query_cache(members[0]).hits > 100);
	leave(members[1]);
	audit(members[0]);
	leave(members[0]);
}

static void the_table_grows_without_losing_a_key(void **state)
{
	const unsigned int count = 320000; /* more than one shelf of shelves */
	struct pp_memfd *m = create_cache(32 * MIB, 1);
	unsigned int i;

	(void)state;
	for (i = 0; i < count; i++)
		put(m, key_for(i, 8), 0);
	assert_int_not_equal(m->ctl->cache.shelves[1], 0);
	assert_int_equal(m->ctl->cache.nr_buckets, 2 * count);
	assert_int_equal(query_cache(m).keys, count);
	audit(m);
	leave(m);
}

static void full_tables_evict_and_leave_room_for_readers(void **state)
{
	struct pp_memfd *m = create_cache(64 * KIB, 1), *reader;
	const unsigned int count = 50000;
	struct pinpool_extent extent;
	unsigned int i;

	(void)state;
	for (i = 0; i < count; i++)
		put(m, key_for(i, PINPOOL_KEY_MAX), 0);
	assert_false(has(m, 0, PINPOOL_KEY_MAX));
	assert_int_equal(query_cache(m).keys + query_cache(m).evictions, count);
	reader = join(m, 0);
	for (i = count - 10000; i < count; i++)
		assert_int_equal(on_key(reader, PINPOOL_KEYS_GET,
					key_for(i, PINPOOL_KEY_MAX), &extent),
				 0);
	audit(m);
	leave(reader);
	leave(m);
}

/* The count of turns says how often the mutex was taken. */
static void long_work_releases_the_mutex_after_each_slice(void **state)
{
	const unsigned int count = 2 * MIB / 64, slices = count / PP_SLICE;
	struct pp_memfd *m = create_cache(2 * MIB, 1);
	struct pinpool_extent held, big = { .length = MIB + 64 };
	unsigned int i, turns;

	(void)state;
	for (i = 0; i < count; i++)
		put(m, key_for(i, 8), 64);
	assert_int_equal(on_key(m, PINPOOL_KEYS_GET, key_for(count / 2, 8),
				&held),
			 0);

	turns = m->ctl->turns;
	assert_int_equal(on_key(m, PINPOOL_KEYS_RESERVE, "big", &big), -ENOSPC);
	assert_true(m->ctl->turns - turns >= slices);
	assert_int_equal(query_cache(m).evictions, 0);

	big.length = MIB;
	turns = m->ctl->turns;
	assert_int_equal(on_key(m, PINPOOL_KEYS_RESERVE, "big", &big), 0);
	assert_true(m->ctl->turns - turns >= slices / 2);
	assert_int_equal(query_cache(m).evictions, count / 2);

	turns = m->ctl->turns;
	MUST(m, CLEAR, ARG(plain));
	assert_true(m->ctl->turns - turns >= slices);
	assert_int_equal(query(m).used, MIB + 64);
	audit(m);
	leave(m);
}

static void a_batch_takes_the_mutex_once(void **state)
{
	struct pinpool_keys_entry entries[PP_KEYS_AT_ONCE];
	struct pinpool_ioc_release releases[PP_KEYS_AT_ONCE];
	struct pp_memfd *m = create_cache(64 * KIB, 1);
	unsigned int i, turns;

	(void)state;
	put(m, "k", 64);
	for (i = 0; i < PP_KEYS_AT_ONCE; i++)
		entries[i] = (struct pinpool_keys_entry){
			.key = (uintptr_t) "k", .key_size = 1
		};
	turns = m->ctl->turns;
	assert_int_equal(CALL(m, KEYS,
			      ARG(keys, .entries = (uintptr_t)entries,
				  .op = PINPOOL_KEYS_GET, .count = i)),
			 i);
	for (i = 0; i < PP_KEYS_AT_ONCE; i++)
		releases[i] = *ARG(release, .buffer = entries[i].extent.buffer);
	assert_int_equal(CALL(m, BATCH,
			      ARG(batch, .args = (uintptr_t)releases,
				  .command = PINPOOL_IOC_RELEASE, .count = i,
				  .stride = sizeof(*releases))),
			 i);
	assert_int_equal(m->ctl->turns - turns, 2);
	assert_int_equal(m->self->member->nr_holds, 0);
	leave(m);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_calls_keep_the_tables_valid),
		cmocka_unit_test(the_table_grows_without_losing_a_key),
		cmocka_unit_test(full_tables_evict_and_leave_room_for_readers),
		cmocka_unit_test(long_work_releases_the_mutex_after_each_slice),
		cmocka_unit_test(a_batch_takes_the_mutex_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
