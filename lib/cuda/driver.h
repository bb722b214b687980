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

int pp_cuda_start(void);

/* "cannot <fmt>: <what the driver's @result means>" */
int pp_cuda_fail(unsigned int result, const char *fmt, ...) PP_FAILS(2);

/* Start the driver too. A primary context is retained for good. */
int pp_cuda_device(unsigned int ordinal, int *device);
int pp_cuda_primary(unsigned int ordinal, struct CUctx_st **context);

/* The primary context that a @cuda_device option stands for. */
int pp_cuda_home(unsigned int cuda_device, struct CUctx_st **context);

/* Puts the GPU's NUMA node in @node, or -1 if it has none. */
int pp_cuda_node(unsigned int ordinal, int *node);

/* A stream of the caller's, with the context that it belongs to. */
struct pp_stream {
	struct CUstream_st *handle;
	struct CUctx_st *context;
};

int pp_stream_find(struct pp_stream *stream, void *handle,
		   unsigned int cuda_device);

/*
 * Calls to the driver go between these two, which leave the thread's own
 * context as it was, and keep the calls from breaking another thread's capture
 * of a graph. They return the driver's result, unworded.
 */
struct pp_cuda_scope {
	unsigned int capture_mode;
};

unsigned int pp_cuda_enter(struct pp_cuda_scope *scope,
			   struct CUctx_st *context);
void pp_cuda_leave(struct pp_cuda_scope *scope);

#endif /* PP_CUDA_DRIVER_H */
