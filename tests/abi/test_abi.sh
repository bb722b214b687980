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
	/usr/bin/python3 -B "$top/tests/abi/dump.py" "${1:-$top/include}" \
		"${2:-$PINPOOL_BUILD/libpinpool.so}" "${3:-$top/lib/python/pinpool}"
}

# Prints what the dump on standard input has lost. A Python parameter may gain a
# default, and a function may cease to require any argument.
lost() {
	cat >"$scratch/now"
	sed -nE 's/ requires \(\)$/ requires (/p; s/^(python \S+\(\w+: \w+)=.*/\1)/p' \
		"$scratch/now" >"$scratch/lenient"
	comm -23 "$released" "$scratch/now" | { grep -vFf "$scratch/lenient" || true; }
}

# after_edit FILE SCRIPT: what is lost once sed has edited a copy of a header.
after_edit() {
	cp -rT "$top/include" "$scratch/include"
	sed -i "$2" "$scratch/include/$1"
	dump "$scratch/include" | lost
}

# after_python_edit FILE SCRIPT: the same for a file of the Python package.
after_python_edit() {
	cp -rT "$top/lib/python/pinpool" "$scratch/pinpool"
	sed -i "$2" "$scratch/pinpool/$1"
	fails 1 differ cmp "$top/lib/python/pinpool/$1" "$scratch/pinpool/$1"
	dump "" "" "$scratch/pinpool" | lost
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
	after_edit uapi/linux/pinpool.h \
		'/^struct pinpool_ioc_grow {/,/^};/s/^};/__u64 x;\n};/' >"$scratch/lost"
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
	sed -n '/global:/,/local:\|^}/p' "$top/lib/libpinpool.map" >"$scratch/globals"
	fails 1 '^0$' grep -c '[*?[]' "$scratch/globals"
}

a_function_that_is_not_exported_is_caught() {
	after_edit pinpool/ticket.h '/pinpool_flush(void)/a PINPOOL_API int pinpool_new(void);'
	[ "$(dump "$scratch/include" | unexported)" = pinpool_new ]
}

another_soname_is_caught() {
	gcc -shared -xc /dev/null -Wl,-soname,libpinpool.so.9 -o "$scratch/other.so"
	dump "" "$scratch/other.so" | lost | grep '^soname '
}

a_rename_is_caught_though_a_private_namesake_stays() {
	after_python_edit _pool.py 's/^def flush(/def drain(/' |
		grep -Fx 'python pinpool.flush function'
}

a_renamed_option_is_caught() {
	after_python_edit _args.py 's/^    cuda_block:/    block:/' |
		grep -Fx 'python pinpool.alloc(keyword: cuda_block)'
}

a_changed_word_is_caught() {
	after_python_edit _args.py 's/"gpu"/"near"/' >"$scratch/lost"
	grep -Fx "python pinpool.alloc(node) accepts 'gpu'" "$scratch/lost"
	grep "^python word 'gpu' " "$scratch/lost"
	after_python_edit _coord.py 's/"left"/"went"/' | grep "^python word 'left' "
}

a_lost_base_class_is_caught() {
	after_python_edit _growable.py 's/Growable(Buffer)/Growable/' |
		grep -Fx 'python pinpool.Growable extends pinpool.Buffer'
}

a_lost_special_method_is_caught() {
	after_python_edit _buffer.py 's/def __len__/def _len/' |
		grep -Fx 'python pinpool.Buffer.__len__ method'
}

a_property_that_becomes_a_method_is_caught() {
	after_python_edit _pool.py '/@property/d' |
		grep -Fx 'python pinpool.Pool.closed property'
}

a_new_required_keyword_is_caught() {
	after_python_edit _pool.py 's/^def flush(/&*, now: bool/' |
		grep -Fx 'python pinpool.flush requires ()'
}

optional_keywords_and_private_changes_are_allowed() {
	{
		after_python_edit _pool.py 's/^def flush(/&*, now: bool = True/'
		after_python_edit _core.pyi 's/^def load(path/def load(file/'
		after_python_edit _core.pyi 's/__init__(self, handle/&2/'
	} >"$scratch/lost"
	diff /dev/null "$scratch/lost"
}

run_cases nothing_released_is_changed_or_gone everything_public_is_recorded \
	a_moved_field_is_caught a_renumbered_ioctl_is_caught \
	a_changed_prototype_is_caught a_missing_symbol_is_caught \
	an_appended_field_is_allowed every_declared_function_is_exported_by_name \
	a_function_that_is_not_exported_is_caught another_soname_is_caught \
	a_rename_is_caught_though_a_private_namesake_stays \
	a_renamed_option_is_caught a_changed_word_is_caught \
	a_lost_base_class_is_caught a_lost_special_method_is_caught \
	a_property_that_becomes_a_method_is_caught \
	a_new_required_keyword_is_caught \
	optional_keywords_and_private_changes_are_allowed
