// SPDX-License-Identifier: MIT
/*
 * Streams, events and copies. Each stream has a thread, and none waits for
 * another: not even the default one, which the driver orders with some.
 */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "internal.h"

/* A copy or a callback. */
struct work {
	struct work *next;
	struct timespec due;
	void *to;
	const void *from;
	size_t len;
	struct registration *reg;
	void (*callback)(void *arg);
	void *arg;
	char staged[];
};

/* Never freed, so that events outlive it and a stale handle is noticed. */
struct CUstream_st {
	struct CUstream_st *next;
	struct CUctx_st *context;
	struct work *head, **tail;
	unsigned long queued, done;
	bool destroyed;
	pthread_cond_t filled, advanced;
};

struct CUevent_st {
	struct CUctx_st *context;
	struct CUstream_st *stream;
	unsigned long position;
};

static struct CUstream_st *streams;

static void run(struct work *work)
{
	if (work->callback) {
		in_callback = true;
		work->callback(work->arg);
		in_callback = false;
	} else {
		if (work->reg)
			check_pages(work->reg);
		memcpy(work->to, work->from, work->len);
	}
}

static void *serve(void *arg)
{
	struct CUstream_st *stream = arg;
	struct work *work;

	pthread_mutex_lock(&lock);
	while (stream->head || !stream->destroyed) {
		work = stream->head;
		if (!work || state.paused) {
			pthread_cond_wait(work ? &changed : &stream->filled,
					  &lock);
			continue;
		}
		pthread_mutex_unlock(&lock);
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &work->due,
				NULL);
		run(work);
		pthread_mutex_lock(&lock);

		stream->head = work->next;
		if (!stream->head)
			stream->tail = &stream->head;
		if (work->reg)
			work->reg->copies--;
		free(work);
		stream->done++;
		pthread_cond_broadcast(&stream->advanced);
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

static struct CUstream_st *new_stream(void)
{
	struct CUstream_st *stream = zalloc(sizeof(*stream));
	pthread_t thread;
	sigset_t all, old;

	stream->next = streams;
	stream->context = current_context();
	stream->tail = &stream->head;
	pthread_cond_init(&stream->filled, NULL);
	pthread_cond_init(&stream->advanced, NULL);
	streams = stream;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	if (pthread_create(&thread, NULL, serve, stream))
		undefined("cannot start a stream's thread");
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	pthread_detach(thread);
	return stream;
}

/* Turns a handle into its stream. */
static unsigned int enter_stream(struct CUstream_st **stream,
				 unsigned int needs)
{
	bool special = (uintptr_t)*stream <= PP_CU_STREAM_PER_THREAD;
	unsigned int err = enter(needs | (special ? NEED_CONTEXT : 0));
	struct CUctx_st *context = current_context();
	struct CUstream_st *known = streams;

	if (err)
		return err;
	if (special) {
		if (!context->stream)
			context->stream = new_stream();
		*stream = context->stream;
		return 0;
	}
	while (known && known != *stream)
		known = known->next;
	if (!known || known->destroyed)
		undefined("a handle that is no stream was used");
	if ((needs & NEED_CONTEXT) && known->context != context)
		return PP_CU_INVALID_HANDLE;
	return 0;
}

static void queue(struct CUstream_st *stream, struct work *work)
{
	long long ns;

	clock_gettime(CLOCK_MONOTONIC, &work->due);
	ns = work->due.tv_nsec + state.delay_us * 1000;
	work->due.tv_sec += ns / 1000000000;
	work->due.tv_nsec = ns % 1000000000;

	*stream->tail = work;
	stream->tail = &work->next;
	stream->queued++;
	pthread_cond_signal(&stream->filled);
}

static void await(struct CUstream_st *stream, unsigned long position)
{
	while (stream->done < position)
		pthread_cond_wait(&stream->advanced, &lock);
}

void drain(struct CUctx_st *context)
{
	struct CUstream_st *stream;

	for (stream = streams; stream; stream = stream->next)
		if (stream->context == context)
			await(stream, stream->queued);
}

unsigned int cuStreamCreate(struct CUstream_st **stream, unsigned int flags)
{
	unsigned int err = enter(NEED_CONTEXT);

	if (!err && (flags & ~PP_CU_STREAM_NON_BLOCKING))
		err = PP_CU_INVALID_VALUE;
	if (!err)
		*stream = new_stream();
	return leave(err);
}

unsigned int cuStreamDestroy_v2(struct CUstream_st *stream)
{
	unsigned int err = enter_stream(&stream, 0);

	if (!err && stream == stream->context->stream)
		err = PP_CU_INVALID_HANDLE;
	if (!err) {
		stream->destroyed = true;
		pthread_cond_signal(&stream->filled);
	}
	return leave(err);
}

unsigned int cuStreamGetCtx(struct CUstream_st *stream,
			    struct CUctx_st **context)
{
	unsigned int err = enter_stream(&stream, 0);

	if (!err)
		*context = stream->context;
	return leave(err);
}

unsigned int cuStreamIsCapturing(struct CUstream_st *stream,
				 unsigned int *status)
{
	unsigned int err = enter_stream(&stream, 0);

	if (!err)
		*status = (uintptr_t)state.capturing == (uintptr_t)stream;
	return leave(err);
}

unsigned int cuStreamQuery(struct CUstream_st *stream)
{
	unsigned int err = enter_stream(&stream, NEED_NO_CAPTURE);

	return leave(!err && stream->head ? PP_CU_NOT_READY : err);
}

unsigned int cuStreamSynchronize(struct CUstream_st *stream)
{
	unsigned int err = enter_stream(&stream, NEED_NO_CAPTURE);

	if (!err)
		await(stream, stream->queued);
	return leave(err);
}

unsigned int cuLaunchHostFunc(struct CUstream_st *stream,
			      void (*callback)(void *), void *arg)
{
	unsigned int err = enter_stream(&stream, 0);
	struct work *work;

	if (err)
		return leave(err);
	work = zalloc(sizeof(*work));
	work->callback = callback;
	work->arg = arg;
	queue(stream, work);
	return leave(0);
}

unsigned int cuEventCreate(struct CUevent_st **event, unsigned int flags)
{
	unsigned int err = enter(NEED_CONTEXT);

	if (err)
		return leave(err);
	if (flags & ~(PP_CU_EVENT_BLOCKING_SYNC | PP_CU_EVENT_DISABLE_TIMING))
		return leave(PP_CU_INVALID_VALUE);
	if (!take(&state.events_left))
		return leave(PP_CU_OUT_OF_MEMORY);
	*event = zalloc(sizeof(**event));
	(*event)->context = current_context();
	state.events++;
	return leave(0);
}

unsigned int cuEventRecord(struct CUevent_st *event, struct CUstream_st *stream)
{
	unsigned int err = enter_stream(&stream, NEED_CONTEXT);

	if (err)
		return leave(err);
	if (event->context != stream->context)
		return leave(PP_CU_INVALID_HANDLE);
	if ((uintptr_t)state.capturing == (uintptr_t)stream)
		undefined("an event that is waited for was captured");
	event->stream = stream;
	event->position = stream->queued;
	return leave(0);
}

unsigned int cuEventSynchronize(struct CUevent_st *event)
{
	unsigned int err = enter(NEED_NO_CAPTURE);

	if (!err && event->stream)
		await(event->stream, event->position);
	return leave(err);
}

unsigned int cuEventDestroy_v2(struct CUevent_st *event)
{
	unsigned int err = enter(0);

	if (!err) {
		free(event);
		state.events--;
	}
	return leave(err);
}

/*
 * As in the driver, pageable memory is read before the call returns, and a call
 * that writes it waits. Registered memory is touched only by the stream.
 */
static unsigned int copy(void *host, unsigned long long pointer, size_t len,
			 struct CUstream_st *stream, bool to_device)
{
	unsigned int err = enter_stream(&stream, NEED_CONTEXT);
	struct registration *reg;
	struct work *work;
	char *device;

	if (err || !len)
		return leave(err);
	device = find_device(pointer, len);
	if (!device || find_host(host, len, &reg) ||
	    (reg && !to_device && (reg->flags & PP_CU_REGISTER_READ_ONLY)))
		return leave(PP_CU_INVALID_VALUE);
	if (!take(&state.copies_left))
		return leave(PP_CU_LAUNCH_FAILED);

	work = zalloc(sizeof(*work) + (!reg && to_device ? len : 0));
	work->to = to_device ? device : host;
	work->from = to_device ? host : device;
	work->len = len;
	work->reg = reg;
	state.copies++;
	if (reg)
		reg->copies++;
	else
		state.pageable_copies++;
	if (!reg && to_device)
		work->from = memcpy(work->staged, host, len);
	queue(stream, work);
	if (!reg && !to_device)
		await(stream, stream->queued);
	return leave(0);
}

unsigned int cuMemcpyHtoDAsync_v2(unsigned long long to, const void *from,
				  size_t len, struct CUstream_st *stream)
{
	return copy((void *)from, to, len, stream, true);
}

unsigned int cuMemcpyDtoHAsync_v2(void *to, unsigned long long from, size_t len,
				  struct CUstream_st *stream)
{
	return copy(to, from, len, stream, false);
}

unsigned int cuMemcpyHtoD_v2(unsigned long long to, const void *from,
			     size_t len)
{
	unsigned int err = cuMemcpyHtoDAsync_v2(to, from, len, NULL);

	return err ? err : cuStreamSynchronize(NULL);
}

unsigned int cuMemcpyDtoH_v2(void *to, unsigned long long from, size_t len)
{
	unsigned int err = cuMemcpyDtoHAsync_v2(to, from, len, NULL);

	return err ? err : cuStreamSynchronize(NULL);
}
