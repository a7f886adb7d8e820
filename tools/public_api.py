"""The packages' public names and signatures, in a form that no version of Python, NumPy or torch changes."""

import ast
import enum
import functools
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from .workspace import packages

_METHOD_TYPES = (property, functools.cached_property, staticmethod, classmethod)


def is_ours(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith(("hypervox.", "MinkowskiEngine"))


def modules() -> list[ModuleType]:
    """Each package after its dependencies, and followed by the modules that its `__all__` names."""
    by_name, found = {package.name: package for package in packages()}, []

    def add_module(module: ModuleType) -> None:
        if module not in found:
            found.append(module)
            for thing in exports(module).values():
                if inspect.ismodule(thing):
                    add_module(thing)

    def add_package(name: str) -> None:
        for sibling in by_name[name].siblings:
            add_package(sibling.name)
        add_module(importlib.import_module(by_name[name].module))

    for name in by_name:
        add_package(name)
    return found


def exports(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in getattr(module, "__all__", [])}


def walk() -> Iterator[tuple[ModuleType, str, Any, str | None]]:
    """Every module, name and object; and where the object has already appeared under another name, that name."""
    first_names: dict[int, str] = {}
    for module in modules():
        for name, thing in exports(module).items():
            if not inspect.ismodule(thing):
                yield module, name, thing, first_names.get(id(thing))
                if callable(thing):
                    first_names.setdefault(id(thing), f"{module.__name__}.{name}")


def members(cls: type, public: set[int]) -> dict[str, Any]:
    """The public methods and properties of a class, less those that a base in `public`, or another library's, gives."""
    inherited = {base for parent in cls.__mro__[1:] if id(parent) in public for base in parent.__mro__}
    owners = [base for base in reversed(cls.__mro__) if is_ours(base) and base not in inherited]
    return {
        name: getattr(member, "__func__", member)
        for base in owners
        for name, member in vars(base).items()
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, _METHOD_TYPES))
    }


def _written_annotations(thing: Any) -> dict[str, str]:
    """Annotations as the source spells them. Evaluated, aliases such as `ArrayLike` run to many lines."""
    if inspect.isclass(thing):
        thing = next((base for base in thing.__mro__ if {"__init__", "__new__"} & vars(base).keys()), thing)
    if not is_ours(thing):
        return {}
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]
    except (OSError, TypeError, SyntaxError):  # Made at run time.
        return {}
    found: dict[str, ast.expr | None] = {}
    if isinstance(node, ast.ClassDef):
        found = {ast.unparse(item.target): item.annotation for item in node.body if isinstance(item, ast.AnnAssign)}
        node = next((item for item in node.body if getattr(item, "name", "") == "__init__"), node)
    if isinstance(node, ast.FunctionDef):
        found = {arg.arg: arg.annotation for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        found["return"] = node.returns
    return {
        name: value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else ast.unparse(value)
        for name, value in found.items()
        if value is not None
    }


def literal(value: Any) -> str:
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if inspect.isclass(value) or inspect.isroutine(value):
        return value.__name__
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(literal, value)))}}}"
    return "..." if re.match(r"<.*>$", repr(value)) else repr(value)


def signature(thing: Any, *, typed: bool) -> tuple[list[str], str] | None:
    """A callable's parameters and its ` -> result`, or None where it has no signature of its own."""
    if not callable(thing) or isinstance(thing, enum.EnumMeta):
        return None
    try:
        parameters = [p for p in inspect.signature(thing).parameters.values() if p.name not in ("self", "cls")]
    except ValueError:  # An exception, or another subclass of a built-in type.
        return None
    types = _written_annotations(thing) if typed else {}
    parts, kinds = [], [parameter.kind for parameter in parameters]
    for position, p in enumerate(parameters):
        if p.kind is p.KEYWORD_ONLY and not {p.KEYWORD_ONLY, p.VAR_POSITIONAL} & set(kinds[:position]):
            parts.append("*")
        text = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "") + p.name  # type: ignore[call-overload]
        text += f": {types[p.name]}" if p.name in types else ""
        if p.default is not p.empty:
            text += (" = " if p.name in types else "=") + literal(p.default)
        parts.append(text)
        if p.kind is p.POSITIONAL_ONLY and p.kind not in kinds[position + 1 :]:
            parts.append("/")
    return parts, f" -> {types['return']}" if "return" in types and not inspect.isclass(thing) else ""


def snapshot() -> str:
    """One line for each public name, method, property and enumeration member."""

    def line(name: str, thing: Any) -> str:
        found = signature(thing, typed=False)
        return f"{name}({', '.join(found[0])})" if found else name

    entries, lines = list(walk()), []
    public = {id(thing) for _, _, thing, _ in entries}
    for module, name, thing, original in entries:
        full = f"{module.__name__}.{name}"
        lines.append(f"{full} = {original}" if original else line(full, thing))
        if not original and inspect.isclass(thing):
            lines += [line(f"{full}.{key}", member) for key, member in sorted(members(thing, public).items())]
            lines += [f"{full}.{key}" for key in getattr(thing, "__members__", [])]
    return "\n".join(lines) + "\n"
