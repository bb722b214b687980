// SPDX-License-Identifier: MIT
/* Named pools: making, joining, keeping and removing them. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "names.h"
#include "pools.h"

#define RANKS 8

static void join_and_report(struct child *parent, void *flags)
{
	struct pinpool *pool;
	uint64_t id;

	child_await(parent);
	pool = must(open_small("pool", (uintptr_t)flags));
	id = stats_of(pool).id;
	child_write(parent, &id, sizeof(id));
	child_await(parent);
	pinpool_close(pool);
}

static uint64_t start_member(struct child *member, unsigned int flags)
{
	uint64_t id;

	child_start(member, join_and_report, (void *)(uintptr_t)flags);
	child_step(member);
	child_read(member, &id, sizeof(id));
	return id;
}

static void all_who_create_at_once_get_one_pool(void **state UNUSED)
{
	struct child ranks[RANKS];
	struct pinpool *pool;
	uint64_t ids[RANKS];
	int i;

	for (i = 0; i < RANKS; i++)
		child_start(&ranks[i], join_and_report, (void *)PINPOOL_CREATE);
	for (i = 0; i < RANKS; i++)
		child_step(&ranks[i]);
	for (i = 0; i < RANKS; i++)
		child_read(&ranks[i], &ids[i], sizeof(ids[i]));
	pool = must(pinpool_open("pool", NULL));
	assert_int_equal(stats_of(pool).members, RANKS + 1);
	for (i = 0; i < RANKS; i++) {
		assert_int_equal(ids[i], stats_of(pool).id);
		child_kill(&ranks[i]);
	}
	pinpool_close(pool);
}

static void *create_in_thread(void *arg UNUSED)
{
	return open_small("pool", PINPOOL_CREATE);
}

static void threads_that_create_at_once_get_one_pool(void **state UNUSED)
{
	pthread_t threads[4];
	void *pools[4];
	size_t i;

	for (i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL,
						create_in_thread, NULL),
				 0);
	for (i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], &pools[i]);
	assert_non_null(pools[0]);
	for (i = 0; i < ARRAY_SIZE(threads); i++) {
		assert_ptr_equal(pools[i], pools[0]);
		pinpool_close(pools[i]);
	}
}

static void the_flags_say_whether_to_create_or_join(void **state UNUSED)
{
	const unsigned int only = PINPOOL_CREATE | PINPOOL_EXCLUSIVE;
	struct pinpool *pool;
	struct child owner;

	assert_refused(pinpool_open("pool", NULL), ENOENT, "nothing has");
	assert_int_equal(names_count(""), 0);
	start_member(&owner, only);
	assert_refused(open_small("pool", only), EEXIST, "names pool");

	pool = must(open_small(names_path("pool"), PINPOOL_READ_ONLY));
	assert_true(stats_of(pool).flags & PINPOOL_READ_ONLY);
	assert_int_equal(stats_of(pool).members, 2);
	pinpool_close(pool);
	child_kill(&owner);

	assert_refused(open_small("x", PINPOOL_EXCLUSIVE), EINVAL, "CREATE");
	assert_refused(open_small("x", PINPOOL_CREATE | PINPOOL_READ_ONLY),
		       EINVAL, "read-only");
	assert_refused(open_small("x", PINPOOL_ZERO), EINVAL, "flags");
}

static void a_stale_name_counts_as_absent(void **state UNUSED)
{
	struct pinpool *pool;
	struct child owner;
	uint64_t old;

	old = start_member(&owner, PINPOOL_CREATE);
	child_kill(&owner);
	assert_refused(pinpool_open("pool", NULL), ENOENT, "is gone");
	pool = must(open_small("pool", PINPOOL_CREATE | PINPOOL_EXCLUSIVE));
	assert_int_not_equal(stats_of(pool).id, old);
	pinpool_close(pool);
}

static void a_stale_name_of_the_other_back_end_counts_as_absent(
	void **state UNUSED)
{
	struct pinpool_opts *opts = OPTS(.flags = PINPOOL_CREATE, .size = 4096);

	skip_without_module();
	pinpool_close(must(pinpool_open("pool", opts)));
	opts->backend = PINPOOL_BACKEND_MEMFD;
	pinpool_close(must(pinpool_open("pool", opts)));
}

static void a_failed_creation_leaves_no_name(void **state UNUSED)
{
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.flags = PINPOOL_CREATE,
		.size = 1ULL << 45,
	};
	unsigned int fds = count_fds();

	assert_null(pinpool_open("pool", &opts));
	assert_int_equal(names_count(""), 0);
	assert_int_equal(count_fds(), fds);
}

struct pause {
	struct child *parent;
	bool fork_first;
};

/* Stays in the middle of a creation, with the name locked. */
static int pause_creation(uint64_t done UNUSED, uint64_t total UNUSED,
			  void *arg)
{
	struct pause *how = arg;
	char byte;

	if (!how->fork_first || !fork()) {
		child_step(how->parent);
		_exit(read(how->parent->fd, &byte, 1) != 0);
	}
	return pause();
}

static void create_slowly(struct child *parent, void *fork_first)
{
	struct pause how = { parent, fork_first };
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.flags = PINPOOL_CREATE,
		.size = 64 * KIB,
		.progress = pause_creation,
		.progress_arg = &how,
	};

	pinpool_open("pool", &opts);
}

static void a_forked_child_does_not_keep_a_dead_creators_lock(
	void **state UNUSED)
{
	struct child creator, waiter;
	int child_lives;
	uint64_t id;

	child_start(&waiter, join_and_report, (void *)PINPOOL_CREATE);
	child_start(&creator, create_slowly, &creator);
	child_await(&creator);
	child_step(&waiter);
	child_lives = dup(creator.fd);
	child_kill(&creator);
	child_read(&waiter, &id, sizeof(id));
	child_kill(&waiter);
	close(child_lives);
}

static void open_until_interrupted(struct child *parent, void *arg UNUSED)
{
	catch_interrupts();
	child_step(parent);
	assert_refused(open_small("pool", PINPOOL_CREATE), EINTR, "signal");
}

static void a_signal_ends_the_wait_for_a_creator(void **state UNUSED)
{
	struct child creator, waiter;

	child_start(&creator, create_slowly, NULL);
	child_await(&creator);
	child_start(&waiter, open_until_interrupted, NULL);
	child_await(&waiter);
	interrupt_until_it_speaks(&waiter);
	child_finish(&waiter);
	child_kill(&creator);
}

static void removal_says_what_is_freed_and_who_holds_the_rest(
	void **state UNUSED)
{
	struct pinpool_member_stats holders[2] = { 0 };
	struct pinpool_removal removal = {
		.sz = sizeof(removal),
		.holders = holders,
		.count = 1,
		.stride = sizeof(*holders),
	};
	struct child first, second;
	uint64_t id;

	id = start_member(&first, PINPOOL_CREATE | keep_if_possible());
	start_member(&second, 0);
	must(pinpool_remove("pool", &removal));
	assert_int_equal(removal.id, id);
	assert_int_equal(removal.freed_bytes, 0);
	assert_int_equal(removal.held_bytes, 64 * KIB);
	assert_int_equal(removal.members, 2);
	assert_int_equal(holders[0].pid, first.pid);
	assert_int_equal(holders[1].id, 0);
	assert_fails(pinpool_remove("pool", NULL), ENOENT, "nothing has");
	child_kill(&first);
	child_kill(&second);

	start_member(&first, PINPOOL_CREATE);
	child_kill(&first);
	must(pinpool_remove("pool", &removal));
	assert_int_equal(removal.id + removal.held_bytes + removal.members, 0);
	assert_int_equal(names_count(""), 0);
}

static void an_older_removal_is_filled_only_to_its_size(void **state UNUSED)
{
	uint64_t ids[3] = { 0, 0, 7 }, id;
	struct pinpool_removal older = {
		.sz = offsetof(struct pinpool_removal, freed_bytes),
		.holders = (void *)ids,
		.count = 2,
		.stride = 4,
		.held_bytes = 7,
	};
	struct child first, second;

	id = start_member(&first, PINPOOL_CREATE);
	start_member(&second, 0);
	assert_fails(pinpool_remove("pool", &older), EINVAL, "stride");
	older.stride = sizeof(*ids);
	must(pinpool_remove("pool", &older));
	assert_int_equal(older.id, id);
	assert_true(ids[0] && ids[1] && ids[0] != ids[1]);
	assert_int_equal(ids[2], 7);
	assert_fails(pinpool_unload("/absent", &older), ENOENT, "no copy");
	assert_true(pinpool_remove_id(0, &older) < 0);
	assert_int_equal(older.held_bytes, 7);
	child_kill(&first);
	child_kill(&second);
}

static void a_newer_removal_is_taken_if_its_rest_is_zero(void **state UNUSED)
{
	struct {
		struct pinpool_removal known;
		uint64_t unknown;
	} newer = { { .sz = sizeof(newer) }, 1 };
	struct child member;

	start_member(&member, PINPOOL_CREATE);
	assert_fails(pinpool_remove("pool", &newer.known), E2BIG, "upgrade");
	assert_fails(pinpool_remove_id(0, &newer.known), E2BIG, "upgrade");
	assert_fails(pinpool_unload("/absent", &newer.known), E2BIG, "upgrade");
	newer.unknown = 0;
	must(pinpool_remove("pool", &newer.known));
	assert_int_equal(newer.known.sz, sizeof(newer));
	assert_int_equal(newer.known.members, 1);
	child_kill(&member);
}

static void keep_a_labelled_buffer(struct child *parent, void *arg UNUSED)
{
	struct pinpool *pool =
		must(open_small("pool", PINPOOL_CREATE | PINPOOL_PERSISTENT));
	struct pinpool_buf *buf = must(pinpool_alloc(pool, 8));

	memcpy(pinpool_data(buf), "weights", 8);
	must(pinpool_label(buf, "model", 0));
	child_step(parent);
	pause();
}

static void a_kept_pool_outlives_its_members_until_removed(void **state UNUSED)
{
	struct pinpool_removal removal = { .sz = sizeof(removal) };
	uint64_t before = kept_bytes();
	struct pinpool_buf *buf;
	struct pinpool *pool;
	struct child owner;

	skip_without_module();
	child_start(&owner, keep_a_labelled_buffer, NULL);
	child_await(&owner);
	child_kill(&owner);
	assert_int_equal(kept_bytes(), before + 64 * KIB);

	pool = must(pinpool_open("pool", NULL));
	buf = must(pinpool_lookup(pool, "model", 0));
	assert_string_equal(pinpool_data(buf), "weights");
	pinpool_release(buf);
	pinpool_close(pool);

	must(pinpool_remove("pool", &removal));
	assert_int_equal(removal.freed_bytes, 64 * KIB);
	assert_int_equal(removal.held_bytes + removal.members, 0);
	eventually(kept_bytes() == before);
}

/* Ends, and leaves a child that has the pool's descriptor but is no member. */
static void fork_and_end(struct child *parent, void *arg UNUSED)
{
	char byte;

	must(open_small("pool", PINPOOL_CREATE | PINPOOL_PERSISTENT));
	if (!fork())
		_exit(read(parent->fd, &byte, 1) != 0);
}

static void what_a_forked_child_holds_is_not_called_freed(void **state UNUSED)
{
	struct pinpool_removal removal = { .sz = sizeof(removal) };
	struct child owner;
	int child_lives;

	skip_without_module();
	child_start(&owner, fork_and_end, NULL);
	child_lives = dup(owner.fd);
	child_finish(&owner);
	must(pinpool_remove("pool", &removal));
	assert_int_equal(removal.freed_bytes + removal.members, 0);
	assert_int_equal(removal.held_bytes, 64 * KIB);
	must(pinpool_remove_id(removal.id, &removal));
	assert_int_equal(removal.held_bytes, 64 * KIB);
	close(child_lives);
}

static void a_pool_can_be_kept_later_and_removed_by_its_id(void **state UNUSED)
{
	struct pinpool_removal removal = { .sz = sizeof(removal) };
	struct child owner;
	uint64_t id;

	skip_without_module();
	id = start_member(&owner, PINPOOL_CREATE);
	pinpool_close(must(open_small("pool", PINPOOL_PERSISTENT)));
	child_kill(&owner);
	must(pinpool_remove_id(id, &removal));
	assert_int_equal(removal.freed_bytes, 64 * KIB);
	assert_refused(pinpool_open("pool", NULL), ENOENT, "is gone");
	assert_fails(pinpool_remove_id(id + 1000, NULL), ESTALE, "no pool");
	assert_fails(pinpool_remove_id(0, NULL), ESTALE, "no pool");
}

static void a_kept_pool_goes_after_its_idle_time(void **state UNUSED)
{
	struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.flags = PINPOOL_CREATE,
		.size = 64 * KIB,
		.idle_limit_ms = 20,
	};
	uint64_t before = kept_bytes();
	struct pinpool *pool;

	assert_refused(pinpool_open("pool", &opts), EINVAL,
		       "PINPOOL_PERSISTENT");
	skip_without_module();
	opts.flags |= PINPOOL_PERSISTENT;
	pool = must(pinpool_open("pool", &opts));
	assert_int_equal(kept_bytes(), before + 64 * KIB);
	pinpool_close(pool);
	eventually(kept_bytes() == before);
	assert_refused(pinpool_open("pool", NULL), ENOENT, "is gone");
}

static void a_pool_past_the_limit_on_kept_ones_leaves_nothing(
	void **state UNUSED)
{
	const char *limit =
		"/sys/module/pinpool/parameters/max_persistent_bytes";
	struct pinpool *pool;
	uint64_t old;
	int err;

	need_vm();
	skip_without_module();
	old = read_number("%s", limit);
	write_number(4096, "%s", limit);
	pool = open_small("pool", PINPOOL_CREATE | PINPOOL_PERSISTENT);
	err = errno;
	write_number(old, "%s", limit);
	assert_null(pool);
	assert_int_equal(err, EDQUOT);
	assert_said("max_persistent_bytes");
	assert_int_equal(names_count(""), 0);
}

static void keeping_on_memfd_says_how_to_get_the_module(void **state UNUSED)
{
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.flags = PINPOOL_CREATE | PINPOOL_PERSISTENT,
		.backend = PINPOOL_BACKEND_MEMFD,
		.size = 64 * KIB,
	};

	assert_refused(pinpool_open("pool", &opts), EOPNOTSUPP, "install");
	assert_int_equal(names_count(""), 0);
	if (!on_module())
		assert_fails(pinpool_remove_id(1, NULL), EOPNOTSUPP, "install");
}

static void a_label_holds_its_buffer_until_replaced_or_removed(
	void **state UNUSED)
{
	struct pinpool *pool = must(open_small("pool", PINPOOL_CREATE));
	struct pinpool_buf *old = must(pinpool_alloc(pool, 10));
	struct pinpool_buf *new = must(pinpool_alloc(pool, 20));
	uint64_t old_id = pinpool_id(old);

	assert_refused(pinpool_lookup(pool, "a", 0), ENOENT, "no such label");
	must(pinpool_label(old, "a", PINPOOL_EXCLUSIVE));
	pinpool_release(old);
	assert_fails(pinpool_label(new, "a", PINPOOL_EXCLUSIVE), EEXIST,
		     "exists");
	old = must(pinpool_lookup(pool, "a", PINPOOL_INHERIT));
	assert_int_equal(pinpool_id(old), old_id);
	assert_true(pinpool_flags(old) & PINPOOL_INHERIT);

	must(pinpool_label(new, "a", 0));
	pinpool_release(new);
	assert_int_equal(stats_of(pool).buffers, 2);
	pinpool_release(old);
	assert_int_equal(stats_of(pool).buffers, 1);
	must(pinpool_unlabel(pool, "a"));
	assert_int_equal(stats_of(pool).buffers, 0);
	assert_fails(pinpool_unlabel(pool, "a"), ENOENT, "no such label");
	pinpool_close(pool);
}

static void label_read_only(struct child *parent, void *label)
{
	struct pinpool_buf *buf;
	struct pinpool *pool;

	child_await(parent);
	pool = must(open_small("pool", PINPOOL_READ_ONLY));
	buf = must(pinpool_lookup(pool, label, 0));
	assert_fails(pinpool_label(buf, "b", 0), EROFS, "read-only");
	assert_fails(pinpool_unlabel(pool, label), EROFS, "read-only");
}

static void a_label_is_checked_and_needs_the_right_to_write(void **state UNUSED)
{
	char text[PINPOOL_LABEL_MAX + 2] = "";
	struct pinpool_buf *buf;
	struct pinpool *pool;
	struct child reader;

	memset(text, '/', PINPOOL_LABEL_MAX + 1);
	child_start(&reader, label_read_only, text + 1);
	pool = must(open_small("pool", PINPOOL_CREATE));
	buf = must(pinpool_alloc(pool, 1));
	assert_fails(pinpool_label(buf, text, 0), ENAMETOOLONG, "255");
	assert_fails(pinpool_label(buf, "", 0), EINVAL, "empty");
	assert_fails(pinpool_label(buf, "a\tb", 0), EINVAL, "control");
	must(pinpool_label(buf, text + 1, 0));
	child_step(&reader);
	child_finish(&reader);
	pinpool_release(buf);
	pinpool_close(pool);
}

static int wander_off(uint64_t done UNUSED, uint64_t total UNUSED,
		      void *arg UNUSED)
{
	assert_return_code(chdir("/"), errno);
	return 1;
}

static void create_and_wander(struct child *parent UNUSED, void *arg UNUSED)
{
	assert_return_code(chdir(names_path("")), errno);
	assert_null(pinpool_open("./cache",
				 OPTS(.flags = PINPOOL_CREATE, .size = MIB,
				      .progress = wander_off)));
	assert_int_equal(errno, ECANCELED);
	assert_int_equal(names_count("cache"), 0);
}

static void a_failed_creation_deletes_its_name_after_a_chdir(void **state UNUSED)
{
	run_in_child(create_and_wander, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		names_test(all_who_create_at_once_get_one_pool),
		names_test(threads_that_create_at_once_get_one_pool),
		names_test(the_flags_say_whether_to_create_or_join),
		names_test(a_stale_name_counts_as_absent),
		names_test(a_stale_name_of_the_other_back_end_counts_as_absent),
		names_test(a_failed_creation_leaves_no_name),
		names_test(a_forked_child_does_not_keep_a_dead_creators_lock),
		names_test(a_signal_ends_the_wait_for_a_creator),
		names_test(removal_says_what_is_freed_and_who_holds_the_rest),
		names_test(an_older_removal_is_filled_only_to_its_size),
		names_test(a_newer_removal_is_taken_if_its_rest_is_zero),
		names_test(a_kept_pool_outlives_its_members_until_removed),
		names_test(what_a_forked_child_holds_is_not_called_freed),
		names_test(a_pool_can_be_kept_later_and_removed_by_its_id),
		names_test(a_kept_pool_goes_after_its_idle_time),
		names_test(a_pool_past_the_limit_on_kept_ones_leaves_nothing),
		names_test(keeping_on_memfd_says_how_to_get_the_module),
		names_test(a_label_holds_its_buffer_until_replaced_or_removed),
		names_test(a_label_is_checked_and_needs_the_right_to_write),
		names_test(a_failed_creation_deletes_its_name_after_a_chdir),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
