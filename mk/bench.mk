# SPDX-License-Identifier: MIT
# pinpool-bench, and "make bench", which runs it everywhere it can.

BENCH_OBJECTS := $(call objects,$(filter-out %/iceoryx.c,\
	$(wildcard tools/bench/*.c)))
ICEORYX_OBJECT := $(call objects,tools/bench/iceoryx.c)
ICEORYX_PACKAGES := iceoryx libiceoryx-binding-c-dev

ALL += $(BUILD)/pinpool-bench
INSTALL_STEPS += install-bench
UNINSTALL_STEPS += uninstall-bench
LINT_PACKAGES += libiceoryx-binding-c-dev
.PHONY: bench bench-publish install-bench uninstall-bench

$(BUILD)/pinpool-bench $(BUILD)/bench/pinpool-bench: private LDLIBS += -lm -ldl
$(BUILD)/pinpool-bench: $(BENCH_OBJECTS) $(TOOLS_COMMON) $(LIB_STATIC)
	$(LINK)

$(ICEORYX_OBJECT): ALL_CPPFLAGS += \
	$(addprefix -isystem ,$(wildcard /usr/include/iceoryx/v*))
$(BUILD)/bench/pinpool-bench: private LDLIBS += -liceoryx_binding_c
$(BUILD)/bench/pinpool-bench: $(BENCH_OBJECTS) $(ICEORYX_OBJECT) \
	$(TOOLS_COMMON) $(LIB_STATIC)
	$(LINK)

bench:
	$(Q)scripts/need $(BUILD_PACKAGES) python3
	+$(Q)$(REMAKE) -s $(BUILD)/pinpool-bench
	+$(Q)scripts/need $(ICEORYX_PACKAGES) && \
		$(REMAKE) -s $(BUILD)/bench/pinpool-bench || \
		echo "left out batch-iceoryx: iceoryx cannot be had here" >&2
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
