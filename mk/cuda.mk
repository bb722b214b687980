# SPDX-License-Identifier: MIT
# The stand-in for libcuda. Of the tests in tests/lib/, test_gpu_* also run on a
# real driver, and test_cuda_* only on the stand-in.

STANDIN := $(BUILD)/tests/cuda/libcuda.so.1
OLD_STANDIN := $(BUILD)/tests/cuda/old/libcuda.so.1

link_libcuda = $(call show,LD) $(CC) $(ALL_LDFLAGS) -shared -o $@ \
	-Wl,-soname,$(@F),-z,nodelete

$(STANDIN): $(call objects,$(wildcard tests/cuda/standin/*.c))
	$(link_libcuda) $^

# A driver that has none of the entry points.
$(OLD_STANDIN):
	$(link_libcuda) -x c /dev/null

LOAD_WEIGHTS := $(BUILD)/examples/load_weights
$(LOAD_WEIGHTS): private LDLIBS += -ldl
$(LOAD_WEIGHTS): $(call objects,examples/load_weights.c) $(LIB)
	$(LINK)

ALL += $(LOAD_WEIGHTS)
TEST_DEPS += $(STANDIN) $(OLD_STANDIN)

lib_tests = $(patsubst %.c,$(BUILD)/%,$(wildcard $(1:%=tests/lib/test_%.c)))
GPU_TESTS := $(call lib_tests,gpu_*)

$(call lib_tests,gpu_* cuda_* growable file): $(call objects,tests/cuda/seeded.c)
$(call lib_tests,gpu_* cuda_*): $(call objects,tests/cuda/gpu.c) | \
	$(STANDIN) $(OLD_STANDIN)
