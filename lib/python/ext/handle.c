// SPDX-License-Identifier: MIT
/*
 * A handle is closed only when its last Python reference goes. Every view, and
 * every call in progress, holds such a reference, so neither can outlive it.
 */
#include "binding.h"

#include <sys/mman.h>

static void drop(const struct py_handle *handle)
{
	PyThreadState *outer = py_leave();
	void *pointer = handle->pointer;

	switch (handle->kind) {
	case KIND_POOL:
		pinpool_close(pointer);
		break;
	case KIND_BUFFER:
		pinpool_release(pointer);
		break;
	case KIND_PRIVATE:
		pinpool_unmap_private(handle->buffer->pointer, pointer);
		break;
	case KIND_ALIAS:
		munmap((void *)handle->start, handle->size);
		break;
	case KIND_RING:
		pinpool_ring_close(pointer);
		break;
	}
	py_return(outer, false);
}

/*
 * Returns a new object with @from's fields. On failure, drops @from->pointer.
 */
static PyObject *adopt(const struct py_handle *from)
{
	struct py_handle *handle = NULL;

	if (!from->pointer)
		return NULL;
	if (!PyErr_Occurred()) {
		handle = PyObject_Malloc(sizeof(*handle));
		if (!handle)
			PyErr_NoMemory();
	}
	if (!handle) {
		drop(from);
		return NULL;
	}
	*handle = *from;
	Py_XINCREF((PyObject *)handle->buffer);
	return PyObject_Init(&handle->ob_base, py_handle_type);
}

PyObject *py_handle(enum py_kind kind, void *pointer, struct py_handle *buffer)
{
	return adopt(&(struct py_handle){
		.kind = kind, .pointer = pointer, .buffer = buffer });
}

PyObject *py_buffer(struct pinpool_buf *buf, size_t max_size)
{
	PyObject *object = py_handle(KIND_BUFFER, buf, NULL);
	struct py_handle *handle = (struct py_handle *)object;

	if (!object)
		return NULL;
	handle->start = (uintptr_t)pinpool_data(buf);
	handle->size = max_size ?: pinpool_size(buf);
	handle->growable = max_size;
	if (py_index_add(handle))
		Py_CLEAR(object);
	return object;
}

static void handle_dealloc(PyObject *self)
{
	struct py_handle *handle = (struct py_handle *)self;

	/* A buffer may have been taken from it, to be released in a batch. */
	if (handle->pointer) {
		if (handle->kind == KIND_BUFFER)
			py_index_remove(handle);
		drop(handle);
	}
	Py_XDECREF((PyObject *)handle->buffer);
	py_free(self);
}

PyTypeObject *py_handle_type;

PyType_Spec py_handle_spec = {
	.name = "pinpool._core.Handle",
	.basicsize = sizeof(struct py_handle),
	.flags = Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.slots = (PyType_Slot[]){ { Py_tp_dealloc, handle_dealloc }, {} },
};

static int unwrap(PyObject *object, enum py_kind kind, void **pointer)
{
	struct py_handle *handle = (struct py_handle *)object;

	if (!Py_IS_TYPE(object, py_handle_type) || handle->kind != kind) {
		PyErr_SetString(PyExc_TypeError, "not a handle of that kind");
		return 0;
	}
	*pointer = handle->pointer;
	return 1;
}

int py_to_pool(PyObject *handle, void *pool)
{
	return unwrap(handle, KIND_POOL, pool);
}

int py_to_buf(PyObject *handle, void *buf)
{
	return unwrap(handle, KIND_BUFFER, buf);
}

int py_to_ring(PyObject *handle, void *ring)
{
	return unwrap(handle, KIND_RING, ring);
}

static PyObject *map_private(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool_buf *buf;

	if (!py_to_buf(handle, &buf))
		return NULL;
	return py_handle(KIND_PRIVATE, CALL_PTR(pinpool_map_private(buf)),
			 (struct py_handle *)handle);
}

/*
 * Maps the buffer's pages again, at an address that is not registered with
 * CUDA. Linux refuses this for hugetlb pages.
 */
static PyObject *map_alias(PyObject *Py_UNUSED(module), PyObject *object)
{
	struct py_handle alias = { .kind = KIND_ALIAS };
	struct pinpool_buf *buf;
	char *data, *start;
	size_t lead;

	if (!py_to_buf(object, &buf))
		return NULL;
	data = pinpool_data(buf);
	lead = (uintptr_t)data % getpagesize();
	alias.size = lead + pinpool_size(buf);
	/* With an old size of 0, mremap() duplicates a shared mapping. */
	start = mremap(data - lead, 0, alias.size, MREMAP_MAYMOVE);
	if (start == MAP_FAILED)
		return PyErr_SetFromErrno(PyExc_OSError);
	alias.start = (uintptr_t)start;
	alias.pointer = start + lead;
	alias.buffer = (struct py_handle *)object;
	return adopt(&alias);
}

PyMethodDef py_handle_calls[] = {
	{ "map_private", map_private, METH_O, NULL },
	{ "map_alias", map_alias, METH_O, NULL },
	{},
};
