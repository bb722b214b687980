# SPDX-License-Identifier: MIT
# The example daemon and worker, and what the tests of names need.

WORKERS := $(addprefix $(BUILD)/examples/workers/,daemon worker)

$(WORKERS): $(BUILD)/%: $(BUILD)/obj/%.o $(LIB)
	$(LINK)

ALL += $(WORKERS)

$(BUILD)/tests/lib/test_workers: | $(WORKERS)
$(BUILD)/tests/lib/test_name_format: $(call objects,lib/name/format.c)
