/* SPDX-License-Identifier: MIT */
/*
 * As much of the CUDA 13 runtime (libcudart) as PyTorch needs to pin memory and
 * copy it, on top of the stand-in driver. The runtime's error numbers, streams
 * and events are the driver's, so most calls pass straight through.
 */
#ifndef STANDIN_RUNTIME_H
#define STANDIN_RUNTIME_H

#include <stdbool.h>

#include "../standin.h"

#define PROTOTYPE(name, version, ...) \
	unsigned int cu##name##version(__VA_ARGS__);
PP_CU_FUNCTIONS(PROTOTYPE)
TEST_CU_FUNCTIONS(PROTOTYPE)

#define EXPORTED __attribute__((visibility("default")))

/* Starts the definition of one of the runtime's calls. */
#define RUNTIME EXPORTED unsigned int

/* Keeps a failure for cudaGetLastError(), and returns @result. */
unsigned int noted(unsigned int result);

/* Gives the thread the context of GPU 0 if it has none, as the runtime does. */
unsigned int need_context(void);

#define IN_CONTEXT(call) noted(need_context() ?: (call))

bool is_device_pointer(const void *pointer);

#endif /* STANDIN_RUNTIME_H */
