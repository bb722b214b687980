# SPDX-License-Identifier: MIT
# The deeper suites that reuse the quick ones, or test the build itself.

MATRIX := 5.10 6.1 6.12 6.18 newest
OWN_DEEP_TESTS := test-sanitize test-prefix test-deb test-matrix
DEBUG_DEEP_TESTS := test-debug test-kunit test-dkms test-runner
.PHONY: $(OWN_DEEP_TESTS) $(DEBUG_DEEP_TESTS)

# Those that wait for the debug kernel come last.
DEEP_TESTS := $(OWN_DEEP_TESTS) $(DEEP_TESTS) $(DEBUG_DEEP_TESTS)

# GCC 12's sanitizers cannot start under the widest address randomisation.
test-sanitize:
	+$(Q)setarch -R $(MAKE) -s BUILD=$(BUILD)/asan SANITIZE=address,undefined \
		test-native T='$(or $T,tests/lib/test_)'
	+$(Q)TSAN_OPTIONS='die_after_fork=0 halt_on_error=1' setarch -R \
		$(MAKE) -s BUILD=$(BUILD)/tsan SANITIZE=thread \
		test-native T='$(or $T,tests/lib/test_)'

test-matrix:
	+$(Q)MAKE='$(MAKE)' scripts/run-targets \
		$(addprefix test-kernel-,$(MATRIX)) compile-kernel-arm64

compile-kernel-%: FORCE
	$(Q)dir=$$(tests/vm/kernel $*) && scripts/build-module "$$dir" build/kmod/$*
	$(Q)! grep . build/kmod/$*/warnings

test-kernel-%: compile-kernel-%
	$(call run_tests,,$(call pick,$(IOCTL_TESTS) $(LIB_TESTS)),$*)

test-debug: export PINPOOL_TEST_TIMEOUT ?= 900
test-debug:
	$(call run_tests,,$(call pick,$(IOCTL_TESTS) $(LIB_TESTS)),debug)

test-kunit:
	$(Q)scripts/run-tests --kernel debug --vm tests/vm/kunit

test-runner test-dkms test-deb: export PINPOOL_TEST_TIMEOUT ?= 2400

test-runner:
	$(Q)scripts/run-tests --native tests/vm/test_runner.sh

test-dkms:
	$(call run_tests,tests/install/test_dkms.sh,tests/install/reload,debug)

test-prefix:
	$(Q)scripts/run-tests --native tests/install/test_prefix.sh

test-deb: deb
	$(Q)scripts/run-tests --native tests/install/test_deb.sh
