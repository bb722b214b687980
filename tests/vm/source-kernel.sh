# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # top comes from common.sh
# Sourced by tests/vm/kernel: builds kernels from Debian's source.

debug_config=$top/tests/vm/debug.config

# config_entry NAME CONFIG
# A change of options gives a new cache entry; a change of comments does not.
config_entry() {
	echo "kernels/$1-$(grep CONFIG_ "$2" | sort | sha256sum | cut -c1-12)"
}

# Unpacks the source into the folder src of the current entry.
unpack_source() {
	mkdir src
	unpack_linux src --exclude='*/drivers/gpu/drm/amd/include' \
		--exclude='*/boot/dts'

	# Only TCP calls this, yet recent 6.12 fails to link it without TCP.
	sed -i '/^void reqsk_fastopen_remove/,/^}/d' src/net/core/request_sock.c
}

# build_source CONFIG TARGET [MAKE-VARIABLE...]
# Builds src with CONFIG merged over tinyconfig.
build_source() {
	# The caller may be a make with its own flags and variables.
	local kmake=(env -i PATH="$PATH" make -s -C src -j"$(nproc)" "${@:3}") line

	"${kmake[@]}" tinyconfig >/dev/null
	(cd src && scripts/kconfig/merge_config.sh -m .config "$1" >/dev/null)
	"${kmake[@]}" olddefconfig
	while read -r line; do
		grep -qx "$line" src/.config || die "$line did not take effect"
	done < <(grep ^CONFIG_ "$1")
	"${kmake[@]}" "$2" modules

	cp src/.config config
	cp src/include/config/kernel.release release
	mkdir build modules
}

fill_debug() {
	need gcc make flex bison bc libelf-dev
	say "building the debug kernel, once: about 25 CPU-minutes"
	cd "$1" || return
	unpack_source

	# Built for size, this test calls a memcmp() that KASAN checks before it
	# is ready to, and the kernel dies at its entry. The host is never Xen.
	sed -i 's/= xen_cpuid_base();/= 0;/' src/arch/x86/platform/pvh/enlighten.c

	build_source "$debug_config" vmlinux
	cp src/vmlinux image
	keep_build_tree src build "${x86_build_files[@]}"
	rm -rf src
}
