// SPDX-License-Identifier: MIT
/* Where names live, and which names and files are refused. */
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "names.h"
#include "pools.h"

#define OUTSIDER_UID 61003
#define OUTSIDER_FOLDER "/tmp/pinpool-61003"

static struct stat stat_of(const char *path)
{
	struct stat st;

	assert_return_code(lstat(path, &st), errno);
	return st;
}

static struct pinpool *create_with_mode(const char *name, unsigned int mode,
					unsigned int flags)
{
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.flags = PINPOOL_CREATE | flags,
		.size = 64 * KIB,
		.mode = mode,
	};

	return pinpool_open(name, &opts);
}

static void a_bad_name_is_refused_with_the_reason(void **state UNUSED)
{
	static const struct {
		const char *name, *words;
	} bad[] = {
		{ NULL, "empty" },	  { "", "empty" },
		{ "a\nb", "control" },	  { "\033[2J", "control" },
		{ "a\x7f", "control" },	  { "a\xc2\x9b", "control" },
		{ "a\r/b", "control" },	  { ".", "folder" },
		{ "..", "folder" },	  { "/tmp/", "folder" },
		{ ".copy-0-x", "a dot" },
	};
	char text[2 * PATH_MAX] = "";
	size_t i;

	for (i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_refused(open_small(bad[i].name, PINPOOL_CREATE), EINVAL,
			       bad[i].words);
		assert_fails(pinpool_remove(bad[i].name, NULL), EINVAL,
			     bad[i].words);
	}
	memset(text, 'x', PINPOOL_NAME_MAX + 1);
	assert_refused(open_small(text, PINPOOL_CREATE), ENAMETOOLONG, "240");
	memset(text, '/', sizeof(text) - 1);
	assert_refused(open_small(text, PINPOOL_CREATE), ENAMETOOLONG, "4095");
	assert_refused(open_small(names_path("no/x"), PINPOOL_CREATE), ENOENT,
		       "folder must exist");
	assert_int_equal(names_count(""), 0);
}

static void any_other_name_is_taken_as_it_is(void **state UNUSED)
{
	static char longest[PINPOOL_NAME_MAX + 1];
	static const char *const names[] = {
		"llama 70b", "-rf", "%s%n", "モデル",
		"\xff\xfe",  "a",   "A",    longest,
	};
	char path[PATH_MAX];
	size_t i;

	memset(longest, 'x', PINPOOL_NAME_MAX);
	for (i = 0; i < ARRAY_SIZE(names); i++) {
		pinpool_close(must(open_small(names[i], PINPOOL_CREATE)));
		must(pinpool_name_path(names[i], path, sizeof(path)));
		assert_string_equal(path, names_path(names[i]));
		assert_true(stat_of(path).st_size > 0);
	}
	/* Its path is too long for a title, which is then its end. */
	pinpool_close(must(open_small(path, PINPOOL_CREATE)));
	assert_int_equal(names_count(""), ARRAY_SIZE(names));
	assert_fails(pinpool_name_path("a", path, 4), ERANGE, "room for 4");
}

static void a_file_that_is_no_name_is_never_touched(void **state UNUSED)
{
	static const struct {
		const char *name;
		int err;
		const char *words;
	} files[] = {
		{ "precious", EBADMSG, "not a pinpool name file" },
		{ "later", EPROTONOSUPPORT, "later version" },
		{ "link", ELOOP, "symbolic link" },
		{ "dangling", ELOOP, "symbolic link" },
		{ "fifo", EBADMSG, "not a regular file" },
		{ "folder", EBADMSG, "not a regular file" },
		{ "twin", EMLINK, "hard links" },
	};
	struct pinpool *pool = must(open_small("pool", PINPOOL_CREATE));
	size_t i;

	put_file(names_path("precious"), "my thesis\n", 10);
	put_file(names_path("later"), "pinpool-name 2\n\1\2", 17);
	assert_int_equal(symlink("pool", names_path("link")), 0);
	assert_int_equal(symlink("nothing", names_path("dangling")), 0);
	assert_int_equal(mkfifo(names_path("fifo"), 0600), 0);
	assert_int_equal(mkdir(names_path("folder"), 0700), 0);
	assert_int_equal(link(names_path("pool"), names_path("twin")), 0);

	for (i = 0; i < ARRAY_SIZE(files); i++) {
		const char *name = files[i].name;
		struct stat before = stat_of(names_path(name));

		assert_refused(pinpool_open(name, NULL), files[i].err,
			       files[i].words);
		assert_refused(open_small(name, PINPOOL_CREATE), files[i].err,
			       files[i].words);
		assert_fails(pinpool_remove(name, NULL), files[i].err,
			     files[i].words);
		assert_int_equal(stat_of(names_path(name)).st_size,
				 before.st_size);
	}
	assert_int_equal(names_count("nothing"), 0);
	pinpool_close(pool);
}

static void a_damaged_name_is_an_error_until_it_is_removed(void **state UNUSED)
{
	struct pinpool *pool = must(open_small("pool", PINPOOL_CREATE));

	assert_int_equal(truncate(names_path("pool"), 40), 0);
	assert_refused(open_small("pool", PINPOOL_CREATE), EBADMSG, "damaged");
	must(pinpool_remove("pool", NULL));
	pinpool_close(must(open_small("pool", PINPOOL_CREATE)));
	pinpool_close(pool);
}

static void the_mode_is_exact_and_an_earlier_reader_gets_no_secret(
	void **state UNUSED)
{
	mode_t mask = umask(077);
	char byte;
	int spy;

	pinpool_close(must(create_with_mode("shared", 0660, 0)));
	umask(0);
	put_file(names_path("private"), "", 0);
	spy = open(names_path("private"), O_RDONLY | O_CLOEXEC);
	pinpool_close(must(create_with_mode("private", 0, 0)));
	umask(mask);

	assert_int_equal(stat_of(names_path("shared")).st_mode & 07777, 0660);
	assert_int_equal(stat_of(names_path("private")).st_mode & 07777, 0600);
	assert_int_equal(read(spy, &byte, 1), 0);
	assert_refused(create_with_mode("x", 660, 0), EINVAL, "mode");
	assert_refused(create_with_mode("x", 0060, 0), EINVAL, "owner");
	close(spy);
}

/* Makes a name that anyone can read, and holds its lock. */
static void plant(struct child *parent, void *arg UNUSED)
{
	int fd;

	become_tester();
	must(create_with_mode("planted", 0666, 0));
	fd = open(names_path("planted"), O_RDONLY | O_CLOEXEC);
	assert_return_code(flock(fd, LOCK_EX), errno);
	child_step(parent);
	child_await(parent);
	close(fd);
	child_await(parent);
}

static void another_users_name_is_followed_only_knowingly(void **state UNUSED)
{
	struct pinpool *pool;
	struct child tester;

	skip_unless_root();
	child_start(&tester, plant, NULL);
	child_await(&tester);
	assert_refused(open_small("planted", PINPOOL_CREATE), EPERM,
		       "user 61000");
	child_step(&tester);
	pool = must(open_small("planted", PINPOOL_ANY_OWNER));
	assert_int_equal(stats_of(pool).members, 2);
	pinpool_close(pool);

	/* As if the user had written their ticket into a name of root's. */
	assert_int_equal(chown(names_path("planted"), 0, 0), 0);
	assert_refused(open_small("planted", 0), EPERM, "the pool behind");
	assert_fails(pinpool_remove("planted", NULL), EPERM, "by its id");
	assert_int_equal(chown(names_path("planted"), TESTER_UID, 0), 0);
	must(pinpool_remove("planted", NULL));
	child_kill(&tester);
}

static void use_roots_pools(struct child *parent UNUSED, void *id)
{
	struct pinpool *pool;

	become_tester();
	pool = must(
		open_small("names-test", PINPOOL_CREATE | PINPOOL_PERSISTENT));
	assert_int_equal(stats_of(pool).id, *(uint64_t *)id);
	pinpool_release(must(pinpool_alloc(pool, 1)));
	assert_fails(pinpool_remove("names-test", NULL), EPERM, "user 0");
	assert_true(pinpool_remove_id(*(uint64_t *)id, NULL) < 0);
	assert_refused(open_small("names-private", PINPOOL_CREATE), EACCES,
		       "0660");
}

static void a_pool_that_root_reserves_is_for_its_group(void **state UNUSED)
{
	struct pinpool *private, *pool;
	uint64_t id;

	need_vm();
	skip_without_module();
	unsetenv("PINPOOL_DIR");
	private = must(create_with_mode("names-private", 0, 0));
	pool = must(create_with_mode("names-test", 0660, PINPOOL_PERSISTENT));
	id = stats_of(pool).id;
	pinpool_close(pool);
	run_in_child(use_roots_pools, &id);
	pinpool_close(must(pinpool_open("/run/pinpool/names-test", NULL)));
	must(pinpool_remove("names-test", NULL));
	must(pinpool_remove("names-private", NULL));
	pinpool_close(private);
}

static void use_the_private_folder(struct child *parent UNUSED,
				   void *arg UNUSED)
{
	char path[PATH_MAX];

	assert_return_code(setgroups(0, NULL), errno);
	assert_return_code(setgid(OUTSIDER_UID), errno);
	assert_return_code(setuid(OUTSIDER_UID), errno);
	unsetenv("PINPOOL_DIR");
	must(pinpool_name_path("pool", path, sizeof(path)));
	assert_string_equal(path, OUTSIDER_FOLDER "/pool");
	assert_int_equal(stat_of(OUTSIDER_FOLDER).st_mode & 077, 0);
	pinpool_server_close(must(pinpool_serve("pool", 0)));

	assert_return_code(chmod(OUTSIDER_FOLDER, 0777), errno);
	assert_refused(pinpool_serve("pool", 0), EPERM, "PINPOOL_DIR");
	assert_return_code(rmdir(OUTSIDER_FOLDER), errno);
}

static void a_user_outside_the_group_gets_a_private_folder(void **state UNUSED)
{
	skip_unless_root();
	rmdir(OUTSIDER_FOLDER);
	run_in_child(use_the_private_folder, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		names_test(a_bad_name_is_refused_with_the_reason),
		names_test(any_other_name_is_taken_as_it_is),
		names_test(a_file_that_is_no_name_is_never_touched),
		names_test(a_damaged_name_is_an_error_until_it_is_removed),
		names_test(
			the_mode_is_exact_and_an_earlier_reader_gets_no_secret),
		names_test(another_users_name_is_followed_only_knowingly),
		names_test(a_pool_that_root_reserves_is_for_its_group),
		names_test(a_user_outside_the_group_gets_a_private_folder),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
