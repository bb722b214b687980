#!/bin/bash
# SPDX-License-Identifier: MIT
# run: native
# Libraries that lay out the control file differently must refuse each other.
set -euo pipefail
header=$(dirname "$0")/../../lib/backend/memfd/control.h

# Without comments and white space.
layout=$(sed -n '/^#define PP_CELL_SIZE/,/^#define PP_FIRST_CELL/p' "$header" |
	tr -d ' \t\n' | sed -E 's,/\*([^*]|\*+[^*/])*\*+/,,g')
digest=0x$(sha256sum <<<"$layout" | cut -c 1-6)

echo 1..2
if grep -qx "#define PP_LAYOUT $digest" "$header"; then
	echo "ok 1 - the magic number follows the layout"
else
	echo "# The layout has changed: set PP_LAYOUT to $digest."
	echo "not ok 1 - the magic number follows the layout"
fi
if [[ $layout == *'structpp_control{'* && $layout != *structpinpool_* ]]; then
	echo "ok 2 - the layout embeds no public struct, which may grow"
else
	echo "not ok 2 - the layout embeds no public struct, which may grow"
fi
