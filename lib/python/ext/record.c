// SPDX-License-Identifier: MIT
/* The library's structs as dictionaries and bytes. */
#include "binding.h"

static const struct py_field opts_fields[] = {
	FIELD(pinpool_opts, flags),	    FIELD(pinpool_opts, backend),
	FIELD(pinpool_opts, size),	    FIELD(pinpool_opts, max_size),
	FIELD(pinpool_opts, page_size),	    FIELD(pinpool_opts, pages),
	FIELD(pinpool_opts, placement),	    FIELD(pinpool_opts, node),
	FIELD(pinpool_opts, grace_ms),	    TEXT_FIELD(pinpool_opts, title),
	FIELD(pinpool_opts, idle_limit_ms), FIELD(pinpool_opts, mode),
	FIELD(pinpool_opts, threads),	    FIELD(pinpool_opts, cuda_block),
	FIELD(pinpool_opts, cuda_chunk),    FIELD(pinpool_opts, cuda_device),
	FIELD(pinpool_opts, trim_after_ms), {},
};

static const struct py_field read_opts_fields[] = {
	FIELD(pinpool_read_opts, flags),
	FIELD(pinpool_read_opts, io),
	FIELD(pinpool_read_opts, threads),
	{},
};

/* In a struct that the library fills in, a text field is a char array. */
static PyObject *get_field(const char *at, const struct py_field *field)
{
	if (field->text)
		return PyUnicode_DecodeFSDefaultAndSize(
			at, (Py_ssize_t)strnlen(at, field->size));
	if (field->size == sizeof(uint32_t))
		return PyLong_FromUnsignedLong(*(const uint32_t *)at);
	return PyLong_FromUnsignedLongLong(*(const uint64_t *)at);
}

/* In a struct that the library reads, a text field is a pointer. */
static void set_field(void *at, const struct py_field *field, PyObject *value)
{
	if (field->text)
		PyBytes_AsStringAndSize(value, at, NULL);
	else if (field->size == sizeof(uint32_t))
		*(uint32_t *)at = PyLong_AsUnsignedLong(value);
	else
		*(uint64_t *)at = PyLong_AsUnsignedLongLong(value);
}

PyObject *py_record(const void *record, const struct py_field *fields)
{
	PyObject *dict = PyErr_Occurred() ? NULL : PyDict_New();
	PyObject *value;

	for (; dict && fields->name; fields++) {
		value = get_field((const char *)record + fields->offset,
				  fields);
		if (!value || PyDict_SetItemString(dict, fields->name, value))
			Py_CLEAR(dict);
		Py_XDECREF(value);
	}
	return dict;
}

static int fill(void *record, const struct py_field *fields, PyObject *dict)
{
	PyObject *value;

	for (; fields->name && !PyErr_Occurred(); fields++) {
		value = PyDict_GetItemString(dict, fields->name);
		if (value)
			set_field((char *)record + fields->offset, fields,
				  value);
	}
	return !PyErr_Occurred();
}

int py_to_opts(PyObject *dict, void *opts)
{
	*(struct pinpool_opts *)opts = (struct pinpool_opts){
		.sz = sizeof(struct pinpool_opts),
		.progress = py_progress,
	};
	return fill(opts, opts_fields, dict);
}

int py_to_read_opts(PyObject *dict, void *opts)
{
	*(struct pinpool_read_opts *)opts = (struct pinpool_read_opts){
		.sz = sizeof(struct pinpool_read_opts),
		.progress = py_progress,
	};
	return fill(opts, read_opts_fields, dict);
}

PyObject *py_ticket(const struct pinpool_ticket *ticket)
{
	if (PyErr_Occurred())
		return NULL;
	return PyBytes_FromStringAndSize((const char *)ticket, sizeof(*ticket));
}

int py_to_ticket(PyObject *bytes, void *ticket)
{
	if (!PyBytes_Check(bytes) ||
	    PyBytes_Size(bytes) != sizeof(struct pinpool_ticket)) {
		PyErr_SetString(PyExc_TypeError, "not the bytes of a ticket");
		return 0;
	}
	memcpy(ticket, PyBytes_AsString(bytes), sizeof(struct pinpool_ticket));
	return 1;
}

int py_to_stream(PyObject *number, void *stream)
{
	*(void **)stream = PyLong_AsVoidPtr(number);
	return !PyErr_Occurred();
}
