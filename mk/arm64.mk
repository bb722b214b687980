# SPDX-License-Identifier: MIT
# The ioctl and library tests, cross-compiled, in arm64 guests with 4 KiB and
# 64 KiB pages. See docs/testing.md.

SLOW_TESTS += test-arm64

ARM64_BUILD := $(BUILD)/arm64
ARM64_TESTS = $(patsubst $(BUILD)/%,$(ARM64_BUILD)/%,$(call pick,$1))

.PHONY: test-arm64 arm64-programs

test-arm64:
	+$(Q)MAKE='$(MAKE)' scripts/run-targets test-arm64-4k test-arm64-64k

# The C library is the cross compiler's, and the other libraries are the guest's.
arm64-programs:
	$(Q)scripts/need $(BUILD_PACKAGES) $(TEST_PACKAGES) \
		gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	+$(Q)libs=$$(tests/vm/kernel arm64-programs)/usr/lib/aarch64-linux-gnu && \
		$(REMAKE) -s BUILD=$(ARM64_BUILD) CC=aarch64-linux-gnu-gcc \
		AR=aarch64-linux-gnu-ar COMPAT32= \
		LDFLAGS="-L/usr/aarch64-linux-gnu/lib -L$$libs -Wl,-rpath-link,$$libs" \
		$(ARM64_BUILD)/pinpool-stat \
		$(call ARM64_TESTS,$(IOCTL_TESTS) $(LIB_TESTS))

test-arm64-%: export PINPOOL_TEST_TIMEOUT ?= 900
test-arm64-%: arm64-programs FORCE
	$(Q)PINPOOL_BUILD=$(abspath $(ARM64_BUILD)) scripts/run-tests \
		--kernel arm64-$* \
		--vm $(call ARM64_TESTS,$(IOCTL_TESTS) $(LIB_TESTS) \
			tests/vm/check_huge_pages) \
		--vm-memfd $(call ARM64_TESTS,$(LIB_TESTS) tests/vm/check_huge_pages)
