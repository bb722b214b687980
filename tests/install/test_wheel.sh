#!/bin/bash
# SPDX-License-Identifier: MIT
# The wheel of "make wheel", on the oldest supported Python and on a new one.
# run: none
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"
unset LD_LIBRARY_PATH PYTHONPATH

wheel=$(echo "$PINPOOL_BUILD"/wheel/*.whl)

# Not with cached(), since an environment cannot be renamed once it is made.
python_of() {
	local env=$cache/python-$1

	if [ ! -x "$env/bin/pytest" ]; then
		rm -rf "$env"
		micromamba create -y -q -p "$env" --override-channels -c conda-forge \
			"python=$1" python-gil pip pytest >&2
	fi
	echo "$env/bin/python"
}

install_into_a_new_environment() {
	rm -rf "$scratch/env"
	"$1" -m venv --system-site-packages --without-pip "$scratch/env"
	CC=false "$scratch/env/bin/python" -m pip install -q --no-index "$wheel"
}

auditwheel_accepts_it_for_the_c_library_of_el_9() {
	[[ $wheel == *-cp310-abi3-*manylinux_2_34_* ]]
	"$cache/wheel-tools/bin/python" -m auditwheel show "$wheel" | tr '\n' ' ' |
		grep -E 'consistent with the +following +platform +tag: +"manylinux_2_34_'
}

the_tools_come_along_and_bring_their_libraries() {
	local tool

	install_into_a_new_environment /usr/bin/python3
	for tool in stat ctl bench; do
		"$scratch/env/bin/pinpool-$tool" --version | grep -F "$(<"$top/VERSION")"
	done
	"$scratch/env/bin/pinpool-stat" --json | python3 -m json.tool
	fails 2 pinpool-ctl "$scratch/env/bin/pinpool-ctl" no-such-verb
	ldd "$scratch"/env/lib/*/site-packages/pinpool/bin/pinpool-stat >"$scratch/libraries"
	[ "$(grep -cE 'lib(kmod|smartcols).* => .*/pinpool\.libs/' "$scratch/libraries")" = 2 ]
	ls "$scratch"/env/lib/*/site-packages/pinpool/licences/libkmod2

	rm "$scratch"/env/lib/*/site-packages/pinpool/bin/pinpool-ctl
	fails 1 'development files of libkmod' "$scratch/env/bin/pinpool-ctl"
}

passes_the_tests_of_buffers() {
	command -v micromamba || skip "other Pythons are installed with micromamba"
	install_into_a_new_environment "$(python_of "$1")"
	cd "$top/tests/python"
	PYTHONPATH=. "$scratch/env/bin/python" -B -m pytest -p no:cacheprovider -q \
		core/test_{buffers,lifetime,growable}.py
}

it_works_on_python_3_10() {
	passes_the_tests_of_buffers 3.10
}

it_works_on_python_3_14() {
	passes_the_tests_of_buffers 3.14
}

run_cases auditwheel_accepts_it_for_the_c_library_of_el_9 \
	the_tools_come_along_and_bring_their_libraries \
	it_works_on_python_3_10 it_works_on_python_3_14
