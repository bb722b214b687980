# SPDX-License-Identifier: MIT
"""Prints what programs can depend on, one fact to a line.

usage: dump.py INCLUDE-DIR LIBRARY PYTHON-PACKAGE-DIR

Compatible changes only ever add lines.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile
from python_facts import python_facts

INCLUDES = "#include <pinpool.h>\n#include <linux/pinpool.h>\n"


def run(*command, source=None):
    return subprocess.run(
        command, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def gcc(include, source, *options):
    paths = f"-I{include}", f"-I{include}/uapi"
    return run("gcc", *paths, "-xc", "-", *options, source=INCLUDES + source)


def attribute(die, name):
    value = die.attributes[f"DW_AT_{name}"].value
    return value.decode() if isinstance(value, bytes) else value


def type_name(die):
    if "DW_AT_type" not in die.attributes:
        return "void"
    kind = die.get_DIE_from_attribute("DW_AT_type")
    if kind.tag == "DW_TAG_array_type":
        bound = attribute(next(kind.iter_children()), "upper_bound")
        return f"{type_name(kind)}[{bound + 1}]"
    if kind.tag == "DW_TAG_pointer_type":
        return f"{type_name(kind)}*"
    if kind.tag == "DW_TAG_const_type":
        return f"const {type_name(kind)}"
    if kind.tag == "DW_TAG_subroutine_type":
        return f"{type_name(kind)}({','.join(map(type_name, kind.iter_children()))})"
    return attribute(kind, "name")


def struct_facts(die):
    name = attribute(die, "name")
    fields = list(die.iter_children())
    for field in fields:
        # A reserved field is there to be given another name.
        if attribute(field, "name") != "reserved":
            offset = attribute(field, "data_member_location")
            yield f"field {name}.{attribute(field, 'name')} {offset} {type_name(field)}"
    # Those that carry neither a size nor a stride can never grow.
    if attribute(fields[0], "name") not in ("size", "sz", "id"):
        yield f"sizeof {name} {attribute(die, 'byte_size')}"


def type_facts(include, scratch):
    path = scratch / "types.o"
    gcc(include, "", "-c", "-g", "-fno-eliminate-unused-debug-types", "-o", path)
    with path.open("rb") as file:
        for die in next(ELFFile(file).get_dwarf_info().iter_CUs()).iter_DIEs():
            name = "DW_AT_name" in die.attributes and attribute(die, "name")
            if not name or not name.lower().startswith("pinpool_"):
                continue
            if die.tag == "DW_TAG_enumerator":
                yield f"constant {name} {attribute(die, 'const_value')}"
            elif die.tag == "DW_TAG_structure_type" and die.has_children:
                yield from struct_facts(die)


def macro_facts(include, scratch):
    names = re.findall(r"#define (PINPOOL_\w+) \S", gcc(include, "", "-E", "-dM"))
    prints = "".join(
        f'printf("constant {name} %lld\\n", (long long){name});'
        for name in names
        if name != "PINPOOL_API"
    )
    program = f"#include <stdio.h>\nint main(void) {{ {prints} }}"
    gcc(include, program, "-o", scratch / "macros")
    return run(scratch / "macros").splitlines()


def function_facts(include, library, scratch):
    gcc(include, "", "-fsyntax-only", "-aux-info", scratch / "prototypes")
    text = (scratch / "prototypes").read_text()
    for prototype in re.findall(r"extern (.*\bpinpool_\w+ \(.*\));", text):
        yield f"function {prototype}"
    for line in run("nm", "-D", "--defined-only", library).splitlines():
        yield f"symbol {line.split()[-1]}"
    for soname in re.findall(r"SONAME +(\S+)", run("objdump", "-p", library)):
        yield f"soname {soname}"


def main(include, library, package):
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        facts = {
            *type_facts(include, scratch),
            *macro_facts(include, scratch),
            *function_facts(include, library, scratch),
            *python_facts(Path(package)),
        }
    print(*sorted(facts), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
