// SPDX-License-Identifier: MIT
/* Sizes as people write them. */
#include "pools.h"

static void common_spellings_are_read(void **state UNUSED)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} cases[] = {
		{ "0", 0 },
		{ "4096", 4096 },
		{ "010", 10 },
		{ "12 B", 12 },
		{ "12 bytes", 12 },
		{ "2k", 2 * KIB },
		{ "2M", 2 * MIB },
		{ "2MB", 2 * MIB },
		{ "2Mi", 2 * MIB },
		{ " 2 MiB\r\n", 2 * MIB },
		{ "2\u00a0mib", 2 * MIB },
		{ "1.5g", 3 * GIB / 2 },
		{ ".5G", GIB / 2 },
		{ "0.1K", 102 },
		{ "1T", 1024 * GIB },
		{ "16383.99999999999999999999P", UINT64_MAX },
		{ "18446744073709551615", UINT64_MAX },
	};
	uint64_t bytes;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_ok(pinpool_parse_size(cases[i].text, &bytes));
		assert_int_equal(bytes, cases[i].bytes);
	}
}

static void what_could_be_misread_is_refused(void **state UNUSED)
{
	static const char *const cases[] = {
		"",    " ",    "G",   ".",   "-1",   "1.5",  "1,5G", "1,024",
		"1e3", "0x10", "1 2", "2Mx", "2 iB", "1..G", "2M M", "\uff12M",
	};
	char digits[100] = "";
	uint64_t bytes = 7;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(cases); i++)
		assert_fails(pinpool_parse_size(cases[i], &bytes), EINVAL,
			     "such as 4096");
	assert_fails(pinpool_parse_size("18446744073709551616", &bytes), ERANGE,
		     "64 bits");
	assert_fails(pinpool_parse_size("16384P", &bytes), ERANGE, "64 bits");
	memset(digits, '0', sizeof(digits) - 1);
	assert_fails(pinpool_parse_size(digits, &bytes), EINVAL, "at most 64");
	assert_int_equal(bytes, 7);
}

static void the_text_in_an_error_stays_text(void **state UNUSED)
{
	uint64_t bytes;

	assert_fails(pinpool_parse_size("%s\n\"\xc2\x9b\xff\u00e9", &bytes),
		     EINVAL, "\"%s\\x0a\\x22\\xc2\\x9b\\xff\u00e9\"");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(common_spellings_are_read),
		cmocka_unit_test(what_could_be_misread_is_refused),
		cmocka_unit_test(the_text_in_an_error_stays_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
