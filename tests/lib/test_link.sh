#!/bin/bash
# SPDX-License-Identifier: MIT
# run: native
# Building programs against the installed library, as its users do.
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"

if nm -D "$PINPOOL_BUILD/libpinpool.so" | grep -q ' __[at]san_'; then
	echo 1..1
	echo 'ok 1 - programs link # SKIP the library is built with a sanitizer'
	exit
fi

prefix=$scratch/prefix
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
warnings=(-Wall -Wextra -Wpedantic -Werror)

# build COMPILER-AND-ARGUMENTS... builds $scratch/program; $static is --static.
build() {
	local flags

	read -ra flags < <(pkg-config ${static:+"$static"} --cflags --libs pinpool)
	"$@" -o "$scratch/program" "${flags[@]}"
}

# defined_in FILE... prints the global symbols that the files define, sorted.
defined_in() {
	nm -APg --defined-only "$@" | cut -d ' ' -f 2 | sort
}

the_library_installs_with_its_pkg_config_file() {
	make -sC "$top" BUILD="$(realpath --relative-base="$top" "$PINPOOL_BUILD")" \
		PREFIX="$prefix" LDCONFIG=: install-lib
	[ "$(pkg-config --modversion pinpool)" = "$(<"$top/VERSION")" ]
}

a_c_program_links_with_the_shared_library() {
	build cc "$top/examples/library.c"
	LD_LIBRARY_PATH=$prefix/lib "$scratch/program" | grep hello
	[[ $(readelf -V "$scratch/program") == *PINPOOL_* ]]
}

a_c_program_links_statically() {
	static=--static build cc -static "$top/examples/library.c"
	"$scratch/program" | grep hello
}

# The linker takes from an archive only the objects that a program refers to,
# and no program refers to the fork handlers by name.
a_static_program_has_its_fork_handlers() {
	cat >"$scratch/fork.c" <<-'END'
		#include <assert.h>
		#include <errno.h>
		#include <pinpool.h>
		#include <sys/wait.h>
		#include <unistd.h>

		int main(void)
		{
			struct pinpool_opts opts = { .sz = sizeof(opts), .size = 4096 };
			struct pinpool *pool = pinpool_create(&opts);
			struct pinpool_buf *plain = pinpool_alloc(pool, 64), *marked;
			size_t len = 64;
			int status;

			assert(plain);
			assert(!pinpool_alloc_many(pool, &len, 1, 0, PINPOOL_INHERIT, 0, &marked));
			if (!fork()) {
				assert(!pinpool_data(plain) && errno == ENOTCONN);
				assert(pinpool_data(marked));
				assert(pinpool_alloc(pool, 64));
				return 0;
			}
			return wait(&status) < 0 || status;
		}
	END
	static=--static build cc -static "$scratch/fork.c"
	"$scratch/program"
}

a_static_program_that_only_allocates_links_only_the_core() {
	local upper linked

	cat >"$scratch/core.c" <<-'END'
		#include <pinpool.h>

		int main(void)
		{
			struct pinpool_opts opts = { .sz = sizeof(opts), .size = 4096 };
			struct pinpool *pool = pinpool_create(&opts);
			struct pinpool_buf *buf = pinpool_alloc(pool, 64);
			int failed = !pinpool_data(buf);

			pinpool_release(buf);
			pinpool_close(pool);
			return failed;
		}
	END
	static=--static build cc -static "$scratch/core.c"
	"$scratch/program"
	upper=$(defined_in "$PINPOOL_BUILD"/obj/lib/{gpu,file,growable,name,keep,persist,cache,rpc}/*.o)
	linked=$(defined_in "$scratch/program")
	grep -qx pinpool_copy_to_device <<<"$upper"
	grep -qx pinpool_alloc <<<"$linked"
	[ -z "$(comm -12 <(echo "$upper") <(echo "$linked"))" ]
}

a_c_plus_plus_program_can_use_it() {
	cat >"$scratch/main.cc" <<-'END'
		#include <pinpool.h>

		int main()
		{
			pinpool_opts opts = {};
			pinpool_stats stats = {};

			opts.sz = sizeof(opts);
			opts.size = 4096;
			stats.sz = sizeof(stats);
			pinpool *pool = pinpool_create(&opts);
			pinpool_buf *buf = pinpool_alloc(pool, 64);
			return !buf || pinpool_get_stats(pool, &stats) || stats.used != 64;
		}
	END
	build c++ -std=c++11 "${warnings[@]}" -Wshadow "$scratch/main.cc"
	LD_LIBRARY_PATH=$prefix/lib "$scratch/program"
}

each_header_stands_alone_in_c99() {
	cc -std=c99 "${warnings[@]}" -I"$prefix/include" -fsyntax-only -x c \
		"$prefix"/include/pinpool/*.h
}

the_library_needs_only_libc() {
	local needed

	needed=$(readelf -d "$prefix/lib/libpinpool.so" | grep NEEDED)
	[ "$(grep -cvE '\[(libc\.|libdl\.|libpthread\.|ld-)' <<<"$needed")" = 0 ]
}

the_manual_s_program_compiles_and_runs() {
	# shellcheck disable=SC2016 # they are Markdown's
	sed -n '/^```c$/,/^```$/{/^```$/q;/^```/!p}' "$top/docs/library.md" \
		>"$scratch/manual.c"
	build cc "${warnings[@]}" "$scratch/manual.c"
	LD_LIBRARY_PATH=$prefix/lib "$scratch/program" | grep '^pinpool1-'
}

run_cases the_library_installs_with_its_pkg_config_file \
	a_c_program_links_with_the_shared_library \
	a_c_program_links_statically \
	a_static_program_has_its_fork_handlers \
	a_static_program_that_only_allocates_links_only_the_core \
	a_c_plus_plus_program_can_use_it \
	each_header_stands_alone_in_c99 \
	the_library_needs_only_libc \
	the_manual_s_program_compiles_and_runs
