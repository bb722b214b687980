# SPDX-License-Identifier: MIT
"""Print the Module.symvers of an x86-64 vmlinux, from its own export tables."""

import struct
import sys
from pathlib import Path


def main() -> None:
    elf = Path(sys.argv[1]).read_bytes()

    def string(offset: int) -> str:
        return elf[offset : elf.index(0, offset)].decode()

    (table,) = struct.unpack_from("<Q", elf, 0x28)
    size, count, names = struct.unpack_from("<HHH", elf, 0x3A)
    headers = [struct.unpack_from("<I20xQQ", elf, table + i * size) for i in range(count)]
    sections = {
        string(headers[names][1] + name): (offset, length) for name, offset, length in headers
    }

    for suffix in ("", "_gpl"):
        start, length = sections["__ksymtab" + suffix]
        # Absent from a kernel that does not version its symbols.
        crcs, _ = sections.get("__kcrctab" + suffix, (0, 0))
        for i in range(length // 12):
            # Each field is relative to itself, within one segment.
            entry = start + i * 12
            _, name, space = struct.unpack_from("<iii", elf, entry)
            (crc,) = struct.unpack_from("<I", elf, crcs + i * 4) if crcs else (0,)
            print(
                f"{crc:#010x}",
                string(entry + 4 + name),
                "vmlinux",
                "EXPORT_SYMBOL" + suffix.upper(),
                string(entry + 8 + space),
                sep="\t",
            )


if __name__ == "__main__":
    main()
