# SPDX-License-Identifier: MIT
# Loading files from images, overlays, FUSE and NFS, all mounted in the guest.

DEEP_TESTS += test-filesystems
.PHONY: test-filesystems

test-filesystems: export PINPOOL_FS_MODULES = \
	$(shell tests/filesystems/modules $(or $(KERNEL),6.12))
test-filesystems:
	$(Q)scripts/need squashfs-tools squashfuse erofs-utils e2fsprogs python3-fusepy
	$(call run_tests,,tests/filesystems/run,$(or $(KERNEL),6.12))
