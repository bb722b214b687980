#!/bin/sh
# SPDX-License-Identifier: MIT
# run: native
# Our declarations of the CUDA driver API against the toolkit's cuda.h.
set -u
name="prototypes, symbol versions and constants agree with cuda.h"

compile() {
	"${CC:-cc}" -isystem "${CUDA_HOME:-/usr/local/cuda}/include" \
		-fsyntax-only "$@" 2>&1
}

echo 1..1
if ! echo '#include <cuda.h>' | compile -x c - >/dev/null; then
	echo "ok - $name # SKIP cuda.h is not installed"
elif output=$(compile -DREQUIRE_CUDA_H "$PINPOOL_SRC/tests/cuda/check_api.c"); then
	echo "ok - $name"
else
	echo "$output" | sed 's/^/# /'
	echo "not ok - $name"
fi
