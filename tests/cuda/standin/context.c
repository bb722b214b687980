// SPDX-License-Identifier: MIT
/* Starting up, devices and contexts. */
#include <stdio.h>

#include "internal.h"

#define MAX_DEVICES 4
#define MAX_DEPTH 16

static bool started, forked;
static struct CUctx_st primary[MAX_DEVICES];

static __thread struct CUctx_st *stack[MAX_DEPTH];
static __thread unsigned int depth, capture_mode;
__thread bool in_callback;

static void in_child(void)
{
	forked = started;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, in_child);
}

/* A fork may have left the lock held, and the child changes nothing. */
void take_lock(void)
{
	if (!forked)
		pthread_mutex_lock(&lock);
}

struct CUctx_st *current_context(void)
{
	return depth ? stack[depth - 1] : NULL;
}

unsigned int enter(unsigned int needs)
{
	if (in_callback)
		undefined("a stream callback called the driver");
	take_lock();
	if (!started || forked)
		return PP_CU_NOT_INITIALIZED;
	if ((needs & NEED_CONTEXT) &&
	    (!current_context() || !current_context()->refs))
		return PP_CU_INVALID_CONTEXT;
	if ((needs & NEED_NO_CAPTURE) && state.capturing &&
	    capture_mode != PP_CU_CAPTURE_MODE_RELAXED)
		return PP_CU_CAPTURE_UNSUPPORTED;
	return 0;
}

unsigned int leave(unsigned int result)
{
	if (!forked)
		pthread_mutex_unlock(&lock);
	return result;
}

static unsigned int enter_device(int device)
{
	unsigned int err = enter(0);

	if (!err &&
	    (device < 0 || device >= state.devices || device >= MAX_DEVICES))
		return PP_CU_INVALID_DEVICE;
	return err;
}

unsigned int cuInit(unsigned int flags)
{
	enter(0);
	if (flags)
		return leave(PP_CU_INVALID_VALUE);
	if (forked)
		return leave(PP_CU_NOT_INITIALIZED);
	if (state.init_error)
		return leave(state.init_error);
	if (!state.devices)
		return leave(PP_CU_NO_DEVICE);
	started = true;
	return leave(0);
}

#define ERROR_NAME(name, theirs, value) { value, #theirs },

unsigned int cuGetErrorName(unsigned int error, const char **name)
{
	/* The errors come first in each list, so flags do not shadow them. */
	static const struct {
		unsigned int value;
		const char *name;
	} names[] = { PP_CU_CONSTANTS(ERROR_NAME)
			      TEST_CU_CONSTANTS(ERROR_NAME) };
	size_t i;

	*name = NULL;
	for (i = 0; !*name && i < sizeof(names) / sizeof(names[0]); i++)
		if (names[i].value == error)
			*name = names[i].name;
	return *name ? 0 : PP_CU_INVALID_VALUE;
}

unsigned int cuDeviceGetCount(int *count)
{
	unsigned int err = enter(0);

	if (!err)
		*count = (int)state.devices;
	return leave(err);
}

unsigned int cuDeviceGet(int *device, int ordinal)
{
	unsigned int err = enter_device(ordinal);

	if (!err)
		*device = ordinal;
	return leave(err);
}

unsigned int cuDeviceGetAttribute(int *value, unsigned int attribute,
				  int device)
{
	unsigned int err = enter_device(device);

	if (err)
		return leave(err);
	if (attribute == PP_CU_ATTR_READ_ONLY)
		*value = (int)state.read_only;
	else if (attribute == PP_CU_ATTR_NUMA_NODE && state.node >= -1)
		*value = (int)state.node;
	else
		err = PP_CU_INVALID_VALUE;
	return leave(err);
}

unsigned int cuDriverGetVersion(int *version)
{
	*version = 13000;
	return 0;
}

unsigned int cuDeviceGetName(char *name, int size, int device)
{
	unsigned int err = enter_device(device);

	if (!err)
		snprintf(name, size, "stand-in");
	return leave(err);
}

unsigned int cuDeviceGetPCIBusId(char *id, int size, int device)
{
	unsigned int err = enter_device(device);

	if (!err)
		snprintf(id, size, "FFFF:%02X:00.0", device);
	return leave(err);
}

unsigned int cuDevicePrimaryCtxRetain(struct CUctx_st **context, int device)
{
	unsigned int err = enter_device(device);

	if (!err) {
		primary[device].refs++;
		*context = &primary[device];
	}
	return leave(err);
}

unsigned int cuDevicePrimaryCtxRelease_v2(int device)
{
	unsigned int err = enter_device(device);

	if (err)
		return leave(err);
	if (!primary[device].refs)
		return leave(PP_CU_INVALID_CONTEXT);
	if (!--primary[device].refs) {
		drain(&primary[device]);
		drop_registrations(&primary[device]);
	}
	return leave(0);
}

unsigned int cuDevicePrimaryCtxGetState(int device, unsigned int *flags,
					int *active)
{
	unsigned int err = enter_device(device);

	if (!err) {
		*flags = 0;
		*active = primary[device].refs > 0;
	}
	return leave(err);
}

unsigned int cuCtxGetCurrent(struct CUctx_st **context)
{
	unsigned int err = enter(0);

	if (!err)
		*context = current_context();
	return leave(err);
}

unsigned int cuCtxGetDevice(int *device)
{
	unsigned int err = enter(NEED_CONTEXT);

	if (!err)
		*device = (int)(current_context() - primary);
	return leave(err);
}

unsigned int cuCtxSetCurrent(struct CUctx_st *context)
{
	unsigned int err = enter(0);

	if (!err && depth)
		depth--;
	if (!err && context)
		stack[depth++] = context;
	return leave(err);
}

unsigned int cuCtxPushCurrent_v2(struct CUctx_st *context)
{
	unsigned int err = enter(0);

	if (err)
		return leave(err);
	if (!context || !context->refs)
		return leave(PP_CU_INVALID_CONTEXT);
	if (depth == MAX_DEPTH)
		undefined("contexts are pushed and never popped");
	stack[depth++] = context;
	return leave(0);
}

unsigned int cuCtxPopCurrent_v2(struct CUctx_st **context)
{
	unsigned int err = enter(0);

	if (err)
		return leave(err);
	if (!depth)
		return leave(PP_CU_INVALID_CONTEXT);
	depth--;
	if (context)
		*context = stack[depth];
	return leave(0);
}

unsigned int cuCtxSynchronize(void)
{
	unsigned int err = enter(NEED_CONTEXT | NEED_NO_CAPTURE);

	if (!err)
		drain(current_context());
	return leave(err);
}

unsigned int cuThreadExchangeStreamCaptureMode(unsigned int *mode)
{
	unsigned int err = enter(0), old = capture_mode;

	if (!err) {
		capture_mode = *mode;
		*mode = old;
	}
	return leave(err);
}
