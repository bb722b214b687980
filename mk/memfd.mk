# SPDX-License-Identifier: MIT
# The tests that look inside the memfd back end. No kernel makes a difference
# to them, so they only run natively.

MEMFD_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/memfd/test_*.c))
MEMFD_SUPPORT := $(call objects,$(wildcard tests/common/*.c) \
	$(filter-out tests/memfd/test_%,$(wildcard tests/memfd/*.c)))

$(MEMFD_TESTS): private LDLIBS += -lcmocka $(LIB_LDLIBS)
$(MEMFD_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(MEMFD_SUPPORT) $(LIB_STATIC)
	$(LINK)

NATIVE_TESTS += $(MEMFD_TESTS)
