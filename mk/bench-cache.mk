# SPDX-License-Identifier: MIT
# The rows of "make bench" that time a cache's lookups against LMDB.

BENCH_LMDB := $(BUILD)/bench/lookup
LINT_PACKAGES += liblmdb-dev

$(BENCH_LMDB): private LDLIBS += -llmdb
$(BENCH_LMDB): $(call objects,$(addprefix tools/bench/,\
	lmdb/lookup.c byhand.c common.c peer.c run.c)) $(BUILD)/libpinpool.a
	$(LINK)

.PHONY: bench-cache
bench-cache:
	$(Q)scripts/need $(BUILD_PACKAGES) liblmdb-dev >&2
	+$(Q)$(REMAKE) -s $(BENCH_LMDB) >&2
	$(Q)$(BENCH_LMDB)
