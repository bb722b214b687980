# SPDX-License-Identifier: MIT
# pinpool-bench, and "make bench", which runs it everywhere it can.

BENCH_OBJECTS := $(call objects,$(wildcard tools/bench/*.c))

ALL += $(BUILD)/pinpool-bench
INSTALL_STEPS += install-bench
UNINSTALL_STEPS += uninstall-bench
.PHONY: bench bench-publish install-bench uninstall-bench

$(BUILD)/pinpool-bench: private LDLIBS += -lm -ldl
$(BUILD)/pinpool-bench: $(BENCH_OBJECTS) $(TOOLS_COMMON) $(LIB_STATIC)
	$(LINK)

bench:
	$(Q)scripts/need $(BUILD_PACKAGES) python3
	+$(Q)$(REMAKE) -s $(BUILD)/pinpool-bench
	$(Q)python3 tools/bench/run_all.py

# Writes the last run's tables into README.md and docs/performance.md.
bench-publish:
	$(Q)python3 tools/bench/report.py

install-bench: $(BUILD)/pinpool-bench
	install -D -m 755 $< $(DESTDIR)$(BINDIR)/pinpool-bench
	install -D -m 644 tools/bench/pinpool-bench.1 \
		$(DESTDIR)$(MANDIR)/man1/pinpool-bench.1

uninstall-bench:
	rm -f $(DESTDIR)$(BINDIR)/pinpool-bench \
		$(DESTDIR)$(MANDIR)/man1/pinpool-bench.1

DEEP_TESTS += test-bench
.PHONY: test-bench

test-bench:
	$(Q)scripts/need jq
	$(call run_tests,tests/bench/test_bench.sh,tests/bench/test_bench.sh)
