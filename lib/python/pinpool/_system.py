# SPDX-License-Identifier: MIT
"""What the machine offers."""

from dataclasses import dataclass

from . import _args, _core

_NO_LIMIT = 2**64 - 1


@dataclass(frozen=True)
class System:
    """The back end of new pools, and the module's limits, which are None on memfd.

    `free_bytes` is how much more can be pinned, given limits, cgroup and free memory.
    """

    backend: str
    reason: str
    thp: bool
    hugetlb_sizes: tuple[int, ...]
    free_bytes: int
    bytes: int
    max_bytes: int | None
    user_bytes: int
    max_user_bytes: int | None
    persistent_bytes: int
    max_persistent_bytes: int | None


def system() -> System:
    record = _core.get_system()
    for limit in ("max_bytes", "max_user_bytes", "max_persistent_bytes"):
        if record[limit] == _NO_LIMIT:
            record[limit] = None
    sizes = record["hugetlb_sizes"]
    record.update(
        backend=_args.name_of(_args.BACKENDS, record["backend"]),
        thp=bool(record["thp"]),
        hugetlb_sizes=tuple(1 << shift for shift in range(64) if sizes >> shift & 1),
    )
    return System(**record)
