# SPDX-License-Identifier: MIT
# The library's manual pages, which are made from the comments in its headers.

MAN_HEADERS := $(wildcard include/pinpool/*.h)
MAN_PACKAGES := perl linux-kbuild-6.1

TEST_PACKAGES += $(MAN_PACKAGES) mandoc
LINT_PACKAGES += $(MAN_PACKAGES) mandoc
LINT_STEPS += lint-man
UNINSTALL_STEPS += uninstall-man

.PHONY: man lint-man install-man uninstall-man

man:
	$(Q)scripts/man-pages build $(BUILD)/man $(MAN_HEADERS)

lint-man:
	$(Q)scripts/man-pages check $(BUILD)/lint-man $(MAN_HEADERS)

# The pages are made in a temporary folder, so that root leaves nothing in the
# tree. Status 69 means that there is no kernel-doc, which must not keep the
# library from being installed.
install-man:
	$(Q)dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && \
	if scripts/man-pages build "$$dir" $(MAN_HEADERS); then \
		install -Dm644 -t "$(DESTDIR)$(MANDIR)/man3" "$$dir"/*.3 && \
		install -Dm644 -t "$(DESTDIR)$(MANDIR)/man7" "$$dir"/*.7; \
	else \
		[ $$? = 69 ] && echo "The library's manual pages were not installed."; \
	fi

uninstall-man:
	$(Q)rm -f "$(DESTDIR)$(MANDIR)"/man3/pinpool_*.3 \
		"$(DESTDIR)$(MANDIR)/man7/pinpool.7"
