// SPDX-License-Identifier: MIT
/*
 * A worker's GPU, which is the stand-in. That refuses a copy across two
 * registrations, and aborts if a copy uses pages that have been replaced.
 */
#include <string.h>

#include "cuda/standin.h"
#include "storm.h"

#define PROTOTYPE(name, version, ...) \
	unsigned int cu##name##version(__VA_ARGS__);
PP_CU_FUNCTIONS(PROTOTYPE)
TEST_CU_FUNCTIONS(PROTOTYPE)

static unsigned long long device;

void start_gpu(struct pinpool *pool)
{
	struct CUctx_st *context;

	standin_set("delay_us", 0);
	require(!pinpool_register_pool(pool, NULL));
	require(!cuDevicePrimaryCtxRetain(&context, 0));
	require(!cuCtxSetCurrent(context));
	require(!cuMemAlloc_v2(&device, LENGTH_MAX));
}

void verify_on_gpu(const struct pinpool_buf *buf)
{
	static char back[LENGTH_MAX];
	size_t size = pinpool_size(buf);

	require(pinpool_flags(buf) & PINPOOL_CUDA);
	require(!cuMemcpyHtoD_v2(device, pinpool_data(buf), size));
	require(!cuMemcpyDtoH_v2(back, device, size));
	require(!memcmp(back, pinpool_data(buf), size));
}
