# SPDX-License-Identifier: MIT
# The examples of the core, and "make demo".

LIB_EXAMPLES := $(BUILD)/examples/library $(BUILD)/examples/demo

$(LIB_EXAMPLES): $(BUILD)/%: $(BUILD)/obj/%.o $(LIB)
	$(LINK)

$(BUILD)/examples/raw: $(call objects,examples/raw.c)
	$(LINK)

ALL += $(LIB_EXAMPLES) $(BUILD)/examples/raw
# For tests/lib/test_link.sh.
TEST_PACKAGES += g++

.PHONY: demo
# Through the environment, a file's name means nothing to make or the shell.
unexport FILE
demo: export DEMO_FILE = $(value FILE)
demo:
	$(Q)scripts/need $(BUILD_PACKAGES)
	+$(Q)$(REMAKE) -s FILE= $(BUILD)/examples/demo $(BUILD)/pinpool-stat
	$(Q)examples/run-demo "$$DEMO_FILE"

.PHONY: demo-kv-cache
demo-kv-cache:
	$(Q)scripts/need $(BUILD_PACKAGES)
	+$(Q)$(REMAKE) -s python-torch
	$(Q)PYTHONPATH=$(PINPOOL_BUILD)/python $(TORCH_PYTHON) examples/kv_cache.py
