# SPDX-License-Identifier: MIT
# The memfd back end in a gVisor sandbox. The library's other tests are left out
# because they count threads, or need what the sandbox lacks, such as smaps.

GVISOR_PROGRAMS := $(patsubst %,$(BUILD)/tests/lib/test_%,buffer file fork growth names)

.PHONY: test-gvisor
test-gvisor: export PINPOOL_TEST_TIMEOUT ?= 1800
test-gvisor:
	$(Q)scripts/need $(BUILD_PACKAGES) $(TEST_PACKAGES)
	+$(Q)$(REMAKE) -s userspace python-torch $(TEST_DEPS) $(GVISOR_PROGRAMS)
	$(Q)tests/gvisor/run scripts/run-tests --native $(GVISOR_PROGRAMS) \
		tests/tools/test_keep.py tests/gvisor/python

DEEP_TESTS += test-gvisor
