// SPDX-License-Identifier: MIT
/* The calls on caches. Each takes a batch, and releases the GIL once for it. */
#include "batch.h"

static const struct py_field stats_fields[] = {
	FIELD(pinpool_cache_stats, size),
	FIELD(pinpool_cache_stats, keys),
	FIELD(pinpool_cache_stats, bytes),
	FIELD(pinpool_cache_stats, hits),
	FIELD(pinpool_cache_stats, misses),
	FIELD(pinpool_cache_stats, evictions),
	{},
};

static PyObject *cache_open(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_opts opts;
	const char *name, *tag;

	if (!PyArg_ParseTuple(args, "yyO&", &name, &tag, py_to_opts, &opts))
		return NULL;
	return py_handle(KIND_POOL,
			 CALL_PTR_ON(&py_names,
				     pinpool_cache_open(name, tag, &opts)),
			 NULL);
}

static PyObject *cache_stats(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool_cache_stats stats = { .sz = sizeof(stats) };
	struct pinpool *cache;

	if (py_to_pool(handle, &cache))
		CALL(pinpool_cache_get_stats(cache, &stats));
	return py_record(&stats, stats_fields);
}

static PyObject *cache_clear(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool *cache;

	if (py_to_pool(handle, &cache))
		CALL(pinpool_cache_clear(cache));
	return py_none();
}

/* Ends @batch, and returns its answers as a list of bools. */
static PyObject *answers(struct py_batch *batch)
{
	PyObject *list = PyErr_Occurred() ? NULL : PyList_New(batch->count);
	Py_ssize_t i;

	for (i = 0; list && i < batch->count; i++)
		PyList_SetItem(list, i, PyBool_FromLong(batch->answers[i]));
	py_batch_end(batch);
	return list;
}

/*
 * Ends @batch, and returns its blocks as a list of handles and None. @status is
 * the result of the call that was to fill them in.
 */
static PyObject *blocks(struct py_batch *batch, int status)
{
	PyObject *list = PyErr_Occurred() ? NULL : PyList_New(batch->count);
	PyObject *item;
	Py_ssize_t i;

	for (i = 0; status >= 0 && i < batch->count; i++) {
		/* With an exception set, py_buffer() only releases the block. */
		item = batch->blocks[i] ? py_buffer(batch->blocks[i], 0) :
					  py_none();
		if (item)
			PyList_SetItem(list, i, item);
	}
	if (PyErr_Occurred())
		Py_CLEAR(list);
	py_batch_end(batch);
	return list;
}

static PyObject *count_prefix(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool *cache;
	struct py_batch b;
	PyObject *keys;
	int count;

	if (!PyArg_ParseTuple(args, "O&O", py_to_pool, &cache, &keys) ||
	    !py_batch_begin(&b, keys))
		return NULL;
	count = CALL(pinpool_cache_count_prefix(cache, b.keys, b.count));
	py_batch_end(&b);
	return py_int(count);
}

static PyObject *ask_with(typeof(pinpool_cache_contains_many) *call,
			  PyObject *args)
{
	struct pinpool *cache;
	struct py_batch b;
	PyObject *keys;

	if (!PyArg_ParseTuple(args, "O&O", py_to_pool, &cache, &keys) ||
	    !py_batch_begin(&b, keys))
		return NULL;
	CALL(call(cache, b.keys, b.count, b.answers));
	return answers(&b);
}

static PyObject *contains_many(PyObject *Py_UNUSED(module), PyObject *args)
{
	return ask_with(pinpool_cache_contains_many, args);
}

static PyObject *delete_many(PyObject *Py_UNUSED(module), PyObject *args)
{
	return ask_with(pinpool_cache_delete_many, args);
}

static PyObject *put_many(PyObject *Py_UNUSED(module), PyObject *args)
{
	PyObject *keys, *values, *convert;
	struct pinpool *cache;
	struct py_batch b;

	if (!PyArg_ParseTuple(args, "O&OOO", py_to_pool, &cache, &keys, &values,
			      &convert) ||
	    !py_batch_begin(&b, keys))
		return NULL;
	if (py_batch_values(&b, values, convert, false))
		CALL(pinpool_cache_put_many(cache, b.keys, b.values, b.count,
					    b.answers));
	return answers(&b);
}

static PyObject *read_many(PyObject *Py_UNUSED(module), PyObject *args)
{
	PyObject *keys, *values, *convert;
	struct pinpool *cache;
	struct py_batch b;
	int prefix;

	if (!PyArg_ParseTuple(args, "O&OOOp", py_to_pool, &cache, &keys,
			      &values, &convert, &prefix) ||
	    !py_batch_begin(&b, keys))
		return NULL;
	if (py_batch_values(&b, values, convert, true))
		CALL(pinpool_cache_read_many(cache, b.keys, b.values, b.count,
					     prefix ? PINPOOL_PREFIX : 0,
					     b.answers));
	return answers(&b);
}

static PyObject *get_many(PyObject *Py_UNUSED(module), PyObject *args)
{
	unsigned int flags = PINPOOL_INHERIT;
	struct pinpool *cache;
	struct py_batch b;
	PyObject *keys;
	int prefix;

	if (!PyArg_ParseTuple(args, "O&Op", py_to_pool, &cache, &keys,
			      &prefix) ||
	    !py_batch_begin(&b, keys))
		return NULL;
	flags |= prefix ? PINPOOL_PREFIX : 0;
	return blocks(&b, CALL(pinpool_cache_get_many(cache, b.keys, b.count,
						      flags, b.blocks)));
}

static PyObject *reserve_many(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool *cache;
	PyObject *keys, *sizes;
	struct py_batch b;
	int status = -1;

	if (!PyArg_ParseTuple(args, "O&OO", py_to_pool, &cache, &keys,
			      &sizes) ||
	    !py_batch_begin(&b, keys))
		return NULL;
	if (py_batch_lens(&b, sizes))
		status = CALL(pinpool_cache_reserve_many(cache, b.keys, b.lens,
							 b.count,
							 PINPOOL_INHERIT,
							 b.blocks));
	return blocks(&b, status);
}

/*
 * Returns an array of twice as many buffers as @list has handles, or NULL with an
 * exception. A handle that nothing but the list refers to has no views. Its buffer
 * is taken from it, and goes in the first half. The buffers of the other handles
 * are borrowed, and go in the second half. The rest of the array is NULL.
 */
static struct pinpool_buf **take_unviewed(PyObject *list, Py_ssize_t count)
{
	struct pinpool_buf **bufs = PyMem_Calloc(2 * count, sizeof(void *));
	struct py_handle *handle;
	Py_ssize_t i;

	if (!bufs)
		PyErr_NoMemory();
	for (i = 0; bufs && i < count; i++)
		if (!py_to_buf(PyList_GetItem(list, i), &bufs[count + i])) {
			PyMem_Free(bufs);
			return NULL;
		}
	for (i = 0; bufs && i < count; i++) {
		handle = (struct py_handle *)PyList_GetItem(list, i);
		if (Py_REFCNT(&handle->ob_base) > 1)
			continue;
		py_index_remove(handle);
		handle->pointer = NULL;
		bufs[i] = bufs[count + i];
		bufs[count + i] = NULL;
	}
	return bufs;
}

static PyObject *publish(PyObject *Py_UNUSED(module), PyObject *list)
{
	Py_ssize_t count = PyList_Size(list);
	struct pinpool_buf **bufs;
	PyThreadState *outer;
	int err;

	bufs = count < 0 ? NULL : take_unviewed(list, count);
	if (!bufs)
		return NULL;
	/* This is not CALL(), since a call that frees handles cannot be repeated. */
	outer = py_leave();
	err = pinpool_cache_publish(bufs, count, 0);
	err = pinpool_cache_publish(bufs + count, count, PINPOOL_KEEP) ?: err;
	errno = -err;
	if (py_return(outer, err)) {
		errno = EINTR;
		PyErr_SetFromErrno(PyExc_OSError);
	}
	PyMem_Free(bufs);
	return py_none();
}

static PyObject *release_many(PyObject *Py_UNUSED(module), PyObject *list)
{
	Py_ssize_t count = PyList_Size(list), i, taken = 0;
	struct pinpool_buf **bufs;
	PyThreadState *outer;

	bufs = count < 0 ? NULL : take_unviewed(list, count);
	if (!bufs)
		return NULL;
	/* A gap would end the library's batch. */
	for (i = 0; i < count; i++)
		if (bufs[i])
			bufs[taken++] = bufs[i];
	outer = py_leave();
	pinpool_release_many(bufs, taken);
	py_return(outer, false);
	PyMem_Free(bufs);
	return py_none();
}

static PyObject *cancel(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool_buf *buf;

	if (py_to_buf(handle, &buf))
		CALL((pinpool_cache_cancel(buf), 0));
	return py_none();
}

PyMethodDef py_cache_calls[] = {
	{ "cache_open", cache_open, METH_VARARGS, NULL },
	{ "cache_stats", cache_stats, METH_O, NULL },
	{ "cache_clear", cache_clear, METH_O, NULL },
	{ "count_prefix", count_prefix, METH_VARARGS, NULL },
	{ "contains_many", contains_many, METH_VARARGS, NULL },
	{ "delete_many", delete_many, METH_VARARGS, NULL },
	{ "put_many", put_many, METH_VARARGS, NULL },
	{ "read_many", read_many, METH_VARARGS, NULL },
	{ "get_many", get_many, METH_VARARGS, NULL },
	{ "reserve_many", reserve_many, METH_VARARGS, NULL },
	{ "publish", publish, METH_O, NULL },
	{ "release_many", release_many, METH_O, NULL },
	{ "cancel", cancel, METH_O, NULL },
	{},
};
