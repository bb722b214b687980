/* SPDX-License-Identifier: MIT */
/*
 * The arguments of a call on a cache, as arrays for the library. The batch keeps
 * every object that they point into, so they stay valid without the GIL. A
 * function that returns false has set an exception.
 */
#ifndef PINPOOL_PYTHON_BATCH_H
#define PINPOOL_PYTHON_BATCH_H

#include "binding.h"

struct py_batch {
	Py_ssize_t count;

	/* Each of these has @count entries. */
	struct pinpool_key *keys;
	struct pinpool_value *values;
	struct pinpool_buf **blocks;
	size_t *lens;
	uint8_t *answers;

	PyObject *kept; /* a list */
	struct iovec *parts;
	Py_buffer *views; /* one for each of @parts */
	Py_ssize_t part_count;
};

/* Takes any iterable of keys. After a success, call py_batch_end(). */
bool py_batch_begin(struct py_batch *batch, PyObject *keys);
void py_batch_end(struct py_batch *batch);

/*
 * Fills in @batch->values from an iterable with one value for each key. A value
 * is a part, or a list or a tuple of parts. For a part that is not a contiguous
 * buffer, it calls @convert(part, @writable). That returns such a buffer, or a
 * tuple of an address, a size and the object that owns that memory.
 */
bool py_batch_values(struct py_batch *batch, PyObject *values,
		     PyObject *convert, bool writable);

/* Fills in @batch->lens from one int, or from a list with one for each key. */
bool py_batch_lens(struct py_batch *batch, PyObject *sizes);

#endif /* PINPOOL_PYTHON_BATCH_H */
