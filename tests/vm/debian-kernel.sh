# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # cache comes from common.sh
# Sourced by tests/vm/kernel: unpacks Debian's kernels without installing them.

# dependencies PACKAGE REGEX
dependencies() {
	apt-cache depends "$1" | sed -n 's/^ *|\?Depends: //p' | grep -E "$2"
}

# kernel_release HEADERS-METAPACKAGE APT-SOURCE
kernel_release() {
	dependencies "$1" '^linux-headers-[0-9]' | sed 's/^linux-headers-//' ||
		no_package "$1" "$2"
}

# A kernel that decompresses itself under emulation takes seconds to do so.
# QEMU can enter the ELF file inside directly, if it has a PVH entry point.
unpack_image() {
	local image=$1 out=$2 sectors offset length

	sectors=$(od -An -tu1 -j497 -N1 "$image")
	read -r offset length < <(od -An -tu4 -j584 -N8 "$image")
	dd if="$image" of="$out.packed" status=none bs=1M \
		iflag=skip_bytes,count_bytes count=$((length - 4)) \
		skip=$(((sectors + 1) * 512 + offset))
	if ! { xz -dc "$out.packed" || zstd -dc "$out.packed"; } >"$out" 2>/dev/null ||
		! readelf -n "$out" | grep -E 'Xen.*0x00000012|PHYS32_ENTRY' >/dev/null; then
		cp "$image" "$out"
	fi
	rm "$out.packed"
}

# copy_modules ROOT RELEASE OUT MODULE...
copy_modules() {
	local n=10 file name files objcopy=objcopy

	[[ $2 != *-arm64 ]] || objcopy=aarch64-linux-gnu-objcopy
	mkdir "$3"
	files=$(modprobe -C /dev/null -d "$1" -S "$2" --show-depends -a "${@:4}" |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }')
	for file in $files; do
		name=${file##*/}
		case $file in
		*.xz) xz -dc "$file" ;;
		*.zst) zstd -dc "$file" ;;
		*.gz) gzip -dc "$file" ;;
		*) cat "$file" ;;
		esac >"$3/$((n++))-${name%%.*}.ko"
		# Checking type information is most of the time that a load takes.
		"$objcopy" -R .BTF "$3/$((n - 1))-${name%%.*}.ko"
	done
}

# copy_boot_modules ROOT RELEASE OUT
copy_boot_modules() {
	local bus=virtio_pci

	[[ $2 != *-arm64 ]] || bus=virtio_mmio
	copy_modules "$@" $bus virtio_blk 9pnet_virtio 9p overlay
}

# Takes the image and the boot modules from the packages of one release.
fetch_image() {
	local release=$1 packages deb image

	packages=$(dependencies "linux-image-$release" \
		'^linux-(base|binary|modules)-' || true)
	mkdir -p boot/usr/lib
	ln -s usr/lib boot/lib
	# shellcheck disable=SC2086 # a list
	(cd boot && download "linux-image-$release" $packages)
	for deb in boot/*.deb; do
		# No package has all of these; what matters is missed below.
		dpkg-deb --fsys-tarfile "$deb" |
			tar -x -C boot --keep-directory-symlink --wildcards \
				'*/vmlinuz*' '*/config*' '*/modules.[bo]*' \
				'*/virtio*' '*/9p/*' '*/overlayfs/*' '*/netfs/*' \
				'*/fscache/*' 2>/dev/null || true
	done
	depmod -b boot "$release"
	echo "$release" >release
	image=$(find boot -type f -name 'vmlinuz*' -print -quit)
	if [[ $release == *-arm64 ]]; then
		cp "$image" image
	else
		unpack_image "$image" image
	fi
	copy_boot_modules "$PWD/boot" "$release" modules
	find boot -type f \( -name config -o -name "config-$release" \) \
		-exec cp {} config \;
	rm -r boot
}

# Unpacks linux-headers-RELEASE and what it needs into the current entry.
fetch_headers() {
	local release=$1 packages deb

	packages=$(dependencies "linux-headers-$release" \
		'^linux-(headers|kbuild|base)-')
	mkdir -p root/usr/lib
	# shellcheck disable=SC2086 # a list
	download "linux-headers-$release" $packages
	for deb in *.deb; do
		dpkg-deb -x "$deb" root
		rm "$deb"
	done
	ln -s "root/usr/src/linux-headers-$release" build
	sed -i "s|/usr/src/|${PWD%.part}/root&|g" build/Makefile
}

# Unpacks these packages, and all that they depend on, into the current entry.
# suite_apt has made its folder apt.
unpack_packages() {
	local deb

	mkdir -p apt/cache/archives/partial
	apt-get -qq install -y --download-only --no-install-recommends "$@" >/dev/null
	for deb in apt/cache/archives/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink
	done
	ln -s mawk usr/bin/awk
}

# The newest kernels need a newer compiler and C library than Debian 12's.
fill_trixie() {
	say "fetching the compiler of Debian 13"
	cd "$1" || return
	suite_apt "$PWD/apt" trixie
	unpack_packages base-files bash dash coreutils diffutils findutils grep sed \
		mawk gcc make binutils libc6-dev libelf-dev libssl-dev \
		libdw-dev flex bison bc perl-base pkgconf pahole kmod \
		python3
	rm -r apt
}

use_trixie() {
	need bubblewrap
	cached trixie fill_trixie
	ln -s "$cache/trixie/usr" usr
}

# fill_debian DIR SUITE HEADERS-METAPACKAGE
# Debian 12's kernels come through the host's own apt sources.
fill_debian() {
	local suite=$2 release

	need kmod xz-utils zstd binutils libelf1
	cd "$1" || return
	[ "$suite" != trixie-backports ] || use_trixie
	[ "$suite" != bullseye ] || echo CC=gcc-12 >flags
	if [[ $suite != bookworm* ]]; then
		suite_apt "$PWD/apt" "$suite"
	else
		# Debian withdraws a kernel soon after the next one is out.
		update_lists || true
	fi
	release=$(kernel_release "$3" "$suite")
	say "fetching Linux $release into ${PWD%.part}"
	fetch_image "$release"
	fetch_headers "$release"
	rm -rf apt
}

# fill_from_source DIR SUITE SERIES
# Debian keeps the images and sources of past kernels, but not their headers.
fill_from_source() {
	local release version

	need kmod xz-utils zstd binutils python3
	cd "$1" || return
	use_trixie
	with_sources=true suite_apt "$PWD/apt" "$2"
	release=$(apt-cache pkgnames "linux-image-$3." | grep '[0-9]-amd64$' |
		sort -V | tail -n 1) || die "Debian's $2 has no Linux $3"
	version=$(apt-cache show "$release" | sed -n 's/^Version: //p')
	release=${release#linux-image-}
	say "fetching Linux $release and its source into ${PWD%.part}"
	fetch_image "$release"
	apt-get -qq source --download-only --only-source "linux=$version" >/dev/null
	mkdir src build
	tar -xf linux_*.orig.tar.xz -C src --strip-components=1 --wildcards \
		--exclude='*/drivers/*.[ch]' --exclude='*/boot/dts'

	cp config src/.config
	env -i PATH="$PATH" "$top/scripts/with-usr" usr/ make -s -C src \
		-j"$(nproc)" KERNELRELEASE="$release" CONFIG_DEBUG_INFO_BTF= \
		olddefconfig modules_prepare
	python3 "$top/tests/vm/symvers.py" image >src/Module.symvers
	keep_build_tree src build "${x86_build_files[@]}"
	rm -r apt src linux_*
}

x86_build_files=(arch/x86/{Makefile,Makefile_32.cpu,include} tools/objtool/objtool)

# keep_build_tree SOURCE OUT ARCHITECTURE-FILE...
keep_build_tree() {
	tar -C "$1" -c .config Makefile Module.symvers include scripts "${@:3}" |
		tar -x -C "$2"
}
