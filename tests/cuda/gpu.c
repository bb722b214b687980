// SPDX-License-Identifier: MIT
#include "gpu.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define LOAD(name, version, ...) \
	*(void **)&cu.name = symbol("cu" #name #version);

#define NO_GPU_STATUS 77

struct cu cu;
static void *library;

bool on_standin(void)
{
	return !getenv("PINPOOL_TEST_GPU");
}

void *open_libcuda(const char *path)
{
	char self[PATH_MAX] = { 0 }, full[2 * PATH_MAX];

	if (!path)
		return dlopen(PP_CU_SONAME, RTLD_NOW);
	assert_true(readlink("/proc/self/exe", self, sizeof(self) - 1) > 0);
	snprintf(full, sizeof(full), "%s/%s", dirname(self), path);
	return dlopen(full, RTLD_NOW);
}

static void *symbol(const char *name)
{
	void *found = dlsym(library, name);

	if (!found)
		fail_msg("%s", dlerror());
	return found;
}

void load_driver(void)
{
	library = open_libcuda(on_standin() ? "../cuda/" PP_CU_SONAME : NULL);
	if (!library)
		fail_msg("%s", dlerror());
	PP_CU_FUNCTIONS(LOAD)
	TEST_CU_FUNCTIONS(LOAD)
}

int gpu_setup(void **state)
{
	(void)state;
	if (!on_standin() && pinpool_cuda_devices() < 0) {
		fprintf(stderr, "%s\n", pinpool_last_error());
		exit(NO_GPU_STATUS);
	}
	load_driver();
	if (!on_standin() && dlsym(library, "standin_get")) {
		fprintf(stderr, "the system's libcuda is the stand-in\n");
		exit(NO_GPU_STATUS);
	}
	if (in_vm())
		become_tester();
	assert_cu(cu.Init(0));
	use_gpu(0);
	return 0;
}

int gpu_teardown(void **state)
{
	static bool leaked; /* once is enough to wait, and to fail */

	(void)state;
	if (on_standin())
		((__typeof__(&standin_reset))symbol("standin_reset"))();
	use_gpu(0);
	pinpool_flush();
	if (on_standin() && !leaked) {
		leaked = true;
		eventually(!counter("registrations") && !counter("events"));
		leaked = false;
		assert_int_equal(counter("stale_unregisters"), 0);
	}
	return 0;
}

void need_standin(void)
{
	if (!on_standin())
		skip_because("this needs the controls of the stand-in driver");
}

void control(const char *name, long long value)
{
	need_standin();
	((__typeof__(&standin_set))symbol("standin_set"))(name, value);
}

long long counter(const char *name)
{
	need_standin();
	return ((__typeof__(&standin_get))symbol("standin_get"))(name);
}

struct CUctx_st *use_gpu(int device)
{
	struct CUctx_st *context = NULL;
	int count;

	assert_cu(cu.DeviceGetCount(&count));
	if (device >= count)
		skip_because("this needs another GPU");
	assert_cu(cu.DevicePrimaryCtxRetain(&context, device));
	assert_cu(cu.CtxSetCurrent(context));
	return context;
}

bool is_registered(const void *host)
{
	unsigned int type = 0;

	cu.PointerGetAttribute(&type, PP_CU_POINTER_MEMORY_TYPE,
			       (uintptr_t)host);
	return type == PP_CU_MEMORY_HOST;
}

struct CUstream_st *new_stream(void)
{
	struct CUstream_st *stream;

	assert_cu(cu.StreamCreate(&stream, PP_CU_STREAM_NON_BLOCKING));
	return stream;
}

uint64_t new_device_memory(size_t len, unsigned int seed)
{
	unsigned long long pointer;
	char *bytes = malloc(len);

	assert_non_null(bytes);
	fill_seeded(bytes, len, seed, 0);
	assert_cu(cu.MemAlloc(&pointer, len));
	assert_cu(cu.MemcpyHtoD(pointer, bytes, len));
	/* That copy returns once the bytes are staged, not once they arrive. */
	assert_cu(cu.CtxSynchronize());
	free(bytes);
	return pointer;
}

void assert_device_seeded(uint64_t pointer, size_t len, unsigned int seed,
			  uint64_t from)
{
	char *bytes = malloc(len);

	assert_non_null(bytes);
	assert_cu(cu.CtxSynchronize());
	assert_cu(cu.MemcpyDtoH(bytes, pointer, len));
	assert_seeded(bytes, len, seed, from);
	free(bytes);
}

static void hold_up(void *arg)
{
	struct gate *gate = arg;
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_sec += PATIENCE_MS / 1000;
	while (sem_timedwait(&gate->opened, &until) && errno == EINTR)
		;
}

void gate_shut(struct gate *gate, struct CUstream_st *stream)
{
	gate->stream = stream;
	assert_int_equal(sem_init(&gate->opened, 0, 0), 0);
	assert_cu(cu.LaunchHostFunc(stream, hold_up, gate));
}

void gate_open(struct gate *gate)
{
	assert_int_equal(sem_post(&gate->opened), 0);
}

void gate_finish(struct gate *gate)
{
	assert_cu(cu.StreamSynchronize(gate->stream));
	sem_destroy(&gate->opened);
}
