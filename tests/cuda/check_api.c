// SPDX-License-Identifier: MIT
/* Compiles only if our declarations of the driver API agree with cuda.h. */
#include "standin.h"

#if __has_include(<cuda.h>)
#include <cuda.h>

#define TEXT(symbol) #symbol
#define SYMBOL(name) TEXT(name)

#define SAME_VALUE(name, theirs, value) \
	_Static_assert((int)PP_CU_##name == (int)(theirs), #theirs);

/* cuda.h turns each plain name into the version that it wants called. */
#define SAME_FUNCTION(name, version, ...)                                  \
	_Static_assert(__builtin_types_compatible_p(__typeof__(&cu##name), \
						    unsigned int (*)(      \
							    __VA_ARGS__)), \
		       "the type of cu" #name);                            \
	_Static_assert(!__builtin_strcmp(SYMBOL(cu##name),                 \
					 "cu" #name #version),             \
		       "the version of cu" #name);

PP_CU_CONSTANTS(SAME_VALUE)
TEST_CU_CONSTANTS(SAME_VALUE)
PP_CU_FUNCTIONS(SAME_FUNCTION)
TEST_CU_FUNCTIONS(SAME_FUNCTION)

/* With its cast to a pointer it would be no constant expression. */
#define CUstream size_t
_Static_assert(CU_STREAM_PER_THREAD == PP_CU_STREAM_PER_THREAD,
	       "CU_STREAM_PER_THREAD");
#elif defined(REQUIRE_CUDA_H)
#error "cuda.h was not found"
#endif
