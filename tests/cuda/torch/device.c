// SPDX-License-Identifier: MIT
/* The runtime's errors, devices and memory, and its kernels, which never run. */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

#include "runtime.h"

#define VERSION 13000
#define DEVICE_MEMORY (80ULL << 30)
#define MEMORY_DEVICE 2

/* The start of struct cudaDeviceProp. */
struct properties {
	char name[256], uuid[16], luid[8];
	unsigned int luid_mask;
	size_t memory, shared_memory;
	int registers, warp_size;
	size_t pitch;
	int max_threads, max_block[3], max_grid[3];
	size_t constant_memory;
	int major, minor;
	size_t texture_alignment[2];
	int multiprocessors;
};

#define PROPERTIES_SIZE 1008

/* The start of struct cudaPointerAttributes. */
struct pointer_attributes {
	unsigned int type;
	int device;
	const void *on_device, *on_host;
};

static __thread unsigned int last_error;

unsigned int noted(unsigned int result)
{
	if (result && result != PP_CU_NOT_READY)
		last_error = result;
	return result;
}

RUNTIME cudaPeekAtLastError(void)
{
	return last_error;
}

RUNTIME cudaGetLastError(void)
{
	unsigned int error = last_error;

	last_error = 0;
	return error;
}

EXPORTED const char *cudaGetErrorName(unsigned int error)
{
	const char *name;

	return cuGetErrorName(error, &name) ? "an unknown error" : name;
}

EXPORTED const char *cudaGetErrorString(unsigned int error)
{
	return cudaGetErrorName(error);
}

RUNTIME cudaDriverGetVersion(int *version)
{
	*version = VERSION;
	return 0;
}

RUNTIME cudaRuntimeGetVersion(int *version)
{
	return cudaDriverGetVersion(version);
}

RUNTIME cudaGetDriverEntryPointByVersion(const char *name, void **function,
					 unsigned int version,
					 unsigned long long flags,
					 unsigned int *missing)
{
	*function = dlsym(dlopen(PP_CU_SONAME, RTLD_NOW), name);
	if (missing)
		*missing = !*function;
	return 0;
}

RUNTIME cudaGetDeviceCount(int *count)
{
	return noted(cuInit(0) ?: cuDeviceGetCount(count));
}

RUNTIME cudaGetDevice(int *device)
{
	unsigned int err = cuInit(0);

	if (!err && cuCtxGetDevice(device))
		*device = 0;
	return noted(err);
}

RUNTIME cudaSetDevice(int device)
{
	struct CUctx_st *context;
	unsigned int err;

	err = cuInit(0) ?: cuDevicePrimaryCtxRetain(&context, device);
	return noted(err ?: cuCtxSetCurrent(context));
}

unsigned int need_context(void)
{
	int device;

	return cuCtxGetDevice(&device) ? cudaSetDevice(0) : 0;
}

RUNTIME cudaGetDeviceProperties(struct properties *properties, int device)
{
	memset(properties, 0, PROPERTIES_SIZE);
	*properties = (struct properties){
		.name = "stand-in",
		.memory = DEVICE_MEMORY,
		.warp_size = 32,
		.max_threads = 1024,
		.major = 9,
		.multiprocessors = 132,
	};
	return 0;
}

RUNTIME cudaDeviceSynchronize(void)
{
	return IN_CONTEXT(cuCtxSynchronize());
}

RUNTIME cudaMemGetInfo(size_t *available, size_t *total)
{
	*available = DEVICE_MEMORY;
	*total = DEVICE_MEMORY;
	return 0;
}

RUNTIME cudaMalloc(unsigned long long *pointer, size_t len)
{
	return IN_CONTEXT(cuMemAlloc_v2(pointer, len));
}

RUNTIME cudaFree(unsigned long long pointer)
{
	return IN_CONTEXT(pointer ? cuMemFree_v2(pointer) : 0);
}

RUNTIME cudaHostAlloc(void **start, size_t len, unsigned int flags)
{
	return IN_CONTEXT(
		cuMemHostAlloc(start, len, flags | PP_CU_REGISTER_PORTABLE));
}

RUNTIME cudaFreeHost(void *start)
{
	return IN_CONTEXT(cuMemFreeHost(start));
}

RUNTIME cudaHostRegister(void *start, size_t len, unsigned int flags)
{
	return IN_CONTEXT(cuMemHostRegister_v2(start, len, flags));
}

RUNTIME cudaHostUnregister(void *start)
{
	return IN_CONTEXT(cuMemHostUnregister(start));
}

/* The stand-in's device memory lies above every host address. */
bool is_device_pointer(const void *pointer)
{
	return (uintptr_t)pointer >> 62;
}

RUNTIME cudaPointerGetAttributes(struct pointer_attributes *attributes,
				 const void *pointer)
{
	unsigned int err = need_context();

	*attributes = (struct pointer_attributes){ 0 };
	if (is_device_pointer(pointer))
		attributes->type = MEMORY_DEVICE;
	else if (!err) /* It leaves 0, for unregistered, if it fails. */
		cuPointerGetAttribute(&attributes->type,
				      PP_CU_POINTER_MEMORY_TYPE,
				      (uintptr_t)pointer);
	return noted(err);
}

/*
 * A launch fails, so that no test mistakes untouched memory for a result. A test
 * that needs no result sets this, and kernels are then skipped in silence.
 */
EXPORTED bool standin_skip_kernels;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Compiled code launches a kernel only if this returns 0. */
RUNTIME __cudaPushCallConfiguration(void)
{
	if (!standin_skip_kernels)
		noted(PP_CU_NOT_SUPPORTED);
	return PP_CU_NOT_SUPPORTED;
}

static unsigned int ignore(void)
{
	return 0;
}

/* PyTorch's constructors announce each of its kernels with these. */
#define IGNORED(name) RUNTIME name(void) __attribute__((alias("ignore")))

IGNORED(__cudaRegisterFatBinary);
IGNORED(__cudaRegisterFatBinaryEnd);
IGNORED(__cudaRegisterFunction);
IGNORED(__cudaRegisterVar);
IGNORED(__cudaUnregisterFatBinary);

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
