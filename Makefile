# SPDX-License-Identifier: MIT
#
#   make             the library, the tools and, if the running kernel has
#                    headers, the module, all into build/
#   make demo        the main job, shown
#   make test        the quick suites; test-native and test-vm are its halves,
#                    T=WORD picks programs by path and KERNEL=NAME the guest
#   make test-all    the deeper suites, each of which has a target of its own
#   make lint        every linter; FILES= picks files, as it does for format
#   make install     everything; see docs/install.md
#
# BUILD=DIR builds elsewhere, SANITIZE=address,undefined or thread instruments,
# WERROR=1 makes warnings errors, and V=1 shows the commands.
#
# The fragments in mk/ add their own rules, and append to these lists:

# Files that "make" builds.
ALL :=
# Debian packages that "make" needs, and that "make test" and "make lint" add.
BUILD_PACKAGES := gcc libc6-dev pkgconf
TEST_PACKAGES := libcmocka-dev
LINT_PACKAGES :=
# Programs that print TAP, for "make test" to run natively and in the VM.
NATIVE_TESTS :=
VM_TESTS :=
# Files beyond ALL that test scripts use.
TEST_DEPS :=
# Targets that "make test-all", "make lint", "make install" and
# "make uninstall" run. "make test-all" also runs GUEST_TESTS, beside the others.
# SLOW_TESTS are for "make test-slow", which CI has no time for.
DEEP_TESTS :=
GUEST_TESTS :=
SLOW_TESTS :=
LINT_STEPS :=
INSTALL_STEPS :=
UNINSTALL_STEPS :=

VERSION := $(file <VERSION)
SOVERSION := 0

BUILD ?= build
KDIR ?= /lib/modules/$(shell uname -r)/build

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man

CFLAGS ?= -O2 -g
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) \
	-fno-sanitize-recover=all -fno-omit-frame-pointer)
ALL_CPPFLAGS = -D_GNU_SOURCE -DPINPOOL_BUILD_VERSION='"$(VERSION)"' \
	-Iinclude -Iinclude/uapi -Ilib $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread -fPIC -fvisibility=hidden -Wall -Wextra \
	$(if $(WERROR),-Werror) $(SANITIZE_FLAGS) $(CFLAGS)
ALL_LDFLAGS = -pthread $(SANITIZE_FLAGS) $(LDFLAGS)

Q := $(if $(V),,@)
show = $(if $(V),,@printf '  %-4s %s\n' $1 $@;) mkdir -p $(@D);

# $(call objects,SOURCES) names the objects that the rule below makes of them.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$1)
# The recipe of a program. One that lists $(LIB) finds it in the build tree,
# from up to two folders down.
RPATH ?= -Wl,-rpath,'$$ORIGIN:$$ORIGIN/..:$$ORIGIN/../..'
LINK = $(call show,LD) $(CC) $(ALL_LDFLAGS) $(RPATH) -o $@ \
	$(filter %.o,$^) $(filter %.a %.so,$^) $(LDLIBS)
# Builds in parallel, after an earlier step has installed what that needs.
REMAKE = $(MAKE) --no-print-directory \
	$(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

LIB := $(BUILD)/libpinpool.so
LIB_STATIC := $(BUILD)/libpinpool.a
LIB_SOURCES := $(filter-out lib/python/%,$(wildcard lib/*/*.c lib/*/*/*.c))
LIB_OBJECTS := $(call objects,$(LIB_SOURCES))
LIB_LDLIBS := -ldl
# An archive, so that a tool takes only the parts that it uses.
TOOLS_COMMON := $(BUILD)/obj/tools/common.a

export PINPOOL_SRC := $(CURDIR)
export PINPOOL_BUILD := $(abspath $(BUILD))

MAKEFLAGS += --no-builtin-rules
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all userspace lib module deps clean FORCE

$(BUILD)/obj/%.o: %.c VERSION
	$(call show,CC) $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

# The fast path calls the library's own exports, and need not do so indirectly.
$(LIB_OBJECTS): ALL_CFLAGS += -fno-semantic-interposition -fno-plt

$(LIB).$(VERSION): $(LIB_OBJECTS) lib/libpinpool.map
	$(call show,LD) $(CC) $(ALL_LDFLAGS) -shared -o $@ \
		-Wl,-soname,libpinpool.so.$(SOVERSION),-z,nodelete \
		-Wl,--version-script,lib/libpinpool.map,-Bsymbolic-functions \
		$(if $(SANITIZE),,-Xlinker --no-undefined) \
		$(LIB_OBJECTS) $(LIB_LDLIBS)

$(LIB): $(LIB).$(VERSION)
	$(Q)ln -sf $(<F) $@.$(SOVERSION)
	$(Q)ln -sf $(@F).$(SOVERSION) $@

# Objects of different folders may share a name, so append and never replace.
$(LIB_STATIC): $(LIB_OBJECTS)
	$(call show,AR) rm -f $@; $(AR) qcsD $@ $^

# Made each time, as PREFIX may differ from the last.
$(BUILD)/pinpool.pc: dist/pinpool.pc.in FORCE
	$(Q)mkdir -p $(@D); sed -e '/^#/d' -e 's|@VERSION@|$(VERSION)|' \
		-e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' \
		-e 's|@INCLUDEDIR@|$(INCLUDEDIR)|' $< >$@.$$$$ && mv -f $@.$$$$ $@

lib: $(LIB) $(LIB_STATIC) $(BUILD)/pinpool.pc
ALL += $(if $(LIB_SOURCES),lib)

module:
	$(Q)scripts/build-module $(KDIR) $(BUILD)/kmod/native
	$(Q)cp $(BUILD)/kmod/native/pinpool.ko $(BUILD)

deps:
	$(Q)scripts/need $(BUILD_PACKAGES)

clean:
	rm -rf $(BUILD)

# These read the lists that the others have filled.
LAST := mk/test.mk mk/deep.mk mk/install.mk mk/lint.mk
include $(filter-out $(LAST),$(sort $(wildcard mk/*.mk))) $(LAST)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

userspace: $(ALL)

ifneq ($(wildcard $(KDIR)/Makefile),)
all: userspace module
else
all: userspace
	@echo "The module was not built: there are no kernel headers in $(KDIR)."
endif
