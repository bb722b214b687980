// SPDX-License-Identifier: MIT
/* The runtime's streams, copies, events and graphs. */
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "runtime.h"

#define POLL_US 50
#define GRAPH_COPIES 64

/* One recording of an event. Never freed, since a stream may wait for it. */
struct mark {
	struct timespec when;
	atomic_bool passed;
};

struct event {
	struct mark *mark;
};

/* A graph holds nothing but copies, and is its own executable form. */
struct graph {
	size_t count;
	struct copy {
		void *to;
		const void *from;
		size_t len;
	} copies[GRAPH_COPIES];
};

/* The stand-in captures from one stream at a time. */
static struct graph *capture;

static bool is_capturing(struct CUstream_st *stream)
{
	return stream && standin_get("capturing") == (intptr_t)stream;
}

RUNTIME cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
	*least = 0;
	*greatest = -1;
	return 0;
}

RUNTIME cudaStreamCreateWithPriority(struct CUstream_st **stream,
				     unsigned int flags, int priority)
{
	return IN_CONTEXT(cuStreamCreate(stream, flags));
}

RUNTIME cudaStreamQuery(struct CUstream_st *stream)
{
	return IN_CONTEXT(cuStreamQuery(stream));
}

RUNTIME cudaStreamSynchronize(struct CUstream_st *stream)
{
	return IN_CONTEXT(cuStreamSynchronize(stream));
}

static unsigned int queue_copy(const struct copy *copy,
			       struct CUstream_st *stream)
{
	if (is_capturing(stream)) {
		if (capture->count == GRAPH_COPIES)
			return PP_CU_OUT_OF_MEMORY;
		capture->copies[capture->count++] = *copy;
		return 0;
	}
	if (is_device_pointer(copy->to) == is_device_pointer(copy->from))
		return PP_CU_NOT_SUPPORTED;
	if (is_device_pointer(copy->to))
		return cuMemcpyHtoDAsync_v2((uintptr_t)copy->to, copy->from,
					    copy->len, stream);
	return cuMemcpyDtoHAsync_v2(copy->to, (uintptr_t)copy->from, copy->len,
				    stream);
}

RUNTIME cudaMemcpyAsync(void *to, const void *from, size_t len, int kind,
			struct CUstream_st *stream)
{
	struct copy copy = { to, from, len };

	return IN_CONTEXT(queue_copy(&copy, stream));
}

RUNTIME cudaEventCreateWithFlags(struct event **event, unsigned int flags)
{
	*event = calloc(1, sizeof(**event));
	return noted(*event ? 0 : PP_CU_OUT_OF_MEMORY);
}

RUNTIME cudaEventDestroy(struct event *event)
{
	free(event);
	return 0;
}

static void pass(void *arg)
{
	struct mark *mark = arg;

	clock_gettime(CLOCK_MONOTONIC, &mark->when);
	mark->passed = true;
}

static void await(void *arg)
{
	struct mark *mark = arg;

	while (mark && !mark->passed)
		usleep(POLL_US);
}

RUNTIME cudaEventRecord(struct event *event, struct CUstream_st *stream)
{
	event->mark = calloc(1, sizeof(*event->mark));
	if (!event->mark)
		return noted(PP_CU_OUT_OF_MEMORY);
	return IN_CONTEXT(cuLaunchHostFunc(stream, pass, event->mark));
}

RUNTIME cudaEventRecordWithFlags(struct event *event,
				 struct CUstream_st *stream, unsigned int flags)
{
	return cudaEventRecord(event, stream);
}

RUNTIME cudaEventQuery(struct event *event)
{
	return event->mark && !event->mark->passed ? PP_CU_NOT_READY : 0;
}

RUNTIME cudaEventSynchronize(struct event *event)
{
	await(event->mark);
	return 0;
}

RUNTIME cudaEventElapsedTime(float *ms, struct event *start, struct event *end)
{
	const struct timespec *from, *to;

	if (!start->mark || !end->mark)
		return noted(PP_CU_INVALID_HANDLE);
	if (cudaEventQuery(start) || cudaEventQuery(end))
		return PP_CU_NOT_READY;
	from = &start->mark->when;
	to = &end->mark->when;
	*ms = (float)(to->tv_sec - from->tv_sec) * 1e3F +
	      (float)(to->tv_nsec - from->tv_nsec) / 1e6F;
	return 0;
}

RUNTIME cudaStreamWaitEvent(struct CUstream_st *stream, struct event *event,
			    unsigned int flags)
{
	return IN_CONTEXT(cuLaunchHostFunc(stream, await, event->mark));
}

RUNTIME cudaThreadExchangeStreamCaptureMode(unsigned int *mode)
{
	return noted(cuThreadExchangeStreamCaptureMode(mode));
}

RUNTIME cudaStreamIsCapturing(struct CUstream_st *stream, unsigned int *status)
{
	*status = is_capturing(stream);
	return 0;
}

RUNTIME cudaStreamGetCaptureInfo(struct CUstream_st *stream,
				 unsigned int *status, unsigned long long *id,
				 struct graph **graph)
{
	if (id)
		*id = (uintptr_t)capture;
	if (graph)
		*graph = capture;
	return cudaStreamIsCapturing(stream, status);
}

RUNTIME cudaStreamBeginCapture(struct CUstream_st *stream, unsigned int mode)
{
	if (!stream || capture)
		return noted(PP_CU_CAPTURE_UNSUPPORTED);
	capture = calloc(1, sizeof(*capture));
	if (!capture)
		return noted(PP_CU_OUT_OF_MEMORY);
	standin_set("capturing", (intptr_t)stream);
	return 0;
}

RUNTIME cudaStreamEndCapture(struct CUstream_st *stream, struct graph **graph)
{
	if (!is_capturing(stream))
		return noted(PP_CU_INVALID_VALUE);
	standin_set("capturing", 0);
	*graph = capture;
	capture = NULL;
	return 0;
}

RUNTIME cudaGraphGetNodes(struct graph *graph, void *nodes, size_t *count)
{
	*count = graph->count;
	return noted(nodes ? PP_CU_NOT_SUPPORTED : 0);
}

RUNTIME cudaGraphInstantiateWithFlags(struct graph **executable,
				      struct graph *graph,
				      unsigned long long flags)
{
	*executable = malloc(sizeof(*graph));
	if (!*executable)
		return noted(PP_CU_OUT_OF_MEMORY);
	**executable = *graph;
	return 0;
}

RUNTIME cudaGraphLaunch(struct graph *graph, struct CUstream_st *stream)
{
	unsigned int err = need_context();
	size_t i;

	for (i = 0; !err && i < graph->count; i++)
		err = queue_copy(&graph->copies[i], stream);
	return noted(err);
}

RUNTIME cudaGraphDestroy(struct graph *graph)
{
	free(graph);
	return 0;
}

RUNTIME cudaGraphExecDestroy(struct graph *graph)
{
	return cudaGraphDestroy(graph);
}
