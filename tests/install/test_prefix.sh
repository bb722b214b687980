#!/bin/bash
# SPDX-License-Identifier: MIT
# Installing without root and without the module.
# run: none
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"
unset LD_LIBRARY_PATH

prefix=$scratch/prefix
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig

the_library_and_tools_work_from_a_prefix() {
	make -C "$top" install-userspace PREFIX="$prefix"
	"$prefix/bin/pinpool-stat" --version | grep -F "$(<"$top/VERSION")"
	[ "$(pkg-config --modversion pinpool)" = "$(<"$top/VERSION")" ]
	[ -f "$prefix/share/man/man3/pinpool_alloc.3" ]
	[ -f "$prefix/share/man/man7/pinpool.7" ]
	cd "$scratch"
	# shellcheck disable=SC2046 # a list
	cc -o shared "$top/tests/install/client.c" \
		$(pkg-config --cflags --libs pinpool) -Wl,-rpath,"$prefix/lib"
	[ "$(./shared)" = 'read 42' ]
	# shellcheck disable=SC2046 # a list
	cc -static -o static "$top/tests/install/client.c" \
		$(pkg-config --static --cflags --libs pinpool)
	[ "$(./static)" = 'read 42' ]
}

a_cmake_project_finds_it_even_in_a_prefix_that_was_moved() {
	mkdir "$scratch/project"
	cp -a "$prefix" "$scratch/moved"
	cd "$scratch/project"
	cp "$top/tests/install/client.c" .
	cat >CMakeLists.txt <<-'END'
		cmake_minimum_required(VERSION 3.13)
		project(client C)
		find_package(pinpool ${WANTED} REQUIRED)
		add_executable(shared client.c)
		target_link_libraries(shared pinpool::pinpool)
		add_executable(static client.c)
		target_link_libraries(static pinpool::static)
	END
	cmake -B out -DCMAKE_PREFIX_PATH="$scratch/moved" -DWANTED=0.1
	cmake --build out
	[ "$(out/shared)$(out/static)" = 'read 42read 42' ]
	[[ $(ldd out/shared) == *"$scratch/moved/"* && $(ldd out/static) != *pinpool* ]]
	fails 1 '' grep -rF "$prefix" out
	fails 1 'requested version "999"' cmake -B out -DWANTED=999
}

uninstalling_empties_the_prefix() {
	[ -d "$prefix/lib" ]
	make -C "$top" uninstall-userspace PREFIX="$prefix"
	[ -z "$(find "$prefix" ! -type d)" ]
}

a_staged_install_does_not_know_its_stage() {
	local stage=$scratch/stage

	make -C "$top" install PREFIX=/usr DESTDIR="$stage"
	[ -f "$stage/usr/src/pinpool-$(<"$top/VERSION")/dkms.conf" ]
	[ -f "$stage/usr/lib/udev/rules.d/60-pinpool.rules" ]
	grep -x libdir=/usr/lib "$stage/usr/lib/pkgconfig/pinpool.pc"
	fails 1 '' grep -rlF "$stage" "$stage"
	[[ $(readelf -d "$stage"/usr/bin/*) != *PATH\)* ]]
	make -C "$top" uninstall PREFIX=/usr DESTDIR="$stage"
	[ -z "$(find "$stage" ! -type d)" ]
}

run_cases the_library_and_tools_work_from_a_prefix \
	a_cmake_project_finds_it_even_in_a_prefix_that_was_moved \
	uninstalling_empties_the_prefix \
	a_staged_install_does_not_know_its_stage
