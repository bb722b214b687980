// SPDX-License-Identifier: MIT
/* How the GPU reaches a buffer: copies and device pointers. */
#include "gpu/range.h"
#include "handle/registration.h"

int pp_device_check(uint64_t device, size_t len)
{
	if (len && (!device || device + len < device))
		return pp_fail(
			EINVAL,
			"cannot copy %zu bytes: %#llx is not a device pointer with room for them",
			len, (unsigned long long)device);
	return 0;
}

unsigned int pp_default_device(struct pinpool *pool)
{
	unsigned int device;

	pthread_mutex_lock(&pool->lock);
	device = pool->opts.cuda_device;
	pthread_mutex_unlock(&pool->lock);
	return device;
}

/*
 * Returns how many of the @len bytes at @start can go in one copy, because they
 * are all in one registration or all unregistered. *@registered says which.
 */
static uint64_t next_part(struct pinpool *pool, uint64_t start, uint64_t len,
			  bool *registered)
{
	const struct pp_chunk *chunk;
	const struct pp_cuda *cuda;
	size_t i;

	*registered = false;
	pthread_mutex_lock(&pool->lock);
	pp_cuda_await(pool, start, start + len);
	cuda = pool->cuda;
	i = cuda ? pp_cuda_search(cuda, start) : 0;
	if (cuda && i < cuda->count) {
		chunk = &cuda->chunks[i];
		*registered = chunk->start <= start;
		len = pp_min(len,
			     (*registered ? chunk->end : chunk->start) - start);
	}
	pthread_mutex_unlock(&pool->lock);
	return len;
}

int pp_range_copy(struct pinpool_buf *buf, size_t offset, size_t len,
		  uint64_t device, const struct pp_stream *stream,
		  bool to_device)
{
	char *host = pp_buf_data(buf) + offset;
	bool registered, staged = false;
	struct pp_cuda_scope scope;
	unsigned int result;
	size_t done, part;

	result = pp_cuda_enter(&scope, stream->context);
	if (result)
		return pp_cuda_fail(result, "use the stream's context");
	for (done = 0; done < len && !result; done += part) {
		part = next_part(buf->pool, buf->offset + offset + done,
				 len - done, &registered);
		/*
		 * The driver stages unregistered memory through its own
		 * buffers.
		 */
		staged |= !registered;
		if (to_device)
			result = pp_cu.MemcpyHtoDAsync(device + done,
						       host + done, part,
						       stream->handle);
		else
			result = pp_cu.MemcpyDtoHAsync(host + done,
						       device + done, part,
						       stream->handle);
	}
	pp_cuda_leave(&scope);

	/* A copy that failed may have queued some of its parts. */
	if (buf->on_copy)
		buf->on_copy(buf, stream);
	if (result)
		return pp_cuda_fail(result, "copy %s %s device pointer %#llx",
				    PP_BYTES(len), to_device ? "to" : "from",
				    (unsigned long long)device);
	return staged ? PINPOOL_STAGED : 0;
}

static int copy(struct pinpool_buf *buf, size_t offset, size_t len,
		uint64_t device, void *handle, bool to_device)
{
	struct pp_stream stream;
	int err;

	err = pp_range_check(buf, offset, len, !to_device, "copy");
	if (!err)
		err = pp_device_check(device, len);
	if (!err)
		err = pp_stream_find(&stream, handle,
				     pp_default_device(buf->pool));
	if (err)
		return err;
	return pp_range_copy(buf, offset, len, device, &stream, to_device);
}

int pinpool_copy_to_device(struct pinpool_buf *buf, size_t offset, size_t len,
			   uint64_t to, void *stream)
{
	return copy(buf, offset, len, to, stream, true);
}

int pinpool_copy_from_device(struct pinpool_buf *buf, size_t offset, size_t len,
			     uint64_t from, void *stream)
{
	return copy(buf, offset, len, from, stream, false);
}

int pinpool_device_pointer(struct pinpool_buf *buf, size_t offset,
			   unsigned int device, uint64_t *pointer)
{
	unsigned long long address = 0;
	struct pp_cuda_scope scope;
	struct CUctx_st *context;
	unsigned int result;
	int err;

	if (!pointer)
		return pp_fail(
			EINVAL,
			"cannot give a device pointer: the place for it is NULL");
	err = pp_range_check(buf, offset, 1, false, "point at");
	if (!err)
		err = pp_cuda_primary(device, &context);
	if (err)
		return err;
	if (!pp_cuda_covers(buf->pool, buf->offset + offset, 1))
		return pp_fail(
			ENOENT,
			"cannot give a device pointer: offset %zu of the buffer is not registered; use PINPOOL_CUDA or pinpool_register()",
			offset);

	result = pp_cuda_enter(&scope, context);
	if (!result) {
		result = pp_cu.MemHostGetDevicePointer(
			&address, pp_buf_data(buf) + offset, 0);
		pp_cuda_leave(&scope);
	}
	if (result)
		return pp_cuda_fail(result, "get a pointer for GPU %u", device);
	*pointer = address;
	return 0;
}
