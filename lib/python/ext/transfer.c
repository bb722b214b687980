// SPDX-License-Identifier: MIT
/* The calls that reach CUDA and files. */
#include "binding.h"

/* The first three arguments of most calls here. */
struct range {
	struct pinpool_buf *buf;
	Py_ssize_t offset, size;
};

static int to_range(PyObject *tuple, void *out)
{
	struct range *range = out;

	return PyArg_ParseTuple(tuple, "O&nn", py_to_buf, &range->buf,
				&range->offset, &range->size);
}

static PyObject *register_range(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_opts opts;
	struct range r;

	if (PyArg_ParseTuple(args, "O&O&", to_range, &r, py_to_opts, &opts))
		CALL(pinpool_register(r.buf, r.offset, r.size, &opts));
	return py_none();
}

static PyObject *register_pool(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_opts opts;
	struct pinpool *pool;

	if (PyArg_ParseTuple(args, "O&O&", py_to_pool, &pool, py_to_opts,
			     &opts))
		CALL(pinpool_register_pool(pool, &opts));
	return py_none();
}

static PyObject *unregister_range(PyObject *Py_UNUSED(module), PyObject *range)
{
	struct range r;

	if (to_range(range, &r))
		CALL(pinpool_unregister(r.buf, r.offset, r.size));
	return py_none();
}

static PyObject *find_cuts(PyObject *Py_UNUSED(module), PyObject *range)
{
	size_t *cuts = NULL;
	int count = 0, room;
	PyObject *list, *cut;
	struct range r;

	if (!to_range(range, &r))
		return NULL;
	do {
		room = count;
		PyMem_Free(cuts);
		cuts = PyMem_New(size_t, room);
		if (!cuts)
			return PyErr_NoMemory();
		count = CALL(pinpool_cuts(r.buf, r.offset, r.size, cuts, room));
	} while (count > room);

	list = PyErr_Occurred() ? NULL : PyList_New(count);
	while (list && count--) {
		cut = PyLong_FromSize_t(cuts[count]);
		if (cut)
			PyList_SetItem(list, count, cut);
		else
			Py_CLEAR(list);
	}
	PyMem_Free(cuts);
	return list;
}

static PyObject *device_pointer(PyObject *Py_UNUSED(module), PyObject *args)
{
	unsigned int device;
	uint64_t address;
	struct range r;

	if (!PyArg_ParseTuple(args, "O&I", to_range, &r, &device) ||
	    CALL(pinpool_device_pointer(r.buf, r.offset, device, &address)) < 0)
		return NULL;
	return PyLong_FromUnsignedLongLong(address);
}

static PyObject *copy_with(typeof(pinpool_copy_to_device) *call, PyObject *args)
{
	unsigned long long address;
	struct range r;
	void *stream;

	if (!PyArg_ParseTuple(args, "O&KO&", to_range, &r, &address,
			      py_to_stream, &stream))
		return NULL;
	return py_int(CALL(call(r.buf, r.offset, r.size, address, stream)));
}

static PyObject *copy_to_device(PyObject *Py_UNUSED(module), PyObject *args)
{
	return copy_with(pinpool_copy_to_device, args);
}

static PyObject *copy_from_device(PyObject *Py_UNUSED(module), PyObject *args)
{
	return copy_with(pinpool_copy_from_device, args);
}

static int hold_for_stream(const struct py_handle *handle, void *stream)
{
	struct py_hold hold;
	int err = py_hold_take(&hold, handle);

	if (err)
		return err;
	err = py_hold_give(&hold, stream);
	if (err) {
		pinpool_release(hold.buf);
		errno = -err;
	}
	return err;
}

static PyObject *hold_until(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct py_handle *handle;
	struct pinpool_buf *buf;
	void *stream;

	if (PyArg_ParseTuple(args, "OO&", &handle, py_to_stream, &stream) &&
	    py_to_buf(&handle->ob_base, &buf))
		CALL(hold_for_stream(handle, stream));
	return py_none();
}

static PyObject *set_gauge(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool *pool;

	if (py_to_pool(handle, &pool)) {
		Py_INCREF(handle);
		py_gauge = pool;
	}
	return py_none();
}

static PyObject *read_file(PyObject *Py_UNUSED(module), PyObject *args)
{
	unsigned long long position, to;
	struct pinpool_read_opts opts;
	struct range r;
	void *stream;
	int fd;

	if (!PyArg_ParseTuple(args, "O&iKKO&O&", to_range, &r, &fd, &position,
			      &to, py_to_stream, &stream, py_to_read_opts,
			      &opts))
		return NULL;
	if (to)
		CALL(pinpool_read_and_copy(r.buf, r.offset, r.size, fd,
					   position, to, stream, &opts));
	else
		CALL(pinpool_read(r.buf, r.offset, r.size, fd, position,
				  &opts));
	return py_none();
}

static PyObject *ring_create(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_opts opts;
	Py_ssize_t size;

	if (!PyArg_ParseTuple(args, "nO&", &size, py_to_opts, &opts))
		return NULL;
	return py_handle(KIND_RING, CALL_PTR(pinpool_ring_create(size, &opts)),
			 NULL);
}

static PyObject *ring_read(PyObject *Py_UNUSED(module), PyObject *args)
{
	unsigned long long position, to;
	struct pinpool_read_opts opts;
	struct pinpool_ring *ring;
	Py_ssize_t size;
	void *stream;
	int fd;

	if (PyArg_ParseTuple(args, "O&niKKO&O&", py_to_ring, &ring, &size, &fd,
			     &position, &to, py_to_stream, &stream,
			     py_to_read_opts, &opts))
		CALL_ON(ring, pinpool_ring_read(ring, size, fd, position, to,
						stream, &opts));
	return py_none();
}

PyMethodDef py_transfer_calls[] = {
	{ "register", register_range, METH_VARARGS, NULL },
	{ "register_pool", register_pool, METH_VARARGS, NULL },
	{ "unregister", unregister_range, METH_O, NULL },
	{ "cuts", find_cuts, METH_O, NULL },
	{ "device_pointer", device_pointer, METH_VARARGS, NULL },
	{ "copy_to_device", copy_to_device, METH_VARARGS, NULL },
	{ "copy_from_device", copy_from_device, METH_VARARGS, NULL },
	{ "hold_until", hold_until, METH_VARARGS, NULL },
	{ "set_gauge", set_gauge, METH_O, NULL },
	{ "read", read_file, METH_VARARGS, NULL },
	{ "ring_create", ring_create, METH_VARARGS, NULL },
	{ "ring_read", ring_read, METH_VARARGS, NULL },
	{},
};
