// SPDX-License-Identifier: MIT
/* Loading a cached file, which memfd reads into each page as that is made. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "filter.h"
#include "names.h"
#include "pools.h"

#define SIZE (21 * MIB + 5)

static const char *file(void)
{
	return names_path("file");
}

static uint64_t bytes_read(void)
{
	return file_field("/proc/self/io", "rchar");
}

/* Leaves free pages with other contents, for the kernel to hand out next. */
static void soil_free_memory(size_t len)
{
	struct pinpool_buf *buf = must(pinpool_alloc_big(len, NULL));

	memset(pinpool_data(buf), 0xee, len);
	pinpool_release(buf);
}

static void assert_zero_past_the_end(const struct pinpool_buf *buf)
{
	const char *data = pinpool_data(buf);
	size_t at;

	for (at = pinpool_size(buf); at < pinpool_mapped_size(buf); at++)
		if (data[at])
			fail_msg("byte %zu, past the file's end, is not 0", at);
}

static void each_byte_is_read_once_and_the_rest_is_zero(void **state UNUSED)
{
	static const size_t sizes[] = { 8 * MIB, 8 * MIB + 1, SIZE };
	static const uint32_t pages[] = { PINPOOL_PAGES_AUTO,
					  PINPOOL_PAGES_BASE };
	unsigned int i;

	for (i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
		size_t size = sizes[i / 2];
		struct pinpool_buf *buf;
		uint64_t before;

		write_pattern(file(), size, i + 1);
		soil_free_memory(size + 2 * MIB);
		before = bytes_read();
		buf = must(pinpool_load(file(), OPTS(.pages = pages[i % 2],
						     .threads = 1 + i % 3)));
		assert_in_range(bytes_read() - before, size, size + 2 * MIB);
		assert_pattern(buf, size, i + 1);
		assert_zero_past_the_end(buf);
		pinpool_release(buf);
	}
}

struct watch {
	uint64_t last;
	bool stood_at_half; /* all was committed, and nothing read */
	bool cancel;
	size_t new_size; /* if set, the first call writes the file again */
};

static int watch(uint64_t done, uint64_t total, void *arg)
{
	struct watch *seen = arg;

	if (!done)
		seen->last = 0;
	assert_in_range(done, seen->last, total);
	seen->last = done;
	seen->stood_at_half |= done == total / 2;
	if (seen->new_size)
		write_pattern(file(), seen->new_size, 2);
	seen->new_size = 0;
	return seen->cancel && done;
}

static struct pinpool_buf *load_watched(struct watch *seen)
{
	return pinpool_load(file(), OPTS(.progress = watch,
					 .progress_arg = seen, .threads = 1));
}

static void memfd_reads_while_it_commits(void **state UNUSED)
{
	struct watch seen = { 0 };

	write_pattern(file(), SIZE, 1);
	pinpool_release(must(load_watched(&seen)));
	assert_int_equal(seen.last, SIZE);
	assert_int_equal(seen.stood_at_half, on_module());
}

static void a_file_that_changes_meanwhile_is_read_again(void **state UNUSED)
{
	static const size_t sizes[] = { SIZE / 2, SIZE, SIZE + MIB };
	size_t i;

	for (i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct watch seen = { .new_size = sizes[i] };
		struct pinpool_buf *buf;

		write_pattern(file(), SIZE, 1);
		buf = must(load_watched(&seen));
		assert_pattern(buf, sizes[i], 2);
		assert_zero_past_the_end(buf);
		pinpool_release(buf);
	}
}

static void a_cancelled_load_leaves_no_copy(void **state UNUSED)
{
	struct watch seen = { .cancel = true };

	write_pattern(file(), SIZE, 1);
	assert_refused(load_watched(&seen), ECANCELED, "cancel");
	assert_int_equal(names_count(".copy"), 0);
}

/* Without madvise(), no page can be collapsed, so base pages stand in. */
static int refuse_advice(uint64_t done UNUSED, uint64_t total UNUSED, void *arg)
{
	bool *refused = arg;

	if (!*refused)
		refuse_call(SYS_madvise, EINVAL);
	*refused = true;
	return 0;
}

static void load_without_advice(struct child *parent UNUSED, void *arg UNUSED)
{
	uint64_t before = bytes_read();
	bool refused = false;
	struct pinpool_buf *buf;

	buf = must(pinpool_load(file(), OPTS(.progress = refuse_advice,
					     .progress_arg = &refused)));
	assert_in_range(bytes_read() - before, SIZE, SIZE + 2 * MIB);
	assert_pattern(buf, SIZE, 1);
	assert_zero_past_the_end(buf);
}

static void pages_that_fail_to_be_huge_are_filled_too(void **state UNUSED)
{
	write_pattern(file(), SIZE, 1);
	run_in_child(load_without_advice, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		names_test(each_byte_is_read_once_and_the_rest_is_zero),
		names_test(memfd_reads_while_it_commits),
		names_test(a_file_that_changes_meanwhile_is_read_again),
		names_test(a_cancelled_load_leaves_no_copy),
		names_test(pages_that_fail_to_be_huge_are_filled_too),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
