// SPDX-License-Identifier: MIT
/*
 * What _sender.py needs in C. Its Membership objects are dropped at any moment,
 * and an exception that a signal handler raises in a destructor is lost. So the
 * callbacks of their weak references are here, and run no handlers.
 */
#include "binding.h"

/* Takes a pool or a buffer, and returns the address of the pool. */
static PyObject *base(PyObject *Py_UNUSED(module), PyObject *object)
{
	const struct py_handle *handle = (struct py_handle *)object;
	struct pinpool *pool;
	void *address;

	if (Py_IS_TYPE(object, py_handle_type) && handle->kind == KIND_BUFFER) {
		/* The buffer holds the pool, so this close cannot block. */
		pool = pinpool_pool_of(handle->pointer);
		address = pinpool_base(pool);
		pinpool_close(pool);
	} else if (py_to_pool(object, &pool)) {
		address = pinpool_base(pool);
	} else {
		return NULL;
	}
	return PyLong_FromVoidPtr(address);
}

/* Returns the number of this member's unclaimed tickets, or a negative errno. */
static int count_own_tickets(struct pinpool *pool)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };
	struct pinpool_member_stats *members;
	int count, room, tickets = 0;
	int err = pinpool_get_stats(pool, &stats);

	if (err || !stats.tickets)
		return err;
	room = (int)stats.members;
	members = calloc(room, sizeof(*members));
	if (!members)
		return -ENOMEM;
	count = pinpool_get_members(pool, members, room, sizeof(*members));
	if (count < 0 || count > room)
		tickets = count < 0 ? count : -EAGAIN;
	while (!tickets && count--)
		if (members[count].id == stats.member)
			tickets = (int)members[count].tickets;
	free(members);
	return tickets;
}

/* It is true also if a later try may tell, as when a process is stopped. */
static bool may_have_tickets(struct pinpool *pool)
{
	PyThreadState *outer = py_leave();
	int patience = pinpool_set_patience(0);
	int ret = count_own_tickets(pool);

	pinpool_set_patience(patience);
	py_return(outer, false);
	return ret > 0 || ret == -ETIMEDOUT || ret == -EINTR ||
	       ret == -EAGAIN || ret == -ENOMEM;
}

static PyObject *has_own_tickets(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinpool *pool;

	if (!py_to_pool(handle, &pool))
		return NULL;
	return PyBool_FromLong(may_have_tickets(pool));
}

/* Deletes table[key], unless another value has replaced the given one. */
static PyObject *unlist(PyObject *Py_UNUSED(module), PyObject *args)
{
	PyObject *table, *key, *value;

	if (PyArg_ParseTuple(args, "O!OO", &PyDict_Type, &table, &key,
			     &value) &&
	    PyDict_GetItemWithError(table, key) == value)
		PyDict_DelItem(table, key);
	return py_none();
}

/*
 * If the pool senders[key] has tickets of this member, leaves the entry to the
 * thread that start(linger, (key,)) makes. Otherwise deletes it.
 */
static PyObject *part(PyObject *Py_UNUSED(module), PyObject *args)
{
	PyObject *senders, *start, *linger, *key, *handle, *thread;
	struct pinpool *pool;

	if (!PyArg_ParseTuple(args, "O!OOO", &PyDict_Type, &senders, &start,
			      &linger, &key))
		return NULL;
	handle = PyDict_GetItemWithError(senders, key);
	/* Late in the exit, the interpreter no longer counts as initialised. */
	if (!handle || !py_to_pool(handle, &pool) || !Py_IsInitialized())
		return py_none();
	if (!may_have_tickets(pool)) {
		PyDict_DelItem(senders, key);
		return py_none();
	}
	thread = PyObject_CallFunction(start, "O(O)", linger, key);
	Py_XDECREF(thread);
	/* Without a thread, the process stays a member until it exits. */
	PyErr_Clear();
	return py_none();
}

PyMethodDef py_membership_calls[] = {
	{ "base", base, METH_O, NULL },
	{ "has_own_tickets", has_own_tickets, METH_O, NULL },
	{ "unlist", unlist, METH_VARARGS, NULL },
	{ "part", part, METH_VARARGS, NULL },
	{},
};
