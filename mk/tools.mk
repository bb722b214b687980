# SPDX-License-Identifier: MIT
# pinpool-stat and pinpool-ctl. They link the static library, for its internals.

TOOLS_LDLIBS := -lsmartcols -lkmod $(LIB_LDLIBS)
TOOLS := $(BUILD)/pinpool-stat $(BUILD)/pinpool-ctl

$(BUILD)/obj/tools/%.o: ALL_CPPFLAGS += -Itools/common

$(TOOLS_COMMON): $(call objects,$(wildcard tools/common/*.c))
	$(call show,AR) rm -f $@; $(AR) rcsD $@ $^

$(BUILD)/pinpool-stat: $(call objects,$(wildcard tools/stat/*.c))
$(BUILD)/pinpool-ctl: $(call objects,$(wildcard tools/ctl/*.c))
$(TOOLS): private LDLIBS += $(TOOLS_LDLIBS)
$(TOOLS): private RPATH :=
$(TOOLS): $(TOOLS_COMMON) $(LIB_STATIC)
	$(LINK)

ALL += $(TOOLS)
BUILD_PACKAGES += libsmartcols-dev libkmod-dev

$(BUILD)/obj/tools/common/table_text.o: ALL_CPPFLAGS += \
	$(shell pkg-config --cflags smartcols)

TOOLS_HOLDER := $(BUILD)/tests/tools/holder
TOOLS_NO_GPU := $(BUILD)/tests/tools/no_gpu.so

$(TOOLS_HOLDER): private LDLIBS += $(LIB_LDLIBS)
$(TOOLS_HOLDER): $(call objects,tests/tools/holder.c) $(LIB_STATIC)
	$(LINK)

$(TOOLS_NO_GPU): private LDLIBS += -shared $(STANDIN)
$(TOOLS_NO_GPU): $(call objects,tests/tools/no_gpu.c) $(STANDIN)
	$(LINK)

tools_tests = $(patsubst %,tests/tools/test_%.py,$1)

TEST_PACKAGES += python3 python3-prometheus-client bash-completion mandoc
TEST_DEPS += $(TOOLS_HOLDER) $(TOOLS_NO_GPU)
NATIVE_TESTS += $(call tools_tests,interface views terminal keep reach)
VM_TESTS += $(call tools_tests,module_views)
DEEP_TESTS += test-tools

.PHONY: test-tools install-tools uninstall-tools

test-tools:
	$(Q)scripts/need kmod openssl strace
	$(call run_tests,,$(call tools_tests,ctl views terminal scale load check evict))

COMPLETIONS = $(DATADIR)/bash-completion/completions

# $(call install_tool,NAME,MANUAL-SECTION)
define install_tool
$(Q)install -D -m 755 $(BUILD)/pinpool-$1 "$(DESTDIR)$(BINDIR)/pinpool-$1"
$(Q)install -D -m 644 tools/$1/pinpool-$1.$2 \
	"$(DESTDIR)$(MANDIR)/man$2/pinpool-$1.$2"
$(Q)install -D -m 644 tools/$1/pinpool-$1.bash \
	"$(DESTDIR)$(COMPLETIONS)/pinpool-$1"
endef

uninstall_tool = $(Q)rm -f "$(DESTDIR)$(BINDIR)/pinpool-$1" \
	"$(DESTDIR)$(MANDIR)/man$2/pinpool-$1.$2" \
	"$(DESTDIR)$(COMPLETIONS)/pinpool-$1"

install-tools: $(TOOLS)
	$(call install_tool,stat,1)
	$(call install_tool,ctl,8)

uninstall-tools:
	$(call uninstall_tool,stat,1)
	$(call uninstall_tool,ctl,8)

INSTALL_STEPS += install-tools
UNINSTALL_STEPS += uninstall-tools
