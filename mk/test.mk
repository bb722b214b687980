# SPDX-License-Identifier: MIT
# The quick suites, which are found by their names:
#   tests/ioctl/test_*.c  cmocka, in the VM
#   tests/lib/test_*.c    cmocka, natively on memfd and in the VM on the module
#   tests/*/test_*.sh     TAP, in the VM, or where a line "# run: native vm" says

programs_in = $(patsubst %.c,$(BUILD)/%,$(wildcard tests/$1/test_*.c))
support_in = $(call objects,$(wildcard tests/common/*.c) \
	$(filter-out tests/$1/test_%,$(wildcard tests/$1/*.c)))

IOCTL_TESTS := $(call programs_in,ioctl)
LIB_TESTS := $(call programs_in,lib)

$(BUILD)/obj/tests/%.o: ALL_CPPFLAGS += -Itests -Itests/common
$(IOCTL_TESTS) $(LIB_TESTS): private LDLIBS += -lcmocka -ldl

$(IOCTL_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(call support_in,ioctl)
	$(LINK)

$(LIB_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(call support_in,lib) $(LIB)
	$(LINK)

# These two use internal functions. The first also makes calls to libc fail.
$(BUILD)/tests/lib/test_cleanup $(BUILD)/tests/lib/test_edges: $(LIB_OBJECTS)
$(BUILD)/tests/lib/test_cache_lru: private LDLIBS += -lm
$(BUILD)/tests/lib/test_cleanup: private LDLIBS += \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=fallocate,--wrap=mprotect

SCRIPT_TESTS := $(wildcard tests/*/test_*.sh)
scripts_with = $(shell grep $1 $(SCRIPT_TESTS) /dev/null | grep -v ^/dev/)

NATIVE_TESTS += $(LIB_TESTS) $(call scripts_with,-l '^# run:.*native')
VM_TESTS := $(IOCTL_TESTS) $(LIB_TESTS) $(VM_TESTS) \
	$(call scripts_with,-l '^# run:.*vm') $(call scripts_with,-L '^# run:')

pick = $(if $T,$(foreach t,$1,$(if $(strip \
	$(foreach w,$T,$(findstring $w,$t))),$t)),$1)

# $(call run_tests,NATIVE-PROGRAMS,VM-PROGRAMS[,KERNEL]) is a whole recipe.
# The cmocka programs need no more than themselves built.
define run_tests
$(Q)scripts/need $(BUILD_PACKAGES) $(TEST_PACKAGES)
+$(Q)$(REMAKE) -s FORCE $(filter $(BUILD)/%,$1 $2) $(TEST_DEPS) \
	$(if $(filter-out $(IOCTL_TESTS) $(LIB_TESTS),$1 $2),userspace)
$(Q)scripts/run-tests $(addprefix --kernel ,$(or $3,$(KERNEL))) \
	--native $1 --vm $2
endef

.PHONY: test test-native test-vm test-all test-slow

test:
	$(call run_tests,$(call pick,$(NATIVE_TESTS)),$(call pick,$(VM_TESTS)))

test-native:
	$(call run_tests,$(call pick,$(NATIVE_TESTS)),)

test-vm:
	$(call run_tests,,$(call pick,$(VM_TESTS)))

# A guest keeps one core busy, so GUEST_TESTS run beside DEEP_TESTS, once what
# they share is built. Their output comes last.
test-all:
	$(Q)scripts/need $(BUILD_PACKAGES) $(TEST_PACKAGES)
	+$(Q)$(REMAKE) -s userspace $(TEST_DEPS) $(IOCTL_TESTS) $(LIB_TESTS)
	+$(Q)export MAKE='$(MAKE)'; \
	scripts/run-targets $(GUEST_TESTS) >$(BUILD)/guest-tests.log 2>&1 & \
	scripts/run-targets $(DEEP_TESTS); status=$$?; \
	wait $$! || status=1; cat $(BUILD)/guest-tests.log; exit $$status

test-slow:
	+$(Q)MAKE='$(MAKE)' scripts/run-targets $(SLOW_TESTS)
