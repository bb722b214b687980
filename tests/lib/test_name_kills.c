// SPDX-License-Identifier: MIT
/* A creator, a loader and a remover, killed before each system call in turn. */
#include <unistd.h>

#include "names.h"
#include "pools.h"

#define FILE_SIZE (20 * KIB + 3)

struct sweep {
	void (*prepare)(void);
	void (*act)(void); /* the victim does this, and the survivor too */
	void (*clean)(void);
	unsigned int least_steps;
};

static unsigned int keep, seed;

/*
 * Proving a memfd pool gone means searching /proc, whose system calls would be
 * most of the steps. So there the test keeps alive what the victim will find.
 */
static struct pinpool *held;

static void be_victim(struct child *parent UNUSED, void *arg)
{
	const struct sweep *sweep = arg;

	victim_begin();
	sweep->act();
	victim_end();
}

/* One process serves every step, as a fork costs more than a step does. */
static void be_survivor(struct child *parent, void *arg)
{
	const struct sweep *sweep = arg;

	for (;;) {
		child_read(parent, &seed, sizeof(seed));
		sweep->act();
		child_step(parent);
	}
}

/*
 * The survivor starts while the victim is stopped, so wherever that holds the
 * name's lock, it is a waiter that has to take over.
 */
static void run_sweep(const struct sweep *sweep)
{
	uint64_t before = kept_bytes();
	struct child victim, survivor;
	unsigned int step;
	bool more = true;

	keep = keep_if_possible();
	child_start(&survivor, be_survivor, (void *)sweep);
	for (step = 0; more; step++) {
		sweep->prepare();
		child_start(&victim, be_victim, (void *)sweep);
		more = victim_run_to(&victim, step);
		child_write(&survivor, &seed, sizeof(seed));
		await_sleep(survivor.pid);
		child_kill(&victim);
		child_await(&survivor);

		pinpool_close(held);
		held = NULL;

		/* Whatever is still kept after this has lost its name. */
		sweep->clean();
		eventually(kept_bytes() == before);
	}
	child_kill(&survivor);
	print_message("killed at %u steps\n", step);
	assert_true(step >= sweep->least_steps);
}

static void leave_stale_name(void)
{
	if (keep)
		pinpool_close(must(open_small("pool", PINPOOL_CREATE)));
}

static void create_pool(void)
{
	pinpool_close(must(open_small("pool", PINPOOL_CREATE | keep)));
}

static void remove_the_one_pool(void)
{
	struct pinpool_removal removal = { .sz = sizeof(removal) };

	must(pinpool_remove("pool", &removal));
	assert_int_equal(removal.freed_bytes, keep ? 64 * KIB : 0);
	assert_int_equal(names_count(""), 0);
}

static void no_kill_of_a_creator_orphans_a_pool_or_blocks_a_waiter(
	void **state UNUSED)
{
	const struct sweep sweep = { leave_stale_name, create_pool,
				     remove_the_one_pool, 12 };

	run_sweep(&sweep);
}

static void create_and_hold(void)
{
	if (keep)
		create_pool();
	else
		held = must(open_small("pool", PINPOOL_CREATE));
}

static void remove_if_there(void)
{
	int err = pinpool_remove("pool", NULL);

	assert_true(!err || err == -ENOENT);
}

static void expect_no_name(void)
{
	assert_int_equal(names_count(""), 0);
}

static void no_kill_of_a_remover_orphans_a_pool(void **state UNUSED)
{
	const struct sweep sweep = { create_and_hold, remove_if_there,
				     expect_no_name, 6 };

	run_sweep(&sweep);
}

static void load(void)
{
	struct pinpool_buf *buf = must(load_with(names_path("file"), keep));

	assert_pattern(buf, FILE_SIZE, seed);
	pinpool_release(buf);
}

static void outdate_the_copy(void)
{
	struct pinpool_buf *buf = must(load_with(names_path("file"), keep));

	if (!keep)
		held = pinpool_pool_of(buf);
	pinpool_release(buf);
	write_pattern(names_path("file"), FILE_SIZE, ++seed);
}

static void unload(void)
{
	must(pinpool_unload(names_path("file"), NULL));
	assert_int_equal(names_count(".copy"), 0);
}

static void a_waiter_takes_over_from_a_loader_killed_at_any_step(
	void **state UNUSED)
{
	const struct sweep sweep = { outdate_the_copy, load, unload, 20 };

	write_pattern(names_path("file"), FILE_SIZE, seed);
	run_sweep(&sweep);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		names_test(
			no_kill_of_a_creator_orphans_a_pool_or_blocks_a_waiter),
		names_test(no_kill_of_a_remover_orphans_a_pool),
		names_test(
			a_waiter_takes_over_from_a_loader_killed_at_any_step),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
