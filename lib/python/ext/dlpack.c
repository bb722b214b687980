// SPDX-License-Identifier: MIT
/* A span as a DLPack capsule of bytes, in the layouts before and since 1.0. */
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
	PyObject *span;
};

/* This may run on any thread, even after the interpreter has shut down. */
static void delete_export(void *self)
{
	struct dl_export *exported = self;
	PyGILState_STATE state;

	if (Py_IsInitialized()) {
		state = PyGILState_Ensure();
		Py_DECREF(exported->span);
		PyGILState_Release(state);
	}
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

static PyObject *dlpack(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct dl_export *exported;
	struct dl_tensor *tensor;
	struct py_span *span;
	PyObject *capsule;
	int versioned;

	if (!PyArg_ParseTuple(args, "O!p", py_span_type, &span, &versioned))
		return NULL;
	exported = calloc(1, sizeof(*exported));
	if (!exported)
		return PyErr_NoMemory();
	exported->span = Py_NewRef(&span->ob_base);
	exported->length = span->size;
	exported->stride = 1;
	if (versioned) {
		exported->versioned.major = 1;
		exported->versioned.deleter = delete_export;
		exported->versioned.flags = span->read_only ? DL_READ_ONLY : 0;
		tensor = &exported->versioned.tensor;
	} else {
		exported->legacy.deleter = delete_export;
		tensor = &exported->legacy.tensor;
	}
	*tensor = (struct dl_tensor){
		.data = span->data,
		.device_type = DL_CPU,
		.dimensions = 1,
		.type_code = DL_UINT,
		.type_bits = 8,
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

PyMethodDef py_dlpack_calls[] = {
	{ "dlpack", dlpack, METH_VARARGS, NULL },
	{},
};
