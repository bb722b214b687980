#!/bin/bash
# SPDX-License-Identifier: MIT
# run: native
# scripts/check-layers, on small trees that each break one rule.
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"

# add FILE FUNCTION [CALLEE] writes and compiles a file with that one function.
add() {
	mkdir -p "${1%/*}" "obj/${1%/*}"
	echo "void ${3:-other}(void); void $2(void) { ${3:+$3();} }" >"$1"
	cc -c -o "obj/${1%.c}.o" "$1"
}

new_tree() {
	cd "$(mktemp -dp "$scratch")" || return
	add lib/base/low.c pp_low
	add lib/pool/high.c pinpool_high pp_low
	add tools/common/shared.c shared pp_low
	add tools/stat/main.c start pinpool_high
	add tools/ctl/main.c start shared
}

check() {
	# shellcheck disable=SC2046 # the names have no spaces
	"$top/scripts/check-layers" obj $(find lib tools -name '*.c')
}

calls_that_go_down_pass() {
	new_tree
	check
}

a_call_to_a_higher_folder_fails() {
	new_tree
	add lib/handle/up.c pp_up pinpool_high
	fails 1 'lib/handle may not use lib/pool/high.c \(pinpool_high\)' check
}

a_header_from_a_higher_folder_fails() {
	new_tree
	touch lib/pool/high.h
	echo '#include "pool/high.h"' >lib/base/low.h
	fails 1 'lib/base/low.h: lib/base may not use lib/pool/high.h' check
	echo '#include "../pool/high.h"' >lib/base/low.h
	fails 1 'lib/base/low.h: lib/base may not use lib/pool/high.h' check
}

a_circle_in_one_folder_fails() {
	local folder

	for folder in lib/pool tools/stat; do
		new_tree
		add $folder/a.c a b
		add $folder/b.c b c
		add $folder/c.c c a
		fails 1 "in a circle:.*$folder/b.c" check
	done
}

the_python_package_uses_only_public_functions() {
	new_tree
	add lib/python/ext/binding.c bind_it pinpool_high
	check
	add lib/python/ext/binding.c bind_it pp_low
	fails 1 'lib/python may not use lib/base/low.c' check
}

a_file_outside_the_layers_fails() {
	new_tree
	add lib/loose.c pp_loose
	fails 1 'lib/loose.c: its folder is not' check
}

run_cases calls_that_go_down_pass \
	a_call_to_a_higher_folder_fails \
	a_header_from_a_higher_folder_fails \
	a_circle_in_one_folder_fails \
	the_python_package_uses_only_public_functions \
	a_file_outside_the_layers_fails
