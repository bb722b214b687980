// SPDX-License-Identifier: MIT
/* The name file's format, which the fixtures pin: they must never change. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "name/format.h"
#include "names.h"
#include "pools.h"

static char text[2 * PP_NAME_FILE_MAX];
static struct pp_name_record record;

static size_t read_into_text(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t len;

	assert_return_code(fd, errno);
	memset(text, 0, sizeof(text));
	len = read(fd, text, PP_NAME_FILE_MAX);
	assert_true(len > 0);
	close(fd);
	return len;
}

static size_t read_fixture(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/tests/lib/fixtures/%s.txt",
		 getenv("PINPOOL_SRC") ?: ".", name);
	return read_into_text(path);
}

static void assert_round_trip(size_t len)
{
	char again[PP_NAME_FILE_MAX];

	assert_int_equal(pp_name_parse(text, len, &record), 0);
	assert_int_equal(pp_name_format(&record, again), len);
	assert_string_equal(again, text);
}

static void the_fixtures_are_read_and_written_as_they_are(void **state UNUSED)
{
	const struct pp_file_version version = {
		0x801,
		0x1234567,
		5 * GIB,
		1700000000123456789,
		1700000001987654321,
	};

	assert_round_trip(read_fixture("name-pool"));
	assert_false(record.is_copy);
	assert_round_trip(read_fixture("name-copy"));
	assert_true(record.is_copy);
	assert_memory_equal(&record.version, &version, sizeof(version));
	assert_int_equal(record.paths.given, 0x0123456789abcdef);
	assert_int_equal(record.paths.resolved, 0xfedcba9876543210);
	assert_int_equal(record.origin, 0);
	assert_round_trip(read_fixture("name-copy-origin"));
	assert_int_equal(record.origin, 0x0011223344556677);
}

static void a_name_holds_a_ticket_that_joins_its_pool(void **state UNUSED)
{
	struct pinpool *pool = must(open_small("pool", PINPOOL_CREATE));

	assert_round_trip(read_into_text(names_path("pool")));
	assert_ptr_equal(pinpool_join(&record.ticket, NULL), pool);
	pinpool_close(pool);
	pinpool_close(pool);
}

static void a_name_from_before_a_reboot_is_stale(void **state UNUSED)
{
	if (!on_module() && (!access("/sys/module/pinpool", F_OK) ||
			     access("/sys/module/kernel", F_OK)))
		skip_because("whether the module has that pool cannot be told");
	put_file(names_path("pool"), text, read_fixture("name-pool"));
	assert_refused(pinpool_open("pool", NULL), ENOENT, "is gone");
	pinpool_close(must(open_small("pool", PINPOOL_CREATE)));
}

static void unknown_lines_are_skipped_and_repeated_ones_refused(
	void **state UNUSED)
{
	size_t len = read_fixture("name-copy");
	const char *line = strchr(text, '\n') + 1;
	int i;

	for (i = 0; i < 2; i++) {
		size_t line_len = strcspn(line, "\n") + 1;

		memcpy(text + len, line, line_len);
		assert_int_equal(pp_name_parse(text, len + line_len, &record),
				 -EBADMSG);
		line += line_len;
	}
	memset(text + len, '\n', sizeof(text) - len);
	text[len] = 'x';
	assert_int_equal(pp_name_parse(text, PP_NAME_FILE_MAX, &record), 0);
	assert_int_equal(pp_name_parse(text, PP_NAME_FILE_MAX + 1, &record),
			 -EBADMSG);
}

static void no_cut_and_no_changed_byte_passes_for_a_name(void **state UNUSED)
{
	static const char others[] = { '\0', '\n', ' ', '9', 'A', '\xff' };
	size_t at, i, len = read_fixture("name-pool");

	for (at = 0; at < len; at++) {
		char was = text[at];

		assert_true(pp_name_parse(text, at, &record) < 0);
		for (i = 0; i < sizeof(others); i++) {
			text[at] = others[i];
			assert_true(text[at] == was ||
				    pp_name_parse(text, len, &record) < 0);
		}
		text[at] = was;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_fixtures_are_read_and_written_as_they_are),
		names_test(a_name_holds_a_ticket_that_joins_its_pool),
		names_test(a_name_from_before_a_reboot_is_stale),
		cmocka_unit_test(
			unknown_lines_are_skipped_and_repeated_ones_refused),
		cmocka_unit_test(no_cut_and_no_changed_byte_passes_for_a_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
