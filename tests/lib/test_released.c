// SPDX-License-Identifier: MIT
/*
 * The first release's library beside today's. On the module they share a pool,
 * which then keeps its segments as that release expects. On memfd the tables
 * differ, so each refuses the other's pools.
 */
#include <dlfcn.h>
#include <limits.h>

#include "names.h"
#include "pools.h"

static void *released;

/* Calls a function of the released library. */
#define OLD(name) \
	((__typeof__(&pinpool_##name))dlsym(released, "pinpool_" #name))

static void need_released(void)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/released/build/libpinpool.so",
		 getenv("PINPOOL_BUILD") ?: "build");
	if (access(path, F_OK))
		skip_because(
			"the release is built from Git's history, which this tree lacks");
	released = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!released)
		fail_msg("%s", dlerror());
	assert_null(dlsym(released, "pinpool_trim"));
}

#define need_backend(module)                                            \
	do {                                                            \
		need_released();                                        \
		if (on_module() != (module))                            \
			skip_because("this is for the other back end"); \
	} while (0)

static struct pinpool_ticket invitation_to(struct pinpool *pool)
{
	struct pinpool_ticket ticket;

	assert_ok(pinpool_invite(pool, 0, &ticket));
	return ticket;
}

static struct pinpool *old_pool(struct pinpool_ticket *ticket)
{
	struct pinpool *pool = OLD(create)(OPTS(.size = MIB,
						.max_size = 4 * MIB,
						.pages = PINPOOL_PAGES_BASE));

	assert_non_null(pool);
	assert_int_equal(OLD(invite)(pool, 0, ticket), 0);
	return pool;
}

static void send_from_old(struct pinpool *pool, size_t len, int byte)
{
	struct pinpool_buf *buf = OLD(alloc)(pool, len);
	struct pinpool_ticket ticket;

	assert_non_null(buf);
	memset(OLD(data)(buf), byte, len);
	assert_int_equal(OLD(send)(buf, &ticket), 0);
	buf = claim(&ticket);
	assert_true(is_all(buf, byte));
	pinpool_release(buf);
}

static void it_joins_a_pool_that_was_trimmed_and_extended(void **state UNUSED)
{
	struct pinpool_ticket ticket;
	struct pinpool *pool, *old;
	struct pinpool_buf *buf;

	need_backend(true);
	pool = create(OPTS(.size = 2 * MIB, .max_size = 8 * MIB,
			   .pages = PINPOOL_PAGES_BASE));
	assert_int_equal(pinpool_trim(pool, MIB), MIB);
	assert_ok(pinpool_send(filled(pool, 3 * MIB, 1), &ticket));
	old = OLD(join)(&ticket, NULL);
	buf = OLD(claim)(&ticket, 0);
	assert_non_null(buf);
	assert_int_equal(((char *)OLD(data)(buf))[3 * MIB - 1], 1);
	send_from_old(old, 2 * MIB, 2);
	OLD(release)(buf);

	assert_fails(pinpool_trim(pool, 0), EBUSY, "its pinpool is older");
	assert_refused(pinpool_alloc(pool, 8 * MIB), ENOSPC,
		       "its pinpool is older");
	OLD(close)(old);
	pinpool_release(alloc(pool, 8 * MIB));
	assert_int_equal(pinpool_trim(pool, 0), 8 * MIB);
	pinpool_close(pool);
}

static void its_own_pool_keeps_each_growth_apart(void **state UNUSED)
{
	struct pinpool_ticket ticket;
	struct pinpool *pool, *old;

	need_backend(true);
	old = old_pool(&ticket);
	pool = join(&ticket);
	assert_ok(pinpool_grow(pool, 2 * MIB));
	assert_int_equal(OLD(grow)(old, 4 * MIB), 0);
	assert_int_equal(stats_of(pool).largest_free, 2 * MIB);
	assert_null(OLD(alloc)(old, 3 * MIB));
	send_from_old(old, 2 * MIB, 3);
	OLD(close)(old);
	pinpool_close(pool);
}

static void an_idle_trim_waits_until_it_has_left(void **state UNUSED)
{
	struct pinpool_ticket ticket;
	struct pinpool *pool, *old;

	need_backend(true);
	pool = create(OPTS(.max_size = MIB, .trim_after_ms = 100));
	ticket = invitation_to(pool);
	old = OLD(join)(&ticket, NULL);
	send_from_old(old, MIB, 4);
	usleep(400000);
	assert_int_equal(stats_of(pool).size, MIB);
	OLD(close)(old);
	OLD(flush)();
	eventually(!stats_of(pool).size);
	pinpool_close(pool);
}

static void what_it_kept_is_found_by_name(void **state UNUSED)
{
	const char *path = names_path("model");
	struct pinpool_buf *buf;
	struct pinpool *pool;
	uint64_t kept;

	need_backend(true);
	write_pattern(path, MIB, 1);
	pool = OLD(open)("kept",
			 OPTS(.flags = PINPOOL_CREATE | PINPOOL_PERSISTENT,
			      .size = MIB));
	assert_non_null(pool);
	buf = OLD(alloc)(pool, 100);
	memset(OLD(data)(buf), 5, 100);
	assert_int_equal(OLD(label)(buf, "index", 0), 0);
	OLD(release)(buf);
	OLD(close)(pool);
	buf = OLD(load)(path, OPTS(.flags = PINPOOL_PERSISTENT));
	assert_non_null(buf);
	OLD(release)(buf);
	kept = kept_bytes();

	pool = must(open_small("kept", 0));
	buf = must(pinpool_lookup(pool, "index", 0));
	assert_true(is_all(buf, 5));
	pinpool_release(buf);
	pinpool_close(pool);

	/* A fresh copy would replace the kept one, and not be kept itself. */
	buf = must(load_with(path, 0));
	assert_pattern(buf, MIB, 1);
	assert_int_equal(kept_bytes(), kept);
	assert_int_equal(names_count(".copy-"), 1);
	pinpool_release(buf);
	assert_ok(pinpool_unload(path, NULL));
	assert_ok(pinpool_remove("kept", NULL));
	assert_int_equal(names_count(".copy-"), 0);
}

static void on_memfd_each_refuses_the_other_s_pool(void **state UNUSED)
{
	struct pinpool_ticket ticket;
	struct pinpool *pool, *old;

	need_backend(false);
	old = old_pool(&ticket);
	assert_refused(pinpool_join(&ticket, NULL), EPROTO, "another version");
	OLD(close)(old);

	pool = create(OPTS(.size = MIB));
	ticket = invitation_to(pool);
	assert_null(OLD(join)(&ticket, NULL));
	assert_int_equal(errno, EPROTO);
	assert_non_null(strstr(OLD(last_error)(), "another version"));
	pinpool_close(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_joins_a_pool_that_was_trimmed_and_extended),
		cmocka_unit_test(its_own_pool_keeps_each_growth_apart),
		cmocka_unit_test(an_idle_trim_waits_until_it_has_left),
		names_test(what_it_kept_is_found_by_name),
		cmocka_unit_test(on_memfd_each_refuses_the_other_s_pool),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
