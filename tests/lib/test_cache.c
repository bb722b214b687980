// SPDX-License-Identifier: MIT
/* The cache's interface. test_cache_lru.c checks the order of its evictions. */
#include "caches.h"
#include "names.h"

#define SIZE (2 * MIB)
#define BLOCK (SIZE / 8)
#define MANY 3000 /* more than one call to the back end takes */

static struct pinpool *new_cache(void)
{
	return must(pinpool_cache_open("kv", "model",
				       OPTS(.flags = PINPOOL_CREATE,
					    .size = SIZE)));
}

static int put_filled(struct pinpool *cache, const char *key, size_t len,
		      int byte)
{
	char *data = memset(must(malloc(len + 1)), byte, len);
	int ret = pinpool_cache_put(cache, key, strlen(key), data, len);

	free(data);
	return ret;
}

static struct pinpool_buf *reserve_filled(struct pinpool *cache,
					  const char *key, size_t len, int byte)
{
	struct pinpool_buf *block = must(reserve(cache, key, len));

	memset(pinpool_data(block), byte, len);
	return block;
}

static void assert_block(struct pinpool *cache, const char *key, size_t len,
			 int byte)
{
	struct pinpool_buf *block = must(get(cache, key));

	assert_int_equal(pinpool_size(block), len);
	assert_true(is_all(block, byte));
	pinpool_release(block);
}

static void a_block_is_stored_once_and_counted(UNUSED void **state)
{
	struct pinpool *cache = new_cache();
	struct pinpool_cache_stats stats;
	struct pinpool_buf *block;

	assert_refused(get(cache, "a"), ENOENT, "no block");
	assert_int_equal(put_filled(cache, "a", 100, 1), 1);
	assert_int_equal(put_filled(cache, "a", 200, 2), 0);
	assert_int_equal(pinpool_cache_put(cache, "a\0", 2, NULL, 0), 1);
	assert_block(cache, "a", 100, 1);
	block = must(pinpool_cache_get(cache, "a\0", 2, 0));
	assert_int_equal(pinpool_size(block), 0);
	assert_int_equal(pinpool_flags(block), PINPOOL_READ_ONLY);
	pinpool_release(block);

	stats = counts_of(cache);
	assert_int_equal(stats.size, SIZE);
	assert_int_equal(stats.keys, 2);
	assert_int_equal(stats.bytes, 100);
	assert_int_equal(stats.hits, 2);
	assert_int_equal(stats.misses, 1);
	assert_int_equal(stats.evictions, 0);
	pinpool_close(cache);
}

static void another_tag_or_an_ordinary_pool_is_refused(UNUSED void **state)
{
	struct pinpool *cache = new_cache();
	struct pinpool *pool = must(open_small("pool", PINPOOL_CREATE));
	char tag[PINPOOL_TAG_MAX + 2] = "";

	assert_refused(pinpool_cache_open("kv", "Model", NULL), EMEDIUMTYPE,
		       "its tag is \"model\", not \"Model\"");
	assert_said("pinpool-ctl remove");
	assert_refused(pinpool_cache_open("kv", NULL, NULL), EMEDIUMTYPE,
		       "another tag");
	/* A refusal comes before the cache is made persistent. */
	assert_refused(pinpool_cache_open("kv", "other",
					  OPTS(.flags = PINPOOL_PERSISTENT)),
		       EMEDIUMTYPE, "another tag");
	assert_false(stats_of(cache).flags & PINPOOL_PERSISTENT);
	pinpool_close(must(pinpool_cache_open("kv", "model", NULL)));
	pinpool_close(must(pinpool_cache_open("kv", NULL,
					      OPTS(.flags = PINPOOL_ANY_TAG))));

	assert_refused(pinpool_cache_open("pool", NULL, NULL), EMEDIUMTYPE,
		       "ordinary pool");
	assert_fails(put_filled(pool, "a", 1, 1), EINVAL, "ordinary pool");
	assert_fails(pinpool_cache_clear(pool), EINVAL, "ordinary pool");

	memset(tag, 'x', PINPOOL_TAG_MAX);
	pinpool_close(must(pinpool_cache_open(
		"long", tag, OPTS(.flags = PINPOOL_CREATE, .size = SIZE))));
	tag[PINPOOL_TAG_MAX] = 'x';
	assert_refused(pinpool_cache_open("long", tag, NULL), ENAMETOOLONG,
		       "at most 511 bytes");
	pinpool_close(pool);
	pinpool_close(cache);
}

static void bad_arguments_are_refused_and_store_nothing(UNUSED void **state)
{
	char key[PINPOOL_KEY_MAX + 1] = "";
	struct pinpool *cache = new_cache();
	struct pinpool_buf *plain = alloc(cache, 1);
	const struct pinpool_key keys[] = { { "a", 1 }, { key, sizeof(key) } };
	const struct pinpool_value values[2] = { 0 };

	assert_fails(pinpool_cache_put(NULL, "a", 1, "", 0), EINVAL, "NULL");
	assert_fails(pinpool_cache_put(cache, "", 0, "", 0), EINVAL,
		     "1 to 255");
	assert_fails(pinpool_cache_put(cache, "a", 1, NULL, 1), EINVAL, "NULL");
	assert_fails(pinpool_cache_put_many(cache, keys, values, 2, NULL),
		     ENAMETOOLONG, "index 1 has 256");
	assert_fails(pinpool_cache_count_prefix(cache, keys,
						PINPOOL_KEYS_MAX + 1),
		     E2BIG, "at most");
	assert_fails(put_filled(cache, "a", SIZE + 1, 1), EFBIG, "whole cache");
	assert_refused(reserve(cache, "a", SIZE_MAX), EFBIG, "whole cache");
	assert_fails(pinpool_cache_publish(&plain, 1, 0), EINVAL,
		     "not a reservation");
	assert_refused(pinpool_cache_open("b", NULL,
					  OPTS(.flags = PINPOOL_CREATE,
					       .size = SIZE, .max_size = GIB)),
		       EINVAL, "fixed size");
	assert_int_equal(stats_of(cache).buffers, 0);
	assert_int_equal(pinpool_cache_put(cache, key, sizeof(key) - 1, "", 0),
			 1);
	pinpool_close(cache);
}

static void a_long_batch_answers_for_each_key(UNUSED void **state)
{
	static struct pinpool_value values[MANY];
	static struct pinpool_buf *blocks[MANY];
	static struct pinpool_key keys[MANY];
	static struct iovec parts[MANY];
	static uint32_t in[MANY], out[MANY];
	static uint8_t done[MANY];
	struct pinpool *cache = new_cache();
	const size_t gap = 2500;
	size_t i;

	for (i = 0; i < MANY; i++) {
		in[i] = i + 1;
		keys[i] = (struct pinpool_key){ &in[i], sizeof(*in) };
		parts[i] = (struct iovec){ &in[i], sizeof(*in) };
		values[i] = (struct pinpool_value){ &parts[i], 1 };
	}
	assert_int_equal(pinpool_cache_put_many(cache, keys, values, 10, NULL),
			 10);
	assert_int_equal(pinpool_cache_put_many(cache, keys, values, MANY,
						done),
			 MANY - 10);
	assert_true(!done[9] && done[10] && done[MANY - 1]);
	assert_int_equal(pinpool_cache_delete_many(cache, keys + gap, 1, NULL),
			 1);

	assert_int_equal(pinpool_cache_count_prefix(cache, keys, MANY), gap);
	assert_int_equal(pinpool_cache_contains_many(cache, keys, MANY, done),
			 MANY - 1);
	assert_true(done[gap - 1] && !done[gap] && done[gap + 1]);
	assert_int_equal(pinpool_cache_get_many(cache, keys, MANY,
						PINPOOL_PREFIX, blocks),
			 gap);
	for (i = 0; i < MANY; i++)
		if (i < gap)
			assert_memory_equal(pinpool_data(blocks[i]), &in[i], 4);
		else
			assert_null(blocks[i]);
	pinpool_release_many(blocks, MANY);

	for (i = 0; i < MANY; i++)
		parts[i].iov_base = &out[i];
	assert_int_equal(pinpool_cache_read_many(cache, keys, values, MANY,
						 PINPOOL_PREFIX, done),
			 gap);
	assert_true(!done[gap + 1] && !out[gap + 1]);
	assert_int_equal(pinpool_cache_read_many(cache, keys, values, MANY, 0,
						 done),
			 MANY - 1);
	for (i = 0; i < MANY; i++)
		assert_int_equal(out[i], i == gap ? 0 : in[i]);

	assert_ok(pinpool_cache_clear(cache));
	assert_int_equal(stats_of(cache).buffers, 0);
	pinpool_close(cache);
}

static void a_block_is_gathered_and_scattered(UNUSED void **state)
{
	const struct iovec from[] = { { "abc", 3 }, { NULL, 0 }, { "de", 2 } };
	char head[2] = "", tail[5] = "";
	const struct iovec to[] = { { head, 1 }, { tail, 4 } };
	struct pinpool *cache = new_cache();

	assert_int_equal(pinpool_cache_put_many(cache, KEY("a"),
						&(struct pinpool_value){ from,
									 3 },
						1, NULL),
			 1);
	assert_fails(pinpool_cache_read_many(cache, KEY("a"),
					     &(struct pinpool_value){ to, 1 },
					     1, 0, NULL),
		     ERANGE, "5 bytes into 1");
	assert_string_equal(head, "");
	assert_int_equal(pinpool_cache_read_many(cache, KEY("a"),
						 &(struct pinpool_value){ to,
									  2 },
						 1, 0, NULL),
			 1);
	assert_string_equal(head, "a");
	assert_string_equal(tail, "bcde");
	assert_ok(pinpool_cache_clear(cache));
	assert_int_equal(stats_of(cache).buffers, 0);
	pinpool_close(cache);
}

static void a_batch_may_be_larger_than_the_room(UNUSED void **state)
{
	static char data[BLOCK / 4], names[100];
	const struct iovec part = { data, sizeof(data) };
	struct pinpool_value values[sizeof(names)];
	struct pinpool_key keys[sizeof(names)];
	struct pinpool *cache = new_cache();
	/* This leaves room for three blocks, and a step has four. */
	struct pinpool_buf *held =
		must(reserve(cache, "held", SIZE - 3 * sizeof(data)));
	size_t i;

	for (i = 0; i < sizeof(names); i++) {
		names[i] = (char)i;
		keys[i] = (struct pinpool_key){ &names[i], 1 };
		values[i] = (struct pinpool_value){ &part, 1 };
	}
	assert_int_equal(pinpool_cache_put_many(cache, keys, values, i, NULL),
			 i);
	assert_int_equal(pinpool_cache_count_prefix(cache, keys + i - 3, 3), 3);
	assert_int_equal(counts_of(cache).evictions, i - 3);
	pinpool_release(held);
	pinpool_close(cache);
}

static void one_writer_gets_a_key_and_readers_wait_for_it(UNUSED void **state)
{
	struct pinpool *cache = new_cache();
	struct pinpool_buf *block = reserve_filled(cache, "a", BLOCK, 1);
	void *address = pinpool_data(block);

	assert_null(reserve(cache, "a", BLOCK));
	assert_int_equal(put_filled(cache, "a", BLOCK, 2), 0);
	assert_null(get(cache, "a"));
	assert_ok(pinpool_cache_publish(&block, 1, 0));
	block = must(get(cache, "a"));
	assert_ptr_equal(pinpool_data(block), address);
	assert_true(is_all(block, 1));
	pinpool_release(block);
	pinpool_close(cache);
}

static void a_reservation_can_be_given_up_or_deleted(UNUSED void **state)
{
	struct pinpool *cache = new_cache();
	struct pinpool_buf *first, *second;

	pinpool_release(reserve_filled(cache, "a", BLOCK, 1));
	first = reserve_filled(cache, "a", BLOCK, 2);
	pinpool_cache_cancel(first);
	second = reserve_filled(cache, "a", BLOCK, 3);
	assert_true(is_all(first, 2));
	assert_fails(pinpool_cache_publish(&first, 1, 0), EINVAL, "cancelled");

	assert_int_equal(pinpool_cache_delete_many(cache, KEY("a"), 1, NULL),
			 1);
	assert_ok(pinpool_cache_publish(&second, 1, 0));
	assert_null(get(cache, "a"));
	assert_int_equal(stats_of(cache).buffers, 0);
	pinpool_close(cache);
}

static void no_writer_can_change_a_published_block(UNUSED void **state)
{
	struct pinpool *cache = new_cache();
	struct pinpool_buf *block = reserve_filled(cache, "kept", BLOCK, 1);
	struct pinpool_ticket ticket;

	assert_ok(pinpool_cache_publish(&block, 1, PINPOOL_KEEP));
	memset(pinpool_data(block), 9, BLOCK);
	pinpool_release(block);
	assert_block(cache, "kept", BLOCK, 1);

	block = reserve_filled(cache, "sent", BLOCK, 2);
	assert_ok(pinpool_send_many(&block, 1, 0, PINPOOL_KEEP, &ticket));
	assert_ok(pinpool_cache_publish(&block, 1, 0));
	block = claim(&ticket);
	memset(pinpool_data(block), 9, BLOCK);
	pinpool_release(block);
	assert_block(cache, "sent", BLOCK, 2);

	block = reserve_filled(cache, "shared", BLOCK, 3);
	assert_ok(pinpool_share(block, 0, &ticket));
	assert_ok(pinpool_cache_publish(&block, 1, 0));
	block = claim(&ticket);
	assert_true(pinpool_flags(block) & PINPOOL_READ_ONLY);
	pinpool_release(block);
	assert_int_equal(stats_of(cache).buffers, 3);
	pinpool_close(cache);
}

static void publishing_waits_for_every_extra_hold(UNUSED void **state)
{
	struct pinpool *cache = new_cache();
	struct pinpool_buf *block = reserve_filled(cache, "a", BLOCK, 1);
	struct pinpool_buf *first = must(pinpool_cache_hold(block));
	struct pinpool_buf *second = must(pinpool_cache_hold(first));

	pinpool_release(must(pinpool_cache_hold(block)));
	assert_null(get(cache, "a"));
	assert_ok(pinpool_cache_publish(&block, 1, 0));
	pinpool_release(first);
	assert_null(get(cache, "a"));
	memset(pinpool_data(second), 2, BLOCK);
	pinpool_release(second);
	assert_block(cache, "a", BLOCK, 2);
	pinpool_close(cache);
}

static void hold_all_of_it(struct child *parent, UNUSED void *arg)
{
	struct pinpool *cache = new_cache();

	must(get(cache, "held"));
	reserve_filled(cache, "unfinished", SIZE / 2, 1);
	child_step(parent);
	child_await(parent);
}

static void a_full_cache_names_its_holder_until_that_dies(UNUSED void **state)
{
	const struct pinpool_key keys[] = { { "a", 1 }, { "b", 1 } };
	const size_t lens[] = { 0, BLOCK };
	struct pinpool *cache = new_cache();
	struct pinpool_buf *blocks[2];
	struct child holder;
	char pid[32];

	put_filled(cache, "held", SIZE / 2, 1);
	child_start(&holder, hold_all_of_it, NULL);
	child_await(&holder);
	snprintf(pid, sizeof(pid), "(pid %d, 2 MiB)", holder.pid);
	assert_fails(put_filled(cache, "a", 1, 1), ENOSPC, pid);
	assert_fails(pinpool_cache_reserve_many(cache, keys, lens, 2, 0,
						blocks),
		     ENOSPC, pid);
	assert_int_equal(stats_of(cache).buffers, 2);

	child_kill(&holder);
	assert_int_equal(put_filled(cache, "unfinished", SIZE, 2), 1);
	pinpool_close(cache);
}

static void try_to_publish(UNUSED struct child *parent, void *arg)
{
	struct pinpool_buf *block = arg;

	pinpool_cache_cancel(block);
	assert_fails(pinpool_cache_publish(&block, 1, 0), ENOTCONN, "fork()");
}

static void a_forked_child_leaves_a_reservation_alone(UNUSED void **state)
{
	struct pinpool *cache = new_cache();
	struct pinpool_buf *block = reserve_filled(cache, "a", BLOCK, 1);

	run_in_child(try_to_publish, block);
	assert_null(get(cache, "a"));
	assert_ok(pinpool_cache_publish(&block, 1, 0));
	assert_block(cache, "a", BLOCK, 1);
	pinpool_close(cache);
}

static void a_persistent_cache_is_warm_after_a_restart(UNUSED void **state)
{
	struct pinpool *cache;

	skip_without_module();
	cache = must(pinpool_cache_open("kv", "model",
					OPTS(.flags = PINPOOL_CREATE |
						      PINPOOL_PERSISTENT,
					     .size = SIZE)));
	put_filled(cache, "a", BLOCK, 1);
	pinpool_close(cache);

	cache = must(pinpool_cache_open("kv", "model",
					OPTS(.flags = PINPOOL_READ_ONLY)));
	assert_block(cache, "a", BLOCK, 1);
	assert_fails(put_filled(cache, "b", 1, 1), EROFS, "read-only");
	assert_fails(pinpool_cache_clear(cache), EROFS, "read-only");
	pinpool_close(cache);
	assert_ok(pinpool_remove("kv", NULL));
	assert_refused(pinpool_cache_open("kv", "model", NULL), ENOENT, "kv");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		names_test(a_block_is_stored_once_and_counted),
		names_test(another_tag_or_an_ordinary_pool_is_refused),
		names_test(bad_arguments_are_refused_and_store_nothing),
		names_test(a_long_batch_answers_for_each_key),
		names_test(a_block_is_gathered_and_scattered),
		names_test(a_batch_may_be_larger_than_the_room),
		names_test(one_writer_gets_a_key_and_readers_wait_for_it),
		names_test(a_reservation_can_be_given_up_or_deleted),
		names_test(no_writer_can_change_a_published_block),
		names_test(publishing_waits_for_every_extra_hold),
		names_test(a_full_cache_names_its_holder_until_that_dies),
		names_test(a_forked_child_leaves_a_reservation_alone),
		names_test(a_persistent_cache_is_warm_after_a_restart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
