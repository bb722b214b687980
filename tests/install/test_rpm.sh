#!/bin/bash
# SPDX-License-Identifier: MIT
# The packages of "make rpm", in a scratch root. That root is a Debian, so their
# dependencies are not checked. Each case builds on the last.
# run: none
# shellcheck disable=SC2016 # the root's shell expands them
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"
# shellcheck source=tests/install/root.sh
. "$top/tests/install/root.sh"

# rpm enters the root for the packages' scripts, and DKMS needs /dev and /proc.
rpm_in_root() {
	as_root bwrap --bind / / --dev "$root/dev" --proc "$root/proc" --proc /proc \
		--dev /dev --tmpfs "$root/run" --unshare-pid --cap-add ALL \
		--ro-bind "$cache/kernels" "$root$cache/kernels" \
		rpm --root "$root" --dbpath /var/lib/rpm --nodeps "$@"
}

the_packages_install_and_build_the_module() {
	local release

	make_root
	release=$(add_kernel 6.12)
	rpm_in_root -i "$PINPOOL_BUILD"/rpm/*.{noarch,"$(uname -m)"}.rpm
	in_root dkms status | grep -F "$release, x86_64: installed" || build_log
	in_root getent group pinpool
}

the_library_the_tools_and_the_manual_are_there() {
	in_root env PKG_CONFIG_PATH=/usr/lib64/pkgconfig LD_LIBRARY_PATH=/usr/lib64 sh -exc '
		cc -o /tmp/client tests/install/client.c $(pkg-config --cflags --libs pinpool)
		[ "$(/tmp/client)" = "read 42" ]
		pinpool-stat --version | grep -F "$(cat VERSION)"
		ls /usr/share/man/man3/pinpool_alloc.3* /usr/lib64/cmake/pinpool/pinpool-config.cmake'
}

erasing_leaves_nothing() {
	rpm_in_root -e pinpool pinpool-{libs,devel,dkms}
	nothing_is_left
}

run_cases the_packages_install_and_build_the_module \
	the_library_the_tools_and_the_manual_are_there erasing_leaves_nothing
