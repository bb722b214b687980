// SPDX-License-Identifier: MIT
/*
 * Streams as holders of a buffer. pinpool_release_after() consumes a handle,
 * but ours may have views. So each stream is given a second handle, whose
 * release says that the first, and what was registered through it, may go.
 */
#include "binding.h"

#include "handle/buffer.h"

struct py_holders {
	atomic_size_t count; /* the Python handle, and one for each fence */
	struct pinpool_buf *buf;
	unsigned int generation; /* a forked child has none of the streams */
};

void py_holders_put(struct py_holders *holders)
{
	if (holders->generation == pp_generation &&
	    atomic_fetch_sub(&holders->count, 1) > 1)
		return;
	pinpool_release(holders->buf);
	free(holders);
}

static void stream_done(struct pinpool_buf *second)
{
	py_holders_put(second->private);
}

static int hold_for_stream(struct py_holders *holders, void *stream)
{
	struct pinpool_buf *second;
	int err;

	second = pinpool_hold(holders->buf->pool, holders->buf->id, 0);
	if (!second)
		return -errno;
	if (holders->generation == pp_generation) {
		atomic_fetch_add(&holders->count, 1);
		second->private = holders;
		second->on_release = stream_done;
	}
	err = pinpool_release_after(second, stream);
	if (err) {
		pinpool_release(second);
		errno = -err;
	}
	return err;
}

static PyObject *hold_until(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct py_handle *handle;
	struct pinpool_buf *buf;
	void *stream;

	if (!PyArg_ParseTuple(args, "OO&", &handle, py_to_stream, &stream) ||
	    !py_to_buf(&handle->ob_base, &buf))
		return NULL;
	if (!handle->holders) {
		handle->holders = malloc(sizeof(*handle->holders));
		if (!handle->holders)
			return PyErr_NoMemory();
		*handle->holders = (struct py_holders){ 1, buf, pp_generation };
	}
	CALL(hold_for_stream(handle->holders, stream));
	return py_none();
}

/* How many fences the buffer waits for, or None if it never had one. */
static PyObject *fences(PyObject *Py_UNUSED(module), PyObject *object)
{
	struct py_handle *handle = (struct py_handle *)object;
	struct pinpool_buf *buf;

	if (!py_to_buf(object, &buf) || !handle->holders)
		return py_none();
	return PyLong_FromSize_t(handle->holders->count - 1);
}

PyMethodDef py_stream_calls[] = {
	{ "hold_until", hold_until, METH_VARARGS, NULL },
	{ "fences", fences, METH_O, NULL },
	{},
};
