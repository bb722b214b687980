// SPDX-License-Identifier: MIT
/* The rows that need a GPU. The baselines call the driver themselves. */

#include <dlfcn.h>
#include <stdlib.h>

#include "bench.h"

#define HOST_ALLOC_PORTABLE_DEVICEMAP 3

static const struct pinpool_opts registered = {
	.sz = sizeof(registered),
	.flags = PINPOOL_CUDA,
};

static struct pinpool_buf *pinned;
static unsigned long long device;
static void *driver, *pageable;

static void *entry(const char *name)
{
	void *function = dlsym(driver, name);

	if (!function)
		errx(EXIT_FAILURE, "the CUDA driver has no %s", name);
	return function;
}

/* Calls the driver's function @name, which takes the parameter @types. */
#define cu(name, types, ...)                                                  \
	do {                                                                  \
		int error = ((int(*) types)entry(name))(__VA_ARGS__);         \
                                                                              \
		if (error)                                                    \
			errx(EXIT_FAILURE, "%s failed with %d", name, error); \
	} while (0)

static const char *gpu_setup(void)
{
	void *context;

	if (pinpool_cuda_devices() < 0)
		return "no GPU can be used here";
	driver = dlopen("libcuda.so.1", RTLD_NOW);
	if (!driver)
		errx(EXIT_FAILURE, "%s", dlerror());
	cu("cuDevicePrimaryCtxRetain", (void **, int), &context, 0);
	cu("cuCtxPushCurrent_v2", (void *), context);
	return need_memory(2 * config.size);
}

static double ready_driver(void)
{
	double start = start_warm(config.size), time;
	void *data;

	cu("cuMemHostAlloc", (void **, size_t, unsigned int), &data,
	   config.size, HOST_ALLOC_PORTABLE_DEVICEMAP);
	time = now() - start;
	cu("cuMemFreeHost", (void *), data);
	return time;
}

static double ready_pinpool(void)
{
	uint64_t before = system_now().user_bytes;
	double start = start_warm(config.size), time;

	pinned = checked(pinpool_alloc_big(config.size, &registered));
	time = now() - start;
	pinpool_release(pinned);
	wait_until_freed(before);
	return time;
}

static const char *copy_setup(void)
{
	const char *why = gpu_setup();

	if (why)
		return why;
	cu("cuMemAlloc_v2", (unsigned long long *, size_t), &device,
	   config.size);
	pinned = checked(pinpool_alloc_big(config.size, &registered));
	pageable = malloc(config.size);
	if (!pageable)
		err(EXIT_FAILURE, "malloc");
	fill(pinpool_data(pinned), config.size);
	fill(pageable, config.size);
	return NULL;
}

static double copy_pageable(void)
{
	double start = now();

	cu("cuMemcpyHtoDAsync_v2", (unsigned long long, void *, size_t, void *),
	   device, pageable, config.size, NULL);
	cu("cuStreamSynchronize", (void *), NULL);
	return now() - start;
}

static double copy_pinpool(void)
{
	double start = now();

	check(pinpool_copy_to_device(pinned, 0, config.size, device, NULL));
	cu("cuStreamSynchronize", (void *), NULL);
	return now() - start;
}

const struct row gpu_rows[] = {
	{
		.name = "gpu-ready",
		.work = "SIZE allocated and registered with CUDA",
		.peer = "cuMemHostAlloc",
		.setup = gpu_setup,
		.baseline = ready_driver,
		.pinpool = ready_pinpool,
	},
	{
		.name = "gpu-copy",
		.work = "SIZE copied to the GPU",
		.peer = "the same from pageable memory",
		.setup = copy_setup,
		.baseline = copy_pageable,
		.pinpool = copy_pinpool,
	},
	{},
};
