# SPDX-License-Identifier: MIT
# "make abi" records new parts of the interfaces, and never drops an old one.

TEST_PACKAGES += python3-pyelftools
.PHONY: abi

abi: $(LIB)
	$(Q)scripts/need python3-pyelftools
	$(Q)/usr/bin/python3 -B tests/abi/dump.py include $(LIB) \
		lib/python/pinpool >$(BUILD)/abi.txt
	$(Q)LC_ALL=C sort -u -o tests/abi/released.txt tests/abi/released.txt \
		$(BUILD)/abi.txt
