# SPDX-License-Identifier: MIT
# The adapters, under the real programs. Each program has a folder in
# tests/integrations, whose "run" prints TAP. It runs natively, or in the VM if
# it has the line "# run: vm".

INTEGRATIONS := $(patsubst tests/integrations/%/run,%,\
	$(wildcard tests/integrations/*/run))
# Those that CI has the time to install and run.
QUICK_INTEGRATIONS := comfyui pytorch transformers

INTEGRATION_TARGETS := test-integrations test-integrations-quick \
	$(INTEGRATIONS:%=test-integration-%)
DEEP_TESTS += test-integrations-quick
SLOW_TESTS += test-integrations
.PHONY: $(INTEGRATION_TARGETS)

test-integrations: PROGRAMS = $(INTEGRATIONS)
test-integrations-quick: PROGRAMS = $(QUICK_INTEGRATIONS)
test-integration-%: PROGRAMS = $(@:test-integration-%=%)

integrations_with = $(foreach program,$(PROGRAMS),\
	$(shell grep $1 '^# run: vm' tests/integrations/$(program)/run))

$(INTEGRATION_TARGETS): export PINPOOL_TEST_TIMEOUT ?= 1200
$(INTEGRATION_TARGETS):
	$(Q)scripts/need $(BUILD_PACKAGES)
	+$(Q)$(REMAKE) -s python-torch
	$(call run_tests,$(call integrations_with,-L),$(call integrations_with,-l))

# These print nothing but their rows.
.PHONY: bench-lmcache bench-paddle
bench-lmcache:
	+$(Q)$(REMAKE) -s python-torch >&2
	$(Q)LMCACHE_LOG_LEVEL=WARNING tests/integrations/with-program lmcache \
		tools/bench/l2_adapters.py

bench-paddle:
	+$(Q)$(REMAKE) -s python-torch >&2
	$(Q)tests/integrations/with-program paddle tools/bench/paddle_loader.py
