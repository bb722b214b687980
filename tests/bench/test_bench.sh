#!/bin/bash
# SPDX-License-Identifier: MIT
# run: none
# That every row of pinpool-bench runs and reports; never how fast it is.
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"

bench=$PINPOOL_BUILD/pinpool-bench
small=(--size 8M --buffers 1000 --rounds 1 --dir "$scratch")

every_row_reports_or_says_why_not() {
	"$bench" "${small[@]}" --json >"$scratch/rows" 2>"$scratch/notes"
	jq -e --arg backend "$PINPOOL_BACKEND" 'all(
		keys == ["backend", "baseline_ns", "baseline_spread", "emulated",
			"name", "pinpool_ns", "pinpool_spread", "ratio", "target"] and
		.backend == $backend and (.emulated | type) == "boolean" and
		(.ratio - .baseline_ns / .pinpool_ns | fabs) < 0.01 * .ratio + 0.001
	)' "$scratch/rows"
	{
		jq -r '.[].name' "$scratch/rows"
		sed -n 's/.*left out \([^:]*\): .*/\1/p' "$scratch/notes"
	} | sort | diff - <("$bench" --list | grep -o '^[^ ]*' | sort)
	jq -e 'map(.name) | contains(["attach", "batch-1m", "op-scale", "load"])' \
		"$scratch/rows"
}

rows_that_need_the_module_run_only_on_it() {
	"$bench" "${small[@]}" lock restart >"$scratch/out" 2>&1
	if [ "$PINPOOL_BACKEND" = module ]; then
		[ "$(grep -cE '^(lock|restart) ' "$scratch/out")" = 2 ]
	else
		[ "$(grep -c 'left out .* the module' "$scratch/out")" = 2 ]
	fi
}

mixed_sizes_fill_most_of_a_pool() {
	"$bench" --measures --json fill | jq -e '.[0] | .value >= 85 and
		.missed == false and
		keys == ["backend", "emulated", "missed", "name", "target", "unit", "value"]'
}

the_measures_of_waiting_run() {
	"$bench" "${small[@]}" --measures --json hold-listing hold-death idle-waiters |
		jq -e 'length == 3 and all(.value >= 0) and .[0].value > 0 and .[1].value > 0'
}

the_gpu_rows_run_on_the_stand_in() {
	LD_LIBRARY_PATH=$PINPOOL_BUILD/tests/cuda "$bench" "${small[@]}" --json \
		gpu-ready gpu-copy | jq -e 'map(.name) == ["gpu-ready", "gpu-copy"]'
}

# Scripts depend on these. The lists only ever grow.
released_flags_and_names_are_accepted() {
	"$bench" -l -s 4M -b 1000 -r 1 -d . -J >"$scratch/names"
	"$bench" --list -m >>"$scratch/names"
	for name in ready{,-tuned,-many,-scale} attach batch-{1m,32m,limit} \
		op{,-scale,-many} lock{,-mutex} load restart gpu-{ready,copy} \
		{pool,buffer}-overhead fill{,-worst}; do
		grep "^$name " "$scratch/names"
	done
	for flag in -h --help -V --version; do
		"$bench" $flag | grep pinpool-bench
	done
}

wrong_options_are_refused_by_name() {
	fails 2 'is unknown' "$bench" readdy
	fails 2 'size takes' "$bench" --size 1K
	fails 2 'size' "$bench" --size lots
	fails 2 'rounds: .0. is not' "$bench" --rounds 0
	fails 2 'buffers: .-5. is not' "$bench" --buffers -5
	fails 1 'cannot write a file in /nowhere' "$bench" -s 4M -d /nowhere load
}

run_cases every_row_reports_or_says_why_not \
	rows_that_need_the_module_run_only_on_it mixed_sizes_fill_most_of_a_pool \
	the_measures_of_waiting_run \
	the_gpu_rows_run_on_the_stand_in released_flags_and_names_are_accepted \
	wrong_options_are_refused_by_name
