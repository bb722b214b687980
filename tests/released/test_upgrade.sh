#!/bin/bash
# SPDX-License-Identifier: MIT
# run: none
# An upgrade from the first release, as CHANGELOG.md describes it. The tools and
# Python packages of both versions meet on today's module, on memfd, and on the
# first release's module. "make test-released" runs this in the VM.
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"

released=$PINPOOL_BUILD/released
head -c 3000000 /dev/urandom >"$scratch/model"
cd "$scratch" || exit
# Compiling the packages for each start is slow in an emulated guest.
unset PYTHONDONTWRITEBYTECODE

# old CODE and new CODE: Python, with that version's package.
old() {
	PYTHONPATH=$released/build/python /usr/bin/python3 -c "import sys, pinpool
assert pinpool.__version__ == '0.1.0'
$1" "${@:2}"
}

new() {
	PYTHONPATH=$PINPOOL_BUILD/python /usr/bin/python3 -c "import sys, pinpool
assert pinpool.__version__ != '0.1.0'
$1" "${@:2}"
}

# store_in VERSION: a persistent pool with a label, and a persistent copy.
store_in() {
	$1 'buf = pinpool.Pool("4M", "64M", name="kept", persistent=True).alloc(5)
buf[:] = b"hello"
buf.label("greeting")
pinpool.load("model", persistent=True)'
}

find_and_remove_in() {
	local before

	before=$(pinpool-stat --raw --noheadings -o id)
	[ "$(wc -l <<<"$before")" = 2 ]
	$1 'pool = pinpool.Pool(name="kept")
assert bytes(pool.lookup("greeting")) == b"hello"
pool.alloc("16M")[-1:] = b"x"
assert bytes(pinpool.load("model", persistent=True)) == open("model", "rb").read()'
	[ "$(pinpool-stat --raw --noheadings -o id)" = "$before" ]
	$1 'pinpool.remove("kept"); pinpool.unload("model")'
	[ -z "$(pinpool-stat --raw --noheadings -o id)" ]
}

# pass_tickets SENDER RECEIVER: the sender ends, and its ticket is in its grace.
pass_tickets() {
	local tickets

	read -ra tickets < <($1 'pool = pinpool.Pool("4M", grace=600)
buf = pool.alloc(5)
buf[:] = b"hello"
print(pool.invite(), buf.share(read_only=True), buf.send())')
	$2 'invitation, shared, sent = sys.argv[1:]
with pinpool.join(invitation) as pool, pinpool.claim(shared) as first:
    assert bytes(first) == bytes(pinpool.claim(sent)) == b"hello"
    assert pool.stats().tickets == 0' "${tickets[@]}"
}

load_module() {
	until rmmod pinpool; do sleep 0.1; done
	PINPOOL_VM_MODULE=$1 "$PINPOOL_VM_LOAD" "${@:2}"
}

what_the_release_stored_is_found() {
	store_in old
	find_and_remove_in new
}

the_release_finds_what_is_stored_today() {
	store_in new
	find_and_remove_in old
}

tickets_pass_both_ways() {
	pass_tickets old new
	pass_tickets new old
}

# The file and the options are those of the release's manual.
a_unit_s_configuration_keeps_its_pool() {
	local SIZE=8M OPTIONS='--pages thp' unit command ids=()

	groupadd --force pinpool
	for unit in "$released:$released/build" "$top:$PINPOOL_BUILD"; do
		command=$(sed -n "s|%i|staging|;s|^ExecStart=@BINDIR@|\"${unit#*:}\"|p" \
			"${unit%:*}/dist/pinpool@.service.in")
		SIZE=$SIZE OPTIONS=$OPTIONS sh -c "$command"
		ids+=("$(pinpool-stat --pool staging --raw --noheadings -o id)")
	done
	[ "${ids[0]}" = "${ids[1]}" ]
	pinpool-ctl remove staging
}

the_release_s_tools_show_and_remove_a_cache() {
	pinpool-ctl create kv --cache --size 4M
	"$released/build/pinpool-stat" --pool kv | grep -w persistent
	"$released/build/pinpool-ctl" remove kv
	fails 1 '' pinpool-stat --pool kv
}

# meet_on_memfd HOLDER VISITOR
# shellcheck disable=SC2016 # the inner shell expands $0
meet_on_memfd() {
	export -f old new
	export released PINPOOL_BACKEND=memfd
	$1 'import subprocess
pool, copy = pinpool.Pool("4M", name="live"), pinpool.load("model")
subprocess.run(["bash", "-c", sys.argv[1] + " \"$0\"", sys.argv[2]], check=True)
assert pinpool.Pool(name="live").stats().id == pool.stats().id' "$2" 'import errno
assert bytes(pinpool.load("model")) == open("model", "rb").read()
try:
    pinpool.Pool("4M", name="live")
except OSError as error:
    assert error.errno == errno.EPROTO and "another version" in str(error), error
else:
    sys.exit("it was not refused")'
}

on_memfd_each_refuses_the_other_s_name_and_loads_its_own_copy() {
	meet_on_memfd old new
	meet_on_memfd new old
}

until_the_module_is_reloaded_today_s_programs_run_on_the_old_one() {
	load_module "$released/build/kmod/$PINPOOL_VM_KERNEL/pinpool.ko"
	[ "$(</sys/module/pinpool/version)" = 0.1.0 ]
	store_in old
	pinpool-stat --all
	find_and_remove_in new
	tickets_pass_both_ways
	the_release_finds_what_is_stored_today
	a_unit_s_configuration_keeps_its_pool
	pinpool-ctl limits
}

what_the_old_module_lacks_is_refused_clearly() {
	[ "$(</sys/module/pinpool/version)" = 0.1.0 ]
	fails 1 'module is too old' new 'pinpool.Cache("kv", "4M")'
	fails 1 'module is too old' new 'pinpool.Pool("4M").trim()'
	fails 1 'module is too old' new 'pinpool.Pool("4M", trim_after=1)'
	fails 1 'module is (too old|older)' new 'pinpool.load("model", persistent=True, evictable=True)'
	fails 1 'module' pinpool-ctl quota /a max_bytes=1G
	[ -z "$(pinpool-stat --raw --noheadings -o id)" ]
}

the_new_module_takes_the_old_one_s_parameters() {
	local file options=()

	[ "$(</sys/module/pinpool/version)" = 0.1.0 ]
	for file in /sys/module/pinpool/parameters/*; do
		options+=("${file##*/}=4096")
	done
	load_module "$PINPOOL_VM_MODULE" "${options[@]}"
	for file in "${options[@]%=*}"; do
		[ "$(<"/sys/module/pinpool/parameters/$file")" = 4096 ]
	done
	load_module "$PINPOOL_VM_MODULE"
}

run_cases what_the_release_stored_is_found the_release_finds_what_is_stored_today \
	tickets_pass_both_ways a_unit_s_configuration_keeps_its_pool \
	the_release_s_tools_show_and_remove_a_cache \
	on_memfd_each_refuses_the_other_s_name_and_loads_its_own_copy \
	until_the_module_is_reloaded_today_s_programs_run_on_the_old_one \
	what_the_old_module_lacks_is_refused_clearly \
	the_new_module_takes_the_old_one_s_parameters
