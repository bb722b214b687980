# SPDX-License-Identifier: MIT
# libFuzzer on each parser of the library, under ASan and UBSan.
# "make test-fuzz FUZZ_SECONDS=60" runs each for longer, and T=WORD picks some.

FUZZ_SECONDS ?= 5
FUZZ_BUILD := $(BUILD)/fuzz
FUZZERS := $(basename $(wildcard tests/fuzz/fuzz_*.c))

$(addprefix $(BUILD)/,$(FUZZERS)): private ALL_LDFLAGS += -fsanitize=fuzzer
$(addprefix $(BUILD)/,$(FUZZERS)): private LDLIBS += $(LIB_LDLIBS)
$(addprefix $(BUILD)/,$(FUZZERS)): $(BUILD)/%: $(BUILD)/obj/%.o $(LIB_STATIC)
	$(LINK)

PICKED_FUZZERS = $(addprefix $(FUZZ_BUILD)/,$(call pick,$(FUZZERS)))

.PHONY: test-fuzz
test-fuzz:
	$(Q)scripts/need $(BUILD_PACKAGES) clang libclang-rt-dev
	+$(Q)$(REMAKE) -s BUILD=$(FUZZ_BUILD) CC=clang CFLAGS='-O1 -g' \
		SANITIZE=fuzzer-no-link,address,undefined $(PICKED_FUZZERS)
	$(Q)tests/fuzz/run $(FUZZ_SECONDS) $(PICKED_FUZZERS)

DEEP_TESTS += test-fuzz
