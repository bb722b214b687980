/* SPDX-License-Identifier: MIT */
/*
 * A strict stand-in for libcuda, built as tests/cuda/libcuda.so.1. Load it
 * before the library's first CUDA call, or name its folder in LD_LIBRARY_PATH.
 *
 * It pins what is registered, runs copies late on a thread for each stream,
 * and refuses what the driver refuses. Where the driver's behaviour would be
 * undefined, it aborts with a message. So does a copy through a registration
 * whose pages have since been cut from their file.
 */
#ifndef TESTS_CUDA_STANDIN_H
#define TESTS_CUDA_STANDIN_H

#include "../../lib/cuda/api.h"

/* What the tests use of the driver API, beyond what the library does. */
#define TEST_CU_CONSTANTS(X)                                               \
	X(NOT_READY, CUDA_ERROR_NOT_READY, 600)                            \
	X(NOT_REGISTERED, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713)      \
	X(LAUNCH_FAILED, CUDA_ERROR_LAUNCH_FAILED, 719)                    \
	X(CAPTURE_UNSUPPORTED, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900) \
	X(POINTER_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)        \
	X(MEMORY_HOST, CU_MEMORYTYPE_HOST, 1)                              \
	X(STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)

#define TEST_CU_FUNCTIONS(X)                                               \
	X(DevicePrimaryCtxRelease, _v2, int)                               \
	X(DriverGetVersion, , int *)                                       \
	X(DeviceGetName, , char *, int, int)                               \
	X(CtxSetCurrent, , struct CUctx_st *)                              \
	X(CtxSynchronize, , void)                                          \
	X(MemAlloc, _v2, unsigned long long *, size_t)                     \
	X(MemFree, _v2, unsigned long long)                                \
	X(MemHostAlloc, , void **, size_t, unsigned int)                   \
	X(MemFreeHost, , void *)                                           \
	X(MemHostGetFlags, , unsigned int *, void *)                       \
	X(PointerGetAttribute, , void *, unsigned int, unsigned long long) \
	X(MemcpyHtoD, _v2, unsigned long long, const void *, size_t)       \
	X(MemcpyDtoH, _v2, void *, unsigned long long, size_t)             \
	X(StreamCreate, , struct CUstream_st **, unsigned int)             \
	X(StreamDestroy, _v2, struct CUstream_st *)                        \
	X(StreamQuery, , struct CUstream_st *)                             \
	X(LaunchHostFunc, , struct CUstream_st *, void (*)(void *), void *)

enum {
	TEST_CU_CONSTANTS(PP_CU_ENUMERATOR)
};

/* X(name, initial value): what standin_set() changes. */
#define STANDIN_CONTROLS(X)                                                 \
	X(init_error, 0) /* what cuInit() answers */                        \
	X(devices, 2) /* at most 4 */                                       \
	X(node, 0) /* the GPUs' NUMA node; -2: a driver that cannot tell */ \
	X(read_only, 0) /* whether read-only memory can be registered */    \
	X(max_register, (512LL << 30) - 1) /* the longest registration */   \
	X(registers_left, -1) /* from 0, registering is out of memory */    \
	X(copies_left, -1) /* from 0, queueing a copy fails */              \
	X(events_left, -1) /* from 0, making an event fails */              \
	X(delay_us, 2000) /* how late queued work runs */                   \
	X(paused, 0) /* no stream makes progress */                         \
	X(capturing, 0) /* the stream that a graph is being captured from */

/* What standin_get() reads besides. */
#define STANDIN_COUNTERS(X)                                             \
	X(registrations, 0) /* these three are of now */                \
	X(registered_bytes, 0)                                          \
	X(pinned_bytes, 0) /* the part that io_uring could pin */       \
	X(unregistering, 0) /* threads that wait for the GPU in that */ \
	X(events, 0)                                                    \
	X(register_calls, 0) /* these are totals */                     \
	X(stale_unregisters, 0) /* of memory that was already gone */   \
	X(copies, 0)                                                    \
	X(pageable_copies, 0)

/* Both abort on an unknown name. */
void standin_set(const char *name, long long value);
long long standin_get(const char *name);

/* Puts every control back. */
void standin_reset(void);

#endif /* TESTS_CUDA_STANDIN_H */
