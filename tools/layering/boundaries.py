"""What a package may import from its siblings, and when it may import torch."""

import ast
from collections.abc import Iterator

from ..workspace import Package
from .sources import Sources, is_within


def _private_step(name: str, module: str, exports: dict[str, list[str]]) -> str | None:
    """Say where the path from `module` down to `name` leaves the `__all__` lists, if it does."""
    for part in name.removeprefix(module).split(".")[1:]:
        if module not in exports or part == "*":
            break
        if part not in exports[module] and not part.endswith("__"):
            return f"{part} is not in the __all__ of {module}"
        module += f".{part}"
    return None


def _sibling_faults(parsed: list[tuple[Package, Sources]]) -> Iterator[str]:
    owners = {module: package for package, _ in parsed for module in package.modules}
    exports = {module: names for package, _ in parsed for module, names in package.exports.items()}
    for package, sources in parsed:
        declared = {sibling.name for sibling in package.siblings}
        for source in sources.values():
            for line, name in source.references:
                module = next((module for module in owners if is_within(name, module)), None)
                if module is None or owners[module] is package:
                    continue
                if owners[module].name not in declared:
                    yield f"{source.path}:{line}: {package.name} does not declare {owners[module].name}"
                elif fault := _private_step(name, module, exports):
                    yield f"{source.path}:{line}: {fault}"


def _run_at_import(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return
    yield node
    only_typed = isinstance(node, ast.If) and ast.unparse(node.test).removeprefix("typing.") == "TYPE_CHECKING"
    for child in node.orelse if only_typed else ast.iter_child_nodes(node):
        yield from _run_at_import(child)


def _torch_faults(package: Package, sources: Sources) -> Iterator[str]:
    """Follow the imports that run when the package is imported. A module that loads later may import torch."""
    unvisited = dict(sources)
    queue = [unvisited.pop(package.module)]
    for source in queue:
        for node in _run_at_import(source.tree):
            for imported in source.imports(node):
                if is_within(imported.name, "torch"):
                    yield f"{source.path}:{node.lineno}: {package.name} imports torch at import time"
                queue += [unvisited.pop(module) for module in list(unvisited) if is_within(imported.name, module)]


def faults(parsed: list[tuple[Package, Sources]]) -> Iterator[str]:
    yield from _sibling_faults(parsed)
    for package, sources in parsed:
        if not package.needs_torch:
            yield from _torch_faults(package, sources)
