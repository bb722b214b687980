// SPDX-License-Identifier: MIT
/* Labels: names of buffers, which hold them. */
#include "calls.h"

TEST(a_label_keeps_its_buffer_after_the_labeller_is_gone)
{
	struct pool pool;
	__u64 buffer;
	int fd;

	make_small_pool(&pool);
	fd = join(&pool, 0);
	buffer = alloc(fd, 1).buffer;
	ok(set_label(fd, "weights", buffer, 0));
	close(fd);
	expect(refs_of(pool.fd, buffer), 1);

	fd = join(&pool, PINPOOL_JOIN_READ_ONLY);
	expect(lookup(fd, "weights"), buffer);
	ok(set_label(pool.fd, "weights", 0, 0));
	expect(lookup(fd, "weights"), -ENOENT);
	expect(set_label(pool.fd, "weights", 0, 0), -ENOENT);
	ok(release(fd, buffer));
	expect(refs_of(pool.fd, buffer), 0);
}

TEST(a_replaced_label_lets_go_while_holders_keep_the_old_buffer)
{
	struct pool pool;
	__u64 old, fresh;

	make_small_pool(&pool);
	old = alloc(pool.fd, 1).buffer;
	fresh = alloc(pool.fd, 1).buffer;
	ok(set_label(pool.fd, "a", old, PINPOOL_LABEL_EXCLUSIVE));
	ok(set_label(pool.fd, "a", old, 0));
	expect(set_label(pool.fd, "a", fresh, PINPOOL_LABEL_EXCLUSIVE),
	       -EEXIST);
	expect(refs_of(pool.fd, old), 2);

	ok(set_label(pool.fd, "a", fresh, 0));
	expect(refs_of(pool.fd, old), 1);
	expect(lookup(pool.fd, "a"), fresh);
	expect(pool_rec(pool.fd).labels, 1);
}

TEST(a_label_is_1_to_255_bytes_and_all_of_them_count)
{
	char name[PINPOOL_NAME_SIZE + 1] = { 0 };
	struct pool pool;
	__u64 buffer;

	make_small_pool(&pool);
	buffer = alloc(pool.fd, 1).buffer;
	expect(set_label(pool.fd, name, buffer, 0), -EINVAL);
	expect(lookup(pool.fd, name), -EINVAL);
	memset(name, 'x', PINPOOL_NAME_SIZE);
	expect(set_label(pool.fd, name, buffer, 0), -EINVAL);
	expect(lookup(pool.fd, name), -EINVAL);

	name[PINPOOL_NAME_SIZE - 1] = '\0';
	ok(set_label(pool.fd, name, buffer, 0));
	expect(lookup(pool.fd, name), buffer);
	name[PINPOOL_NAME_SIZE - 2] = 'X';
	expect(lookup(pool.fd, name), -ENOENT);
	name[PINPOOL_NAME_SIZE - 2] = '\0';
	expect(lookup(pool.fd, name), -ENOENT);
}

TEST(bytes_after_the_end_of_a_name_are_never_shown_to_others)
{
	struct pinpool_label_rec rec[1];
	struct pool pool;

	make_pool(&pool, .max_size = MIB, .name = "a\0private");
	ok(ioc(pool.fd, label, .buffer = alloc(pool.fd, 0).buffer,
	       .name = "a\0private"));
	ok(lookup(pool.fd, "a"));
	expect(list(pool.fd, LABELS, rec), 1);
	assert_true(all_bytes_are(rec[0].name + 1, PINPOOL_NAME_SIZE - 1, 0));
	assert_true(all_bytes_are(pool_rec(pool.fd).name + 1,
				  PINPOOL_NAME_SIZE - 1, 0));
}

TEST(many_labels_each_find_their_own_buffer)
{
	__u64 buffers[300];
	struct pool pool;
	char name[32];
	size_t i;

	make_small_pool(&pool);
	for (i = 0; i < ARRAY_SIZE(buffers); i++) {
		snprintf(name, sizeof(name), "layer/%zu/\xc3\xa9", i);
		buffers[i] = alloc(pool.fd, 1).buffer;
		ok(set_label(pool.fd, name, buffers[i], 0));
	}
	for (i = 0; i < ARRAY_SIZE(buffers); i++) {
		snprintf(name, sizeof(name), "layer/%zu/\xc3\xa9", i);
		expect(lookup(pool.fd, name), buffers[i]);
	}
}

TEST(a_label_does_not_keep_its_pool)
{
	struct pool pool;

	make_small_pool(&pool);
	ok(set_label(pool.fd, "a", alloc(pool.fd, 1).buffer, 0));
	drop_pool(&pool);
	eventually(!pool_exists(&pool));
}
