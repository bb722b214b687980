# SPDX-License-Identifier: MIT
# The kill storm, natively on memfd and in the VM on the module.
# "make test-storm KILLS=5000 SEED=7" sets its length and its seed.

STORM := $(BUILD)/tests/storm/storm

$(STORM): private LDLIBS += $(STANDIN) -Wl,-rpath,'$$ORIGIN/../cuda'
$(STORM): $(call objects,$(wildcard tests/storm/*.c)) $(LIB) | $(STANDIN)
	$(LINK)

.PHONY: test-storm
test-storm: export PINPOOL_STORM_KILLS = $(KILLS)
test-storm: export PINPOOL_STORM_SEED = $(SEED)
test-storm: export PINPOOL_TEST_VERBOSE = 1
test-storm: export PINPOOL_TEST_TIMEOUT = $(if $(KILLS),9000,300)
test-storm:
	$(call run_tests,$(STORM),$(STORM))

DEEP_TESTS += test-storm
