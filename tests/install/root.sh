# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # paths come from tap.sh
# Sourced by the installation tests: a clean Debian 12 to install into.

root=$scratch/root
trap 'as_root rm -rf "$scratch"' EXIT

fill_root() {
	local mirror packages=(systemd-sysv udev kmod dkms pkgconf libc6-dev
		libkmod-dev libsmartcols-dev linux-kbuild-6.1)

	# What the package of a kernel's headers would bring along.
	packages+=(libelf1 pahole)
	need mmdebstrap
	mirror=$(debian_mirror)
	say "making a clean Debian 12 in ${1%.part}"
	as_root mmdebstrap --quiet --variant=apt --include "${packages[*]}" \
		bookworm "$1/root" "$mirror"
}

make_root() {
	need bubblewrap
	cached bookworm fill_root
	as_root cp -a "$cache/bookworm/root" "$root"
	as_root mkdir -p "$root$cache/kernels" "$root/src"
}

# Compiling is done this way, not in the guest, where it would take minutes.
in_root() {
	as_root bwrap --bind "$root" / --dev /dev --proc /proc --tmpfs /tmp \
		--tmpfs /run --ro-bind "$cache/kernels" "$cache/kernels" \
		--ro-bind "$top" /src --chdir /src --unshare-pid --clearenv \
		--setenv PATH /usr/local/bin:/usr/sbin:/usr/bin "$@"
}

# Gives the root a kernel's headers, and prints its release.
add_kernel() {
	local dir release

	dir=$("$top/tests/vm/kernel" "$1")
	release=$(<"$dir/release")
	in_root mkdir -p "/lib/modules/$release"
	in_root ln -s "$dir/build" "/lib/modules/$release/build"
	in_root touch "/lib/modules/$release"/modules.{order,builtin,builtin.modinfo}
	in_root cp "$dir/config" "/boot/config-$release"
	echo "$release"
}

build_log() {
	in_root sh -c 'tail -n 30 /var/lib/dkms/pinpool/*/build/make.log'
	false
}

# boot KERNEL SCRIPT: runs the script once systemd has started everything.
boot() {
	"$top/tests/vm/run" --kernel "$1" --no-module --root "$root" --systemd \
		--memory 2G -- bash -exo pipefail -c "$2"
}

nothing_is_left() {
	local left

	left=$(in_root find / -xdev \( -path /src -o -path "$cache" \) -prune \
		-o -iname '*pinpool*' -print)
	[ -z "$left" ]
	left=$(in_root sh -c 'dkms status; ! grep -l pinpool /lib/modules/*/modules.dep')
	[ -z "$left" ]
}
