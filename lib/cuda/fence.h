/* SPDX-License-Identifier: MIT */
/* Fences: CUDA events that mark a point in a stream, to be waited for. */
#ifndef PP_CUDA_FENCE_H
#define PP_CUDA_FENCE_H

#include <stdbool.h>

#include "cuda/driver.h"

/*
 * Zero a fence before its first use. It can be set repeatedly, on any stream.
 */
struct pp_fence {
	struct CUevent_st *event;
	struct CUctx_st *context; /* of the event */
};

/*
 * Returns -EBUSY if @stream is capturing a graph, and so is not running work.
 */
int pp_stream_check_running(const struct pp_stream *stream);

int pp_fence_set(struct pp_fence *fence, const struct pp_stream *stream);

/*
 * Sleeps until the stream reaches the fence, and returns at once if it is not
 * set. Returns a CUresult, and sets no error message.
 */
unsigned int pp_fence_wait(const struct pp_fence *fence);

void pp_fence_clear(struct pp_fence *fence);

/* Waits for all of the stream's work. Use it when pp_fence_set() has failed. */
void pp_stream_drain(const struct pp_stream *stream);

#endif /* PP_CUDA_FENCE_H */
