# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154,SC2034 # variables shared with run
# Sourced by tests/vm/run: describes the machine to QEMU, and starts it.

boot_timeout=${PINPOOL_VM_BOOT_TIMEOUT:-180}

make_initrd() {
	local busybox

	if [ "$arch" = aarch64 ]; then
		busybox=$programs/usr/bin/busybox
	else
		busybox=$(command -v busybox.static || command -v busybox) ||
			die "install a statically linked busybox"
		! ldd "$busybox" >/dev/null 2>&1 || die "$busybox is not statically linked"
	fi
	mkdir -p "$tmp/initrd/bin"
	ln -s "$busybox" "$tmp/initrd/bin/busybox"
	ln -s "$top"/tests/vm/{init,guest} "$kernel_dir/modules" "$tmp/initrd"
	(cd "$tmp/initrd" && find -L . | cpio --quiet -oL -H newc -R 0:0) \
		>"$tmp/initrd.cpio"
}

# share TAG DIR [OPTIONS]
share() {
	qemu+=(-device "virtio-9p-$bus,fsdev=$1,mount_tag=$1" -fsdev
		"local,id=$1,path=${2//,/,,},security_model=none,multidevs=remap${3-}")
}

describe_x86_64() {
	bus=pci
	append+=" console=ttyS0 no_timer_check tsc=reliable"
	# Under all its checks, ACPI takes minutes to route the interrupts.
	[ "$kernel" != debug ] || append+=" pci=noacpi"
	# /dev/kvm can exist where guests hang, so the CPU's flags decide.
	if [ -w /dev/kvm ] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
		emulated=false
		qemu+=(-accel kvm -cpu host)
	else
		# Emulated, the fast string instructions are the slow ones.
		qemu+=(-accel "tcg,thread=multi" -cpu "max,-erms,-fsrm,-la57")
	fi
}

# Its devices are memory-mapped, so that a kernel built here needs no PCI.
describe_aarch64() {
	bus=device
	append+=" console=ttyAMA0"
	qemu+=(-machine "virt,gic-version=3" -accel "tcg,thread=multi"
		-cpu neoverse-n1 -global virtio-mmio.force-legacy=false)
}

describe_machine() {
	local half=$((mib / 2 & ~1)) node append bus

	append="loglevel=5 panic=-1 oops=panic mitigations=off"
	append+=" nokaslr audit=0 cryptomgr.notests sysrq_always_enabled"
	append+=" printk.devkmsg=on"
	# An emulated CPU on a busy host stalls through no fault of the guest.
	append+=" nowatchdog rcupdate.rcu_cpu_stall_timeout=300"
	if ((mib >= 6144)) && [ "$kernel" != arm64-64k ]; then
		append+=" hugepagesz=1G hugepages=1"
	fi
	[ -z "$movable" ] || append+=" movablecore=$movable"

	emulated=true
	qemu=("qemu-system-$arch" -nodefaults -no-user-config -display none
		-nic none -no-reboot -smp "2,sockets=2" -m $((half * 2)))
	"describe_$arch"
	qemu+=(-append "$append" -kernel "$kernel_dir/image")
	for node in 0 1; do
		qemu+=(-object "memory-backend-ram,id=m$node,size=${half}M"
			-numa "node,nodeid=$node,cpus=$node,memdev=m$node")
	done

	# The saved state depends on all of the above, and on none of this.
	machine_id=$({
		echo "${qemu[@]}"
		stat -Lc '%s %Y' "$kernel_dir/image" "$(command -v "${qemu[0]}")"
		cat "$top"/tests/vm/{init,guest}
	} | sha256sum | cut -c1-16)
	qemu+=(-initrd "$tmp/initrd.cpio" -serial "file:$tmp/console"
		-drive "if=none,id=swap,format=raw,cache=unsafe,file=${tmp//,/,,}/swap"
		-device "virtio-blk-$bus,drive=swap")
	share root "$root" ,readonly=on
	share job "$job"
	share writable "${writable:-$job}"
	[ "$arch" != aarch64 ] || share programs "$programs" ,readonly=on
}

fill_state() {
	say "booting kernel $kernel, to save it for this and later runs"
	# States that nobody has resumed for a week belong to old versions.
	find "$cache/states" -mindepth 1 -maxdepth 1 -mtime +7 -exec rm -rf {} +
	{
		reader=$BASHPID
		timeout $((boot_timeout * 3)) grep -qE 'vm: ready|Kernel panic' \
			< <(tail -s 0.1 --pid $reader -f "$tmp/console") || true
		printf '%s\n' stop 'migrate_set_parameter max-bandwidth 100G' \
			'migrate "exec:cat >state"' 'info migrate' quit
	} | (cd "$1" && timeout --foreground -k 5 $((boot_timeout * 4)) \
		"${qemu[@]}" -monitor stdio) >"$tmp/qemu" 2>&1 || true
	if ! grep -q 'vm: ready' "$tmp/console" ||
		! grep -q 'status: completed' "$tmp/qemu"; then
		grep -ahv "^(qemu)" "$tmp/console" "$tmp/qemu"
		die "kernel $kernel did not boot"
	fi
}

# An emulated boot takes ten seconds, and resuming from its end takes one.
prepare_start() {
	make_initrd
	truncate -s 1G "$tmp/swap"
	touch "$tmp/console"
	if $emulated; then
		qemu+=(-global migration.store-global-state=off)
		cached "states/$machine_id" fill_state
		touch "$cache/states/$machine_id"
		exec 8<"$cache/states/$machine_id/state"
		qemu+=(-incoming fd:8)
	fi
	printf %s "$EPOCHSECONDS" 1<>"$tmp/swap"
}

boot() {
	local follow=(tail -c +1 -s 0.05 -f)

	# The guest keeps its own time limit; this one is for a dead kernel.
	timeout --foreground -k 5 $((timeout + boot_timeout)) \
		"${qemu[@]}" </dev/null >"$tmp/qemu" 2>&1 &
	qemu_pid=$!
	"${follow[@]}" --pid $qemu_pid "$job/stdout" &
	"${follow[@]}" --pid $qemu_pid "$job/stderr" >&2 &
	wait $qemu_pid || qemu_status=$?
	qemu_pid=
	wait
}
