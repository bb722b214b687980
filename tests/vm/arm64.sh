# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # top comes from common.sh
# Sourced by tests/vm/kernel: the kernels and the programs of the arm64 guests.

arm64_config=$top/tests/vm/arm64-64k.config
arm64_flags=(ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)

# What the runner and the tests execute, and the libraries that they link.
arm64_packages=(bash dash coreutils mawk grep sed util-linux busybox-static
	libcmocka-dev libkmod-dev libsmartcols-dev)

fill_arm64_programs() {
	say "fetching Debian 12's programs for arm64"
	cd "$1" || return
	suite_apt "$PWD/apt" bookworm arm64
	mkdir -p usr/{bin,sbin,lib}
	ln -s usr/{bin,sbin,lib} .
	unpack_packages "${arm64_packages[@]}"
	# The guest lays this folder over the host's root, and keeps the host's /etc.
	rm -rf apt etc var usr/share
}

# Debian's own kernel. Kbuild's programs come from the host's architecture.
fill_arm64_4k() {
	local release

	need gcc-aarch64-linux-gnu libelf1 kmod xz-utils
	cd "$1" || return
	suite_apt "$PWD/apt" bookworm arm64
	release=$(kernel_release linux-headers-arm64 bookworm)
	say "fetching Linux $release into ${PWD%.part}"
	fetch_image "$release"
	fetch_headers "$release"
	unset APT_CONFIG
	download linux-kbuild-6.1
	dpkg-deb -x linux-kbuild-*.deb root
	printf '%s\n' "${arm64_flags[@]}" CC=aarch64-linux-gnu-gcc >flags
	rm -r apt linux-kbuild-*.deb
}

# Debian has no kernel with 64 KiB pages.
fill_arm64_64k() {
	need gcc gcc-aarch64-linux-gnu make flex bison bc
	say "building the arm64 kernel with 64 KiB pages, once: about 10 CPU-minutes"
	cd "$1" || return
	unpack_source
	build_source "$arm64_config" Image "${arm64_flags[@]}"
	cp src/arch/arm64/boot/Image image
	printf '%s\n' "${arm64_flags[@]}" >flags
	keep_build_tree src build arch/arm64/{Makefile,include}
	rm -rf src
}
