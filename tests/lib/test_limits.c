// SPDX-License-Identifier: MIT
/* A refusal names the limit that a process met, its value and a remedy. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "baseline.h"

#define MAX_MAP_COUNT "/proc/sys/vm/max_map_count"
#define KERNEL_BYTES "/sys/module/pinpool/parameters/max_user_kernel_bytes"

static void need_plain_build(void)
{
	if (SANITIZED)
		skip_because("a sanitizer needs unlimited address space");
}

static void lower(int resource, uint64_t most)
{
	assert_return_code(setrlimit(resource, &(struct rlimit){ most, most }),
			   errno);
}

static void exceed_address_space(struct child *parent UNUSED, void *arg UNUSED)
{
	lower(RLIMIT_AS, 4 * GIB);
	assert_refused(pinpool_create(OPTS(.max_size = 8 * GIB)), ENOMEM,
		       "RLIMIT_AS");
	assert_said("of 4 GiB; raise ulimit -v");
	if (on_module())
		return;
	/* This pool would fit, but its tables do not. */
	lower(RLIMIT_AS, GIB);
	assert_refused(pinpool_create(OPTS(.max_size = 256 * MIB)), ENOMEM,
		       "RLIMIT_AS");
}

static void exceed_data(struct child *parent UNUSED, void *arg UNUSED)
{
	lower(RLIMIT_DATA, 4 * KIB);
	assert_refused(pinpool_create(OPTS(.size = 1,
					   .backend = PINPOOL_BACKEND_MEMFD)),
		       ENOMEM, "RLIMIT_DATA");
	assert_said("of 4 KiB; raise ulimit -d");
}

static void exceed_locked_memory(struct child *parent UNUSED, void *arg UNUSED)
{
	become_tester();
	assert_return_code(mlockall(MCL_FUTURE), errno);
	assert_refused(pinpool_create(OPTS(.max_size = GIB)), EAGAIN,
		       "RLIMIT_MEMLOCK");
	assert_said("raise ulimit -l");
}

static void limits_on_mappings_are_named(void **state UNUSED)
{
	need_plain_build();
	run_in_child(exceed_address_space, NULL);
	run_in_child(exceed_data, NULL);
	run_in_child(exceed_locked_memory, NULL);
}

/* Each round leaves one mapping more, so every mmap() of a creation fails once. */
static void exceed_mappings(struct child *parent UNUSED, void *arg UNUSED)
{
	void *last[16] = { 0 }, *map;
	size_t count = 0, refusals = 0;

	pinpool_close(create(OPTS(.size = 1)));
	while ((map = mmap(NULL, 1, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1,
			   0)) != MAP_FAILED)
		last[count++ % ARRAY_SIZE(last)] = map;
	while (!pinpool_create(OPTS(.size = 1, .max_size = GIB))) {
		assert_said("500 mappings that vm.max_map_count allows");
		assert_in_range(++refusals, 1, ARRAY_SIZE(last));
		munmap(last[--count % ARRAY_SIZE(last)], 1);
	}
	assert_true(refusals);
}

static void the_number_of_mappings_is_named(void **state UNUSED)
{
	uint64_t before = read_number(MAX_MAP_COUNT);
	struct child child;
	int status;

	need_vm();
	need_plain_build();
	write_number(500, MAX_MAP_COUNT);
	child_start(&child, exceed_mappings, NULL);
	status = child_wait(&child);
	setenv("PINPOOL_BACKEND", "memfd", 1);
	child_start(&child, exceed_mappings, NULL);
	status |= child_wait(&child);
	unsetenv("PINPOOL_BACKEND");
	write_number(before, MAX_MAP_COUNT);
	assert_int_equal(status, 0);
}

static void exceed_descriptors(struct child *parent UNUSED, void *arg UNUSED)
{
	lower(RLIMIT_NOFILE, 3);
	assert_refused(pinpool_create(OPTS(.size = 1)), EMFILE,
		       "RLIMIT_NOFILE allows this process 3 descriptors");
	assert_refused(pinpool_load("/proc/self/exe", NULL), EMFILE,
		       "raise ulimit -n");
}

static void the_number_of_descriptors_is_named(void **state UNUSED)
{
	run_in_child(exceed_descriptors, NULL);
}

static void exceed_file_size(struct child *parent UNUSED, void *arg UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = 2 * MIB, .max_size = GIB,
					   .backend = PINPOOL_BACKEND_MEMFD));

	lower(RLIMIT_FSIZE, 64 * KIB);
	assert_fails(pinpool_grow(pool, 64 * MIB), EFBIG,
		     "a file of 64 MiB, and RLIMIT_FSIZE is 64 KiB");
	assert_said("raise ulimit -f");
	while (pinpool_alloc(pool, 0))
		continue;
	assert_int_equal(errno, EFBIG);
	assert_said("RLIMIT_FSIZE is 64 KiB");
}

static void on_memfd_the_size_of_files_is_named(void **state UNUSED)
{
	run_in_child(exceed_file_size, NULL);
}

static void a_full_table_of_memfd_does_not_point_to_the_module(
	void **state UNUSED)
{
	struct pinpool *pool =
		create(OPTS(.size = 1, .backend = PINPOOL_BACKEND_MEMFD));
	struct pinpool_buf *buf = alloc(pool, 1);
	unsigned int count = 0;
	char label[16];

	do
		snprintf(label, sizeof(label), "%u", count++);
	while (!pinpool_label(buf, label, 0));
	assert_int_equal(errno, ENOBUFS);
	assert_said("the memfd back end allows 65536 labels in a pool; remove");
	assert_null(strstr(pinpool_last_error(), "/sys/module"));
	pinpool_release(buf);
	pinpool_close(pool);
}

static void exceed_kernel_memory(struct child *parent UNUSED, void *arg UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = 1));

	while (pinpool_alloc(pool, 0))
		continue;
	assert_int_equal(errno, ENOBUFS);
	assert_said("256 KiB of kernel memory");
	assert_said(KERNEL_BYTES);
	assert_refused(pinpool_create(OPTS(.size = 1)), ENOBUFS, KERNEL_BYTES);
}

/* Each pool costs its creator a page, for the anchor. */
static void make_too_many_pools(struct child *parent UNUSED, void *arg UNUSED)
{
	while (pinpool_create(OPTS(.size = 1)))
		continue;
	assert_int_equal(errno, ENOBUFS);
	assert_said(KERNEL_BYTES);
}

static void the_limit_on_kernel_memory_is_named(void **state UNUSED)
{
	struct child child;
	uint64_t before;
	int status;

	need_vm();
	before = read_number(KERNEL_BYTES);
	write_number(256 * KIB, KERNEL_BYTES);
	child_start(&child, exceed_kernel_memory, NULL);
	status = child_wait(&child);
	child_start(&child, make_too_many_pools, NULL);
	status |= child_wait(&child);
	write_number(before, KERNEL_BYTES);
	assert_int_equal(status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(limits_on_mappings_are_named),
		cmocka_unit_test(the_number_of_mappings_is_named),
		cmocka_unit_test(the_number_of_descriptors_is_named),
		cmocka_unit_test(on_memfd_the_size_of_files_is_named),
		cmocka_unit_test(
			a_full_table_of_memfd_does_not_point_to_the_module),
		cmocka_unit_test(the_limit_on_kernel_memory_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
