// SPDX-License-Identifier: MIT
/*
 * Replacing inherited buffers with private copies at the same addresses. These
 * calls are for a child that has just been forked, and so has one thread.
 */
#include "binding.h"

#include <sys/mman.h>

static PyObject *remap(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool *pool;

	if (py_to_pool(handle, &pool))
		CALL(pinpool_remap(pool));
	return py_none();
}

static bool replace_with_copy(void *start, size_t size)
{
	void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (copy == MAP_FAILED)
		return false;
	memcpy(copy, start, size);
	if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) ==
	    start)
		return true;
	munmap(copy, size);
	return false;
}

/*
 * Releases @handle's buffer. Spans still refer to the object, so it becomes a
 * handle of the buffer's pool.
 */
static void disown(struct py_handle *handle)
{
	struct pinpool_buf *buf = handle->pointer;

	handle->kind = KIND_POOL;
	handle->pointer = pinpool_pool_of(buf);
	pinpool_release(buf);
}

static struct py_handle *item(PyObject *handles, Py_ssize_t index)
{
	return (struct py_handle *)PyTuple_GetItem(handles, index);
}

/*
 * Replaces a range of pages with a private copy, and releases the buffers in
 * it. The arguments are a tuple of those buffers, and the range's start and
 * size. The range must be in the old mapping that remap() left behind. Returns
 * False, having changed nothing, if any other buffer lies in those pages or
 * there is no memory for the copy.
 */
static PyObject *privatize(PyObject *Py_UNUSED(module), PyObject *args)
{
	Py_ssize_t start, size, i;
	struct pinpool_buf *buf;
	PyObject *handles;
	bool done;

	if (!PyArg_ParseTuple(args, "O!nn", &PyTuple_Type, &handles, &start,
			      &size))
		return NULL;
	for (i = 0; i < PyTuple_Size(handles); i++)
		if (!py_to_buf(&item(handles, i)->ob_base, &buf))
			return NULL;

	for (i = 0; i < PyTuple_Size(handles); i++)
		py_index_remove(item(handles, i));
	done = !py_index_overlaps(start, size) &&
	       replace_with_copy((void *)start, size);
	for (i = 0; i < PyTuple_Size(handles); i++) {
		if (done)
			disown(item(handles, i));
		else if (py_index_add(item(handles, i)))
			return NULL;
	}
	return PyBool_FromLong(done);
}

PyMethodDef py_inherit_calls[] = {
	{ "remap", remap, METH_O, NULL },
	{ "privatize", privatize, METH_VARARGS, NULL },
	{},
};
