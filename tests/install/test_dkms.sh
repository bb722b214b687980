#!/bin/bash
# SPDX-License-Identifier: MIT
# "make install" through DKMS on a clean Debian. Each case builds on the last.
# run: none
# shellcheck disable=SC2016 # the guest expands them
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"
# shellcheck source=tests/install/root.sh
. "$top/tests/install/root.sh"

without_headers_the_library_is_installed_and_the_remedy_named() {
	make_root
	fails 2 'Install linux-headers-6.99' in_root make install KVER=6.99
	in_root pinpool-stat --version
	[ -z "$(in_root dkms status)" ]
}

make_install_builds_the_module_with_dkms() {
	local release

	release=$(add_kernel 6.1)
	in_root make install-module KVER="$release" || build_log
	in_root dkms status | grep -F "$release, x86_64: installed"
}

it_loads_at_boot_for_the_group_and_stays_while_in_use() {
	in_root sh -c 'cp -r Makefile VERSION mk scripts /opt
		mkdir -p /etc/modprobe.d
		echo options pinpool max_bytes=1G >/etc/modprobe.d/limits.conf'
	boot 6.1 '
		udevadm settle
		[ "$(cat /sys/module/pinpool/parameters/max_bytes)" = $((1 << 30)) ]
		[ "$(stat -c %a:%U:%G /dev/pinpool)" = 660:root:pinpool ]
		[ "$(stat -c %a:%U:%G /run/pinpool)" = 3775:root:pinpool ]
		exec 3<>/dev/pinpool
		[[ $(rmmod pinpool 2>&1) == *"in use"* ]]
		exec 3>&-
		pinpool-ctl create kept --size 8M
		[[ $(rmmod pinpool 2>&1) == *"in use"* ]]
		[[ $(make -C /opt uninstall 2>&1) == *"nothing was removed"* ]]

		# The steps of an upgrade that follow the compiler.
		[[ $(/opt/scripts/setup-module add $(uname -r) 2>&1) == *"next boot"* ]]
		pinpool-ctl remove kept
		until rmmod pinpool; do sleep 0.1; done
		[ ! -e /dev/pinpool ]
		/opt/scripts/setup-module add $(uname -r)
		[ "$(stat -c %a:%U:%G /dev/pinpool)" = 660:root:pinpool ]'
}

a_new_kernel_gets_its_own_build() {
	local release

	release=$(add_kernel 6.12)
	in_root /etc/kernel/postinst.d/dkms "$release" || build_log
	boot 6.12 '
		rmmod pinpool
		modprobe pinpool max_pools=7
		[ "$(cat /sys/module/pinpool/parameters/max_pools)" = 7 ]'
}

make_uninstall_leaves_nothing() {
	[ "$(in_root dkms status | grep -c installed)" = 2 ]
	in_root make uninstall
	nothing_is_left
	fails 2 '' in_root getent group pinpool
}

run_cases without_headers_the_library_is_installed_and_the_remedy_named \
	make_install_builds_the_module_with_dkms \
	it_loads_at_boot_for_the_group_and_stays_while_in_use \
	a_new_kernel_gets_its_own_build \
	make_uninstall_leaves_nothing
