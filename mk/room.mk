# SPDX-License-Identifier: MIT
# Seeded rounds of ranks that race for too little memory, in a small guest.
# "make test-room ROUNDS=200 SEED=7" sets their number, for each back end, and
# their seed. FIRST=N starts at round N.

ROOM := $(BUILD)/tests/room/rounds

$(ROOM): private LDLIBS += -lcmocka
$(ROOM): $(call objects,$(wildcard tests/room/*.c tests/common/*.c)) $(LIB)
	$(LINK)

.PHONY: test-room
test-room:
	$(Q)scripts/need $(BUILD_PACKAGES) $(TEST_PACKAGES)
	+$(Q)$(REMAKE) -s $(ROOM)
	$(Q)tests/vm/run --memory 640M --movable 128M --timeout 7200 \
		$(addprefix --kernel ,$(KERNEL)) -- \
		$(ROOM) $(or $(ROUNDS),25) $(or $(SEED),1) $(or $(FIRST),0)

DEEP_TESTS += test-room
