# SPDX-License-Identifier: MIT
# The first release's library, for tests/lib/test_released.c. It is built with
# its own Makefile and settings. Without Git's history, those tests are skipped.

RELEASED_COMMIT := 084580abcbd51cf30c5d262183a00692f9b7234f
RELEASED := $(BUILD)/released

$(RELEASED)/done:
	$(Q)mkdir -p $(@D)
	$(Q)if git cat-file -e $(RELEASED_COMMIT) 2>/dev/null; then \
		git archive $(RELEASED_COMMIT) | tar x -C $(@D) && \
		env -i PATH="$$PATH" HOME="$$HOME" \
			make -s -C $(@D) CC='$(CC)' build/libpinpool.so >/dev/null; \
	fi
	$(Q)touch $@

$(BUILD)/tests/lib/test_released: | $(RELEASED)/done
