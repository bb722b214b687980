// SPDX-License-Identifier: MIT
/*
 * The calls on buffers and tickets. Every buffer is marked to be inherited,
 * since a forked child has all of its parent's objects.
 */
#include "binding.h"

static PyObject *own(struct pinpool_buf *buf)
{
	return py_buffer(buf, 0);
}

static int to_inherited_opts(PyObject *dict, void *opts)
{
	if (!py_to_opts(dict, opts))
		return 0;
	((struct pinpool_opts *)opts)->flags |= PINPOOL_INHERIT;
	return 1;
}

static PyObject *alloc(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_buf *buf;
	struct pinpool *pool;
	unsigned int flags;
	size_t size, align;
	int64_t deadline;
	int timeout_ms;

	if (!PyArg_ParseTuple(args, "O&nnIi", py_to_pool, &pool, &size, &align,
			      &flags, &timeout_ms))
		return NULL;
	deadline = py_deadline(timeout_ms);
	if (CALL_ON(pinpool_base(pool),
		    pinpool_alloc_many(pool, &size, 1, align,
				       flags | PINPOOL_INHERIT,
				       py_time_left(deadline), &buf)) < 0)
		return NULL;
	return own(buf);
}

static PyObject *alloc_big(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_opts opts;
	Py_ssize_t size;

	if (!PyArg_ParseTuple(args, "nO&", &size, to_inherited_opts, &opts))
		return NULL;
	return own(CALL_PTR(pinpool_alloc_big(size, &opts)));
}

static PyObject *alloc_growable(PyObject *Py_UNUSED(module), PyObject *args)
{
	Py_ssize_t max_size, prewarm;
	struct pinpool_opts opts;

	if (!PyArg_ParseTuple(args, "nnO&", &max_size, &prewarm,
			      to_inherited_opts, &opts))
		return NULL;
	return py_buffer(CALL_PTR(pinpool_alloc_growable(max_size, prewarm,
							 &opts)),
			 max_size);
}

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_opts opts;
	struct pinpool_buf *buf;
	const char *path;

	if (!PyArg_ParseTuple(args, "yO&", &path, to_inherited_opts, &opts))
		return NULL;
	buf = CALL_PTR_ON(&py_names, pinpool_load(path, &opts));
	if ((pinpool_flags(buf) & PINPOOL_PRIVATE) && !PyErr_Occurred() &&
	    PyErr_WarnFormat(PyExc_RuntimeWarning, 2, "%s",
			     pinpool_last_error())) {
		pinpool_release(buf);
		return NULL;
	}
	return own(buf);
}

static PyObject *lookup(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool *pool;
	const char *name;

	if (!PyArg_ParseTuple(args, "O&y", py_to_pool, &pool, &name))
		return NULL;
	return own(CALL_PTR(pinpool_lookup(pool, name, PINPOOL_INHERIT)));
}

static PyObject *claim(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_ticket ticket;
	unsigned int flags;

	if (!PyArg_ParseTuple(args, "O&I", py_to_ticket, &ticket, &flags))
		return NULL;
	return own(CALL_PTR(pinpool_claim(&ticket, flags | PINPOOL_INHERIT)));
}

static PyObject *size_of(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool_buf *buf;

	if (!py_to_buf(handle, &buf))
		return NULL;
	return PyLong_FromSize_t(pinpool_size(buf));
}

static PyObject *flags_of(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool_buf *buf;

	if (!py_to_buf(handle, &buf))
		return NULL;
	return PyLong_FromUnsignedLong(pinpool_flags(buf));
}

static PyObject *pool_of(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool_buf *buf;

	if (!py_to_buf(handle, &buf))
		return NULL;
	return py_handle(KIND_POOL, CALL_PTR(pinpool_pool_of(buf)), NULL);
}

static PyObject *label(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_buf *buf;
	unsigned int flags;
	const char *name;

	if (PyArg_ParseTuple(args, "O&yI", py_to_buf, &buf, &name, &flags))
		CALL(pinpool_label(buf, name, flags));
	return py_none();
}

static PyObject *share(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	unsigned int flags;

	if (!PyArg_ParseTuple(args, "O&I", py_to_buf, &buf, &flags))
		return NULL;
	CALL(pinpool_share(buf, flags, &ticket));
	return py_ticket(&ticket);
}

/*
 * The ticket takes its own reference, as views may still be using the handle.
 */
static PyObject *send_copy(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	unsigned long long to;
	unsigned int flags;

	if (!PyArg_ParseTuple(args, "O&KI", py_to_buf, &buf, &to, &flags))
		return NULL;
	CALL(pinpool_send_many(&buf, 1, to, flags | PINPOOL_KEEP, &ticket));
	return py_ticket(&ticket);
}

static PyObject *revoke_ticket(PyObject *Py_UNUSED(module), PyObject *bytes)
{
	struct pinpool_ticket ticket;

	if (py_to_ticket(bytes, &ticket))
		CALL(pinpool_revoke(&ticket));
	return py_none();
}

/*
 * Takes tickets that are laid end to end, and returns a byte for each, which is
 * 1 if it may still be unclaimed. It releases the GIL only once for all of them.
 */
static PyObject *unclaimed(PyObject *Py_UNUSED(module), PyObject *args)
{
	const struct pinpool_ticket *tickets;
	PyThreadState *outer;
	Py_ssize_t size, i;
	PyObject *result;
	char *answers;
	int ret;

	if (!PyArg_ParseTuple(args, "y#", &tickets, &size))
		return NULL;
	size /= (Py_ssize_t)sizeof(*tickets);
	result = PyBytes_FromStringAndSize(NULL, size);
	if (!result)
		return NULL;
	answers = PyBytes_AsString(result);
	outer = py_leave();
	for (i = 0; i < size; i++) {
		ret = pinpool_is_unclaimed(&tickets[i]);
		/* A process that has left the pool can no longer revoke it. */
		answers[i] = (char)(ret && ret != -EPERM);
	}
	py_return(outer, false);
	return result;
}

static PyObject *ticket_format(PyObject *Py_UNUSED(module), PyObject *bytes)
{
	char text[PINPOOL_TICKET_TEXT_SIZE];
	struct pinpool_ticket ticket;

	if (!py_to_ticket(bytes, &ticket) ||
	    CALL(pinpool_ticket_format(&ticket, text, sizeof(text))) < 0)
		return NULL;
	return PyUnicode_FromString(text);
}

static PyObject *ticket_parse(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_ticket ticket;
	const char *text;

	if (!PyArg_ParseTuple(args, "y", &text))
		return NULL;
	CALL(pinpool_ticket_parse(text, &ticket));
	return py_ticket(&ticket);
}

static PyObject *resize_with(void *(*call)(struct pinpool_buf *buf, size_t len,
					   unsigned int flags),
			     PyObject *args)
{
	struct pinpool_buf *buf;
	unsigned int flags;
	Py_ssize_t size;
	char *piece;

	if (!PyArg_ParseTuple(args, "O&nI", py_to_buf, &buf, &size, &flags))
		return NULL;
	piece = CALL_PTR_ON(pinpool_data(buf), call(buf, size, flags));
	return piece ? py_int(piece - (char *)pinpool_data(buf)) : NULL;
}

static PyObject *extend(PyObject *Py_UNUSED(module), PyObject *args)
{
	return resize_with(pinpool_extend, args);
}

static PyObject *replace_last(PyObject *Py_UNUSED(module), PyObject *args)
{
	return resize_with(pinpool_replace_last, args);
}

static PyObject *cut(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_buf *buf;
	Py_ssize_t size;

	if (PyArg_ParseTuple(args, "O&n", py_to_buf, &buf, &size))
		CALL_ON(pinpool_data(buf), pinpool_truncate(buf, size));
	return py_none();
}

static PyObject *settle(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool_buf *buf;

	if (py_to_buf(handle, &buf))
		CALL_ON(pinpool_data(buf), pinpool_settle(buf));
	return py_none();
}

PyMethodDef py_buffer_calls[] = {
	{ "alloc", alloc, METH_VARARGS, NULL },
	{ "alloc_big", alloc_big, METH_VARARGS, NULL },
	{ "alloc_growable", alloc_growable, METH_VARARGS, NULL },
	{ "load", load, METH_VARARGS, NULL },
	{ "lookup", lookup, METH_VARARGS, NULL },
	{ "claim", claim, METH_VARARGS, NULL },
	{ "size", size_of, METH_O, NULL },
	{ "flags", flags_of, METH_O, NULL },
	{ "pool_of", pool_of, METH_O, NULL },
	{ "label", label, METH_VARARGS, NULL },
	{ "share", share, METH_VARARGS, NULL },
	{ "send", send_copy, METH_VARARGS, NULL },
	{ "revoke", revoke_ticket, METH_O, NULL },
	{ "unclaimed", unclaimed, METH_VARARGS, NULL },
	{ "ticket_format", ticket_format, METH_O, NULL },
	{ "ticket_parse", ticket_parse, METH_VARARGS, NULL },
	{ "extend", extend, METH_VARARGS, NULL },
	{ "replace_last", replace_last, METH_VARARGS, NULL },
	{ "truncate", cut, METH_VARARGS, NULL },
	{ "settle", settle, METH_O, NULL },
	{},
};
