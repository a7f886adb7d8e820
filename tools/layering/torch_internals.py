"""Private names of torch, which any release of it may change. One module holds them all, so one module is mended.

A name is private to torch if it is

- a path into torch with a private step, such as `torch._C` or `torch.utils._pytree`, also as a string;
- in a package that depends on torch, a private member of tensors or modules, whether read, assigned or overridden; or
- there too, any other private attribute that none of our sources defines, such as `operator._schema`.
"""

import ast
import re
from collections.abc import Iterator

from ..workspace import Package
from .sources import Source, Sources

HOME = "hypervox.kernels.internals"
# Those that a subclass might override or assign. The syntax alone could not tell them from the subclass's own.
MEMBERS = re.compile(
    r"_(apply|buffers|call_impl|check_input_dim|get_name|load_from_state_dict|modules|named_members|parameters"
    r"|non_persistent_buffers_set|replicate_for_data_parallel|save_to_state_dict|version"
    r"|(backward|forward|load_state_dict|state_dict)(_pre|_post)?_hooks\w*)"
)
_PRIVATE_PATH = re.compile(r"torch(\.\w+)*?\._(?!\w*__\b)\w+")
_OF_NAMED_TUPLES = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}
_BY_STRING = {"getattr", "hasattr", "setattr", "delattr"}


def _is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("_")


def _attributes(source: Source) -> Iterator[tuple[int, str]]:
    """Each attribute that it reads, assigns, or defines as a method."""
    for node in source.nodes:
        match node:
            case ast.Attribute(attr=name):
                yield node.lineno, name
            case ast.Call(func=ast.Name(call), args=[_, ast.Constant(str(name)), *_]) if call in _BY_STRING:
                yield node.lineno, name
            case ast.Subscript(ast.Attribute(attr="__dict__") | ast.Call(ast.Name("vars")), ast.Constant(str(name))):
                yield node.lineno, name
            case ast.ClassDef(bases=[_, *_]):
                yield from ((item.lineno, item.name) for item in node.body if isinstance(item, ast.FunctionDef))


def _defined(source: Source) -> Iterator[str]:
    yield source.module.rpartition(".")[2]
    for node in source.nodes:
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                yield name
            case ast.Name(id=name, ctx=ast.Store()) | ast.Attribute(attr=name, ctx=ast.Store()):
                yield name
            case ast.Call(func=ast.Name("setattr"), args=[_, ast.Constant(str(name)), _]):
                yield name
            case ast.Call(func=ast.Attribute(attr="setdefault"), args=[ast.Constant(str(name)), _]):
                yield name


def _paths(source: Source) -> Iterator[tuple[int, str]]:
    strings = [(node.lineno, str(node.value)) for node in source.nodes if isinstance(node, ast.Constant)]
    for line, name in [*source.references, *strings]:
        if path := _PRIVATE_PATH.match(name):
            yield line, path[0]


def faults(parsed: list[tuple[Package, Sources]]) -> Iterator[str]:
    ours = {name for _, sources in parsed for source in sources.values() for name in _defined(source)}
    ours |= _OF_NAMED_TUPLES
    for package, sources in parsed:
        for source in sources.values():
            if source.module == HOME:
                continue
            found: dict[int, str] = {}  # One name for each line, and a path rather than its steps.
            for line, name in _attributes(source) if package.needs_torch else ():
                if MEMBERS.fullmatch(name) or (_is_private(name) and name not in ours):
                    found[line] = name
            found.update(_paths(source))
            for line, name in sorted(found.items()):
                yield f"{source.path}:{line}: {name} is private to torch, and belongs in {HOME}"
