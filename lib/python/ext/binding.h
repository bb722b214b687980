/* SPDX-License-Identifier: MIT */
/*
 * pinpool._core: libpinpool's calls, one to one, and the objects that own its
 * handles. The package checks the ranges of arguments before they get here.
 *
 * The wheel is built once for every Python, so this uses only the limited API of
 * 3.11, and of that only what 3.10 has too.
 */
#ifndef PINPOOL_PYTHON_BINDING_H
#define PINPOOL_PYTHON_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <errno.h>
#include <pinpool.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The end of each tp_dealloc. An object holds a reference to its type. */
static inline void py_free(PyObject *self)
{
	PyTypeObject *type = Py_TYPE(self);

	((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
	Py_DECREF((PyObject *)type);
}

/* call.c */

PyThreadState *py_leave(void);
bool py_return(PyThreadState *outer, bool failed);
PyObject *py_set_meter(PyObject *module, PyObject *array);
int py_progress(uint64_t done, uint64_t total, void *arg);
bool py_may_lock(const void *subject);
void py_set_subject(const void *subject);
int64_t py_deadline(int timeout_ms);
int py_time_left(int64_t deadline);
PyObject *py_none(void);
PyObject *py_int(int64_t value);
/* Raises an InvalidError, and takes the reference to @sentence, if any. */
void py_invalid(PyObject *sentence);
int py_add_errors(PyObject *module);

/*
 * Runs a library call without the GIL. It repeats the call after EINTR, unless
 * a signal handler raised an exception. A failure leaves an exception set. So
 * can a success, if a handler raised too late to cancel the call, so the code
 * that builds the Python result must check PyErr_Occurred().
 */
#define CALL_UNTIL(call, result, failed)              \
	({                                            \
		PyThreadState *outer;                 \
		typeof(call) result;                  \
		do {                                  \
			outer = py_leave();           \
			(result) = (call);            \
		} while (py_return(outer, (failed))); \
		(result);                             \
	})
#define CALL(call) CALL_UNTIL(call, status, status < 0)
#define CALL_PTR(call) CALL_UNTIL(call, pointer, !pointer)

/*
 * Use CALL_ON() for a call that locks @subject and may run signal handlers
 * meanwhile. If one of those handlers made such a call on the same subject it
 * would deadlock, so it fails with EDEADLK instead. A subject is a pool's or a
 * growable buffer's address, a ring, or &py_names.
 */
#define LOCKING(subject, call)           \
	({                               \
		typeof(call) locked;     \
		py_set_subject(subject); \
		locked = (call);         \
		py_set_subject(NULL);    \
		locked;                  \
	})
#define CALL_ON(subject, call) \
	(py_may_lock(subject) ? CALL(LOCKING(subject, call)) : -1)
#define CALL_PTR_ON(subject, call) \
	(py_may_lock(subject) ? CALL_PTR(LOCKING(subject, call)) : NULL)

/*
 * The one subject for all names and loaded files, since paths can be aliases.
 */
extern const char py_names;

/* record.c: structs as dictionaries */

struct py_field {
	const char *name;
	size_t offset, size;
	bool text;
};

#define FIELD_OF(type, member, is_text)                                        \
	{                                                                      \
		.name = #member, .offset = offsetof(struct type, member),      \
		.size = sizeof(((struct type *)0)->member), .text = (is_text), \
	}
#define FIELD(type, member) FIELD_OF(type, member, false)
#define TEXT_FIELD(type, member) FIELD_OF(type, member, true)

PyObject *py_record(const void *record, const struct py_field *fields);
PyObject *py_ticket(const struct pinpool_ticket *ticket);

/* Converters for "O&". The options borrow their strings from @dict. */
int py_to_opts(PyObject *dict, void *opts);
int py_to_read_opts(PyObject *dict, void *opts);
int py_to_ticket(PyObject *bytes, void *ticket);
int py_to_stream(PyObject *number, void *stream);

/* handle.c: a library handle, dropped with the last Python reference */

enum py_kind {
	KIND_POOL,
	KIND_BUFFER,
	KIND_PRIVATE,
	KIND_ALIAS,
	KIND_RING
};

struct py_handle {
	PyObject ob_base;
	enum py_kind kind;
	void *pointer;
	/* the buffer behind a private view or alias */
	struct py_handle *buffer;
	/* An alias's address range, or the largest that a buffer can cover. */
	uintptr_t start;
	size_t size;
	bool growable;
};

extern PyType_Spec py_handle_spec;
extern PyTypeObject *py_handle_type;

/*
 * Wraps @pointer in a Python object, and takes ownership of it. If that fails,
 * or an exception is already set, it drops @pointer and returns NULL.
 */
PyObject *py_handle(enum py_kind kind, void *pointer, struct py_handle *buffer);
/* Like py_handle(), for a buffer. @max_size is 0 unless it is growable. */
PyObject *py_buffer(struct pinpool_buf *buf, size_t max_size);
int py_to_pool(PyObject *handle, void *pool);
int py_to_buf(PyObject *handle, void *buf);
int py_to_ring(PyObject *handle, void *ring);

/* stream.c: the two functions need no GIL, and return 0 or a negative errno. */

/* The gauge pool for all buffers that are not growable. It is never closed. */
extern struct pinpool *_Atomic py_gauge;

/* A second handle to a buffer, which py_hold_give() hands to a stream. */
struct py_hold {
	struct pinpool *pool;
	struct pinpool_buf *buf;
	bool growable;
};

int py_hold_take(struct py_hold *hold, const struct py_handle *handle);
/* On failure the caller still owns @hold->buf. */
int py_hold_give(const struct py_hold *hold, void *stream);

/* index.c: buffer handles by address */

int py_index_init(void);
int py_index_add(struct py_handle *handle);
void py_index_remove(struct py_handle *handle);
bool py_index_overlaps(uintptr_t start, size_t size);
/* Calls py_hold_take() on the buffer at @address. Returns -ENXIO if none is. */
int py_index_hold(struct py_hold *hold, const void *address);

/* span.c: bytes that keep their handle alive */

struct py_span {
	PyObject ob_base;
	struct py_handle *handle;
	char *data;
	Py_ssize_t offset, size;
	char read_only;
	PyObject *weak_refs;
};

extern PyType_Spec py_span_spec, py_exporter_spec;
extern PyTypeObject *py_span_type;

extern PyMethodDef py_handle_calls[], py_dlpack_calls[], py_pool_calls[],
	py_buffer_calls[], py_transfer_calls[], py_inherit_calls[],
	py_hook_calls[], py_cache_calls[], py_membership_calls[];

#endif /* PINPOOL_PYTHON_BINDING_H */
