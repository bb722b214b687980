// SPDX-License-Identifier: MIT
/* Memory as a DLPack capsule, in the layouts before and since 1.0. */
#include "binding.h"

#define DL_CPU 1
#define DL_UINT 1
#define DL_READ_ONLY 1

struct dl_tensor {
	void *data;
	int32_t device_type, device_id;
	int32_t dimensions;
	uint8_t type_code, type_bits;
	uint16_t type_lanes;
	int64_t *shape, *strides;
	uint64_t byte_offset;
};

struct dl_legacy {
	struct dl_tensor tensor;
	void *context;
	void (*deleter)(void *self);
};

struct dl_versioned {
	uint32_t major, minor;
	void *context;
	void (*deleter)(void *self);
	uint64_t flags;
	struct dl_tensor tensor;
};

/* The union is first, so the consumer's pointer also points to this struct. */
struct dl_export {
	union {
		struct dl_legacy legacy;
		struct dl_versioned versioned;
	};
	int64_t length, stride;
	/* One of these two holds the memory. */
	PyObject *span;
	struct pinpool_buf *buf;
};

/* This may run on any thread, even after the interpreter has shut down. */
static void delete_export(void *self)
{
	struct dl_export *exported = self;
	PyGILState_STATE state;

	if (exported->span && Py_IsInitialized()) {
		state = PyGILState_Ensure();
		Py_DECREF(exported->span);
		PyGILState_Release(state);
	}
	pinpool_release(exported->buf);
	free(exported);
}

/*
 * Frees the export, unless a consumer took it, renaming the capsule "used_...".
 */
static void delete_capsule(PyObject *capsule)
{
	const char *name = PyCapsule_GetName(capsule);

	if (name && !strncmp(name, "dltensor", strlen("dltensor")))
		delete_export(PyCapsule_GetPointer(capsule, name));
}

/* Returns a capsule that owns @exported. On failure, deletes @exported. */
static PyObject *capsule_of(struct dl_export *exported, void *data,
			    uint8_t type_code, uint8_t type_bits,
			    bool versioned)
{
	struct dl_tensor *tensor;
	PyObject *capsule;

	exported->stride = 1;
	/* Paddle never calls the deleter of a tensor whose context is NULL. */
	if (versioned) {
		exported->versioned.major = 1;
		exported->versioned.context = exported;
		exported->versioned.deleter = delete_export;
		tensor = &exported->versioned.tensor;
	} else {
		exported->legacy.context = exported;
		exported->legacy.deleter = delete_export;
		tensor = &exported->legacy.tensor;
	}
	*tensor = (struct dl_tensor){
		.data = data,
		.device_type = DL_CPU,
		.dimensions = 1,
		.type_code = type_code,
		.type_bits = type_bits,
		.type_lanes = 1,
		.shape = &exported->length,
		.strides = &exported->stride,
	};
	capsule = PyCapsule_New(exported,
				versioned ? "dltensor_versioned" : "dltensor",
				delete_capsule);
	if (!capsule)
		delete_export(exported);
	return capsule;
}

static PyObject *dlpack(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct dl_export *exported;
	struct py_span *span;
	int versioned;

	if (!PyArg_ParseTuple(args, "O!p", py_span_type, &span, &versioned))
		return NULL;
	exported = calloc(1, sizeof(*exported));
	if (!exported)
		return PyErr_NoMemory();
	exported->span = Py_NewRef(&span->ob_base);
	exported->length = span->size;
	if (versioned && span->read_only)
		exported->versioned.flags = DL_READ_ONLY;
	return capsule_of(exported, span->data, DL_UINT, 8, versioned);
}

/*
 * Claims the ticket of a writable buffer as a flat tensor of the given DLPack
 * type. Its deleter does not take the GIL. That suits a consumer which frees
 * tensors on its own threads, and may wait for them while it holds the GIL.
 */
static PyObject *claim_dlpack(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinpool_ticket ticket;
	struct dl_export *exported;
	unsigned char code, bits;

	if (!PyArg_ParseTuple(args, "O&bb", py_to_ticket, &ticket, &code,
			      &bits))
		return NULL;
	if (bits < 8)
		return PyErr_Format(PyExc_ValueError, "items of %d bits", bits);
	exported = calloc(1, sizeof(*exported));
	if (!exported)
		return PyErr_NoMemory();
	exported->buf = CALL_PTR(pinpool_claim(&ticket, PINPOOL_INHERIT));
	if (PyErr_Occurred()) {
		delete_export(exported);
		return NULL;
	}
	exported->length = pinpool_size(exported->buf) / (bits / 8);
	return capsule_of(exported, pinpool_data(exported->buf), code, bits,
			  false);
}

PyMethodDef py_dlpack_calls[] = {
	{ "dlpack", dlpack, METH_VARARGS, NULL },
	{ "claim_dlpack", claim_dlpack, METH_VARARGS, NULL },
	{},
};
