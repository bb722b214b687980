// SPDX-License-Identifier: MIT
/*
 * Nothing closes a handle but the loss of its last Python reference. A view, or
 * a call on another thread, has one, so neither can outlive what it uses.
 */
#include "binding.h"

static void drop(enum py_kind kind, void *pointer, struct py_handle *buffer,
		 struct py_holders *holders)
{
	PyThreadState *outer = py_leave();

	switch (kind) {
	case KIND_POOL:
		pinpool_close(pointer);
		break;
	case KIND_BUFFER:
		if (holders)
			py_holders_put(holders);
		else
			pinpool_release(pointer);
		break;
	case KIND_PRIVATE:
		pinpool_unmap_private(buffer->pointer, pointer);
		break;
	case KIND_RING:
		pinpool_ring_close(pointer);
		break;
	}
	py_return(outer, false);
}

PyObject *py_handle(enum py_kind kind, void *pointer, struct py_handle *buffer)
{
	struct py_handle *handle = NULL;

	if (!pointer)
		return NULL;
	if (!PyErr_Occurred())
		handle = PyObject_New(struct py_handle, &py_handle_type);
	if (!handle) {
		drop(kind, pointer, buffer, NULL);
		return NULL;
	}
	handle->kind = kind;
	handle->pointer = pointer;
	handle->buffer = buffer;
	handle->holders = NULL;
	Py_XINCREF(buffer);
	return &handle->ob_base;
}

static void handle_dealloc(PyObject *self)
{
	struct py_handle *handle = (struct py_handle *)self;

	drop(handle->kind, handle->pointer, handle->buffer, handle->holders);
	Py_XDECREF(handle->buffer);
	PyObject_Free(self);
}

PyTypeObject py_handle_type = {
	.ob_base = { PyObject_HEAD_INIT(NULL) 0 },
	.tp_name = "pinpool._core.Handle",
	.tp_basicsize = sizeof(struct py_handle),
	.tp_flags = Py_TPFLAGS_DEFAULT,
	.tp_dealloc = handle_dealloc,
};

static int unwrap(PyObject *object, enum py_kind kind, void **pointer)
{
	struct py_handle *handle = (struct py_handle *)object;

	if (!Py_IS_TYPE(object, &py_handle_type) || handle->kind != kind) {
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
 * Gives up a buffer's reference but keeps its pool mapped. For a child that has
 * just been forked, in which no other thread can be using the handle.
 */
static PyObject *disown(PyObject *Py_UNUSED(module), PyObject *object)
{
	struct py_handle *handle = (struct py_handle *)object;
	struct pinpool_buf *buf;
	struct pinpool *pool;

	if (!py_to_buf(object, &buf))
		return NULL;
	pool = CALL_PTR(pinpool_pool_of(buf));
	if (!pool)
		return NULL;
	handle->kind = KIND_POOL;
	handle->pointer = pool;
	drop(KIND_BUFFER, buf, NULL, handle->holders);
	handle->holders = NULL;
	return py_none();
}

PyMethodDef py_handle_calls[] = {
	{ "map_private", map_private, METH_O, NULL },
	{ "disown", disown, METH_O, NULL },
	{},
};
