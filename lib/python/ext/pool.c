// SPDX-License-Identifier: MIT
/* The calls on pools, names and the system. */
#include "binding.h"

static const struct py_field system_fields[] = {
	FIELD(pinpool_system, backend),
	FIELD(pinpool_system, thp),
	FIELD(pinpool_system, hugetlb_sizes),
	FIELD(pinpool_system, free_bytes),
	FIELD(pinpool_system, bytes),
	FIELD(pinpool_system, max_bytes),
	FIELD(pinpool_system, user_bytes),
	FIELD(pinpool_system, max_user_bytes),
	FIELD(pinpool_system, persistent_bytes),
	FIELD(pinpool_system, max_persistent_bytes),
	TEXT_FIELD(pinpool_system, reason),
	{},
};

static const struct py_field stats_fields[] = {
	FIELD(pinpool_stats, id),	 FIELD(pinpool_stats, member),
	FIELD(pinpool_stats, size),	 FIELD(pinpool_stats, max_size),
	FIELD(pinpool_stats, used),	 FIELD(pinpool_stats, largest_free),
	FIELD(pinpool_stats, page_size), FIELD(pinpool_stats, huge_bytes),
	FIELD(pinpool_stats, backend),	 FIELD(pinpool_stats, pages),
	FIELD(pinpool_stats, flags),	 FIELD(pinpool_stats, pinned),
	FIELD(pinpool_stats, members),	 FIELD(pinpool_stats, buffers),
	FIELD(pinpool_stats, tickets),	 FIELD(pinpool_stats, labels),
	FIELD(pinpool_stats, grace_ms),	 {},
};

static const struct py_field member_fields[] = {
	FIELD(pinpool_member_stats, id),
	FIELD(pinpool_member_stats, bytes),
	FIELD(pinpool_member_stats, heartbeat_ms),
	FIELD(pinpool_member_stats, pid),
	FIELD(pinpool_member_stats, uid),
	FIELD(pinpool_member_stats, flags),
	FIELD(pinpool_member_stats, buffers),
	FIELD(pinpool_member_stats, tickets),
	FIELD(pinpool_member_stats, locks),
	TEXT_FIELD(pinpool_member_stats, command),
	FIELD(pinpool_member_stats, has_heartbeat),
	{},
};

static const struct py_field turn_fields[] = {
	FIELD(pinpool_turn, sequence),	   FIELD(pinpool_turn, previous),
	FIELD(pinpool_turn, already_held), FIELD(pinpool_turn, held_last),
	FIELD(pinpool_turn, holder_died),  {},
};

static const struct py_field event_fields[] = {
	FIELD(pinpool_event, member), FIELD(pinpool_event, change),
	FIELD(pinpool_event, pid),    FIELD(pinpool_event, status),
	FIELD(pinpool_event, lost),   {},
};

static PyObject *get_system(PyObject *Py_UNUSED(module),
			    PyObject *Py_UNUSED(args))
{
	struct pinpool_system facts = { .sz = sizeof(facts) };

	CALL(pinpool_get_system(&facts));
	return py_record(&facts, system_fields);
}

static PyObject *parse_size(PyObject *Py_UNUSED(module), PyObject *args)
{
	const char *text;
	uint64_t bytes;

	if (!PyArg_ParseTuple(args, "y", &text) ||
	    CALL(pinpool_parse_size(text, &bytes)) < 0)
		return NULL;
	return PyLong_FromUnsignedLongLong(bytes);
}

static PyObject *create(PyObject *Py_UNUSED(module), PyObject *dict)
{
	struct pinpool_opts opts;

	if (!py_to_opts(dict, &opts))
		return NULL;
	return py_handle(KIND_POOL, CALL_PTR(pinpool_create(&opts)), NULL);
}

static PyObject *open_name(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_opts opts;
	const char *name;

	if (!PyArg_ParseTuple(args, "yO&", &name, py_to_opts, &opts))
		return NULL;
	return py_handle(KIND_POOL,
			 CALL_PTR_ON(&py_names, pinpool_open(name, &opts)),
			 NULL);
}

static PyObject *join(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_ticket ticket;
	struct pinpool_opts opts;

	if (!PyArg_ParseTuple(args, "O&O&", py_to_ticket, &ticket, py_to_opts,
			      &opts))
		return NULL;
	return py_handle(KIND_POOL, CALL_PTR(pinpool_join(&ticket, &opts)),
			 NULL);
}

static PyObject *remove_with(int (*call)(const char *name,
					 struct pinpool_removal *removal),
			     PyObject *args)
{
	struct pinpool_removal removal = { .sz = sizeof(removal) };
	const char *name;

	if (!PyArg_ParseTuple(args, "y", &name))
		return NULL;
	CALL_ON(&py_names, call(name, &removal));
	return py_int((int64_t)removal.freed_bytes);
}

static PyObject *remove_name(PyObject *Py_UNUSED(module), PyObject *args)
{
	return remove_with(pinpool_remove, args);
}

static PyObject *unload(PyObject *Py_UNUSED(module), PyObject *args)
{
	return remove_with(pinpool_unload, args);
}

static PyObject *flush(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
	PyThreadState *outer = py_leave();

	pinpool_flush();
	py_return(outer, false);
	return py_none();
}

static PyObject *set_patience(PyObject *Py_UNUSED(module), PyObject *args)
{
	int patience_ms;

	if (!PyArg_ParseTuple(args, "i", &patience_ms))
		return NULL;
	return PyLong_FromLong(pinpool_set_patience(patience_ms));
}

static PyObject *grow(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool *pool;
	Py_ssize_t size;

	if (PyArg_ParseTuple(args, "O&n", py_to_pool, &pool, &size))
		CALL_ON(pinpool_base(pool), pinpool_grow(pool, size));
	return py_none();
}

static PyObject *trim(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool *pool;
	Py_ssize_t keep;

	if (!PyArg_ParseTuple(args, "O&n", py_to_pool, &pool, &keep))
		return NULL;
	return py_int(CALL(pinpool_trim(pool, keep)));
}

static PyObject *invite(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_ticket ticket;
	struct pinpool *pool;
	unsigned int flags;

	if (!PyArg_ParseTuple(args, "O&I", py_to_pool, &pool, &flags))
		return NULL;
	CALL(pinpool_invite(pool, flags, &ticket));
	return py_ticket(&ticket);
}

static PyObject *get_stats(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };
	struct pinpool *pool;

	if (py_to_pool(handle, &pool))
		CALL(pinpool_get_stats(pool, &stats));
	return py_record(&stats, stats_fields);
}

static PyObject *member_list(const struct pinpool_member_stats *members,
			     int count)
{
	PyObject *list = PyErr_Occurred() ? NULL : PyList_New(count);
	PyObject *member;
	int i;

	for (i = 0; list && i < count; i++) {
		member = py_record(&members[i], member_fields);
		if (member)
			PyList_SetItem(list, i, member);
		else
			Py_CLEAR(list);
	}
	return list;
}

static PyObject *get_members(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool_member_stats *members = NULL;
	struct pinpool *pool;
	int room, count = 16;
	PyObject *list;

	if (!py_to_pool(handle, &pool))
		return NULL;
	do {
		room = 2 * count;
		PyMem_Free(members);
		members = PyMem_Calloc(room, sizeof(*members));
		if (!members)
			return PyErr_NoMemory();
		count = CALL(pinpool_get_members(pool, members, room,
						 sizeof(*members)));
	} while (count > room);
	list = member_list(members, count);
	PyMem_Free(members);
	return list;
}

static PyObject *unlabel(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool *pool;
	const char *label;

	if (PyArg_ParseTuple(args, "O&y", py_to_pool, &pool, &label))
		CALL(pinpool_unlabel(pool, label));
	return py_none();
}

static PyObject *lock(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_turn turn = { .sz = sizeof(turn) };
	struct pinpool *pool;
	unsigned int number;
	int64_t deadline;
	int timeout_ms;

	if (!PyArg_ParseTuple(args, "O&Ii", py_to_pool, &pool, &number,
			      &timeout_ms))
		return NULL;
	deadline = py_deadline(timeout_ms);
	CALL(pinpool_lock(pool, number, py_time_left(deadline), &turn));
	return py_record(&turn, turn_fields);
}

static PyObject *unlock(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool *pool;
	unsigned int number;

	if (PyArg_ParseTuple(args, "O&I", py_to_pool, &pool, &number))
		CALL(pinpool_unlock(pool, number));
	return py_none();
}

static PyObject *heartbeat(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool *pool;

	if (py_to_pool(handle, &pool))
		CALL(pinpool_heartbeat(pool));
	return py_none();
}

static PyObject *subscribe(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool *pool;

	if (!py_to_pool(handle, &pool))
		return NULL;
	return py_int(CALL(pinpool_subscribe(pool)));
}

static PyObject *next_event(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_event event = { .sz = sizeof(event) };
	struct pinpool *pool;
	int64_t deadline;
	int timeout_ms;

	if (!PyArg_ParseTuple(args, "O&i", py_to_pool, &pool, &timeout_ms))
		return NULL;
	deadline = py_deadline(timeout_ms);
	CALL(pinpool_next_event(pool, py_time_left(deadline), &event));
	return py_record(&event, event_fields);
}

PyMethodDef py_pool_calls[] = {
	{ "get_system", get_system, METH_NOARGS, NULL },
	{ "parse_size", parse_size, METH_VARARGS, NULL },
	{ "create", create, METH_O, NULL },
	{ "open", open_name, METH_VARARGS, NULL },
	{ "join", join, METH_VARARGS, NULL },
	{ "remove", remove_name, METH_VARARGS, NULL },
	{ "unload", unload, METH_VARARGS, NULL },
	{ "flush", flush, METH_NOARGS, NULL },
	{ "set_meter", py_set_meter, METH_O, NULL },
	{ "set_patience", set_patience, METH_VARARGS, NULL },
	{ "grow", grow, METH_VARARGS, NULL },
	{ "trim", trim, METH_VARARGS, NULL },
	{ "invite", invite, METH_VARARGS, NULL },
	{ "get_stats", get_stats, METH_O, NULL },
	{ "get_members", get_members, METH_O, NULL },
	{ "unlabel", unlabel, METH_VARARGS, NULL },
	{ "lock", lock, METH_VARARGS, NULL },
	{ "unlock", unlock, METH_VARARGS, NULL },
	{ "heartbeat", heartbeat, METH_O, NULL },
	{ "subscribe", subscribe, METH_O, NULL },
	{ "next_event", next_event, METH_VARARGS, NULL },
	{},
};
