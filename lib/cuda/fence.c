// SPDX-License-Identifier: MIT
#include "cuda/fence.h"

int pp_stream_check_running(const struct pp_stream *stream)
{
	unsigned int result, status = PP_CU_CAPTURE_NONE;
	struct pp_cuda_scope scope;

	result = pp_cuda_enter(&scope, stream->context);
	if (!result) {
		result = pp_cu.StreamIsCapturing(stream->handle, &status);
		pp_cuda_leave(&scope);
	}
	if (result)
		return pp_cuda_fail(result, "use stream %p",
				    (void *)stream->handle);
	if (status != PP_CU_CAPTURE_NONE)
		return pp_fail(
			EBUSY,
			"cannot wait for stream %p: a graph is being captured from it; use a stream that runs its work",
			(void *)stream->handle);
	return 0;
}

int pp_fence_set(struct pp_fence *fence, const struct pp_stream *stream)
{
	struct pp_cuda_scope scope;
	struct CUevent_st *event;
	unsigned int result;

	/* An event can only be recorded in the context that made it. */
	if (fence->context != stream->context)
		pp_fence_clear(fence);

	result = pp_cuda_enter(&scope, stream->context);
	if (result)
		return pp_cuda_fail(result, "use the stream's context");
	if (!fence->event) {
		result = pp_cu.EventCreate(&event,
					   PP_CU_EVENT_BLOCKING_SYNC |
						   PP_CU_EVENT_DISABLE_TIMING);
		if (!result)
			*fence = (struct pp_fence){ event, stream->context };
	}
	if (!result)
		result = pp_cu.EventRecord(fence->event, stream->handle);
	pp_cuda_leave(&scope);

	if (result) {
		pp_fence_clear(fence);
		return pp_cuda_fail(result, "record an event on stream %p",
				    (void *)stream->handle);
	}
	return 0;
}

unsigned int pp_fence_wait(const struct pp_fence *fence)
{
	struct pp_cuda_scope scope;
	unsigned int result;

	if (!fence->event)
		return 0;
	result = pp_cuda_enter(&scope, fence->context);
	if (!result) {
		result = pp_cu.EventSynchronize(fence->event);
		pp_cuda_leave(&scope);
	}
	return result;
}

void pp_fence_clear(struct pp_fence *fence)
{
	struct pp_cuda_scope scope;

	if (fence->event && !pp_cuda_enter(&scope, fence->context)) {
		pp_cu.EventDestroy(fence->event);
		pp_cuda_leave(&scope);
	}
	*fence = (struct pp_fence){ 0 };
}

void pp_stream_drain(const struct pp_stream *stream)
{
	struct pp_cuda_scope scope;

	if (!pp_cuda_enter(&scope, stream->context)) {
		pp_cu.StreamSynchronize(stream->handle);
		pp_cuda_leave(&scope);
	}
}
