/* SPDX-License-Identifier: MIT */
/*
 * The part of the CUDA driver API that the library uses, so that building needs
 * no toolkit. tests/cuda/check_api.c compares all of it with cuda.h.
 */
#ifndef PP_CUDA_API_H
#define PP_CUDA_API_H

#include <stddef.h>

#define PP_CU_SONAME "libcuda.so.1"

struct CUctx_st;
struct CUevent_st;
struct CUstream_st;

/* X(our name, cuda.h's name, value) */
#define PP_CU_CONSTANTS(X)                                                 \
	X(INVALID_VALUE, CUDA_ERROR_INVALID_VALUE, 1)                      \
	X(OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                      \
	X(NOT_INITIALIZED, CUDA_ERROR_NOT_INITIALIZED, 3)                  \
	X(DEINITIALIZED, CUDA_ERROR_DEINITIALIZED, 4)                      \
	X(STUB_LIBRARY, CUDA_ERROR_STUB_LIBRARY, 34)                       \
	X(NO_DEVICE, CUDA_ERROR_NO_DEVICE, 100)                            \
	X(INVALID_DEVICE, CUDA_ERROR_INVALID_DEVICE, 101)                  \
	X(INVALID_CONTEXT, CUDA_ERROR_INVALID_CONTEXT, 201)                \
	X(OPERATING_SYSTEM, CUDA_ERROR_OPERATING_SYSTEM, 304)              \
	X(INVALID_HANDLE, CUDA_ERROR_INVALID_HANDLE, 400)                  \
	X(REGISTERED, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712)      \
	X(NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED, 801)                    \
	X(SYSTEM_NOT_READY, CUDA_ERROR_SYSTEM_NOT_READY, 802)              \
	X(DRIVER_MISMATCH, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)         \
	X(COMPAT_NOT_SUPPORTED, CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, \
	  804)                                                             \
	X(MPS_CONNECTION_FAILED, CUDA_ERROR_MPS_CONNECTION_FAILED, 805)    \
	X(UNKNOWN, CUDA_ERROR_UNKNOWN, 999)                                \
	X(REGISTER_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE, 1)               \
	X(REGISTER_DEVICEMAP, CU_MEMHOSTREGISTER_DEVICEMAP, 2)             \
	X(REGISTER_READ_ONLY, CU_MEMHOSTREGISTER_READ_ONLY, 8)             \
	X(ATTR_READ_ONLY,                                                  \
	  CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, 113)      \
	X(ATTR_NUMA_NODE, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, 134)           \
	X(EVENT_BLOCKING_SYNC, CU_EVENT_BLOCKING_SYNC, 1)                  \
	X(EVENT_DISABLE_TIMING, CU_EVENT_DISABLE_TIMING, 2)                \
	X(CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)         \
	X(CAPTURE_NONE, CU_STREAM_CAPTURE_STATUS_NONE, 0)

/*
 * A stream handle up to this value is a default stream of the current context.
 */
#define PP_CU_STREAM_PER_THREAD 2

/* X(name without "cu", version suffix, parameters). All return a CUresult. */
#define PP_CU_FUNCTIONS(X)                                                \
	X(Init, , unsigned int)                                           \
	X(GetErrorName, , unsigned int, const char **)                    \
	X(DeviceGetCount, , int *)                                        \
	X(DeviceGet, , int *, int)                                        \
	X(DeviceGetAttribute, , int *, unsigned int, int)                 \
	X(DeviceGetPCIBusId, , char *, int, int)                          \
	X(DevicePrimaryCtxRetain, , struct CUctx_st **, int)              \
	X(DevicePrimaryCtxGetState, , int, unsigned int *, int *)         \
	X(CtxGetCurrent, , struct CUctx_st **)                            \
	X(CtxGetDevice, , int *)                                          \
	X(CtxPushCurrent, _v2, struct CUctx_st *)                         \
	X(CtxPopCurrent, _v2, struct CUctx_st **)                         \
	X(ThreadExchangeStreamCaptureMode, , unsigned int *)              \
	X(MemHostRegister, _v2, void *, size_t, unsigned int)             \
	X(MemHostUnregister, , void *)                                    \
	X(MemHostGetDevicePointer, _v2, unsigned long long *, void *,     \
	  unsigned int)                                                   \
	X(MemcpyHtoDAsync, _v2, unsigned long long, const void *, size_t, \
	  struct CUstream_st *)                                           \
	X(MemcpyDtoHAsync, _v2, void *, unsigned long long, size_t,       \
	  struct CUstream_st *)                                           \
	X(StreamGetCtx, , struct CUstream_st *, struct CUctx_st **)       \
	X(StreamIsCapturing, , struct CUstream_st *, unsigned int *)      \
	X(StreamSynchronize, , struct CUstream_st *)                      \
	X(EventCreate, , struct CUevent_st **, unsigned int)              \
	X(EventRecord, , struct CUevent_st *, struct CUstream_st *)       \
	X(EventSynchronize, , struct CUevent_st *)                        \
	X(EventDestroy, _v2, struct CUevent_st *)

#define PP_CU_ENUMERATOR(name, theirs, value) PP_CU_##name = (value),
#define PP_CU_POINTER(name, version, ...) unsigned int (*name)(__VA_ARGS__);

enum {
	PP_CU_CONSTANTS(PP_CU_ENUMERATOR)
};

#endif /* PP_CUDA_API_H */
