# SPDX-License-Identifier: MIT
# Loading files from images, overlays, FUSE and NFS, all mounted in the guest.

GUEST_TESTS += test-filesystems
.PHONY: test-filesystems bench-shards

test-filesystems: export PINPOOL_FS_MODULES = \
	$(shell tests/vm/modules $(or $(KERNEL),6.12))
test-filesystems:
	$(Q)scripts/need squashfs-tools squashfuse erofs-utils e2fsprogs python3-fusepy
	$(call run_tests,,tests/filesystems/run,$(or $(KERNEL),6.12))

# Mounts FUSE on the host, so it needs access to /dev/fuse.
bench-shards:
	$(Q)scripts/need python3-fusepy
	+$(Q)$(REMAKE) -s python-torch >&2
	$(Q)PYTHONPATH=$(PINPOOL_BUILD)/python $(TORCH_PYTHON) tools/bench/shards.py
