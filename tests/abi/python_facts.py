# SPDX-License-Identifier: MIT
"""The Python package's facts, read from its source so that no build or PyTorch is needed."""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Definition(NamedTuple):
    path: Path
    node: ast.stmt


@cache
def statements(path: Path) -> list[ast.stmt]:
    """Those at the top of a module, with those under "if TYPE_CHECKING"."""
    body = ast.parse(path.read_text()).body
    return [inner for node in body for inner in (node.body if isinstance(node, ast.If) else [node])]


def name_of(node: ast.AST) -> str:
    target = getattr(node, "target", None) or getattr(node, "targets", [node])[0]
    return getattr(target, "name", None) or getattr(target, "id", "")


def module_at(stem: Path) -> Path | None:
    paths = stem / "__init__.py", stem.with_suffix(".py"), stem.with_suffix(".pyi")
    return next((path for path in paths if path.exists()), None)


def resolve(path: Path, dotted: str) -> Definition | None:
    """What a name means in a module, or None if it comes from outside the package."""
    name, dot, rest = dotted.partition(".")
    for node in reversed(statements(path)):
        if name_of(node) == dotted:
            return Definition(path, node)
        if not isinstance(node, ast.ImportFrom) or not node.level:
            continue
        stem = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
        for alias in node.names:
            if (alias.asname or alias.name) != name:
                continue
            if module := module_at(stem / alias.name):
                return resolve(module, rest) if rest else None
            return resolve(module_at(stem), alias.name + dot + rest)
    return None


def words(path: Path, annotation: ast.expr | None) -> Iterator[str]:
    """The values of each Literal in an annotation, and in the aliases that it uses."""
    for node in ast.walk(annotation) if annotation else ():
        if isinstance(node, ast.Subscript) and ast.unparse(node.value) == "Literal":
            yield from map(ast.unparse, getattr(node.slice, "elts", [node.slice]))
        elif isinstance(node, ast.Name) and (alias := resolve(path, node.id)):
            yield from words(alias.path, getattr(alias.node, "value", None))


class Parameter(NamedTuple):
    place: int | str
    name: str
    default: ast.expr | None
    required: bool
    words: list[str]


def typed_dict_keys(path: Path, node: ast.ClassDef) -> Iterator[Parameter]:
    for base in node.bases:
        if found := resolve(path, ast.unparse(base)):
            yield from typed_dict_keys(*found)
    total = "total=False" not in map(ast.unparse, node.keywords)
    for key in node.body:
        if isinstance(key, ast.AnnAssign):
            wrapper = ast.unparse(key.annotation).partition("[")[0]
            required = wrapper == "Required" or (total and wrapper != "NotRequired")
            yield Parameter("keyword", name_of(key), None, required, [*words(path, key.annotation)])


def parameters(path: Path, node: ast.FunctionDef) -> Iterator[Parameter]:
    arguments = node.args
    positional = arguments.posonlyargs + arguments.args
    padding = [None] * (len(positional) - len(arguments.defaults))
    defaults = padding + arguments.defaults + arguments.kw_defaults
    everything = positional + arguments.kwonlyargs
    for place, (argument, default) in enumerate(zip(everything, defaults, strict=True)):
        where = place if place < len(positional) else "keyword"
        if argument.arg not in ("self", "cls"):
            accepted = [*words(path, argument.annotation)]
            yield Parameter(where, argument.arg, default, not default, accepted)
    if arguments.kwarg and isinstance(arguments.kwarg.annotation, ast.Subscript):
        yield from typed_dict_keys(*resolve(path, ast.unparse(arguments.kwarg.annotation.slice)))


def callable_facts(name: str, path: Path, node: ast.FunctionDef) -> Iterator[str]:
    found = list(parameters(path, node))
    # Python itself passes the positional arguments of other special methods.
    if node.name.startswith("__") and node.name not in ("__init__", "__call__"):
        found = [parameter for parameter in found if parameter.place == "keyword"]
    for parameter in found:
        value = f"={ast.unparse(parameter.default)}" if parameter.default else ""
        yield f"{name}({parameter.place}: {parameter.name}{value})"
        yield from (f"{name}({parameter.name}) accepts {word}" for word in parameter.words)
    # On one line, so that one more changes it.
    required = sorted(parameter.name for parameter in found if parameter.required)
    yield f"{name} requires ({', '.join(required)})"


def takes_private_type(node: ast.FunctionDef) -> bool:
    """Within _core.pyi, _core.Handle is written as Handle."""
    return any(
        getattr(part, "id", "").startswith("_") or getattr(part, "id", "") == "Handle"
        for argument in ast.walk(node.args)
        if getattr(argument, "annotation", None)
        for part in ast.walk(argument.annotation)
    )


def is_public(node: ast.stmt) -> bool:
    name = name_of(node)
    if name == "__init__":
        return not takes_private_type(node)
    if isinstance(node, ast.FunctionDef) and name.endswith("__"):
        return "overload" not in map(ast.unparse, node.decorator_list)
    return bool(name) and not name.startswith("_")


def class_facts(
    name: str, path: Path, node: ast.ClassDef, public: dict[Definition, str]
) -> Iterator[str]:
    for base in map(ast.unparse, node.bases):
        found = resolve(path, base)
        if found and found not in public:
            yield from class_facts(name, *found, public)
        else:
            yield f"{name} extends {public.get(found, base)}"
    for member in filter(is_public, node.body):
        full = f"{name}.{name_of(member)}"
        if not isinstance(member, ast.FunctionDef):
            yield f"{full} attribute"
            continue
        decorators = [ast.unparse(item).rpartition(".")[2] for item in member.decorator_list]
        kinds = {"property", "setter", "classmethod", "staticmethod"}.intersection(decorators)
        yield f"{full} {min(kinds, default='method')}"
        if not kinds & {"property", "setter"}:
            yield from callable_facts(full, path, member)
    for part in ast.walk(node):
        stored = isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store)
        if stored and name_of(part.value) == "self" and not part.attr.startswith("_"):
            yield f"{name}.{part.attr} attribute"


def exports(package: Path) -> Iterator[tuple[Definition, str]]:
    for path in [*package.rglob("__init__.py"), *package.glob("integrations/[!_]*.py")]:
        parts = path.relative_to(package.parent).with_suffix("").parts
        module = ".".join(parts).removesuffix(".__init__")
        names = ast.literal_eval(resolve(path, "__all__").node.value)
        for name in [*names, "__version__"]:
            if found := resolve(path, name):
                yield found, f"{module}.{name}"


def word_facts(package: Path) -> Iterator[str]:
    """The words that go in and come out stand in tables of the library's constants."""
    for path in package.rglob("*.py"):
        for node in statements(path):
            table = getattr(node, "value", None)
            if not isinstance(table, ast.Dict):
                continue
            for key, value in zip(table.keys, table.values, strict=True):
                if isinstance(value, ast.Attribute) and name_of(value.value) == "_core":
                    yield f"word {ast.unparse(key)} PINPOOL_{value.attr}"


def python_facts(package: Path) -> list[str]:
    exported = list(exports(package))
    facts = list(word_facts(package))
    for (path, node), name in exported:
        if isinstance(node, ast.ClassDef) and node.bases and ".integrations." in name:
            # Its methods are those that another program asks for, and change with that program.
            facts.append(f"{name} class")
        elif isinstance(node, ast.ClassDef):
            facts += [f"{name} class", *class_facts(name, path, node, dict(exported))]
        elif isinstance(node, ast.FunctionDef):
            facts += [f"{name} function", *callable_facts(name, path, node)]
        else:
            facts.append(f"{name} attribute")
    return [f"python {fact}" for fact in facts]
