"""The packages' public names and signatures, in a form that no version of Python, NumPy or torch changes."""

import enum
import functools
import importlib
import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from ..workspace import Package, packages

_METHOD_TYPES = (property, functools.cached_property, staticmethod, classmethod)
_OUR_PREFIXES = tuple(f"{module}." for package in packages() for module in package.modules)
_FOR_SIBLINGS = {"hypervox.kernels.internals"}  # It follows torch, so it is promised to no user.


class Entry(NamedTuple):
    name: str
    thing: Any
    original: str | None  # The name under which the same object has already appeared.


def exports(module: ModuleType) -> dict[str, Any]:
    """What `from module import *` gives."""
    starred = [name for name in vars(module) if not name.startswith("_") and hasattr(module, "__path__")]
    return {name: _child(module, name) for name in getattr(module, "__all__", starred)}


def _child(parent: Any, name: str) -> Any:
    if inspect.ismodule(parent) and not hasattr(parent, name):
        return importlib.import_module(f"{parent.__name__}.{name}")
    return getattr(parent, name)


def find(name: str) -> Any:
    """The object that has this dotted name."""
    head, *rest = name.split(".")
    return functools.reduce(_child, rest, importlib.import_module(head))


def _modules(package: Package) -> list[ModuleType]:
    """The package's outermost modules, and those of its own that `__all__` leads to from there."""
    found, own = [importlib.import_module(name) for name in package.modules], package.exports
    for module in found:
        for thing in exports(module).values():
            if inspect.ismodule(thing) and thing.__name__ in own.keys() - _FOR_SIBLINGS and thing not in found:
                found.append(thing)
    return found


def walk() -> Iterator[list[Entry]]:
    """The public names of each package. A package is imported only when its turn comes, so the front ends are last."""
    first_names: dict[int, str] = {}
    for package in packages():
        entries = []
        for module in _modules(package):
            for name, thing in exports(module).items():
                if not inspect.ismodule(thing):
                    entries.append(Entry(f"{module.__name__}.{name}", thing, first_names.get(id(thing))))
                    if callable(thing):
                        first_names.setdefault(id(thing), entries[-1].name)
        yield entries


def members(cls: type, public: set[int]) -> dict[str, Any]:
    """The public methods and properties of a class, less those that a base in `public`, or another library's, gives."""
    inherited = {base for parent in cls.__mro__[1:] if id(parent) in public for base in parent.__mro__}
    ours = [base for base in reversed(cls.__mro__) if f"{base.__module__}.".startswith(_OUR_PREFIXES)]
    return {
        name: getattr(member, "__func__", member)
        for base in ours
        if base not in inherited
        for name, member in vars(base).items()
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, _METHOD_TYPES))
    }


def _literal(value: Any) -> str:
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if inspect.isclass(value) or inspect.isroutine(value):
        return value.__name__
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_literal, value)))}}}"
    return "..." if re.match(r"<.*>$", repr(value)) else repr(value)


def signature(thing: Any) -> str | None:
    """A callable's parameters, as a `def` would list them, or None where it has no signature of its own."""
    if not callable(thing) or isinstance(thing, enum.EnumMeta):
        return None
    try:
        parameters = [p for p in inspect.signature(thing).parameters.values() if p.name not in ("self", "cls")]
    except ValueError:  # An exception, or another subclass of a built-in type.
        return None
    parts, kinds = [], [parameter.kind for parameter in parameters]
    for position, p in enumerate(parameters):
        if p.kind is p.KEYWORD_ONLY and not {p.KEYWORD_ONLY, p.VAR_POSITIONAL} & set(kinds[:position]):
            parts.append("*")
        text = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "") + p.name  # type: ignore[call-overload]
        parts.append(text if p.default is p.empty else f"{text}={_literal(p.default)}")
        if p.kind is p.POSITIONAL_ONLY and p.kind not in kinds[position + 1 :]:
            parts.append("/")
    return ", ".join(parts)


def snapshot() -> str:
    """One line for each public name, method, property and enumeration member."""

    def line(name: str, thing: Any) -> str:
        parameters = signature(thing)
        return name if parameters is None else f"{name}({parameters})"

    lines: list[str] = []
    public: set[int] = set()
    for entries in walk():
        public |= {id(entry.thing) for entry in entries}
        for name, thing, original in entries:
            lines.append(f"{name} = {original}" if original else line(name, thing))
            if not original and inspect.isclass(thing):
                lines += [line(f"{name}.{key}", member) for key, member in sorted(members(thing, public).items())]
                lines += [f"{name}.{key}" for key in getattr(thing, "__members__", [])]
    return "\n".join(lines) + "\n"
