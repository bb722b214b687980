#!/bin/sh
# SPDX-License-Identifier: MIT
# run: native
# examples/load_weights.c, on the stand-in.
set -u
example=$PINPOOL_BUILD/examples/load_weights
export LD_LIBRARY_PATH="$PINPOOL_BUILD/tests/cuda"
file=$(mktemp) || exit
trap 'rm -f "$file"' EXIT

# expect NAME STATUS OUTPUT FILE
expect() {
	output=$("$example" "$4" 2>&1)
	if [ $? = "$2" ] && [ "$output" = "$3" ]; then
		echo "ok - $1"
	else
		echo "# $output"
		echo "not ok - $1"
	fi
}

echo 1..3
expect "an empty file loads" 0 \
	"0 bytes are on the GPU, with checksum 00000" "$file"

seq 700000 >"$file"
size=$(wc -c <"$file")
sum=$(sum -r <"$file" | cut -d' ' -f1)
expect "the GPU gets the bytes of the file" 0 \
	"$size bytes are on the GPU, with checksum $sum" "$file"

expect "a missing file is an error" 1 \
	"load_weights: cannot open the file: No such file or directory" \
	"$file.absent"
