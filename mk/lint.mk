# SPDX-License-Identifier: MIT
# "make lint" and "make format". With FILES=, both keep to those files, and the
# steps that other fragments add are left out. The layers are checked as a whole
# if any of the files is in them.

OWN_LINT_STEPS := lint-spdx lint-format lint-checkpatch lint-shell \
	lint-ruff lint-tidy lint-sparse
.PHONY: lint format lint-layers $(OWN_LINT_STEPS)

lint:
	$(Q)scripts/need $(BUILD_PACKAGES) $(TEST_PACKAGES) $(LINT_PACKAGES)
	+$(Q)$(REMAKE) -k -Otarget $(OWN_LINT_STEPS) \
		$(if $(FILES),,$(LINT_STEPS)) \
		$(if $(filter lib/% tools/%,$(or $(FILES),lib/)),lint-layers)

format:
	$(Q)scripts/lint fix $(FILES)

$(filter-out lint-tidy,$(OWN_LINT_STEPS)):
	$(Q)scripts/lint $(@:lint-%=%) $(FILES)

# In the place of the compiler, clang-tidy gets each file's real flags.
lint-tidy:
	$(Q)scripts/need clang-tidy
	+$(Q)$(MAKE) -s BUILD=$(BUILD)/tidy CC=scripts/tidy-cc WERROR=1 FORCE \
		$$(scripts/lint list-userspace $(FILES) | \
			sed 's|\(.*\)\.c|$(BUILD)/tidy/obj/\1.o|')

LAYERED = $(shell find lib tools -name '*.c')

lint-layers:
	$(Q)scripts/need $(BUILD_PACKAGES) $(TEST_PACKAGES) $(LINT_PACKAGES)
	+$(Q)$(REMAKE) -s FORCE $(call objects,$(LAYERED))
	$(Q)scripts/check-layers $(BUILD)/obj $(LAYERED)

$(BUILD)/obj/lib/python/%.o: ALL_CPPFLAGS += $(PYTHON_CPPFLAGS)
