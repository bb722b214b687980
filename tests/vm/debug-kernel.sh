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

	need gcc make flex bison bc libelf-dev xz-utils
	say "building the debug kernel, once: about 30 CPU-minutes"
	cd "$dir" || return
	download linux-source-6.12 ||
		die "the debug kernel needs Debian 12's linux-source-6.12"
	mkdir "$src"
	dpkg-deb --fsys-tarfile linux-source-*.deb |
		tar -xO ./usr/src/linux-source-6.12.tar.xz |
		tar -xJ -C "$src" --strip-components=1 \
			--exclude='*/drivers/gpu/drm/amd/include' \
			--exclude='*/boot/dts'
	rm linux-source-*.deb

	# The caller may be a make with its own flags and variables.
	kmake() {
		env -i PATH="$PATH" nice make -s -C "$src" -j"$(nproc)" "$@"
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
