# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Sourced by the project's scripts: paths, messages, the cache and apt.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
cache=${XDG_CACHE_HOME:-~/.cache}/pinpool
PATH=$PATH:/usr/sbin:/sbin

say() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
	say "$@"
	exit "${die_status:-1}"
}

need() {
	"$top/scripts/need" "$@" >&2
}

as_root() {
	if [ "$EUID" = 0 ]; then
		"$@"
	else
		sudo "$@"
	fi
}

is_debian() {
	grep -qx ID=debian /etc/os-release 2>/dev/null
}

# cached NAME FILLER ARGS...
# Runs FILLER DIR ARGS... unless $cache/NAME exists. The entry appears whole
# or not at all, and other callers wait for it. Call this as a command of its
# own: in a condition, bash would ignore the filler's failures.
cached() {
	local dir=$cache/$1 filler=$2

	shift 2
	[ ! -d "$dir" ] || return 0
	mkdir -p "${dir%/*}"
	(
		set -e
		if ! flock -n 9; then
			say "waiting for another process to prepare $dir"
			flock 9
		fi
		[ ! -d "$dir" ] || exit 0
		rm -rf "$dir.part"
		mkdir "$dir.part"
		"$filler" "$dir.part" "$@" >&2
		mv "$dir.part" "$dir"
	) 9>"$dir.lock"
}

# Fetches packages into the current folder. Lists that are absent or stale are
# the usual reason for a failure.
download() {
	local get=(apt-get -qq -o APT::Sandbox::User=root download "$@")

	"${get[@]}" || { [ -z "${APT_CONFIG-}" ] && update_lists && "${get[@]}"; }
}

update_lists() {
	if [ "${PINPOOL_NO_INSTALL:-0}" = 1 ] || ! is_debian; then
		return 1
	fi
	say "running apt-get update"
	mkdir -p "$cache"
	{ flock 9 && as_root apt-get -qq update; } 9>"$cache/apt.lock" || true
}

# no_package PACKAGE APT-SOURCE
no_package() {
	die "apt cannot find $1, which is in Debian's $2. Add $2 (component" \
		"main) to the sources in /etc/apt, and run apt-get update."
}

# unpack_linux DIR TAR-ARGUMENT...
unpack_linux() (
	need xz-utils
	cd "$1" || return
	shift
	download linux-source-6.12 || no_package linux-source-6.12 bookworm-security
	dpkg-deb --fsys-tarfile linux-source-*.deb |
		tar -xO ./usr/src/linux-source-6.12.tar.xz |
		tar -xJ --strip-components=1 "$@"
	rm linux-source-*.deb
)

# The Debian mirror that apt is configured with.
debian_mirror() {
	# shellcheck disable=SC2016 # apt expands it
	local uri list=(apt-get indextargets --format '$(REPO_URI)'
		'Origin: Debian' 'Label: Debian' 'Identifier: Packages')

	[ -n "$("${list[@]}")" ] || update_lists >&2
	uri=$("${list[@]}" | sed -n 1p)
	[ -n "$uri" ] || die "apt knows no Debian mirror. Add Debian's bookworm" \
		"(component main) to the sources in /etc/apt, and run apt-get update."
	echo "${uri%/}"
}

# suite_apt DIR SUITE [ARCH]
# Points apt at a private state in DIR that knows one Debian suite, so that
# packages of any release can be downloaded without touching the host's.
# with_sources=true adds the source packages.
suite_apt() {
	local dir=$1 suite=$2 arch=${3:-amd64} mirror

	mirror=$(debian_mirror)
	mkdir -p "$dir"/{lists/partial,cache,empty}
	touch "$dir/status"
	printf '%s\n' {deb,deb-src}" $mirror $suite main" >"$dir/sources.list"
	cat >"$dir/apt.conf" <<-END
		APT::Architecture "$arch";
		APT::Architectures { "$arch"; };
		APT::Sandbox::User "root";
		Acquire::Languages "none";
		Acquire::Retries "3";
		Acquire::IndexTargets::deb-src::Sources::DefaultEnabled "${with_sources:-false}";
		Dir::Cache "$dir/cache";
		Dir::State::lists "$dir/lists";
		Dir::State::status "$dir/status";
		Dir::Etc::sourcelist "$dir/sources.list";
		Dir::Etc::sourceparts "$dir/empty";
		Dir::Etc::preferencesparts "$dir/empty";
	END
	export APT_CONFIG=$dir/apt.conf
	apt-get -qq update ||
		die "cannot read the apt source 'deb $mirror $suite main' for $arch"
}

# Prints the project's files, each ended by a NUL, with or without git.
source_files() (
	cd "$top" || return
	if [ -e .git ]; then
		git ls-files -zco --exclude-standard
	else
		find . \( -path './build*' -o -name __pycache__ \) -prune -o \
			! -type d -printf '%P\0'
	fi
)
