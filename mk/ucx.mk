# SPDX-License-Identifier: MIT
# The UCX example, and what its test needs in the guest.

UCX_EXAMPLE := $(BUILD)/examples/ucx
LINT_PACKAGES += libucx-dev
.PHONY: example-ucx

$(UCX_EXAMPLE): $(call objects,examples/ucx.c) $(LIB)
	$(LINK) -lucp -lucs

example-ucx:
	$(Q)scripts/need $(BUILD_PACKAGES) libucx-dev iproute2
	+$(Q)$(REMAKE) -s $(UCX_EXAMPLE)

test-integrations test-integration-ucx: example-ucx
test-integrations test-integration-ucx: export PINPOOL_VM_MODULES = \
	$(shell tests/vm/modules $(or $(KERNEL),6.12))
