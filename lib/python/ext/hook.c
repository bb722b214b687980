// SPDX-License-Identifier: MIT
/*
 * Keeping a buffer alive during PyTorch's asynchronous copies.
 *
 * After it has queued a non-blocking copy, PyTorch passes the host address and
 * the stream to record_event() of its allocator for pinned memory. That is how
 * its own pinned memory survives a tensor that is dropped too early. It makes
 * the call for foreign memory too, so we replace that one virtual method, and
 * have the stream hold the buffer.
 *
 * This file repeats a little of PyTorch's C++ layout, so that building needs no
 * PyTorch. torch/_cuda.py knows the versions for which that is right.
 */
#include "binding.h"

#include <dlfcn.h>

/*
 * at::HostAllocator's virtual table, as the Itanium C++ ABI lays it out. It has
 * 14 to 27 methods, by version, and the tables of other classes follow it.
 */
#define TABLE_HEADER 2
#define TABLE_METHODS 64

#define DEVICE_CUDA 1

/* c10::Stream. A c10::cuda::CUDAStream holds one, and nothing else. */
struct torch_stream {
	int8_t device_type, device;
	int64_t id;
};

static bool (*torch_record_event)(void *allocator, void *address, void *context,
				  struct torch_stream stream);
static void *(*torch_cuda_stream)(const struct torch_stream *stream);

/* The hook's last arguments on this thread, for the package to check. */
static __thread void *last_address, *last_stream;

/*
 * The fallback if the stream cannot hold the buffer: wait for the copy to
 * finish. PyTorch has already loaded the driver.
 */
static void wait_for(void *stream)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	int (*synchronize)(void *stream) = dlsym(driver, "cuStreamSynchronize");

	synchronize(stream);
	dlclose(driver);
}

static bool hold_for_copy(void *address, void *stream)
{
	struct py_hold hold;
	int err = py_index_hold(&hold, address);

	if (err == -ENXIO)
		return false;
	if (!err)
		err = py_hold_give(&hold, stream);
	else
		hold.buf = NULL;
	if (!err)
		return true;

	if (err != -EBUSY)
		wait_for(stream);
	/*
	 * EBUSY means that the copy was captured in a graph, which can be
	 * replayed at any later time, so the hold is never released. A growable
	 * buffer is the exception, because its owner could then never shorten
	 * it.
	 */
	if (err != -EBUSY || hold.growable)
		pinpool_release(hold.buf);
	return true;
}

static bool record_event(void *allocator, void *address, void *context,
			 struct torch_stream stream)
{
	if (torch_record_event(allocator, address, context, stream))
		return true;
	last_address = address;
	last_stream = torch_cuda_stream(&stream);
	return hold_for_copy(address, last_stream);
}

static void *torch_symbol(const char *library, const char *name)
{
	void *loaded = dlopen(library, RTLD_NOW | RTLD_NOLOAD);

	return loaded ? dlsym(loaded, name) : NULL;
}

/* Takes record_event()'s index in the table. Returns whether the hook is set. */
static PyObject *hook_copies(PyObject *Py_UNUSED(module), PyObject *args)
{
	static void *table[TABLE_HEADER + TABLE_METHODS];
	void ***(*get_allocator)(int8_t device_type);
	void ***allocator = NULL;
	unsigned char slot;

	if (!PyArg_ParseTuple(args, "b", &slot))
		return NULL;
	if (torch_record_event)
		Py_RETURN_TRUE;
	get_allocator =
		torch_symbol("libtorch_cpu.so",
			     "_ZN2at16getHostAllocatorEN3c1010DeviceTypeE");
	torch_cuda_stream = torch_symbol("libc10_cuda.so",
					 "_ZNK3c104cuda10CUDAStream6streamEv");
	if (get_allocator && torch_cuda_stream)
		allocator = get_allocator(DEVICE_CUDA);
	if (!allocator)
		Py_RETURN_FALSE;

	/* The table is read-only, so the allocator gets a changed copy. */
	memcpy(table, *allocator - TABLE_HEADER, sizeof(table));
	torch_record_event = table[TABLE_HEADER + slot];
	table[TABLE_HEADER + slot] = record_event;
	__atomic_store_n(allocator, table + TABLE_HEADER, __ATOMIC_RELEASE);
	Py_RETURN_TRUE;
}

static PyObject *last_copy(PyObject *Py_UNUSED(module),
			   PyObject *Py_UNUSED(args))
{
	return Py_BuildValue("NN", PyLong_FromVoidPtr(last_address),
			     PyLong_FromVoidPtr(last_stream));
}

PyMethodDef py_hook_calls[] = {
	{ "hook_copies", hook_copies, METH_VARARGS, NULL },
	{ "last_copy", last_copy, METH_NOARGS, NULL },
	{},
};
