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

every_file_that_states_the_version_agrees() {
	grep -Fx "PACKAGE_VERSION=\"$(<"$top/VERSION")\"" "$top/dkms.conf"
	[[ $(head -n 1 "$top/debian/changelog") == "pinpool ($(<"$top/VERSION"))"* ]]
}

run_cases passes_failures_and_skips_are_counted \
	a_program_that_ends_badly_has_failed \
	every_file_that_states_the_version_agrees
