# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Sourced by test scripts. Each case is a function, named for its promise, that
# runs under "set -e" and is traced if it fails. $scratch is a temporary folder.

# shellcheck source=scripts/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"
unset MAKEFLAGS MAKELEVEL MFLAGS

scratch=$(mktemp -d)
chmod 755 "$scratch"
trap 'rm -rf "$scratch"' EXIT

run_cases() {
	local n=0 case

	echo "1..$#"
	for case; do
		n=$((n + 1))
		(
			set -exo pipefail
			"$case"
		) >"$scratch/trace" 2>&1
		# shellcheck disable=SC2181 # a condition would switch "set -e" off
		if [ $? = 0 ]; then
			echo "ok $n - ${case//_/ }$(cat "$scratch/skipped" 2>/dev/null)"
			rm -f "$scratch/skipped"
		else
			tail -n 60 "$scratch/trace" | sed 's/^/# /'
			echo "not ok $n - ${case//_/ }"
		fi
	done
}

# skip REASON: ends the case, which is then counted as skipped.
skip() {
	echo " # SKIP $*" >"$scratch/skipped"
	exit 0
}

# fails STATUS REGEX COMMAND...: the command exits so, and says that.
fails() {
	local status=0 output

	output=$("${@:3}" 2>&1) || status=$?
	[ $status = "$1" ]
	grep -qE -- "$2" <<<"$output"
}
