// SPDX-License-Identifier: MIT
/* The shared copy of a file is write-protected, and registered all the same. */
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "cuda/gpu.h"
#include "names.h"

#define SIZE (2 * MIB + 5)

static void assert_registered_and_protected(struct pinpool_buf *buf)
{
	uint64_t device = new_device_memory(SIZE, 0);
	char *data = pinpool_data(buf), *back = malloc(SIZE);

	assert_true(is_registered(data) && is_registered(data + SIZE - 1));
	assert_int_equal(getrandom(data + SIZE - 1, 1, 0), -1);
	assert_int_equal(errno, EFAULT);
	assert_int_equal(pinpool_copy_to_device(buf, 0, SIZE, device, NULL), 0);
	assert_cu(cu.CtxSynchronize());
	assert_non_null(back);
	assert_cu(cu.MemcpyDtoH(back, device, SIZE));
	assert_int_equal(memcmp(back, data, SIZE), 0);
	assert_cu(cu.MemFree(device));
	free(back);
}

static void the_loader_registers_its_copy(void **state UNUSED)
{
	struct pinpool_buf *buf;

	write_pattern(names_path("file"), SIZE, 1);
	buf = must(load_with(names_path("file"), PINPOOL_CUDA));
	assert_registered_and_protected(buf);
	pinpool_release(buf);
}

static void load_and_hold(struct child *parent, void *arg UNUSED)
{
	must(load_with(names_path("file"), 0));
	child_step(parent);
	pause();
}

static void another_rank_registers_the_same_copy(void **state UNUSED)
{
	struct pinpool_buf *buf;
	struct child loader;

	write_pattern(names_path("file"), SIZE, 1);
	child_start(&loader, load_and_hold, NULL);
	child_await(&loader);
	buf = must(load_with(names_path("file"), PINPOOL_CUDA));
	assert_registered_and_protected(buf);
	child_kill(&loader);
	pinpool_release(buf);
}

static void a_copy_that_is_protected_already_can_be_registered(
	void **state UNUSED)
{
	struct pinpool_buf *bufs[2];

	write_pattern(names_path("file"), SIZE, 1);
	bufs[0] = must(load_with(names_path("file"), 0));
	assert_false(is_registered(pinpool_data(bufs[0])));
	bufs[1] = must(load_with(names_path("file"), PINPOOL_CUDA));
	assert_registered_and_protected(bufs[0]);
	pinpool_release_many(bufs, 2);
}

static int teardown(void **state)
{
	return gpu_teardown(state) | names_teardown(state);
}

#define load_test(test) \
	cmocka_unit_test_setup_teardown(test, names_setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		load_test(the_loader_registers_its_copy),
		load_test(another_rank_registers_the_same_copy),
		load_test(a_copy_that_is_protected_already_can_be_registered),
	};

	return cmocka_run_group_tests(tests, gpu_setup, NULL);
}
