# SPDX-License-Identifier: GPL-2.0

obj-m := pinpool.o
pinpool-y := $(addprefix kmod/,account.o alloc.o anchor.o backing.o buffer.o \
	cache.o container.o event.o evict.o grow.o ioctl.o keys.o label.o list.o \
	lock.o main.o member.o object.o param.o pin.o pool.o queue.o quota.o \
	race.o range.o rights.o room.o segment.o shrink.o ticket.o)

ccflags-y := -I$(src)/include/uapi -I$(src)/kmod -I$(obj)/kmod
CFLAGS_kmod/main.o := -DPINPOOL_VERSION='"$(shell cat $(src)/VERSION)"'

ifneq ($(CONFIG_PINPOOL_KUNIT_TEST),)
include $(src)/tests/kunit/Kbuild.inc
endif

# Each section of kmod/probe.c that compiles becomes a HAVE_ macro in probed.h.
probes := $(shell sed -n 's/^.ifdef PROBE_//p' $(src)/kmod/probe.c)
probe-results := $(probes:%=kmod/%.probe)
targets += $(probe-results) kmod/probed.h

quiet_cmd_probe = PROBE   $*
      cmd_probe = if $(CC) $(c_flags) -DPROBE_$* -fsyntax-only \
			-Werror=implicit-function-declaration \
			-Werror=incompatible-pointer-types \
			-Werror=int-conversion $< 2>$@.log; \
		  then echo '$(pound)define HAVE_$* 1'; fi >$@; rm -f $(depfile)

$(obj)/kmod/%.probe: $(src)/kmod/probe.c FORCE
	$(call if_changed,probe)

# No compiler can tell what is exported.
quiet_cmd_probed = GEN     $@
      cmd_probed = { cat $(real-prereqs); \
		     ! grep -sqw __fput_sync $(objtree)/Module.symvers || \
		     echo '$(pound)define HAVE_FPUT_SYNC 1'; } >$@

$(obj)/kmod/probed.h: $(addprefix $(obj)/,$(probe-results)) FORCE
	$(call if_changed,probed)

$(addprefix $(obj)/,$(pinpool-y) $(pinpool_kunit-y)): $(obj)/kmod/probed.h

clean-files := $(probe-results:%=%.log)
