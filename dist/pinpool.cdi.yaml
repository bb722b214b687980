# SPDX-License-Identifier: MIT
# Container Device Interface. "device" is the device alone, which keeps the
# container apart from every other. "all" adds the host's folder of names, which
# lets it into each pool whose name it can read.
cdiVersion: 0.5.0
kind: pinpool.local/pinpool
devices:
  - name: all
    containerEdits:
      deviceNodes:
        - path: /dev/pinpool
      mounts:
        - hostPath: /run/pinpool
          containerPath: /run/pinpool
          options: [bind, rw, nosuid, nodev, noexec]
  - name: device
    containerEdits:
      deviceNodes:
        - path: /dev/pinpool
