#!/bin/bash
# SPDX-License-Identifier: MIT
# run: native
# The library's manual pages, and the lint step that keeps them complete.
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"

man=$scratch/share/man

# Prints an installed page as plain text.
render() {
	mandoc -Tascii -Owidth=200 "$man/$1" | sed 's/.\x08//g'
}

# check_edited SED-SCRIPT: lints a copy of buffer.h that the script has changed.
check_edited() {
	sed -z "$1" "$top/include/pinpool/buffer.h" >"$scratch/buffer.h"
	"$top/scripts/man-pages" check "$scratch/checked" "$scratch/buffer.h"
}

every_exported_function_has_a_page_that_pinpool_7_lists() {
	local name names

	make -sC "$top" PREFIX="$scratch" install-man
	names=$(nm -D --defined-only -j "$PINPOOL_BUILD/libpinpool.so" |
		grep -o '^pinpool_\w*')
	for name in $names; do
		grep -qF "\\fB$name\\fP(" "$man/man3/$name.3"
		grep -qxF ".BR $name (3)" "$man/man7/pinpool.7"
	done
}

every_page_that_is_referred_to_exists() {
	local name names

	names=$(grep -Poh '^\.BR \Kpinpool_\w+(?= \(3\))' "$man"/man?/* | sort -u)
	for name in $names; do
		[ -f "$man/man3/$name.3" ]
	done
}

a_page_has_the_declaration_the_parameters_and_the_errors() {
	local page

	page=$(render man3/pinpool_alloc.3 | tr -s ' \n' ' ')
	[[ $page == *'*pinpool_alloc(struct pinpool *pool, size_t len); '* ]]
	[[ $page == *' ARGUMENTS pool '*' len '*' CONTEXT '*' RETURN VALUE '* ]]
	[[ $page == *' ERRORS '*' ENOSPC No '*' SEE ALSO '*'pinpool_grow(3)'* ]]
}

the_program_in_pinpool_7_prints_what_the_page_shows() {
	local page shown flags=()

	page=$(render man7/pinpool.7)
	sed -n '/^EXAMPLES/,/Save it/p' <<<"$page" |
		sed -n '/#include/,$p' | sed '$d' >"$scratch/prog.c"
	shown=$(sed -n '/\$ \.\/a\.out/{n;s/^ *//p}' <<<"$page")
	case $(nm -D "$PINPOOL_BUILD/libpinpool.so") in
	*' __asan_'*) flags=(-fsanitize=address) ;;
	*' __tsan_'*) flags=(-fsanitize=thread) ;;
	esac
	cc -Wall -Wextra -Werror "${flags[@]}" -I"$top/include" -o "$scratch/prog" \
		"$scratch/prog.c" -L"$PINPOOL_BUILD" -lpinpool
	LD_LIBRARY_PATH=$PINPOOL_BUILD "$scratch/prog" >"$scratch/printed"
	[ -n "$shown" ]
	[ "$(<"$scratch/printed")" = "$shown" ]
}

lint_refuses_a_function_or_a_struct_without_a_comment() {
	check_edited ''
	fails 1 'pinpool_new has no kernel-doc comment' \
		check_edited 's/#endif/PINPOOL_API int pinpool_new(void);\n&/'
	fails 1 'pinpool_hold has no kernel-doc comment' \
		check_edited 's|/\*\*\(\n \* pinpool_hold()\)|/*\1|'
	fails 1 'pinpool_new has no kernel-doc comment' \
		check_edited 's/#endif/struct pinpool_new {\n\tint a;\n};\n&/'
}

lint_refuses_an_incomplete_comment() {
	fails 1 "'len' not described in 'pinpool_alloc'" \
		check_edited 's/ \* @len:[^\n]*\n//'
	fails 1 "Excess function parameter 'extra'" \
		check_edited 's/ \* @len:/ * @extra: Gone.\n&/'
	fails 1 "return value of 'pinpool_alloc'" check_edited 's/Return: //'
	fails 1 'pinpool_alloc has no Context' check_edited 's/Context: //'
}

without_kernel_doc_installing_goes_on_and_says_so() {
	KERNEL_DOC=$scratch/absent PINPOOL_NO_INSTALL=1 \
		fails 0 'pages were not installed' \
		make -sC "$top" PREFIX="$scratch/bare" install-man
}

run_cases every_exported_function_has_a_page_that_pinpool_7_lists \
	every_page_that_is_referred_to_exists \
	a_page_has_the_declaration_the_parameters_and_the_errors \
	the_program_in_pinpool_7_prints_what_the_page_shows \
	lint_refuses_a_function_or_a_struct_without_a_comment \
	lint_refuses_an_incomplete_comment \
	without_kernel_doc_installing_goes_on_and_says_so
