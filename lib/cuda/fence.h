/* SPDX-License-Identifier: MIT */
/* Fences: CUDA events that mark a point in a stream, to be waited for. */
#ifndef PP_CUDA_FENCE_H
#define PP_CUDA_FENCE_H

#include <stdbool.h>

#include "cuda/driver.h"

/* Starts zeroed. It can be set again and again, on any stream. */
struct pp_fence {
	struct CUevent_st *event;
	struct CUctx_st *context; /* of the event */
};

/* EBUSY if a graph is being captured from @stream, which then runs nothing. */
int pp_stream_check_running(const struct pp_stream *stream);

int pp_fence_set(struct pp_fence *fence, const struct pp_stream *stream);

/* Sleeps until the stream gets there. Returns the driver's result, unworded. */
unsigned int pp_fence_wait(const struct pp_fence *fence);

void pp_fence_clear(struct pp_fence *fence);

/* Waits for the whole stream: what is left when a fence cannot be set. */
void pp_stream_drain(const struct pp_stream *stream);

#endif /* PP_CUDA_FENCE_H */
