#!/bin/bash
# SPDX-License-Identifier: MIT
# scripts/run-tests counts every way in which a test program can go wrong.
# run: native
# shellcheck disable=SC2016 # the program expands them
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"

# counts STATUS 'PASSED FAILED SKIPPED' PROGRAM-TEXT
counts() {
	local passed failed skipped

	read -r passed failed skipped <<<"$2"
	printf '#!/bin/sh\n%s\n' "$3" >"$scratch/program"
	chmod +x "$scratch/program"
	fails "$1" "^$passed passed, $failed failed, $skipped skipped$" \
		"$top/scripts/run-tests" --native "$scratch/program"
}

passes_failures_and_skips_are_counted() {
	counts 0 '1 0 1' 'printf "1..2\nok 1\nnot ok 2 # SKIP why\n"'
	counts 1 '1 1 0' 'printf "1..2\nok 1\nnot ok 2\n"'
	counts 0 '0 0 1' 'echo "1..0 # SKIP why"'
}

a_program_that_ends_badly_has_failed() {
	counts 1 '1 1 0' 'printf "1..1\nok 1\n"; kill -SEGV $$'
	counts 1 '1 1 0' 'printf "1..2\nok 1\n"'
	counts 1 '1 1 0' 'echo "ok 1"'
	counts 1 '0 1 0' 'echo "PASS fake: 9 ok, 0 bad, 0 skipped, 0 s"'
	PINPOOL_TEST_TIMEOUT=1 counts 1 '0 1 0' 'exec sleep 999'
}

# This apt has no sources, and the cache is empty.
without_sources() {
	mkdir -p "$scratch/empty"
	cat >"$scratch/apt.conf" <<-END
		Dir::Cache "$scratch/empty";
		Dir::State::lists "$scratch/empty";
		Dir::State::status "/dev/null";
		Dir::Etc::sourcelist "/dev/null";
		Dir::Etc::sourceparts "$scratch/empty";
	END
	APT_CONFIG=$scratch/apt.conf XDG_CACHE_HOME=$scratch PINPOOL_NO_INSTALL=1 "$@"
}

a_kernel_that_cannot_be_found_names_the_missing_apt_source() {
	local kernel=$top/tests/vm/kernel

	fails 1 'Add bookworm-security ' without_sources "$kernel" 6.12
	fails 1 'Add bookworm-security ' without_sources "$kernel" debug
	fails 1 'Add bookworm ' without_sources "$kernel" 6.1
	fails 1 "Add Debian's bookworm " without_sources "$kernel" 5.10
}

every_file_that_states_the_version_agrees() {
	grep -Fx "PACKAGE_VERSION=\"$(<"$top/VERSION")\"" "$top/dkms.conf"
	[[ $(head -n 1 "$top/debian/changelog") == "pinpool ($(<"$top/VERSION"))"* ]]
}

run_cases passes_failures_and_skips_are_counted \
	a_program_that_ends_badly_has_failed \
	a_kernel_that_cannot_be_found_names_the_missing_apt_source \
	every_file_that_states_the_version_agrees
