// SPDX-License-Identifier: MIT
/* Entering the library: the GIL, signals, timeouts and errors. */
#include "binding.h"

#include <sys/syscall.h>

/*
 * Retaking the GIL can take a whole switch interval, so check signals rarely.
 */
#define SIGNAL_CHECK_MS 50

static PyObject *invalid_error, *out_of_memory_error;

/*
 * The Python thread state, while this thread is in a library call. It is always
 * NULL on the library's own threads.
 */
static __thread PyThreadState *caller;
static __thread int64_t next_signal_check;

/* Through this, other threads follow and cancel this thread's long calls. */
struct meter {
	_Atomic uint64_t done; /* bytes */
	_Atomic uint64_t cancelled;
};

static __thread struct meter *meter;

/* A library call that has paused to run Python signal handlers. */
struct interrupted {
	const void *subject;
	pid_t pid; /* a child that a handler forks does not hold the locks */
	const struct interrupted *outer;
};

const char py_names;

static __thread const void *current_subject;
static __thread const struct interrupted *interrupted;

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static PyObject *error_type(int code)
{
	switch (code) {
	case EDQUOT:
	case EFBIG:
	case ENOBUFS:
	case ENOMEM:
	case ENOSPC:
		return out_of_memory_error;
	case EINVAL:
	case EMEDIUMTYPE:
	case ENAMETOOLONG:
	case ERANGE:
		return invalid_error;
	default:
		return PyExc_OSError;
	}
}

static void raise_error(int code, PyObject *sentence)
{
	PyObject *error;

	error = PyObject_CallFunction(error_type(code), "iN", code, sentence);
	if (!error)
		return;
	PyErr_SetObject((PyObject *)Py_TYPE(error), error);
	Py_DECREF(error);
}

void py_invalid(PyObject *sentence)
{
	raise_error(EINVAL, sentence);
}

/*
 * Releases the GIL for a library call, and returns the value to pass to
 * py_return(). Calls nest if a signal handler that py_progress() runs uses the
 * package.
 */
PyThreadState *py_leave(void)
{
	PyThreadState *outer = caller;

	caller = PyEval_SaveThread();
	return outer;
}

/*
 * Retakes the GIL after a library call, and raises its error if it @failed.
 * Returns true if the call should be repeated, which is after EINTR when no
 * signal handler raised an exception.
 */
bool py_return(PyThreadState *outer, bool failed)
{
	int code = errno;

	PyEval_RestoreThread(caller);
	caller = outer;
	if (!failed || PyErr_Occurred())
		return false;
	if (code == EINTR)
		return !PyErr_CheckSignals();
	raise_error(code, PyUnicode_DecodeFSDefault(pinpool_last_error()));
	return false;
}

void py_set_subject(const void *subject)
{
	current_subject = subject;
}

bool py_may_lock(const void *subject)
{
	const struct interrupted *call;
	PyObject *args;

	for (call = interrupted; call; call = call->outer)
		if (call->subject == subject && call->pid == getpid())
			break;
	if (!call)
		return true;
	args = Py_BuildValue(
		"is", EDEADLK,
		"cannot do this in a signal handler: the call that it interrupted holds a lock that this one needs; set a flag, and do it after the handler");
	if (args)
		PyErr_SetObject(PyExc_OSError, args);
	Py_XDECREF(args);
	return false;
}

static bool run_handlers(void)
{
	struct interrupted call = { current_subject, getpid(), interrupted };
	bool raised;

	interrupted = &call;
	current_subject = NULL;
	raised = PyErr_CheckSignals();
	current_subject = call.subject;
	interrupted = call.outer;
	return raised;
}

/*
 * Takes a bytearray the size of a struct meter, or None. The caller keeps the
 * array alive, and its size unchanged, until the next call on this thread.
 */
PyObject *py_set_meter(PyObject *Py_UNUSED(module), PyObject *array)
{
	meter = NULL;
	if (PyByteArray_Check(array) &&
	    PyByteArray_Size(array) == sizeof(*meter))
		meter = (void *)PyByteArray_AsString(array);
	return py_none();
}

int py_progress(uint64_t done, uint64_t Py_UNUSED(total), void *Py_UNUSED(arg))
{
	bool raised;

	if (meter) {
		meter->done = done;
		if (meter->cancelled)
			return 1;
	}

	/*
	 * Only the main thread runs signal handlers. Any other thread that
	 * asked for the GIL while the interpreter exits would be killed in
	 * mid-call.
	 */
	if (!caller || now_ms() < next_signal_check ||
	    syscall(SYS_gettid) != getpid())
		return 0;
	PyEval_RestoreThread(caller);
	raised = PyErr_Occurred() || run_handlers();
	PyEval_SaveThread();
	next_signal_check = raised ? 0 : now_ms() + SIGNAL_CHECK_MS;
	return raised;
}

/*
 * Converts a timeout to a deadline. 0 (no wait) and negative (for ever) stay.
 */
int64_t py_deadline(int timeout_ms)
{
	return timeout_ms > 0 ? now_ms() + timeout_ms : timeout_ms;
}

/*
 * Converts @deadline back to a timeout. One that has passed gives 1 ms, not 0,
 * so that a resumed wait still fails with ETIMEDOUT.
 */
int py_time_left(int64_t deadline)
{
	int64_t left;

	if (deadline <= 0)
		return (int)deadline;
	left = deadline - now_ms();
	return left > 0 ? (int)left : 1;
}

PyObject *py_none(void)
{
	return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

PyObject *py_int(int64_t value)
{
	return PyErr_Occurred() ? NULL : PyLong_FromLongLong(value);
}

static PyObject *add_error(PyObject *module, const char *name, PyObject *base,
			   const char *doc)
{
	PyObject *bases = PyTuple_Pack(2, PyExc_OSError, base);
	PyObject *type;

	if (!bases)
		return NULL;
	type = PyErr_NewExceptionWithDoc(name, doc, bases, NULL);
	Py_DECREF(bases);
	if (type && PyModule_AddType(module, (PyTypeObject *)type))
		Py_CLEAR(type);
	return type;
}

int py_add_errors(PyObject *module)
{
	invalid_error = add_error(module, "pinpool.InvalidError",
				  PyExc_ValueError,
				  "A bad value, or a released object.");
	if (!invalid_error)
		return -1;
	out_of_memory_error = add_error(module, "pinpool.OutOfMemoryError",
					PyExc_MemoryError,
					"A pool, a limit or memory ran out.");
	return out_of_memory_error ? 0 : -1;
}
