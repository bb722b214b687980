// SPDX-License-Identifier: MIT
/* A cache's keys and blocks. test_eviction.c has what happens when it is full. */
#include "actors.h"
#include "keys.h"
#include "machine.h"

TEST(a_pool_becomes_a_cache_once_and_keeps_its_tag_and_version)
{
	struct pinpool_ioc_cache arg = ARG(cache, .version = 7);
	struct pinpool_cache_rec rec[1];
	struct pool pool;

	make_small_pool(&pool);
	expect(list(pool.fd, CACHE, rec), 0);
	expect(on_key(pool.fd, PEEK, "a"), -ENODATA);
	expect(plain(pool.fd, PINPOOL_IOC_CLEAR, 0), -ENODATA);
	memset(arg.tag, 't', sizeof(arg.tag));
	expect(call(pool.fd, PINPOOL_IOC_CACHE, &arg), -EINVAL);
	assert_false(pool_rec(pool.fd).state & PINPOOL_POOL_CACHE);

	arg.tag[PINPOOL_TAG_SIZE - 1] = '\0';
	ok(call(pool.fd, PINPOOL_IOC_CACHE, &arg));
	ok(call(join(&pool, 0), PINPOOL_IOC_CACHE, &arg));
	arg.version++;
	expect(call(pool.fd, PINPOOL_IOC_CACHE, &arg), -EEXIST);
	arg.version--;
	arg.tag[PINPOOL_TAG_SIZE - 2] = 'T';
	expect(call(pool.fd, PINPOOL_IOC_CACHE, &arg), -EEXIST);

	assert_true(pool_rec(pool.fd).state & PINPOOL_POOL_CACHE);
	expect(list(open_device(), CACHE, rec, .pool = pool.id), 1);
	expect(rec[0].id, pool.id);
	expect(rec[0].version, 7);
	assert_true(all_bytes_are(rec[0].tag, PINPOOL_TAG_SIZE - 1, 't'));
}

TEST(bytes_after_the_end_of_a_tag_are_never_shown_to_others)
{
	struct pool pool;

	make_small_pool(&pool);
	ok(ioc(pool.fd, cache, .tag = "a\0private"));
	ok(ioc(pool.fd, cache, .tag = "a"));
	assert_true(all_bytes_are(cache_rec(pool.fd).tag + 1,
				  PINPOOL_TAG_SIZE - 1, 0));
}

TEST(a_key_is_1_to_255_bytes_of_any_value_and_all_of_them_count)
{
	char key[PINPOOL_KEY_MAX + 1] = { 0 };
	struct pinpool_keys_entry entry = { .key = (uintptr_t)key };
	__u64 buffers[PINPOOL_KEY_MAX + 1];
	struct pool pool;
	__u32 size;

	make_small_cache(&pool);
	expect(run_entry(pool.fd, PINPOOL_KEYS_RESERVE, 0, &entry), -EINVAL);
	entry.key_size = PINPOOL_KEY_MAX + 1;
	expect(run_entry(pool.fd, PINPOOL_KEYS_RESERVE, 0, &entry), -EINVAL);
	for (size = 1; size <= PINPOOL_KEY_MAX; size++) {
		entry.key_size = size;
		buffers[size] =
			ok(run_entry(pool.fd, PINPOOL_KEYS_RESERVE, 0, &entry));
		ok(publish(pool.fd, buffers[size], PINPOOL_KEYS_RELEASE));
	}
	for (size = 1; size <= PINPOOL_KEY_MAX; size++) {
		entry.key_size = size;
		expect(run_entry(pool.fd, PINPOOL_KEYS_GET, 0, &entry),
		       buffers[size]);
		key[size - 1] = 1;
		expect(run_entry(pool.fd, PINPOOL_KEYS_GET, 0, &entry),
		       -ENOENT);
		key[size - 1] = 0;
	}
}

TEST(one_writer_does_the_work_and_the_others_can_tell_how_far_it_is)
{
	struct pool pool;
	__u64 buffer;
	int other;

	make_small_cache(&pool);
	other = join(&pool, 0);
	expect(on_key(other, GET, "a"), -ENOENT);
	buffer = ok(reserve_key(pool.fd, "a", 100));
	expect(reserve_key(pool.fd, "a", 100), -EINPROGRESS);
	expect(reserve_key(other, "a", 100), -EINPROGRESS);
	expect(on_key(other, PEEK, "a"), -EINPROGRESS);
	expect(on_key(other, GET, "a"), -EINPROGRESS);
	expect(publish(other, buffer, 0), -EPERM);
	expect(cache_rec(other).reserved, 1);
	expect(cache_rec(other).keys, 0);

	ok(publish(pool.fd, buffer, 0));
	expect(publish(pool.fd, buffer, 0), -ESTALE);
	expect(reserve_key(other, "a", 100), -EEXIST);
	expect(on_key(other, PEEK, "a"), 0);
	expect(on_key(other, GET, "a"), buffer);
	expect(refs_of(other, buffer), 3);
	expect(cache_rec(other).reserved, 0);
	expect(cache_rec(other).keys, 1);
	expect(cache_rec(other).bytes, 100);
	expect(cache_rec(other).hits, 1);
	expect(cache_rec(other).misses, 2);
}

TEST(a_block_is_published_only_while_its_writer_has_the_only_reference)
{
	struct pinpool_ioc_send ticket;
	struct pool pool;
	__u64 buffer;
	int other;

	make_small_cache(&pool);
	other = join(&pool, 0);
	expect(publish(pool.fd, alloc(pool.fd, 1).buffer, 0), -ESTALE);
	buffer = ok(reserve_key(pool.fd, "a", 1));
	ok(hold(pool.fd, buffer));
	expect(publish(pool.fd, buffer, PINPOOL_KEYS_RELEASE), -EBUSY);
	ok(release(pool.fd, buffer));

	ticket = send_buffer(pool.fd, buffer, 0, 0);
	expect(publish(pool.fd, buffer, 0), -EBUSY);
	ok(claim(other, &ticket));
	expect(publish(pool.fd, buffer, 0), -EBUSY);
	expect(publish(other, buffer, 0), -ESTALE);
	ok(release(other, buffer));
	ok(publish(pool.fd, buffer, PINPOOL_KEYS_RELEASE));
	expect(release(pool.fd, buffer), -EPERM);
	expect(refs_of(other, buffer), 1);
}

TEST(a_reservation_ends_with_its_writers_reference_whoever_else_has_one)
{
	struct pool pool;
	__u64 buffer;
	int writer;

	make_small_cache(&pool);
	writer = join(&pool, 0);
	buffer = ok(reserve_key(writer, "a", 1));
	ok(hold(pool.fd, buffer));
	ok(release(writer, buffer));
	expect(on_key(pool.fd, PEEK, "a"), -ENOENT);
	expect(refs_of(pool.fd, buffer), 1);

	buffer = ok(reserve_key(writer, "a", 1));
	close(writer);
	expect(on_key(pool.fd, PEEK, "a"), -ENOENT);
	expect(refs_of(pool.fd, buffer), 0);
	expect(cache_rec(pool.fd).reserved, 0);
}

TEST(a_writer_can_cancel_its_own_reservation_and_keep_the_block)
{
	struct pinpool_keys_entry entry = { 0 };
	struct pool pool;
	int other;

	make_small_cache(&pool);
	other = join(&pool, 0);
	entry.extent.buffer = ok(reserve_key(pool.fd, "a", 1));
	expect(run_entry(other, PINPOOL_KEYS_CANCEL, 0, &entry), -EPERM);
	ok(run_entry(pool.fd, PINPOOL_KEYS_CANCEL, 0, &entry));
	ok(reserve_key(other, "a", 1));
	expect(run_entry(pool.fd, PINPOOL_KEYS_CANCEL, 0, &entry), -ESTALE);
	expect(publish(pool.fd, entry.extent.buffer, 0), -ESTALE);
	ok(release(pool.fd, entry.extent.buffer));
	expect(on_key(pool.fd, PEEK, "a"), -EINPROGRESS);
}

/* The key's hold is the last of many, so it is not in the first slice to go. */
TEST(a_killed_writers_key_is_absent_at_once_though_its_child_lives)
{
	struct child writer, heir;
	struct pool pool;
	int fd, i;

	make_small_cache(&pool);
	if (in_child(&writer)) {
		fd = join(&pool, 0);
		for (i = 0; i < 5000; i++)
			alloc(fd, 0);
		ok(reserve_key(fd, "a", SMALL_POOL));
		if (in_child(&heir))
			pause();
		tell_and_stay(&writer, 0);
	}
	hear(&writer);
	expect(on_key(pool.fd, PEEK, "a"), -EINPROGRESS);
	child_kill(&writer);
	expect(on_key(pool.fd, PEEK, "a"), -ENOENT);
	put_block(pool.fd, "a", SMALL_POOL);
	expect(pool_rec(pool.fd).buffers, 1);
}

TEST(a_deleted_keys_block_stays_with_its_holder_and_is_never_resized)
{
	struct pool pool;
	__u64 old, fresh;

	make_small_cache(&pool);
	old = ok(reserve_key(pool.fd, "a", 100));
	expect(ioc(pool.fd, resize, .buffer = old, .length = 200), -EPERM);
	ok(publish(pool.fd, old, 0));
	expect(ioc(pool.fd, resize, .buffer = old, .length = 200), -EPERM);
	ok(on_key(pool.fd, DELETE, "a"));
	expect(on_key(pool.fd, DELETE, "a"), -ENOENT);
	expect(ioc(pool.fd, resize, .buffer = old, .length = 1), -EPERM);
	expect(cache_rec(pool.fd).bytes, 0);

	fresh = put_block(pool.fd, "a", 1);
	expect(refs_of(pool.fd, old), 1);
	ok(release(pool.fd, old));
	expect(refs_of(pool.fd, old), 0);
	expect(on_key(pool.fd, GET, "a"), fresh);
}

TEST(clear_deletes_every_key_and_nothing_else)
{
	__u64 held, reserved, other;
	struct pool pool;
	char key[16];
	int i;

	make_small_cache(&pool);
	for (i = 0; i < 1500; i++) {
		sprintf(key, "%d", i);
		put_block(pool.fd, key, i % 2);
	}
	held = ok(on_key(pool.fd, GET, "1"));
	reserved = ok(reserve_key(pool.fd, "a", 1));
	other = alloc(pool.fd, 1).buffer;
	ok(plain(pool.fd, PINPOOL_IOC_CLEAR, 0));

	expect(on_key(pool.fd, PEEK, "1"), -ENOENT);
	expect(publish(pool.fd, reserved, 0), -ESTALE);
	expect(refs_of(pool.fd, held), 1);
	expect(refs_of(pool.fd, other), 1);
	expect(pool_rec(pool.fd).buffers, 3);
	expect(cache_rec(pool.fd).keys + cache_rec(pool.fd).reserved, 0);
	expect(cache_rec(pool.fd).hits, 1);
	expect(cache_rec(pool.fd).evictions, 0);
}

TEST(a_batch_gives_each_entry_a_result_or_stops_at_the_first_bad_one)
{
	struct pinpool_keys_entry entries[] = { entry_for("a"), entry_for("b"),
						entry_for("c"), entry_for(""),
						entry_for("a") };
	struct pool pool;
	__u64 buffer;

	make_small_cache(&pool);
	buffer = put_block(pool.fd, "a", 100);
	ok(reserve_key(pool.fd, "c", 1));
	entries[2].result = 1;
	expect(run_keys(pool.fd, PINPOOL_KEYS_PEEK, PINPOOL_KEYS_STOP, entries,
			5),
	       2);
	expect(entries[1].result, -ENOENT);
	expect(entries[2].result, 1);
	expect(refs_of(pool.fd, buffer), 1);

	expect(run_keys(pool.fd, PINPOOL_KEYS_GET, 0, entries, 5), 5);
	expect(entries[0].result, 0);
	expect(entries[0].extent.length, 100);
	expect(entries[0].extent.segment_end, SMALL_POOL);
	expect(entries[2].result, -EINPROGRESS);
	expect(entries[3].result, -EINVAL);
	expect(entries[4].extent.buffer, buffer);
	ok(release(pool.fd, buffer));
	ok(release(pool.fd, buffer));
	expect(refs_of(pool.fd, buffer), 1);
}

TEST(a_batch_has_1_to_1024_entries_and_only_the_flags_of_its_operation)
{
	static struct pinpool_keys_entry entries[PINPOOL_BATCH_MAX + 1];
	const __u32 get = PINPOOL_KEYS_GET;
	struct pool pool;

	make_small_cache(&pool);
	expect(run_keys(pool.fd, get, 0, entries, 0), -EINVAL);
	expect(run_keys(pool.fd, get, 0, entries, PINPOOL_BATCH_MAX + 1),
	       -EINVAL);
	expect(run_keys(pool.fd, get, 0, entries, PINPOOL_BATCH_MAX),
	       PINPOOL_BATCH_MAX);
	expect(run_keys(pool.fd, PINPOOL_KEYS_CANCEL + 1, 0, entries, 1),
	       -EINVAL);
	expect(run_keys(pool.fd, get, PINPOOL_KEYS_RELEASE, entries, 1),
	       -EINVAL);
	expect(run_keys(pool.fd, get, PINPOOL_KEYS_AT_MAX, entries, 1),
	       -EINVAL);
}

TEST(a_bad_pointer_ends_a_batch_and_loses_nothing)
{
	struct pinpool_keys_entry *entries;
	struct pool pool;
	__u64 buffer;

	make_small_cache(&pool);
	buffer = put_block(pool.fd, "a", SMALL_POOL);
	entries = mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	entries[0] = entry_for("a");
	entries[1].key_size = 1;
	entries[2] = entry_for("b");
	entries[2].extent.length = 1;
	expect(run_keys(pool.fd, PINPOOL_KEYS_PEEK, 0, entries, 3), 1);
	expect(run_keys(pool.fd, PINPOOL_KEYS_PEEK, 0, entries + 1, 2),
	       -EFAULT);
	expect(run_keys(pool.fd, PINPOOL_KEYS_PEEK, 0, NULL, 1), -EFAULT);

	ok(sys(mprotect(entries, PAGE, PROT_READ)));
	expect(run_keys(pool.fd, PINPOOL_KEYS_GET, 0, entries, 1), -EFAULT);
	expect(run_keys(pool.fd, PINPOOL_KEYS_DELETE, 0, entries, 1), -EFAULT);
	expect(run_keys(pool.fd, PINPOOL_KEYS_RESERVE, 0, entries + 2, 1),
	       -EFAULT);
	expect(refs_of(pool.fd, buffer), 1);
	expect(on_key(pool.fd, PEEK, "b"), -ENOENT);
}

TEST(a_read_only_member_reads_and_changes_no_key)
{
	struct pool pool;
	__u64 buffer;
	int reader;

	make_small_cache(&pool);
	buffer = put_block(pool.fd, "a", 1);
	reader = join(&pool, PINPOOL_JOIN_READ_ONLY);
	expect(on_key(reader, PEEK, "a"), 0);
	expect(on_key(reader, TOUCH, "a"), 0);
	expect(on_key(reader, GET, "a"), buffer);
	expect(on_key(reader, RESERVE, "b"), -EROFS);
	expect(on_key(reader, PUBLISH, "a"), -EROFS);
	expect(on_key(reader, CANCEL, "a"), -EROFS);
	expect(on_key(reader, DELETE, "a"), -EROFS);
	expect(cache_rec(reader).keys, 1);
}

TEST(a_persistent_cache_keeps_what_a_killed_process_had_published)
{
	struct child writer;
	struct pool pool;
	int fd;

	if (in_child(&writer)) {
		make_small_cache(&pool);
		ok(ioc(pool.fd, persist));
		put_block(pool.fd, "whole", PAGE);
		ok(reserve_key(pool.fd, "torn", PAGE));
		child_write(&writer, &pool, sizeof(pool));
		pause();
	}
	child_read(&writer, &pool, sizeof(pool));
	child_kill(&writer);
	fd = join(&pool, 0);
	ok(on_key(fd, GET, "whole"));
	expect(on_key(fd, GET, "torn"), -ENOENT);
	expect(pool_rec(fd).used, PAGE);
	ok(ioc(fd, remove, .pool = pool.id));
}

TEST(a_reservation_that_merges_segments_reports_the_new_layout)
{
	struct pinpool_keys_entry entry = entry_for("a");
	struct pinpool_ioc_keys arg = ARG(keys, .op = PINPOOL_KEYS_RESERVE,
					  .count = 1,
					  .entries = (uintptr_t)&entry);
	struct pool pool;

	make_small_cache(&pool);
	follow(&pool);
	ok(plain(pool.fd, PINPOOL_IOC_REGISTER, 0));
	ok(grow(&pool, 2 * SMALL_POOL));
	entry.extent.length = SMALL_POOL + 1;
	expect(call(pool.fd, PINPOOL_IOC_KEYS, &arg), 1);
	expect(entry.result, 0);
	expect(arg.layout, 1);
}
