#!/bin/bash
# SPDX-License-Identifier: MIT
# run: native
# released.txt is what programs may depend on. No line of it is ever changed or
# removed; "make abi" adds the new ones.
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"

export LC_ALL=C
released=$top/tests/abi/released.txt

dump() {
	/usr/bin/python3 "$top/tests/abi/dump.py" "${1:-$top/include}" \
		"${2:-$PINPOOL_BUILD/libpinpool.so}" "$top/lib/python/pinpool"
}

# Prints what the dump on standard input has lost.
lost() {
	comm -23 "$released" -
}

# after_edit FILE SCRIPT: what is lost once sed has edited a copy of a header.
after_edit() {
	cp -rT "$top/include" "$scratch/include"
	sed -i "$2" "$scratch/include/$1"
	dump "$scratch/include" | lost
}

nothing_released_is_changed_or_gone() {
	dump | lost >"$scratch/lost"
	diff /dev/null "$scratch/lost"
}

everything_public_is_recorded() {
	dump | comm -13 "$released" - >"$scratch/new"
	diff /dev/null "$scratch/new"
}

a_moved_field_is_caught() {
	after_edit uapi/linux/pinpool.h 's/^struct pinpool_ioc_hold {/& __u64 x;/' |
		grep '^field pinpool_ioc_hold.buffer 8 '
}

a_renumbered_ioctl_is_caught() {
	after_edit uapi/linux/pinpool.h 's/TYPE, 0x49/TYPE, 0x7f/' |
		grep '^constant PINPOOL_IOC_ALLOC '
}

a_changed_prototype_is_caught() {
	after_edit pinpool/ticket.h 's/pinpool_flush(void)/pinpool_flush(int)/' |
		grep '^function void pinpool_flush '
}

a_missing_symbol_is_caught() {
	gcc -shared -xc /dev/null -o "$scratch/empty.so"
	dump "" "$scratch/empty.so" | lost | grep '^symbol pinpool_alloc@'
}

an_appended_field_is_allowed() {
	after_edit uapi/linux/pinpool.h '/__u64 restarts;/a __u64 x;' >"$scratch/lost"
	grep -q '__u64 x;' "$scratch/include/uapi/linux/pinpool.h"
	diff /dev/null "$scratch/lost"
}

# Prints the functions that the dump on standard input declares and lacks.
unexported() {
	cat >"$scratch/dump"
	comm -23 <(sed -nE 's/^function [^(]*\b(pinpool_\w+) \(.*/\1/p' "$scratch/dump" | sort) \
		<(sed -nE 's/^symbol (\w+)@.*/\1/p' "$scratch/dump" | sort)
}

every_declared_function_is_exported_by_name() {
	dump | unexported >"$scratch/unexported"
	diff /dev/null "$scratch/unexported"
	sed -n '/global:/,/local:/p' "$top/lib/libpinpool.map" >"$scratch/globals"
	fails 1 '^0$' grep -c '[*?[]' "$scratch/globals"
}

a_function_that_is_not_exported_is_caught() {
	after_edit pinpool/ticket.h '/pinpool_flush(void)/a PINPOOL_API int pinpool_new(void);'
	[ "$(dump "$scratch/include" | unexported)" = pinpool_new ]
}

run_cases nothing_released_is_changed_or_gone everything_public_is_recorded \
	a_moved_field_is_caught a_renumbered_ioctl_is_caught \
	a_changed_prototype_is_caught a_missing_symbol_is_caught \
	an_appended_field_is_allowed every_declared_function_is_exported_by_name \
	a_function_that_is_not_exported_is_caught
