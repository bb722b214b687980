# SPDX-License-Identifier: MIT
"""Prints what programs can depend on, one fact to a line.

usage: dump.py INCLUDE-DIR LIBRARY PYTHON-PACKAGE-DIR

Compatible changes only ever add lines.
"""

import ast
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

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


def callable_facts(name, node):
    arguments = node.args
    positional = arguments.posonlyargs + arguments.args
    padding = [None] * (len(positional) - len(arguments.defaults))
    defaults = padding + arguments.defaults + arguments.kw_defaults
    everything = positional + arguments.kwonlyargs
    for place, (argument, default) in enumerate(zip(everything, defaults, strict=True)):
        where = place if place < len(positional) else "keyword"
        value = f"={ast.unparse(default)}" if default else ""
        if argument.arg not in ("self", "cls"):
            yield f"python {name}({where}: {argument.arg}{value})"


def definition_facts(prefix, nodes, wanted):
    for node in nodes:
        target = getattr(node, "target", None) or getattr(node, "targets", [node])[0]
        name = getattr(target, "name", None) or getattr(target, "id", None)
        if not name or not wanted(name):
            continue
        yield f"python {prefix}.{name}"
        if isinstance(node, ast.FunctionDef):
            yield from callable_facts(f"{prefix}.{name}", node)
        elif isinstance(node, ast.ClassDef):
            yield from definition_facts(
                f"{prefix}.{name}",
                node.body,
                lambda name: name == "__init__" or not name.startswith("_"),
            )


def python_facts(package):
    """Read from the source, so that neither a build nor PyTorch is needed."""
    paths = [*package.rglob("*.py"), *package.rglob("*.pyi")]
    trees = {path: ast.parse(path.read_text()) for path in paths}
    nodes = [node for tree in trees.values() for node in tree.body]
    for path, tree in trees.items():
        parts = path.relative_to(package.parent).with_suffix("").parts
        module = ".".join(part for part in parts if part != "__init__")
        for node in tree.body:
            if "._" not in module and ast.unparse(node).startswith("__all__ ="):
                names = ast.literal_eval(node.value)
                yield from (f"python {module}.{name}" for name in names)
                yield from definition_facts(module, nodes, names.__contains__)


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
