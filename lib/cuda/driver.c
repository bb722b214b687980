// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <pinpool/cuda.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/fork.h"
#include "base/util.h"
#include "cuda/driver.h"

#define SYMBOL(name, version, ...) \
	{ "cu" #name #version, (void **)&pp_cu.name },

struct pp_cu pp_cu;

static const struct {
	const char *name;
	void **pointer;
} symbols[] = { PP_CU_FUNCTIONS(SYMBOL) };

/*
 * pp_generation + 1 of the process that is starting or has started CUDA, or 0.
 * A child of that process sees that the value is not its own, and fails without
 * taking @lock, which the fork may have left held.
 */
static atomic_uint starter;
static atomic_bool started;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st *_Atomic primaries[PP_CUDA_MAX_DEVICES];

static int fail_forked(void)
{
	return pp_fail(
		ECHILD,
		"cannot use CUDA: this process was forked after its parent had started CUDA; fork first, or start the process with exec or spawn");
}

static int errno_of(unsigned int result)
{
	switch (result) {
	case PP_CU_INVALID_VALUE:
	case PP_CU_INVALID_CONTEXT:
	case PP_CU_INVALID_HANDLE:
		return EINVAL;
	case PP_CU_OUT_OF_MEMORY:
		return ENOMEM;
	case PP_CU_NO_DEVICE:
	case PP_CU_INVALID_DEVICE:
		return ENODEV;
	case PP_CU_REGISTERED:
		return EEXIST;
	case PP_CU_NOT_SUPPORTED:
		return EOPNOTSUPP;
	default:
		return EIO;
	}
}

int pp_cuda_fail(unsigned int result, const char *fmt, ...)
{
	const char *name = NULL;
	char what[256];
	va_list args;

	va_start(args, fmt);
	vsnprintf(what, sizeof(what), fmt, args);
	va_end(args);

	if (pp_cu.GetErrorName(result, &name) || !name)
		name = "an unknown error";
	return pp_fail(errno_of(result),
		       "cannot %s: the CUDA driver answered %s (%u)", what,
		       name, result);
}

static int load(void)
{
	void *library = dlopen(PP_CU_SONAME, RTLD_NOW | RTLD_LOCAL);
	size_t i;

	if (!library)
		return pp_fail(
			ELIBACC,
			"cannot use CUDA: no driver was found (%s); install NVIDIA's driver, or give the container a GPU",
			dlerror());

	for (i = 0; i < PP_ARRAY_SIZE(symbols); i++) {
		*symbols[i].pointer = dlsym(library, symbols[i].name);
		if (!*symbols[i].pointer) {
			dlclose(library);
			return pp_fail(
				ELIBBAD,
				"cannot use CUDA: %s lacks %s; install a driver for CUDA 10.1 or later",
				PP_CU_SONAME, symbols[i].name);
		}
	}
	return 0;
}

/* The common failures of cuInit(), each with what the user can do about it. */
static const struct {
	unsigned int result;
	int err;
	const char *advice;
} start_failures[] = {
	{ PP_CU_STUB_LIBRARY, ELIBBAD,
	  PP_CU_SONAME
	  " is the toolkit's stub; take its folder out of LD_LIBRARY_PATH, and install NVIDIA's driver" },
	{ PP_CU_NO_DEVICE, ENODEV,
	  "the driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES" },
	{ PP_CU_INVALID_DEVICE, ENODEV,
	  "the list of GPUs is not valid; check that CUDA_VISIBLE_DEVICES names no GPU twice" },
	{ PP_CU_OUT_OF_MEMORY, ENOMEM,
	  "the driver cannot reserve its address space; lift ulimit -v, and under AddressSanitizer set protect_shadow_gap=0" },
	{ PP_CU_OPERATING_SYSTEM, EIO,
	  "the system refused one of the driver's calls; let the sandbox or container use /dev/nvidia* and /proc" },
	{ PP_CU_SYSTEM_NOT_READY, EIO,
	  "the GPUs' fabric is not ready; start nvidia-fabricmanager, in the same version as the driver" },
	{ PP_CU_DRIVER_MISMATCH, EIO,
	  PP_CU_SONAME
	  " and the kernel's driver are of different versions; reboot after an upgrade, or take the other library out of LD_LIBRARY_PATH" },
	{ PP_CU_COMPAT_NOT_SUPPORTED, EIO,
	  "this GPU cannot use the forward compatibility library; remove the cuda-compat package, or upgrade the host's driver" },
	{ PP_CU_MPS_CONNECTION_FAILED, EIO,
	  "the MPS server does not answer; start nvidia-cuda-mps-control, or correct CUDA_MPS_PIPE_DIRECTORY" },
	{ PP_CU_UNKNOWN, EIO,
	  "the driver gives no reason, which usually means nvidia-uvm; check that /dev/nvidia-uvm can be opened, and reload that module after a suspend" },
};

static int initialize(void)
{
	unsigned int result = pp_cu.Init(0);
	size_t i;

	if (!result)
		return 0;
	/* Other code, such as PyTorch, started CUDA before the fork. */
	if (result == PP_CU_NOT_INITIALIZED)
		return fail_forked();
	for (i = 0; i < PP_ARRAY_SIZE(start_failures); i++)
		if (start_failures[i].result == result)
			return pp_fail(start_failures[i].err,
				       "cannot use CUDA (error %u): %s", result,
				       start_failures[i].advice);
	return pp_cuda_fail(result, "start CUDA");
}

int pp_cuda_start(void)
{
	unsigned int who = starter;
	int err = 0;

	if (who && who != pp_generation + 1)
		return fail_forked();
	if (started)
		return 0;

	starter = pp_generation + 1;
	pthread_mutex_lock(&lock);
	if (!started) {
		err = load();
		if (!err)
			err = initialize();
		started = !err;
	}
	/* A failure is not remembered: the next call, or a child, tries again. */
	starter = err ? 0 : pp_generation + 1;
	pthread_mutex_unlock(&lock);
	return err;
}

int pinpool_cuda_devices(void)
{
	int count = 0, err = pp_cuda_start();
	unsigned int result;

	if (err)
		return err;
	result = pp_cu.DeviceGetCount(&count);
	if (!result && count < 1)
		result = PP_CU_NO_DEVICE;
	if (result)
		return pp_cuda_fail(result, "count the GPUs");
	return (int)pp_min(count, PP_CUDA_MAX_DEVICES);
}

int pp_cuda_device(unsigned int ordinal, int *device)
{
	int count = pinpool_cuda_devices();
	unsigned int result;

	if (count < 0)
		return count;
	if (ordinal >= (unsigned int)count)
		return pp_fail(
			ENODEV,
			"cannot use GPU %u: this process sees %d, numbered from 0; check CUDA_VISIBLE_DEVICES",
			ordinal, count);
	result = pp_cu.DeviceGet(device, (int)ordinal);
	return result ? pp_cuda_fail(result, "find GPU %u", ordinal) : 0;
}

int pp_cuda_primary(unsigned int ordinal, struct CUctx_st **context)
{
	int device = 0, err = pp_cuda_device(ordinal, &device);
	unsigned int result;

	if (err)
		return err;
	*context = primaries[ordinal];
	if (*context)
		return 0;

	/* Two threads may both retain the context here, which is harmless. */
	result = pp_cu.DevicePrimaryCtxRetain(context, device);
	if (result)
		return pp_cuda_fail(result, "get the context of GPU %u",
				    ordinal);
	primaries[ordinal] = *context;
	return 0;
}

/*
 * Returns the GPU that this process already uses: the thread's current one, or
 * else the first with an active primary context, or else GPU 0. Creating a
 * context on another rank's GPU would take hundreds of megabytes of its memory.
 */
static unsigned int device_in_use(void)
{
	int device, count = 0, active;
	unsigned int flags;

	/* A CUdevice equals its ordinal. The runtime API assumes the same. */
	if (!pp_cu.CtxGetDevice(&device))
		return device;
	pp_cu.DeviceGetCount(&count);
	for (device = 0; device < count; device++)
		if (!pp_cu.DevicePrimaryCtxGetState(device, &flags, &active) &&
		    active)
			return device;
	return 0;
}

int pp_cuda_home(unsigned int cuda_device, struct CUctx_st **context)
{
	int err = pp_cuda_start();

	if (err)
		return err;
	return pp_cuda_primary(cuda_device ? cuda_device : device_in_use(),
			       context);
}

int pp_stream_find(struct pp_stream *stream, void *handle,
		   unsigned int cuda_device)
{
	int err = pp_cuda_start();
	unsigned int result;

	if (err)
		return err;
	stream->handle = handle;
	stream->context = NULL;
	if ((uintptr_t)handle > PP_CU_STREAM_PER_THREAD)
		result = pp_cu.StreamGetCtx(handle, &stream->context);
	else
		result = pp_cu.CtxGetCurrent(&stream->context);
	if (result)
		return pp_cuda_fail(result, "find the GPU of stream %p",
				    handle);
	if (!stream->context)
		return pp_cuda_home(cuda_device, &stream->context);
	return 0;
}

unsigned int pp_cuda_enter(struct pp_cuda_scope *scope,
			   struct CUctx_st *context)
{
	unsigned int result = pp_cu.CtxPushCurrent(context);

	scope->capture_mode = PP_CU_CAPTURE_MODE_RELAXED;
	if (!result)
		pp_cu.ThreadExchangeStreamCaptureMode(&scope->capture_mode);
	return result;
}

void pp_cuda_leave(struct pp_cuda_scope *scope)
{
	struct CUctx_st *context;

	pp_cu.ThreadExchangeStreamCaptureMode(&scope->capture_mode);
	pp_cu.CtxPopCurrent(&context);
}
