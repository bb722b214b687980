# SPDX-License-Identifier: MIT
# What the module's tests need beyond mk/test.mk; see docs/testing.md.

COMPAT32 := $(BUILD)/tests/ioctl/compat32

# The kernel's headers for x86 serve both word sizes.
$(COMPAT32): tests/ioctl/compat/compat32.c include/uapi/linux/pinpool.h
	$(call show,CC) $(CC) -m32 -O2 -Wall -Wextra $(if $(WERROR),-Werror) \
		-ffreestanding -fno-pie -fno-stack-protector -nostdlib -static \
		-Iinclude/uapi -idirafter /usr/include/x86_64-linux-gnu -o $@ $<

$(BUILD)/tests/ioctl/test_contract: | $(COMPAT32)

FAULTS := $(BUILD)/tests/stress/faults
FUZZER := $(BUILD)/tests/stress/fuzz
EXHAUST := $(BUILD)/tests/stress/exhaust
stress_support = $(call objects,$(wildcard tests/common/*.c) \
	$(filter-out tests/ioctl/test_%,$(wildcard tests/ioctl/*.c)))

$(FAULTS): $(call objects,tests/stress/faults.c)
$(FUZZER): $(call objects,$(wildcard tests/stress/fuzz*.c))
$(EXHAUST): $(call objects,tests/stress/exhaust.c)
$(FAULTS) $(FUZZER) $(EXHAUST): private LDLIBS += -lcmocka -lrt
$(FAULTS) $(FUZZER) $(EXHAUST): $(stress_support)
	$(LINK)

DEEP_TESTS += test-exhaustion
GUEST_TESTS += test-debug-all
SLOW_TESTS += test-cache-scale
.PHONY: test-exhaustion test-faults test-fuzz-ioctl test-debug-all soak soak-ioctl \
	test-cache-scale

# What they print is their result: how much they tried.
test-faults test-fuzz-ioctl soak-ioctl: export PINPOOL_TEST_VERBOSE = 1
test-faults test-fuzz-ioctl test-debug-all: export PINPOOL_TEST_TIMEOUT ?= 900

# A small guest, since all its memory is zeroed several times.
test-exhaustion:
	$(Q)scripts/need $(BUILD_PACKAGES) $(TEST_PACKAGES)
	+$(Q)$(REMAKE) -s $(EXHAUST)
	$(Q)tests/vm/run --memory 768M $(addprefix --kernel ,$(KERNEL)) -- \
		$(EXHAUST)

# The default limit on kernel memory is a tenth of RAM, so the guest is large,
# but the test touches only 1.3 GiB of it.
test-cache-scale:
	$(Q)scripts/need $(BUILD_PACKAGES) $(TEST_PACKAGES)
	+$(Q)$(REMAKE) -s $(BUILD)/tests/ioctl/test_eviction
	$(Q)tests/vm/run --memory 12G $(addprefix --kernel ,$(KERNEL)) -- \
		$(BUILD)/tests/ioctl/test_eviction '*million*'

test-faults:
	$(call run_tests,,$(FAULTS),debug)

test-fuzz-ioctl:
	$(call run_tests,,$(FUZZER),$(or $(KERNEL),debug))

# test-debug, test-fuzz-ioctl and test-faults, with one leak scan for the three.
# It leaves out the library's long traces, which take ten minutes under KASAN.
LONG_TRACES := $(addprefix %/lib/test_,cache_lru gpu_traces name_kills small waiting)
test-debug-all:
	$(call run_tests,,$(IOCTL_TESTS) $(filter-out $(LONG_TRACES),$(LIB_TESTS)) \
		$(FUZZER) $(FAULTS),debug)

soak-ioctl: export PINPOOL_FUZZ_CALLS ?= 1000000
soak-ioctl: export PINPOOL_TEST_TIMEOUT ?= 7200
soak-ioctl:
	$(call run_tests,,$(FUZZER))

soak:
	+$(Q)$(MAKE) -s soak-ioctl KERNEL=debug
	+$(Q)$(MAKE) -s test-storm KILLS=20000
