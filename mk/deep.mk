# SPDX-License-Identifier: MIT
# The deeper suites that reuse the quick ones, or test the build itself.

# "make test" has run 6.12 already.
MATRIX_ENDS := test-kernel-5.10 test-kernel-newest compile-kernel-6.12 \
	compile-kernel-arm64-4k
MATRIX_MIDDLE := test-kernel-6.1 test-kernel-6.18

DEEP_TESTS += test-sanitize test-prefix test-deb test-wheel
GUEST_TESTS += test-kunit $(MATRIX_ENDS)
SLOW_TESTS += $(MATRIX_MIDDLE) test-debug test-reload test-runner test-dkms test-rpm
.PHONY: test-sanitize test-prefix test-deb test-dkms test-matrix test-debug \
	test-kunit test-reload test-runner test-rpm test-wheel

# GCC 12's sanitizers cannot start under the widest address randomisation. Their
# guess at where a library's thread-local block lies can crash the leak check,
# which still scans such blocks without that guess.
test-sanitize:
	+$(Q)ASAN_OPTIONS=intercept_tls_get_addr=0 setarch -R \
		$(MAKE) -s BUILD=$(BUILD)/asan SANITIZE=address,undefined \
		test-native T='$(or $T,tests/lib/test_)'
	+$(Q)TSAN_OPTIONS='die_after_fork=0 halt_on_error=1' setarch -R \
		$(MAKE) -s BUILD=$(BUILD)/tsan SANITIZE=thread \
		test-native T='$(or $T,tests/lib/test_)'

test-matrix:
	+$(Q)MAKE='$(MAKE)' scripts/run-targets $(MATRIX_ENDS) $(MATRIX_MIDDLE)

compile-kernel-%: FORCE
	$(Q)dir=$$(tests/vm/kernel $*) && scripts/build-module "$$dir" build/kmod/$*
	$(Q)! grep . build/kmod/$*/warnings

test-kernel-%: compile-kernel-%
	$(call run_tests,,$(call pick,$(IOCTL_TESTS) $(LIB_TESTS)),$*)

test-debug test-kunit: export PINPOOL_TEST_TIMEOUT ?= 900
test-debug:
	$(call run_tests,,$(call pick,$(IOCTL_TESTS) $(LIB_TESTS)),debug)

test-kunit:
	$(Q)scripts/run-tests --kernel debug --vm tests/vm/kunit

test-runner test-reload test-dkms test-deb test-rpm test-wheel: \
	export PINPOOL_TEST_TIMEOUT ?= 2400

test-runner:
	$(Q)scripts/run-tests --native tests/vm/test_runner.sh

test-dkms:
	$(call run_tests,tests/install/test_dkms.sh,)

test-reload:
	$(call run_tests,,tests/install/reload,$(or $(KERNEL),debug))

test-prefix:
	$(Q)scripts/need cmake
	$(Q)scripts/run-tests --native tests/install/test_prefix.sh

test-deb: deb
	$(Q)scripts/run-tests --native tests/install/test_deb.sh

test-rpm: rpm
	$(Q)scripts/run-tests --native tests/install/test_rpm.sh

test-wheel: wheel
	$(Q)scripts/run-tests --native tests/install/test_wheel.sh
