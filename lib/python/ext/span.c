// SPDX-License-Identifier: MIT
/*
 * The buffer protocol. Counting exports is not enough to keep memory alive:
 * torch.frombuffer() ends its export at once, and keeps only Py_buffer.obj. So
 * that object is a span, which holds the handle and has no release() method.
 */
#include "binding.h"

#include <structmember.h>

/*
 * The base class of Buffer. It exports whatever Buffer._span() returns, and has
 * the few methods that every hand-over calls.
 */
struct py_exporter {
	PyObject ob_base;
	PyObject *whole; /* a span; None or NULL once it is released */
	PyObject *lent; /* a set of spans, kept alive until this is freed */
};

static PyObject *make_span(struct py_handle *handle, Py_ssize_t offset,
			   Py_ssize_t size)
{
	struct py_handle *buffer = handle->buffer ?: handle;
	struct pinpool_buf *buf;
	struct py_span *span;

	if (!py_to_buf(&buffer->ob_base, &buf))
		return NULL;
	if (offset < 0 || size < 0 ||
	    (size_t)offset + size > pinpool_size(buf)) {
		PyErr_SetString(PyExc_ValueError, "a span outside its buffer");
		return NULL;
	}
	/*
	 * This fails in a forked child that could not join. Repeat it to raise.
	 */
	if (!pinpool_data(buf) && !CALL_PTR(pinpool_data(buf)))
		return NULL;
	span = (struct py_span *)PyType_GenericAlloc(py_span_type, 0);
	if (!span)
		return NULL;
	span->handle = (struct py_handle *)Py_NewRef(&handle->ob_base);
	span->offset = offset;
	span->size = size;
	span->data = handle->buffer ? handle->pointer : pinpool_data(buf);
	span->data += offset;
	span->read_only = handle->kind != KIND_PRIVATE &&
			  (pinpool_flags(buf) & PINPOOL_READ_ONLY);
	return &span->ob_base;
}

static PyObject *span_new(PyTypeObject *Py_UNUSED(type), PyObject *args,
			  PyObject *Py_UNUSED(keywords))
{
	struct py_handle *handle;
	Py_ssize_t offset, size;

	if (!PyArg_ParseTuple(args, "O!nn", py_handle_type, &handle, &offset,
			      &size))
		return NULL;
	return make_span(handle, offset, size);
}

static void span_dealloc(PyObject *self)
{
	struct py_span *span = (struct py_span *)self;

	if (span->weak_refs)
		PyObject_ClearWeakRefs(self);
	Py_DECREF(&span->handle->ob_base);
	py_free(self);
}

static int span_get_buffer(PyObject *self, Py_buffer *view, int flags)
{
	struct py_span *span = (struct py_span *)self;

	return PyBuffer_FillInfo(view, self, span->data, span->size,
				 span->read_only, flags);
}

static PyObject *span_address(PyObject *self, void *Py_UNUSED(closure))
{
	return PyLong_FromVoidPtr(((struct py_span *)self)->data);
}

static PyMemberDef span_members[] = {
	{ "handle", T_OBJECT, offsetof(struct py_span, handle), READONLY,
	  NULL },
	{ "offset", T_PYSSIZET, offsetof(struct py_span, offset), READONLY,
	  NULL },
	{ "size", T_PYSSIZET, offsetof(struct py_span, size), READONLY, NULL },
	{ "read_only", T_BOOL, offsetof(struct py_span, read_only), READONLY,
	  NULL },
	{ "__weaklistoffset__", T_PYSSIZET, offsetof(struct py_span, weak_refs),
	  READONLY, NULL },
	{},
};

static PyGetSetDef span_properties[] = {
	{ .name = "address", .get = span_address },
	{},
};

static PyType_Slot span_slots[] = {
	{ Py_tp_new, span_new },
	{ Py_tp_dealloc, span_dealloc },
	{ Py_bf_getbuffer, span_get_buffer },
	{ Py_tp_members, span_members },
	{ Py_tp_getset, span_properties },
	{},
};

PyTypeObject *py_span_type;

PyType_Spec py_span_spec = {
	.name = "pinpool._core.Span",
	.basicsize = sizeof(struct py_span),
	.flags = Py_TPFLAGS_IMMUTABLETYPE,
	.slots = span_slots,
};

static int exporter_init(PyObject *self, PyObject *args,
			 PyObject *Py_UNUSED(keywords))
{
	struct py_exporter *exporter = (struct py_exporter *)self;
	PyObject *handle, *span, *old;
	struct pinpool_buf *buf;

	if (!PyArg_UnpackTuple(args, "Buffer", 1, 1, &handle) ||
	    !py_to_buf(handle, &buf))
		return -1;
	span = make_span((struct py_handle *)handle, 0,
			 (Py_ssize_t)pinpool_size(buf));
	if (!span)
		return -1;
	old = exporter->whole;
	exporter->whole = span;
	Py_XDECREF(old);
	return 0;
}

static PyObject *exporter_live(PyObject *self, PyObject *Py_UNUSED(args))
{
	PyObject *whole = ((struct py_exporter *)self)->whole;

	if (whole && Py_IS_TYPE(whole, py_span_type))
		return Py_NewRef(whole);
	py_invalid(
		PyUnicode_FromString("the buffer has been released or sent"));
	return NULL;
}

static PyObject *exporter_address(PyObject *self, void *Py_UNUSED(closure))
{
	PyObject *span = exporter_live(self, NULL);
	PyObject *address = span ? span_address(span, NULL) : NULL;

	Py_XDECREF(span);
	return address;
}

/*
 * Keeps @span alive as long as the exporter, if NumPy is asking.
 * numpy.ndarray(buffer=) also ends its export at once, but it keeps the Buffer,
 * which can be released, and not the span. It is recognised by
 * PyBUF_ANY_CONTIGUOUS, which memoryview and the standard library never
 * request.
 */
static int lend(struct py_exporter *exporter, PyObject *span, int flags)
{
	if ((flags & PyBUF_ANY_CONTIGUOUS) != PyBUF_ANY_CONTIGUOUS)
		return 0;
	if (!exporter->lent)
		exporter->lent = PySet_New(NULL);
	return exporter->lent ? PySet_Add(exporter->lent, span) : -1;
}

static int exporter_get_buffer(PyObject *self, Py_buffer *view, int flags)
{
	PyObject *span = PyObject_CallMethod(self, "_span", NULL);
	int err = -1;

	view->obj = NULL;
	if (span && !lend((struct py_exporter *)self, span, flags))
		err = PyObject_GetBuffer(span, view, flags);
	Py_XDECREF(span);
	return err;
}

/* Never called; numpy.frombuffer() keeps its export only if this exists. */
static void exporter_release_buffer(PyObject *Py_UNUSED(self),
				    Py_buffer *Py_UNUSED(view))
{
}

static void exporter_dealloc(PyObject *self)
{
	Py_XDECREF(((struct py_exporter *)self)->whole);
	Py_XDECREF(((struct py_exporter *)self)->lent);
	py_free(self);
}

static PyMemberDef exporter_members[] = {
	{ "_whole", T_OBJECT, offsetof(struct py_exporter, whole), 0, NULL },
	{},
};

static PyMethodDef exporter_methods[] = {
	{ "_live", exporter_live, METH_NOARGS, NULL },
	{},
};

static PyGetSetDef exporter_properties[] = {
	{
		.name = "address",
		.get = exporter_address,
		.doc = "Where this process maps it. Unlike a view, a number keeps nothing alive.",
	},
	{},
};

static PyType_Slot exporter_slots[] = {
	{ Py_tp_new, PyType_GenericNew },
	{ Py_tp_init, exporter_init },
	{ Py_tp_members, exporter_members },
	{ Py_tp_methods, exporter_methods },
	{ Py_tp_getset, exporter_properties },
	{ Py_tp_dealloc, exporter_dealloc },
	{ Py_bf_getbuffer, exporter_get_buffer },
	{ Py_bf_releasebuffer, exporter_release_buffer },
	{},
};

PyType_Spec py_exporter_spec = {
	.name = "pinpool._core.Exporter",
	.basicsize = sizeof(struct py_exporter),
	.flags = Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_BASETYPE,
	.slots = exporter_slots,
};
