#!/bin/bash
# SPDX-License-Identifier: MIT
# The packages of "make deb" on a clean Debian. Each case builds on the last.
# run: none
# shellcheck disable=SC2016 # the guest expands them
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"
# shellcheck source=tests/install/root.sh
. "$top/tests/install/root.sh"

packages=(pinpool-dkms libpinpool0 libpinpool-dev pinpool-tools)

lintian_finds_no_errors() {
	need lintian
	lintian --allow-root --fail-on error "$PINPOOL_BUILD"/deb/*.changes
}

the_library_s_manual_is_in_the_development_package() {
	local files

	files=$(dpkg-deb -c "$PINPOOL_BUILD"/deb/libpinpool-dev_*.deb)
	grep -F man3/pinpool_alloc.3.gz <<<"$files"
	grep -F man7/pinpool.7.gz <<<"$files"
}

the_packages_install_and_build_the_module() {
	local package release

	make_root
	release=$(add_kernel 6.12)
	for package in "${packages[@]}"; do
		as_root cp "$PINPOOL_BUILD/deb/${package}_"*.deb "$root/root"
	done
	in_root sh -c 'dpkg -i /root/*.deb && rm /root/*.deb' || build_log
	in_root dkms status | grep -F "$release, x86_64: installed"
}

members_of_the_group_use_the_device_and_the_pool_reserved_at_boot() {
	in_root sh -exc '
		cc -o /usr/local/bin/client tests/install/client.c \
			$(pkg-config --cflags --libs pinpool)
		useradd -G pinpool member
		useradd stranger
		mkdir /etc/pinpool
		printf "SIZE=64M\nOPTIONS=--pages thp\n" >/etc/pinpool/staging.conf
		systemctl enable pinpool@staging'
	boot 6.12 '
		export PINPOOL_BACKEND=module
		udevadm settle
		[ "$(runuser -u member /usr/local/bin/client)" = "read 42" ]
		[[ $(runuser -u stranger /usr/local/bin/client 2>&1) == *usermod* ]]

		systemctl is-active pinpool@staging
		pinpool-stat --bytes | grep "staging.* 67108864 "
		runuser -u member -- test -w /run/pinpool/staging
		systemctl stop pinpool@staging
		[ ! -e /run/pinpool/staging ]

		systemctl start pinpool-keep@staging
		runuser -u member -- pinpool-ctl grow staging --size 64M | grep "large enough"
		pinpool-stat --bytes | grep "staging.* 67108864 .*persistent"
		systemctl stop pinpool-keep@staging
		[ ! -e /run/pinpool/staging.keep.sock ]'
}

purging_leaves_nothing() {
	in_root systemctl disable pinpool@staging
	in_root rm -r /etc/pinpool
	in_root dpkg --purge "${packages[@]}"
	nothing_is_left
}

run_cases lintian_finds_no_errors \
	the_library_s_manual_is_in_the_development_package \
	the_packages_install_and_build_the_module \
	members_of_the_group_use_the_device_and_the_pool_reserved_at_boot \
	purging_leaves_nothing
