"""Write docs/api.md from the docstrings, and the snapshot of the public names."""

import enum
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from . import public_api
from .workspace import ROOT

PAGE = ROOT / "docs" / "api.md"
SNAPSHOT = ROOT / "tests" / "data" / "api_snapshot.txt"

_LIST_SECTIONS = ("Args", "Attributes", "Raises")
_SECTION = re.compile(r"(Args|Attributes|Raises|Returns|Yields|Examples?|Notes?):\n")
_WIDTH = 100


def own_docstring(thing: Any) -> str:
    """The docstring written for this very object: not a base's, nor the signature that a dataclass puts there."""
    text = inspect.cleandoc((vars(thing).get("__doc__") if inspect.isclass(thing) else thing.__doc__) or "")
    generated = inspect.isclass(thing) and (text.startswith(f"{thing.__name__}(") or text == "An enumeration.")
    return "" if generated else text


def markdown(docstring: str) -> Iterator[str]:
    """The paragraphs of a Google-style docstring, in Markdown."""
    for block in re.split(r"\n\s*\n", docstring.strip("\n")):
        if section := _SECTION.match(block):
            yield f"**{section[1]}**"
            body = textwrap.dedent(block[section.end() :])
            if section[1] in _LIST_SECTIONS:
                items = [" ".join(item.split()) for item in re.split(r"\n(?=\S)", body)]
                yield "\n".join("- " + re.sub(r"^([\w*., ]+):", r"`\1`:", item) for item in items)
            else:
                yield from markdown(body)
        elif example := re.search(r"^ *>>> ", block, re.MULTILINE):
            yield from markdown(block[: example.start()])
            code = re.sub(r" +# doctest:.*", "", textwrap.dedent(block[example.start() :]))
            yield f"```pycon\n{code}\n```"
        elif block:
            yield re.sub(r"::$", ":", block)


def _call(name: str, thing: Any, width: float = float("inf")) -> str:
    found = public_api.signature(thing, typed=True)
    if found is None:
        return name
    parameters, result = found
    if len(line := f"{name}({', '.join(parameters)}){result}") <= width:
        return line
    return "\n".join([f"{name}(", *(f"    {parameter}," for parameter in parameters), f"){result}"])


def _entry(name: str, thing: Any, public: set[int]) -> Iterator[str]:
    yield f"### `{name}`"
    if not (inspect.isclass(thing) or inspect.isroutine(thing)):
        yield f"`{public_api.literal(thing)}`"
        return
    if public_api.signature(thing, typed=False):
        yield f"```py\n{_call(name, thing, _WIDTH)}\n```"
    yield from markdown(own_docstring(thing))
    if not inspect.isclass(thing):
        return
    if isinstance(thing, enum.EnumMeta):
        yield f"Members: {', '.join(f'`{key}`' for key in thing.__members__)}."
    elif base := next((base for base in thing.__mro__[1:] if id(base) in public), None):
        yield f"Extends `{base.__name__}`."
    items = []
    for key, member in public_api.members(thing, public).items():
        # An undocumented member that overrides another, such as `forward`, is described by its class.
        if (text := own_docstring(member)) or not any(hasattr(base, key) for base in thing.__bases__):
            body = textwrap.indent("\n\n".join(markdown(text)), "  ").lstrip()
            items.append(f"- `{_call(key, member)}`" + (f": {body}" if body else ""))
    if items:
        yield from ("**Methods and properties**", "\n".join(items))


def _anchor(module_name: str) -> str:
    return f"[`{module_name}`](#{module_name.replace('.', '').lower()})"


def page() -> str:
    entries = list(public_api.walk())
    public = {id(thing) for _, _, thing, _ in entries}
    by_module = {module: list(rows) for module, rows in itertools.groupby(entries, key=lambda entry: entry[0])}
    blocks = [
        "# API reference",
        "`nox -s api` writes this page from the docstrings. Examples take their package's names as imported.",
        "\n".join(f"- {_anchor(module.__name__)}" for module in by_module),
    ]
    for module, rows in by_module.items():
        blocks += [f"## `{module.__name__}`", *markdown(own_docstring(module))]
        if aliases := [f"| `{name}` | `{original}` |" for _, name, _, original in rows if original]:
            blocks.append("\n".join(["| Name | Same as |", "|---|---|", *aliases]))
        for _, name, thing, original in rows:
            if not original:
                blocks += _entry(name, thing, public)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
    SNAPSHOT.write_text(public_api.snapshot(), "utf-8")
