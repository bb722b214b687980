# SPDX-License-Identifier: MIT
"""usage: stubs.py TORCH-LIB-FOLDER OUTPUT-FOLDER

Builds a substitute for each NVIDIA library that PyTorch's CUDA build links with,
which spares the tests several gigabytes. Every function in them prints its name
and aborts. The one for libcudart defers to libstandin_runtime.so, wherever that
has the function.
"""

import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

# These libraries have no symbol versions, so their symbols are known by name.
UNVERSIONED = {
    "libnccl.so": "p?nccl",
    "libcusparseLt.so": "cusparseLt",
    "libcufile.so": "cuFile",
}
FUNCTION = 'void {0}(void) {{ fputs("the stand-in lacks {0}()\\n", stderr); abort(); }}\n'


def imports(libraries):
    """For each NVIDIA library, the symbols that are wanted of it, by version."""
    wanted = {}
    for library in libraries:
        command = ["readelf", "--wide", "--dynamic", "--dyn-syms", "--version-info", library]
        text = subprocess.check_output(command, text=True)
        symbols = re.findall(r"GLOBAL +DEFAULT +UND (\w+)@?(\S*)", text)
        needs = dict(re.findall(r"File: (\S+).*\n((?:.*Name: .*\n)+)", text))
        for name in re.findall(r"NEEDED.*\[(lib(?!cuda\.)(?:cu|nv|nccl).*)\]", text):
            versions = re.findall(r"Name: (\S+)", needs.get(name, ""))
            prefix = UNVERSIONED.get(name.rpartition(".")[0])
            by_version = wanted.setdefault(name, defaultdict(set))
            for symbol, version in symbols:
                if version in versions or (prefix and not version and re.match(prefix, symbol)):
                    by_version[version].add(symbol)
    return wanted


def build(path, by_version):
    source = "#include <stdio.h>\n#include <stdlib.h>\n"
    source += "".join(map(FUNCTION.format, set().union(*by_version.values())))
    script = path.with_suffix(".map")
    nodes = [f"{version} {{ {'; '.join(names)}; }};" for version, names in by_version.items()]
    script.write_text("\n".join(node for node in nodes if node[0] != " ") or "{ *; };")
    flags = [f"-Wl,-soname,{path.name},--version-script,{script}"]
    if path.name.startswith("libcudart."):
        flags.append("-Wl,--auxiliary,libstandin_runtime.so")
    compiler = os.environ.get("CC", "cc").split()
    command = [*compiler, "-shared", "-fPIC", *flags, "-o", path, "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    script.unlink()


if __name__ == "__main__":
    torch, output = map(Path, sys.argv[1:])
    output.mkdir()
    for name, by_version in imports(torch.glob("*.so")).items():
        build(output / name, by_version)
