# SPDX-License-Identifier: MIT
# pinpool-stat and pinpool-ctl. They link the static library, for its internals.

# An archive, so that a program takes only the parts that it uses.
TOOLS_COMMON := $(BUILD)/obj/tools/common.a
TOOLS_LDLIBS := -lsmartcols -lkmod $(LIB_LDLIBS)
TOOLS := $(BUILD)/pinpool-stat

$(BUILD)/obj/tools/%.o: ALL_CPPFLAGS += -Itools/common -Ilib

$(TOOLS_COMMON): $(call objects,$(wildcard tools/common/*.c))
	$(call show,AR) rm -f $@; $(AR) rcsD $@ $^

$(BUILD)/pinpool-stat: $(call objects,$(wildcard tools/stat/*.c))
$(TOOLS): private LDLIBS += $(TOOLS_LDLIBS)
$(TOOLS): private RPATH :=
$(TOOLS): $(TOOLS_COMMON) $(LIB_STATIC)
	$(LINK)

ALL += $(TOOLS)
BUILD_PACKAGES += libsmartcols-dev libkmod-dev

$(BUILD)/obj/tools/common/table_text.o: ALL_CPPFLAGS += \
	$(shell pkg-config --cflags smartcols)

