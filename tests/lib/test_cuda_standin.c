// SPDX-License-Identifier: MIT
/* The stand-in is as strict as the other tests take it to be. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda/gpu.h"

#define SIZE (128 * KIB)
#define HALF (SIZE / 2)

static char *map(int protection)
{
	char *host = mmap(NULL, SIZE, protection, MAP_SHARED | MAP_ANONYMOUS,
			  -1, 0);

	assert_ptr_not_equal(host, MAP_FAILED);
	return host;
}

static void it_refuses_what_the_driver_cannot_register(void **state)
{
	char *none = map(PROT_NONE), *read_only = map(PROT_READ);
	char *host = map(PROT_READ | PROT_WRITE);

	(void)state;
	assert_int_equal(cu.MemHostRegister(none, SIZE, 0), 1);
	assert_int_equal(cu.MemHostRegister(read_only, SIZE, 0), 1);
	assert_int_equal(cu.MemHostRegister(read_only, SIZE,
					    PP_CU_REGISTER_READ_ONLY),
			 801);
	assert_int_equal(cu.MemHostRegister(host, 512 * GIB, 0), 1);

	assert_cu(cu.MemHostRegister(host, SIZE, 0));
	assert_int_equal(cu.MemHostRegister(host + HALF, 1, 0), 712);
	assert_int_equal(cu.MemHostUnregister(host + HALF), 713);
	assert_cu(cu.MemHostUnregister(host));

	assert_cu(cu.CtxSetCurrent(NULL));
	assert_int_equal(cu.MemHostRegister(host, SIZE, 0), 201);
}

static void it_refuses_a_copy_across_the_end_of_a_registration(void **state)
{
	char *host = map(PROT_READ | PROT_WRITE);
	uint64_t device = new_device_memory(SIZE, 0);

	(void)state;
	assert_cu(cu.MemHostRegister(host, HALF, 0));
	assert_int_equal(cu.MemcpyHtoDAsync(device, host, SIZE, NULL), 1);
	assert_cu(cu.MemHostRegister(host + HALF, HALF, 0));
	assert_int_equal(cu.MemcpyHtoDAsync(device, host, SIZE, NULL), 1);
	assert_int_equal(cu.MemcpyHtoDAsync(device + SIZE, host, 1, NULL), 1);
	assert_cu(cu.MemHostUnregister(host));
	assert_cu(cu.MemHostUnregister(host + HALF));
}

static void memory_that_is_reused_early_corrupts_a_copy(void **state)
{
	char *host = map(PROT_READ | PROT_WRITE);
	uint64_t device = new_device_memory(SIZE, 0);
	struct gate gate;

	(void)state;
	assert_cu(cu.MemHostRegister(host, SIZE, 0));
	fill_seeded(host, SIZE, 1, 0);
	gate_shut(&gate, NULL);
	assert_cu(cu.MemcpyHtoDAsync(device, host, SIZE, NULL));
	fill_seeded(host, SIZE, 2, 0);
	gate_open(&gate);
	gate_finish(&gate);
	assert_device_seeded(device, SIZE, 2, 0);
	assert_cu(cu.MemHostUnregister(host));
}

static void call_the_driver(void *arg)
{
	(void)arg;
	cu.CtxSynchronize();
}

static void misbehave(struct child *parent, void *in_callback)
{
	char *host = map(PROT_READ | PROT_WRITE);
	uint64_t device;

	(void)parent;
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	signal(SIGABRT, SIG_DFL);
	close(STDERR_FILENO);
	gpu_setup(NULL);
	device = new_device_memory(SIZE, 0);
	if (in_callback) {
		cu.LaunchHostFunc(NULL, call_the_driver, NULL);
		cu.CtxSynchronize();
	} else {
		/* Unregistering waits for its own GPU, but not for another. */
		cu.MemHostRegister(host, SIZE, PP_CU_REGISTER_PORTABLE);
		control("paused", 1);
		use_gpu(1);
		cu.MemcpyHtoDAsync(device, host, SIZE, NULL);
		use_gpu(0);
		cu.MemHostUnregister(host);
	}
}

static void use_replaced_pages(struct child *parent, void *arg)
{
	int fd = memfd_create("replaced", MFD_CLOEXEC);
	uint64_t device;
	char *host;

	(void)arg;
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	signal(SIGABRT, SIG_DFL);
	close(STDERR_FILENO);
	gpu_setup(NULL);
	device = new_device_memory(SIZE, 0);
	assert_int_equal(ftruncate(fd, SIZE), 0);
	host = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	assert_cu(cu.MemHostRegister(host, SIZE, 0));
	assert_cu(cu.MemcpyHtoD(device, host, SIZE));
	assert_int_equal(ftruncate(fd, SIZE / 2), 0);
	assert_int_equal(ftruncate(fd, SIZE), 0);
	fill_seeded(host, SIZE, 1, 0);
	child_step(parent);
	cu.MemcpyHtoD(device, host, SIZE);
	cu.CtxSynchronize();
}

static void it_aborts_where_the_driver_would_be_undefined(void **state)
{
	struct child child;

	child_start(&child, misbehave, state);
	assert_int_equal(WTERMSIG(child_wait(&child)), SIGABRT);
	child_start(&child, misbehave, NULL);
	assert_int_equal(WTERMSIG(child_wait(&child)), SIGABRT);
	child_start(&child, use_replaced_pages, NULL);
	child_await(&child);
	assert_int_equal(WTERMSIG(child_wait(&child)), SIGABRT);

	/* Only now, since a child of a process that has started cannot. */
	gpu_setup(state);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gpu_test(it_aborts_where_the_driver_would_be_undefined),
		gpu_test(it_refuses_what_the_driver_cannot_register),
		gpu_test(it_refuses_a_copy_across_the_end_of_a_registration),
		gpu_test(memory_that_is_reused_early_corrupts_a_copy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
