// SPDX-License-Identifier: MIT
#include "binding.h"

#define CONSTANT(name)                \
	{                             \
#name, PINPOOL_##name \
	}

static const struct {
	const char *name;
	long value;
} constants[] = {
	CONSTANT(ANY_OWNER),
	CONSTANT(FIXED_SEGMENTS),
	CONSTANT(BACKEND_AUTO),
	CONSTANT(BACKEND_MEMFD),
	CONSTANT(BACKEND_MODULE),
	CONSTANT(CREATE),
	CONSTANT(CUDA),
	CONSTANT(DIED),
	CONSTANT(DROP_CACHE),
	CONSTANT(EXCLUSIVE),
	CONSTANT(FOREVER),
	CONSTANT(IO_AUTO),
	CONSTANT(IO_BUFFERED),
	CONSTANT(IO_DIRECT),
	CONSTANT(JOINED),
	CONSTANT(LEFT),
	CONSTANT(NEAR_GPU),
	CONSTANT(NO_GRACE),
	CONSTANT(OVERFLOWED),
	CONSTANT(PAGES_AUTO),
	CONSTANT(PAGES_BASE),
	CONSTANT(PAGES_HUGETLB),
	CONSTANT(PAGES_THP),
	CONSTANT(PERSISTENT),
	CONSTANT(EVICTABLE),
	CONSTANT(PLACE_INTERLEAVE),
	CONSTANT(PLACE_PREFER),
	CONSTANT(PLACE_REQUIRE),
	CONSTANT(READ_ONLY),
	CONSTANT(REQUIRE_PAGES),
	CONSTANT(STAGED),
	CONSTANT(WRITABLE),
	CONSTANT(ZERO),
	{ "TICKET_SIZE", sizeof(struct pinpool_ticket) },
};

static struct PyModuleDef definition = {
	.m_base = PyModuleDef_HEAD_INIT,
	.m_name = "pinpool._core",
	.m_doc = "libpinpool's calls. Private: use the pinpool package.",
	.m_size = -1,
};

/* The reference in *@type is kept for good. */
static int add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
	*type = (PyTypeObject *)PyType_FromSpec(spec);
	return *type ? PyModule_AddType(module, *type) : -1;
}

static int populate(PyObject *module)
{
	static PyTypeObject *exporter_type;
	size_t i;

	for (i = 0; i < Py_ARRAY_LENGTH(constants); i++)
		if (PyModule_AddIntConstant(module, constants[i].name,
					    constants[i].value))
			return -1;
	return PyModule_AddStringConstant(module, "VERSION",
					  pinpool_version()) ||
	       py_add_errors(module) || py_index_init() ||
	       add_type(module, &py_handle_spec, &py_handle_type) ||
	       add_type(module, &py_span_spec, &py_span_type) ||
	       add_type(module, &py_exporter_spec, &exporter_type) ||
	       PyModule_AddFunctions(module, py_handle_calls) ||
	       PyModule_AddFunctions(module, py_dlpack_calls) ||
	       PyModule_AddFunctions(module, py_pool_calls) ||
	       PyModule_AddFunctions(module, py_buffer_calls) ||
	       PyModule_AddFunctions(module, py_transfer_calls) ||
	       PyModule_AddFunctions(module, py_inherit_calls) ||
	       PyModule_AddFunctions(module, py_membership_calls) ||
	       PyModule_AddFunctions(module, py_hook_calls) ||
	       PyModule_AddFunctions(module, py_cache_calls);
}

PyMODINIT_FUNC PyInit__core(void)
{
	PyObject *module = PyModule_Create(&definition);

	if (module && populate(module))
		Py_CLEAR(module);
	return module;
}
