# SPDX-License-Identifier: MIT
# Podman and crun in the guest, with the CDI file; see docs/containers.md.

GUEST_TESTS += test-containers
.PHONY: test-containers

test-containers: export PINPOOL_TEST_TIMEOUT ?= 1200
test-containers:
	$(Q)scripts/need podman crun uidmap
	$(call run_tests,,tests/containers/test_podman.py)
