# SPDX-License-Identifier: MIT
# The stand-in for libcuda.

STANDIN := $(BUILD)/tests/cuda/libcuda.so.1

$(STANDIN): $(call objects,$(wildcard tests/cuda/standin/*.c))
	$(call show,LD) $(CC) $(ALL_LDFLAGS) -shared -o $@ $^ \
		-Wl,-soname,$(@F),-z,nodelete

TEST_DEPS += $(STANDIN)
