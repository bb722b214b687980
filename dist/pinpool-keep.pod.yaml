# SPDX-License-Identifier: MIT
# A Kubernetes pod on a node without the module. Its two containers share the pool
# "cache" and the files that they load, and either can restart without losing them.
# All three must run as one user, and their images need the same pinpool release.
apiVersion: v1
kind: Pod
metadata:
  name: pinpool-example
spec:
  securityContext:
    runAsUser: 1000
  volumes:
    - name: pinpool
      emptyDir: {medium: Memory}
  initContainers:
    # An init container that always restarts is a sidecar (Kubernetes 1.29 and
    # later). It starts before the others, and stops after them.
    - name: keeper
      image: your-image
      restartPolicy: Always
      command: ["pinpool-ctl", "keep", "cache"]
      startupProbe:
        exec:
          command: ["test", "-S", "/run/pinpool/cache.keep.sock"]
        periodSeconds: 1
        failureThreshold: 60
      volumeMounts:
        - {name: pinpool, mountPath: /run/pinpool}
  containers:
    # Both call pinpool.Pool("8G", name="cache", persistent=True). The memory is
    # charged to the container that commits it, so give that one room for it.
    - name: server
      image: your-image
      volumeMounts:
        - {name: pinpool, mountPath: /run/pinpool}
    - name: worker
      image: your-image
      volumeMounts:
        - {name: pinpool, mountPath: /run/pinpool}
