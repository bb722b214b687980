# SPDX-License-Identifier: MIT
# Container Device Interface: "all" is the device and the host's named pools,
# and "device" is the device alone.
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
