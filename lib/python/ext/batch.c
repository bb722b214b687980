// SPDX-License-Identifier: MIT
#include "batch.h"

/* Gives the new reference @object, which may be NULL, to the batch. Returns it. */
static PyObject *keep(struct py_batch *batch, PyObject *object)
{
	int err = !object || PyList_Append(batch->kept, object);

	Py_XDECREF(object);
	return err ? NULL : object;
}

static bool has_one_for_each_key(const struct py_batch *batch, Py_ssize_t count,
				 const char *what)
{
	if (count != batch->count)
		py_invalid(PyUnicode_FromFormat(
			"there are %zd keys but %zd %s; give one for each key",
			batch->count, count, what));
	return count == batch->count;
}

/*
 * Copies an iterable, so that no other thread can change it. It refuses one key
 * or value in place of several, which would pass for its bytes.
 */
static PyObject *freeze(struct py_batch *batch, PyObject *items,
			const char *what)
{
	if (PyUnicode_Check(items) || PyBytes_Check(items) ||
	    PyByteArray_Check(items))
		return PyErr_Format(PyExc_TypeError,
				    "the %s must be a list, not a single %S",
				    what, (PyObject *)Py_TYPE(items));
	return keep(batch, PySequence_Tuple(items));
}

static bool take_key(struct py_batch *batch, PyObject *object,
		     struct pinpool_key *key)
{
	Py_ssize_t len = 0;
	char *data = NULL;

	if (PyByteArray_Check(object) || PyMemoryView_Check(object))
		object = keep(batch, PyBytes_FromObject(object));
	if (!object)
		return false;
	if (PyBytes_Check(object))
		PyBytes_AsStringAndSize(object, &data, &len);
	else if (PyUnicode_Check(object))
		data = (char *)PyUnicode_AsUTF8AndSize(object, &len);
	else
		PyErr_Format(PyExc_TypeError,
			     "a key must be bytes or a str, not %S",
			     (PyObject *)Py_TYPE(object));
	*key = (struct pinpool_key){ data, len };
	return data;
}

/* One allocation serves all of the arrays. That of the bytes comes last. */
static bool make_arrays(struct py_batch *batch)
{
	const size_t each = sizeof(*batch->keys) + sizeof(*batch->values) +
			    sizeof(void *) + sizeof(*batch->lens) +
			    sizeof(*batch->answers);

	batch->keys = PyMem_Calloc(batch->count, each);
	if (!batch->keys)
		return PyErr_NoMemory();
	batch->values = (void *)(batch->keys + batch->count);
	batch->blocks = (void *)(batch->values + batch->count);
	batch->lens = (void *)(batch->blocks + batch->count);
	batch->answers = (void *)(batch->lens + batch->count);
	return true;
}

bool py_batch_begin(struct py_batch *batch, PyObject *keys)
{
	Py_ssize_t i;
	bool good;

	*batch = (struct py_batch){ .kept = PyList_New(0) };
	keys = batch->kept ? freeze(batch, keys, "keys") : NULL;
	batch->count = keys ? PyTuple_Size(keys) : 0;
	good = keys && make_arrays(batch);
	for (i = 0; good && i < batch->count; i++)
		good = take_key(batch, PyTuple_GetItem(keys, i),
				&batch->keys[i]);
	if (!good)
		py_batch_end(batch);
	return good;
}

void py_batch_end(struct py_batch *batch)
{
	while (batch->part_count--)
		PyBuffer_Release(&batch->views[batch->part_count]);
	PyMem_Free(batch->views);
	PyMem_Free(batch->parts);
	PyMem_Free(batch->keys);
	Py_XDECREF(batch->kept);
}

static bool add_part(struct py_batch *batch, PyObject *part, PyObject *convert,
		     bool writable)
{
	Py_buffer *view = &batch->views[batch->part_count];
	int flags = writable ? PyBUF_WRITABLE : PyBUF_SIMPLE;
	unsigned long long address;
	PyObject *owner;

	if (!PyObject_CheckBuffer(part) ||
	    PyObject_GetBuffer(part, view, flags)) {
		if (PyErr_Occurred() &&
		    !PyErr_ExceptionMatches(PyExc_Exception))
			return false;
		PyErr_Clear();
		part = keep(batch, PyObject_CallFunction(convert, "Oi", part,
							 writable));
		if (!part)
			return false;
		if (PyTuple_Check(part)) {
			if (!PyArg_ParseTuple(part, "KnO", &address, &view->len,
					      &owner))
				return false;
			view->buf = (void *)(uintptr_t)address;
			view->obj = NULL;
		} else if (PyObject_GetBuffer(part, view, flags)) {
			return false;
		}
	}
	batch->parts[batch->part_count++] = (struct iovec){ view->buf,
							    view->len };
	return true;
}

/*
 * Returns a list of the parts of all @values, and counts each value's. The batch
 * owns the list.
 */
static PyObject *flatten(struct py_batch *batch, PyObject *values)
{
	PyObject *parts = keep(batch, PyList_New(0)), *value;
	Py_ssize_t i, before;

	for (i = 0; parts && i < batch->count; i++) {
		value = PyTuple_GetItem(values, i);
		before = PyList_Size(parts);
		if (PyList_Check(value) || PyTuple_Check(value) ?
			    PyList_SetSlice(parts, before, before, value) :
			    PyList_Append(parts, value))
			return NULL;
		batch->values[i].count = PyList_Size(parts) - before;
	}
	return parts;
}

bool py_batch_values(struct py_batch *batch, PyObject *values,
		     PyObject *convert, bool writable)
{
	PyObject *parts;
	Py_ssize_t i, at;

	values = freeze(batch, values, "values");
	if (!values ||
	    !has_one_for_each_key(batch, PyTuple_Size(values), "values"))
		return false;
	parts = flatten(batch, values);
	if (!parts)
		return false;
	batch->parts = PyMem_Calloc(PyList_Size(parts), sizeof(*batch->parts));
	batch->views = PyMem_Calloc(PyList_Size(parts), sizeof(*batch->views));
	if (!batch->parts || !batch->views)
		return PyErr_NoMemory();
	for (i = 0; i < PyList_Size(parts); i++)
		if (!add_part(batch, PyList_GetItem(parts, i), convert,
			      writable))
			return false;
	for (i = 0, at = 0; i < batch->count; i++) {
		batch->values[i].parts = batch->parts + at;
		at += (Py_ssize_t)batch->values[i].count;
	}
	return true;
}

bool py_batch_lens(struct py_batch *batch, PyObject *sizes)
{
	bool several = PyList_Check(sizes);
	Py_ssize_t i;

	if (several &&
	    !has_one_for_each_key(batch, PyList_Size(sizes), "sizes"))
		return false;
	for (i = 0; i < batch->count && !PyErr_Occurred(); i++)
		batch->lens[i] = PyLong_AsSize_t(
			several ? PyList_GetItem(sizes, i) : sizes);
	return !PyErr_Occurred();
}
