# SPDX-License-Identifier: MIT
# Installing, removing and packaging. With DESTDIR, files are only copied.

KVER ?= $(shell uname -r)
# udev and systemd look under two prefixes, and in /etc.
SYSTEMDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),$(PREFIX)/lib,/etc)
UDEVDIR ?= $(SYSTEMDIR)/udev/rules.d
UNITDIR ?= $(SYSTEMDIR)/systemd/system
CDIDIR ?= /etc/cdi
DKMS_SOURCE := /usr/src/pinpool-$(VERSION)

# SOURCE:DESTINATION of what goes with the module.
MODULE_FILES := \
	dist/pinpool.rules:$(UDEVDIR)/60-pinpool.rules \
	dist/pinpool.sysusers:$(SYSTEMDIR)/sysusers.d/pinpool.conf \
	dist/pinpool.tmpfiles:$(SYSTEMDIR)/tmpfiles.d/pinpool.conf \
	dist/pinpool.modules-load:$(SYSTEMDIR)/modules-load.d/pinpool.conf \
	dist/pinpool.cdi.yaml:$(CDIDIR)/pinpool.yaml
destination = "$(DESTDIR)$(word 2,$(subst :, ,$1))"

# The loader's cache is root's, and a staged tree is not in it.
LDCONFIG = $(if $(DESTDIR),:,[ "$$(id -u)" != 0 ] || PATH=$$PATH:/sbin ldconfig)

.PHONY: install install-userspace install-lib install-cmake \
	install-module install-unit \
	uninstall uninstall-userspace uninstall-module deb rpm wheel

install: install-userspace
	+$(Q)$(MAKE) --no-print-directory install-module

# The programs in the build tree look for the library beside themselves, which
# an installed one must not. So they are built again, where root leaves nothing.
install-userspace:
	$(Q)scripts/need $(BUILD_PACKAGES)
	+$(Q)dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && \
		$(REMAKE) -s BUILD="$$dir" install-lib install-unit $(INSTALL_STEPS) \
		RPATH='$(if $(filter /usr/lib%,$(LIBDIR)),,-Xlinker -rpath=$(LIBDIR))'
	@echo "Installed the library and the tools under $(DESTDIR)$(PREFIX)."

install-cmake:
	$(Q)for name in pinpool-config.cmake pinpool-config-version.cmake; do \
		sed -e 's|@VERSION@|$(VERSION)|' -e 's|@SOVERSION@|$(SOVERSION)|' \
			-e "s|@INCLUDE_FROM_LIB@|$$(realpath -ms --relative-to="$(LIBDIR)" \
				"$(INCLUDEDIR)")|" dist/$$name.in | \
		install -Dm644 /dev/stdin "$(DESTDIR)$(LIBDIR)/cmake/pinpool/$$name" || exit; \
	done

install-lib: lib install-man install-cmake
	$(Q)install -Dm644 -t "$(DESTDIR)$(LIBDIR)" $(LIB_STATIC)
	$(Q)install -m755 -t "$(DESTDIR)$(LIBDIR)" $(LIB).$(VERSION)
	$(Q)cp -P $(LIB) $(LIB).$(SOVERSION) "$(DESTDIR)$(LIBDIR)"
	$(Q)install -Dm644 -t "$(DESTDIR)$(LIBDIR)/pkgconfig" $(BUILD)/pinpool.pc
	$(Q)install -Dm644 -t "$(DESTDIR)$(INCLUDEDIR)" include/pinpool.h
	$(Q)install -Dm644 -t "$(DESTDIR)$(INCLUDEDIR)/pinpool" include/pinpool/*.h
	$(Q)install -Dm644 -t "$(DESTDIR)$(INCLUDEDIR)/linux" \
		include/uapi/linux/pinpool.h
	$(Q)$(LDCONFIG)

# Outside systemd's prefixes the units would go to /etc, which a user who
# installs into a home folder cannot write to; there they are left as samples.
UNIT_FOLDER = $(DESTDIR)$(if $(filter /etc/%,$(UNITDIR)),$(DATADIR)/pinpool,$(UNITDIR))
UNITS := pinpool@.service pinpool-keep@.service

install-unit:
	$(Q)$(foreach u,$(UNITS),sed 's|@BINDIR@|$(BINDIR)|' dist/$u.in | \
		install -Dm644 /dev/stdin "$(UNIT_FOLDER)/$u" &&) :

install-module:
	$(Q)$(if $(DESTDIR),:,scripts/setup-module prepare $(KVER))
	$(Q)rm -rf "$(DESTDIR)$(DKMS_SOURCE)"
	$(Q)install -d "$(DESTDIR)$(DKMS_SOURCE)"
	$(Q)tar -c --mode=u=rwX,go=rX dkms.conf Kbuild VERSION kmod include/uapi | \
		tar -xp --no-same-owner -C "$(DESTDIR)$(DKMS_SOURCE)"
	$(Q)chmod 755 "$(DESTDIR)$(DKMS_SOURCE)/include"
	$(Q)$(foreach f,$(MODULE_FILES),install -Dm644 \
		$(word 1,$(subst :, ,$f)) $(call destination,$f) &&) :
	$(Q)$(if $(DESTDIR),:,scripts/setup-module add $(KVER))

# The module goes first: while it is in use, nothing is removed.
uninstall: uninstall-module
	+$(Q)$(MAKE) --no-print-directory uninstall-userspace

uninstall-userspace: $(UNINSTALL_STEPS)
	$(Q)rm -f "$(DESTDIR)$(LIBDIR)"/libpinpool.so* \
		"$(DESTDIR)$(LIBDIR)/libpinpool.a" \
		"$(DESTDIR)$(LIBDIR)/pkgconfig/pinpool.pc" \
		"$(DESTDIR)$(INCLUDEDIR)/pinpool.h" \
		"$(DESTDIR)$(INCLUDEDIR)/linux/pinpool.h" \
		$(foreach u,$(UNITS),"$(UNIT_FOLDER)/$u")
	$(Q)rm -rf "$(DESTDIR)$(INCLUDEDIR)/pinpool" "$(DESTDIR)$(LIBDIR)/cmake/pinpool"
	$(Q)rmdir "$(DESTDIR)$(DATADIR)/pinpool" 2>/dev/null || :
	$(Q)$(LDCONFIG)

uninstall-module:
	$(Q)$(if $(DESTDIR),:,[ ! -d $(DKMS_SOURCE) ] || scripts/setup-module remove)
	$(Q)rm -rf "$(DESTDIR)$(DKMS_SOURCE)"
	$(Q)rm -f $(foreach f,$(MODULE_FILES),$(call destination,$f))

deb:
	$(Q)scripts/need build-essential debhelper dh-dkms $(BUILD_PACKAGES) \
		$(MAN_PACKAGES)
	$(Q)scripts/build-deb $(BUILD)/deb

rpm:
	$(Q)scripts/need rpm $(BUILD_PACKAGES) $(MAN_PACKAGES)
	$(Q)scripts/build-rpm $(BUILD)/rpm

wheel:
	$(Q)scripts/need $(BUILD_PACKAGES)
	$(Q)scripts/build-wheel $(BUILD)/wheel
