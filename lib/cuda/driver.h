/* SPDX-License-Identifier: MIT */
/* libcuda, opened at run time, and its contexts. */
#ifndef PP_CUDA_DRIVER_H
#define PP_CUDA_DRIVER_H

#include "base/errors.h"
#include "cuda/api.h"

#define PP_CUDA_MAX_DEVICES 256

/* Valid once pp_cuda_start() has succeeded. */
extern struct pp_cu {
	PP_CU_FUNCTIONS(PP_CU_POINTER)
} pp_cu;

/* Loads and initialises the driver. After one success it is a no-op. */
int pp_cuda_start(void);

/* Like pp_fail_call(), for a CUresult, which it converts to an errno. */
int pp_cuda_fail(unsigned int result, const char *fmt, ...) PP_FAILS(2);

/*
 * These get the device and the primary context of GPU @ordinal, starting the
 * driver if necessary. A primary context is never released.
 */
int pp_cuda_device(unsigned int ordinal, int *device);
int pp_cuda_primary(unsigned int ordinal, struct CUctx_st **context);

/*
 * Gets the primary context for a @cuda_device option, in which 0 means the GPU
 * that the process already uses.
 */
int pp_cuda_home(unsigned int cuda_device, struct CUctx_st **context);

/* Puts the GPU's NUMA node in @node, or -1 if it has none. */
int pp_cuda_node(unsigned int ordinal, int *node);

/* A stream of the caller's, with the context that it belongs to. */
struct pp_stream {
	struct CUstream_st *handle;
	struct CUctx_st *context;
};

/*
 * Fills in @stream for the caller's @handle. A default stream belongs to the
 * thread's current context or, if there is none, to that of pp_cuda_home().
 */
int pp_stream_find(struct pp_stream *stream, void *handle,
		   unsigned int cuda_device);

/*
 * Put calls to the driver between these two. They make @context current and
 * then restore the thread's own. They also relax the capture mode, so the calls
 * cannot break another thread's graph capture. pp_cuda_enter() returns a
 * CUresult and sets no error message. If it fails, do not call pp_cuda_leave().
 */
struct pp_cuda_scope {
	unsigned int capture_mode;
};

unsigned int pp_cuda_enter(struct pp_cuda_scope *scope,
			   struct CUctx_st *context);
void pp_cuda_leave(struct pp_cuda_scope *scope);

#endif /* PP_CUDA_DRIVER_H */
