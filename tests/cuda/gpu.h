/* SPDX-License-Identifier: MIT */
/*
 * Helpers for tests that use CUDA. They run on the stand-in beside the program,
 * or on the system's driver if $PINPOOL_TEST_GPU is set.
 */
#ifndef TESTS_CUDA_GPU_H
#define TESTS_CUDA_GPU_H

#include <semaphore.h>

#include "seeded.h"
#include "standin.h"

extern struct cu {
	PP_CU_FUNCTIONS(PP_CU_POINTER)
	TEST_CU_FUNCTIONS(PP_CU_POINTER)
} cu;

#define assert_cu(call) assert_int_equal(call, 0)

/* Opens a libcuda by its path from this program's folder. NULL: the system's. */
void *open_libcuda(const char *path);

/* Fills @cu, without starting CUDA. */
void load_driver(void);

/* A group's set-up: GPU 0 is current and, in the VM, the user unprivileged. */
int gpu_setup(void **state);

/* A test's tear-down: on the stand-in, nothing may be left registered. */
int gpu_teardown(void **state);

#define gpu_test(test) cmocka_unit_test_teardown(test, gpu_teardown)

bool on_standin(void);

/* These three skip the test on a real driver. */
void need_standin(void);
void control(const char *name, long long value);
long long counter(const char *name);

/* Makes a GPU current, or skips the test if there is no such GPU. */
struct CUctx_st *use_gpu(int device);

/* What the driver says. */
bool is_registered(const void *host);

struct CUstream_st *new_stream(void);

/* Device memory, filled with the pattern @seed. */
uint64_t new_device_memory(size_t len, unsigned int seed);

/* Waits for the current GPU, then compares with a pattern from byte @from. */
void assert_device_seeded(uint64_t pointer, size_t len, unsigned int seed,
			  uint64_t from);

/*
 * Holds up what is queued on a stream after it. While one is shut, a real driver
 * may block in whatever allocates, registers or stages.
 */
struct gate {
	sem_t opened;
	struct CUstream_st *stream;
};

void gate_shut(struct gate *gate, struct CUstream_st *stream);

/* Makes no call to the driver. */
void gate_open(struct gate *gate);

/* Waits for the stream; only then may the gate go out of scope. */
void gate_finish(struct gate *gate);

#endif /* TESTS_CUDA_GPU_H */
