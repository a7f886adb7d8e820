"""A MkDocs hook, which adds the changelog, and a reference page for each public module in `packages/`.

The sources are read and never imported, so the manual builds without torch or a compiler.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files

sys.path.insert(0, str(Path(__file__).parents[2]))  # MkDocs loads a hook as a lone file.

from tools.workspace import ROOT, packages

_SOURCES = [str(package.folder / "src") for package in packages()]
_pages: dict[str, str] = {}


class Tidy(griffe.Extension):
    """Changes what mkdocstrings has read, before it is shown."""

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        """Drop the attributes that would be bare names, unless nothing else lists an enumeration's or a tuple's."""
        listed = cls.docstring and "Attributes:" in cls.docstring.value
        if not listed and any(str(base).endswith(("Enum", "NamedTuple")) for base in cls.bases):
            return
        for name, member in list(cls.members.items()):
            if isinstance(member, griffe.Attribute) and not member.docstring and "property" not in member.labels:
                cls.del_member(name)

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Fence the doctests. Markdown would take `>>>` for a quotation."""
        if obj.docstring:
            text = re.sub(r" +# doctest:.*", "", obj.docstring.value)
            obj.docstring.value = re.sub(r"(?m)^( *)>>> .*(\n\1.*\S.*)*", r"\1```pycon\n\g<0>\n\1```", text)


def _origin(name: str, known: griffe.ModulesCollection) -> str:
    """Follow a front end's imports and plain assignments, to a definition or to a native package."""
    module, _, last = name.rpartition(".")
    try:
        parent = known[module]
    except (KeyError, ValueError):  # Not a front end's.
        return name
    # Imports come first, since a class may hide the submodule that it was imported from.
    source = parent.imports.get(last, name)
    member = parent.members.get(last)
    if isinstance(member, griffe.Attribute) and isinstance(member.value, griffe.ExprName | griffe.ExprAttribute):
        source = member.value.canonical_path
    return name if source == name else _origin(source, known)


def _native_base(name: str, known: griffe.ModulesCollection) -> str | None:
    """The native class that describes a front end's class, if that has no description of its own."""
    module, _, last = name.rpartition(".")
    try:
        thing = known[module].members[last]
    except (KeyError, ValueError):
        return None
    if not isinstance(thing, griffe.Class) or thing.docstring:
        return None
    bases = [base.canonical_path for base in thing.bases if isinstance(base, griffe.Expr)]
    return next((base for base in bases if base.startswith("hypervox.")), None)


def _native_pages(module: str, exports: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    yield module, f"# `{module}`\n\n::: {module}\n    options: {{show_root_heading: false}}\n"
    for name in exports[module]:
        if f"{module}.{name}" in exports:
            yield from _native_pages(f"{module}.{name}", exports)


def _front_end_blocks(
    module: str, exports: dict[str, list[str]], known: griffe.ModulesCollection, described: dict[str, str]
) -> Iterator[str]:
    """A section for a module and each one below it. `described` has the public name of what is on the page so far."""
    rows, entries, below = [], [], []
    for name in exports[module]:
        origin = _origin(f"{module}.{name}", known)
        if origin in exports:
            below.append(origin)
        elif origin.startswith("hypervox."):
            rows.append(f"| `{name}` | [`{origin}`][{origin}] |")
        elif base := _native_base(origin, known):
            rows.append(f"| `{name}` | A subclass of [`{base}`][{base}] |")
        elif origin in described or origin.rpartition(".")[0] not in exports:
            rows.append(f"| `{name}` | `{described.get(origin, origin)}` |")
        else:
            described[origin] = f"{module}.{name}"
            entries.append(f"::: {origin}\n    options: {{heading_level: 3, heading: {name}, toc_label: {name}}}")
    yield f"## `{module}`"
    if known[module].docstring:
        yield known[module].docstring.value
    if rows:
        yield "\n".join(["| Name | Same as |", "|---|---|", *rows])
    yield from entries
    for name in below:
        if name not in described:
            described[name] = name
            yield from _front_end_blocks(name, exports, known, described)


def _all_pages() -> Iterator[tuple[str, str]]:
    loader = griffe.GriffeLoader(search_paths=_SOURCES, allow_inspection=False)
    for package in packages():
        exports, described = package.exports, {}
        if not package.is_front_end:
            yield from _native_pages(package.module, exports)
            continue
        modules = sorted((name for name in package.modules if exports[name]), key=lambda name: name != package.module)
        for module in package.modules:
            loader.load(module, try_relative_path=False)
        blocks = [f"# The {package.module} front end"]
        for module in modules:
            blocks += _front_end_blocks(module, exports, loader.modules_collection, described)
        yield package.module, "\n\n".join(blocks) + "\n"


@event_priority(50)  # Before mkdocstrings reads its paths.
def on_config(config: MkDocsConfig) -> None:
    config.plugins["mkdocstrings"].config.handlers["python"]["paths"] = _SOURCES
    _pages.clear()
    _pages.update(_all_pages())
    config.nav[-1]["Reference"] += [{module: f"reference/{module}.md"} for module in _pages]


def on_files(files: Files, config: MkDocsConfig) -> None:
    changes = (ROOT / "CHANGELOG.md").read_text("utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "changelog.md", content=changes))
    for module, text in _pages.items():
        files.append(File.generated(config, f"reference/{module}.md", content=text))
