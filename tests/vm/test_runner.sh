#!/bin/bash
# SPDX-License-Identifier: MIT
# The VM runner's promises, and each of its verdicts on a real fault.
# run: none
# shellcheck disable=SC2016 # the guest expands them
# shellcheck source=scripts/tap.sh
. "$(dirname "$0")/../../scripts/tap.sh"

vm() {
	"$top/tests/vm/run" --no-module "$@"
}

# with_fault KERNEL FAULT [OPTION...]
# The faulty module takes the real one's name, as that is what gets unloaded.
with_fault() {
	local dir=$scratch/$1

	if [ ! -d "$dir" ]; then
		mkdir "$dir"
		cp "$top/tests/vm/faulty.c" "$dir/pinpool.c"
		echo 'obj-m := pinpool.o' >"$dir/Kbuild"
		make -s -C "$("$top/tests/vm/kernel" "$1")/build" M="$dir" \
			CONFIG_DEBUG_INFO_BTF_MODULES= modules
	fi
	vm --kernel "$1" "${@:3}" -- insmod "$dir/pinpool.ko" "fault=$2"
}

arguments_streams_and_status_arrive_intact() {
	local status=0 words=('' "it's" '"a  b"' '$HOME `x` \n' $'two\nlines' é)

	head -c 1000000 /dev/urandom >"$scratch/data"
	vm -- sh -c 'cat "$0"; printf "[%s]" "$@" >&2; sleep 999 & exit 42' \
		"$scratch/data" "${words[@]}" >"$scratch/out" 2>"$scratch/err" ||
		status=$?
	[ $status = 42 ]
	cmp "$scratch/data" "$scratch/out"
	[[ $(<"$scratch/err") == *"$(printf '[%s]' "${words[@]}")" ]]
}

only_writes_to_the_writable_folder_reach_the_host() {
	mkdir "$scratch/a, b"
	cd "$scratch"
	vm --writable 'a, b' -- sh -c 'echo x >lost && echo y >"a, b/kept"'
	[ ! -e lost ]
	[ "$(<'a, b/kept')" = y ]
}

the_guest_has_two_nodes_a_gigantic_page_and_swap() {
	vm -- sh -exc '[ "$(cat /sys/devices/system/node/online)" = 0-1 ]
		grep -x 1 /sys/kernel/mm/hugepages/*-1048576kB/free_hugepages
		[ "$(ls /sys/class/net)" = lo ]
		swapon "$PINPOOL_VM_SWAP"'
}

an_ordinary_user_gets_the_device_and_the_default_limit() {
	"$top/tests/vm/run" --user --memory 1G -- sh -exc '[ "$(id -u)" != 0 ]
		[ "$(ulimit -l)" = 8192 ]
		[ "$(stat -c %a:%U:%G /dev/pinpool)" = 660:root:pinpool ]
		: <>/dev/pinpool'
}

bad_options_are_refused_by_name() {
	fails 125 "no kernel '4.19'" vm --kernel 4.19 true
	fails 125 "not 'lots'" vm --memory lots true
	fails 125 'from 512M' vm --memory 1M true
	fails 125 "not '-1'" vm --timeout -1 true
	fails 125 "unknown option '--fast'" vm --fast true
	fails 125 'no command' vm
}

a_module_that_behaves_passes() {
	with_fault 6.12 none
	with_fault debug none
}

a_warning_fails_the_run() {
	fails 125 'WARNING: ' with_fault 6.12 warning
}

an_oops_fails_the_run() {
	fails 125 'NULL pointer' with_fault 6.12 oops
}

a_command_that_hangs_fails_the_run() {
	fails 125 'hang: not finished' vm --timeout 3 -- sleep 999
}

a_frozen_kernel_fails_the_run() {
	PINPOOL_VM_BOOT_TIMEOUT=15 fails 125 'hang: ' \
		with_fault 6.12 freeze --timeout 15
}

a_guest_that_powers_off_fails_the_run() {
	fails 125 'stopped before the end' vm -- /run/vm/bin/poweroff -f
}

a_module_that_will_not_unload_fails_the_run() {
	fails 125 'will not unload' with_fault 6.12 stuck
}

a_leak_fails_the_run_on_the_debug_kernel() {
	fails 125 'kmemleak found' with_fault debug leak
}

a_use_after_free_fails_the_run_on_the_debug_kernel() {
	fails 125 'KASAN: slab-use-after-free' with_fault debug use-after-free
}

run_cases arguments_streams_and_status_arrive_intact \
	only_writes_to_the_writable_folder_reach_the_host \
	the_guest_has_two_nodes_a_gigantic_page_and_swap \
	an_ordinary_user_gets_the_device_and_the_default_limit \
	bad_options_are_refused_by_name \
	a_module_that_behaves_passes \
	a_warning_fails_the_run \
	an_oops_fails_the_run \
	a_command_that_hangs_fails_the_run \
	a_frozen_kernel_fails_the_run \
	a_guest_that_powers_off_fails_the_run \
	a_module_that_will_not_unload_fails_the_run \
	a_leak_fails_the_run_on_the_debug_kernel \
	a_use_after_free_fails_the_run_on_the_debug_kernel
