#!/bin/bash
# SPDX-License-Identifier: MIT
# run: native vm
# The examples of the core, and what "make demo" runs.
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"

greeting='claimed 1048576 bytes: hello from the producer'
file="$scratch/it's a \$file"
head -c 2500000 /dev/urandom >"$file"

the_library_example_passes_a_buffer() {
	[ "$("$PINPOOL_BUILD/examples/library")" = "$greeting" ]
}

the_raw_example_passes_a_buffer() {
	[ "$("$PINPOOL_BUILD/examples/raw")" = "$greeting" ]
}

the_readme_s_example_prints_hello() {
	{
		printf '#include <%s.h>\n' pinpool stdio string
		echo 'int main(void) {'
		# shellcheck disable=SC2016 # they are Markdown's
		sed -n '/^```c$/,/^```$/{/^```/!p}' "$top/README.md"
		echo '}'
	} >"$scratch/readme.c"
	cc -Wall -Wextra -Werror -I"$top/include" -o "$scratch/readme" \
		"$scratch/readme.c" -L"$PINPOOL_BUILD" -lpinpool
	LD_LIBRARY_PATH=$PINPOOL_BUILD "$scratch/readme" >"$scratch/said"
	[ "$(<"$scratch/said")" = hello ]
}

# check_demo FILE WHERE: leaves the output in $output.
check_demo() {
	local sum

	sum=$(cksum <"$1")
	output=$("$top/examples/run-demo" "$1")
	[[ $output == *"made a pool of 32 MiB on $2"* ]]
	[ "$(grep -c "verified checksum ${sum/ / of } bytes" <<<"$output")" = 2 ]
	[[ $output == *'kill -9'*'Every byte came back'*'The pool went'* ]]
}

the_demo_shows_the_module_before_and_after_the_kill() {
	check_demo "$file" 'the module: 32 MiB on huge pages, pinned'
	[[ $output == *pinpool-stat*demo*'kill -9'*pinpool-stat*demo* ]]
	[[ $output =~ had\ ([0-9]+)\ bytes.*has\ ([0-9]+)\ now ]]
	((BASH_REMATCH[2] <= BASH_REMATCH[1]))
}

the_demo_runs_on_memfd_even_with_an_empty_file() {
	: >"$scratch/empty"
	PINPOOL_BACKEND=memfd check_demo "$scratch/empty" memfd
}

the_demo_says_so_when_it_has_no_vm() {
	# Nothing can be cached below a file, so there is no kernel to boot.
	PINPOOL_BACKEND='' PINPOOL_NO_INSTALL=1 XDG_CACHE_HOME=$file \
		check_demo "$file" memfd
	[[ $output == *'The VM cannot be started, so this runs on the memfd'* ]]
}

the_demo_refuses_what_is_no_file() {
	fails 1 'is not a file that can be read' "$top/examples/run-demo" "$scratch"
}

cases=(the_library_example_passes_a_buffer)
if [ -w /dev/pinpool ]; then
	cases+=(the_raw_example_passes_a_buffer
		the_demo_shows_the_module_before_and_after_the_kill)
else
	cases+=(the_demo_says_so_when_it_has_no_vm)
fi
[ -n "${PINPOOL_VM-}" ] || cases+=(the_demo_runs_on_memfd_even_with_an_empty_file
	the_demo_refuses_what_is_no_file)
# A library that is built with a sanitizer links only with programs that are too.
[[ ${PINPOOL_VM-} || $(nm -D "$PINPOOL_BUILD/libpinpool.so") == *' __'[at]san_* ]] ||
	cases+=(the_readme_s_example_prints_hello)
run_cases "${cases[@]}"
