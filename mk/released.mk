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

# "make test-released" needs all of the release: its tests, tools, package and
# module. That takes minutes.
SLOW_TESTS += test-released
released_tests = $(basename $(shell git ls-tree -r --name-only $(RELEASED_COMMIT) \
	tests/$1 | grep '/test_.*\.c$$'))
reruns = $(call pick,$(patsubst tests/%,$(BUILD)/tests/released/%, \
	$(call released_tests,$1)))
RELEASED_KERNEL = $(or $(KERNEL),6.12)

$(RELEASED)/all-done: $(RELEASED)/done
	$(Q)test -e $(@D)/Makefile || \
		{ echo "the first release is built from Git's history, which this tree lacks"; false; }
	$(Q)env -i PATH="$$PATH" HOME="$$HOME" make -s -j"$$(nproc)" -C $(@D) CC='$(CC)' \
		userspace build/python/system.stamp \
		$(addprefix build/,$(call released_tests,ioctl) $(call released_tests,lib)) >/dev/null
	$(Q)touch $@

$(BUILD)/tests/released/%:
	$(Q)mkdir -p $(@D); ln -sfr tests/released/rerun $@

.PHONY: test-released
test-released: export PINPOOL_TEST_TIMEOUT ?= 900
test-released: $(RELEASED)/all-done
	$(Q)$(RELEASED)/scripts/build-module "$$(tests/vm/kernel $(RELEASED_KERNEL))" \
		$(RELEASED)/build/kmod/$(RELEASED_KERNEL)
	$(call run_tests,$(call reruns,lib),$(call reruns,ioctl) $(call reruns,lib) \
		$(call pick,tests/released/test_upgrade.sh),$(RELEASED_KERNEL))
