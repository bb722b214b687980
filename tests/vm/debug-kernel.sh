# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # top comes from common.sh
# Sourced by tests/vm/kernel: builds the debug kernel from Debian's source.

debug_config=$top/tests/vm/debug.config

# A change of options gives a new cache entry; a change of comments does not.
debug_entry() {
	echo "kernels/debug-$(grep CONFIG_ "$debug_config" | sort | sha256sum |
		cut -c1-12)"
}

fill_debug() {
	local dir=$1 src=$1/src line

	need gcc make flex bison bc libelf-dev
	say "building the debug kernel, once: about 25 CPU-minutes"
	cd "$dir" || return
	mkdir "$src"
	unpack_linux "$src" --exclude='*/drivers/gpu/drm/amd/include' \
		--exclude='*/boot/dts'

	# Only TCP calls this, yet recent 6.12 fails to link it without TCP.
	sed -i '/^void reqsk_fastopen_remove/,/^}/d' "$src/net/core/request_sock.c"

	# Built for size, this test calls a memcmp() that KASAN checks before it
	# is ready to, and the kernel dies at its entry. The host is never Xen.
	sed -i 's/= xen_cpuid_base();/= 0;/' "$src/arch/x86/platform/pvh/enlighten.c"

	# The caller may be a make with its own flags and variables.
	kmake() {
		env -i PATH="$PATH" make -s -C "$src" -j"$(nproc)" "$@"
	}
	kmake tinyconfig >/dev/null
	(cd "$src" && scripts/kconfig/merge_config.sh -m .config \
		"$debug_config" >/dev/null)
	kmake olddefconfig
	while read -r line; do
		grep -qx "$line" "$src/.config" ||
			die "$line did not take effect"
	done < <(grep ^CONFIG_ "$debug_config")
	kmake vmlinux modules

	cp "$src/.config" config
	cp "$src/vmlinux" image
	cp "$src/include/config/kernel.release" release
	mkdir build modules
	keep_build_tree "$src" build
	rm -rf "$src"
}
