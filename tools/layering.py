"""Check the boundaries between the packages, without importing them.

- A package imports only the siblings that it declares, and only the names in their `__all__`.
- Importing a package that does not depend on torch does not import torch.
- All share one version and one range of Python, and accept siblings of the same minor version.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from .workspace import ROOT, Package, packages, read_project


def _parse(source: Path) -> ast.Module:
    return ast.parse(source.read_text("utf-8"), source)


def _within(name: str, module: str) -> bool:
    return f"{name}.".startswith(f"{module}.")


def _imports(node: ast.AST, parent: str) -> Iterator[tuple[str, str, str]]:
    """For each name in an import statement: what it imports, the variable that it binds, and what that holds."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            held = alias.name if alias.asname else alias.name.partition(".")[0]
            yield alias.name, alias.asname or held, held
    elif isinstance(node, ast.ImportFrom):
        base = [parent.rsplit(".", node.level - 1)[0]] if node.level else []
        for alias in node.names:
            full = ".".join(filter(None, [*base, node.module, alias.name]))
            yield full, alias.asname or alias.name, full


def _references(tree: ast.Module, parent: str) -> Iterator[tuple[int, str]]:
    """The line and dotted name of all that a module imports, or reads as an attribute of an import."""
    variables = {}
    for node in ast.walk(tree):
        for imported, variable, held in _imports(node, parent):
            variables[variable] = held
            yield getattr(node, "lineno", 0), imported
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            head, _, tail = ast.unparse(node).partition(".")
            if head in variables and tail.replace(".", "").isidentifier():
                yield node.lineno, f"{variables[head]}.{tail}"


def _run_at_import(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return
    yield node
    only_typed = isinstance(node, ast.If) and ast.unparse(node.test).removeprefix("typing.") == "TYPE_CHECKING"
    for child in node.orelse if isinstance(node, ast.If) and only_typed else ast.iter_child_nodes(node):
        yield from _run_at_import(child)


def _private_step(name: str, module: str, exports: dict[str, list[str]]) -> str | None:
    """Say where the path from `module` down to `name` leaves the `__all__` lists, if it does."""
    for part in name.removeprefix(module).split(".")[1:]:
        if module not in exports or part == "*":
            break
        if part not in exports[module] and not part.endswith("__"):
            return f"{part} is not in the __all__ of {module}"
        module += f".{part}"
    return None


def _import_faults(root: Path) -> Iterator[str]:
    everything = packages(root)
    owners = {module: package for package in everything for module in package.modules}
    exports = {module: names for package in everything for module, names in package.exports.items()}
    for package in everything:
        declared = {sibling.name for sibling in package.siblings}
        for source in package.sources:
            tree, place = _parse(source), source.relative_to(root).as_posix()
            parent = package.module_of(source.with_name("__init__.py"))
            for line, name in _references(tree, parent):
                module = next((module for module in owners if _within(name, module)), None)
                if module is None or owners[module] is package:
                    continue
                if owners[module].name not in declared:
                    yield f"{place}:{line}: {package.name} does not declare {owners[module].name}"
                elif fault := _private_step(name, module, exports):
                    yield f"{place}:{line}: {fault}"


def _torch_faults(package: Package, root: Path) -> Iterator[str]:
    """Follow the imports that run when the package is imported. A module that loads later may import torch."""
    unvisited = {package.module_of(source): source for source in package.sources}
    queue = [unvisited.pop(package.module)]
    for source in queue:
        parent = package.module_of(source.with_name("__init__.py"))
        for node in _run_at_import(_parse(source)):
            for name, _, _ in _imports(node, parent):
                if name.partition(".")[0] == "torch":
                    place = f"{source.relative_to(root).as_posix()}:{getattr(node, 'lineno', 0)}"
                    yield f"{place}: {package.name} imports torch at import time"
                queue += [unvisited.pop(module) for module in list(unvisited) if _within(name, module)]


def _version_faults(root: Path) -> Iterator[str]:
    shared = read_project(root)
    same_minor = "~={}.{}.0".format(*shared["version"].split("."))
    for package in packages(root):
        for key in ("version", "requires-python"):
            if package.project[key] != shared[key]:
                yield f"{package.name} has {key} {package.project[key]}, but the root has {shared[key]}"
        for sibling in package.siblings:
            if str(sibling.specifier) != same_minor:
                yield f"{package.name} requires {sibling}, not {sibling.name}{same_minor}"


def faults(root: Path = ROOT) -> list[str]:
    torch = [fault for package in packages(root) if not package.needs_torch for fault in _torch_faults(package, root)]
    return list(dict.fromkeys([*_import_faults(root), *torch, *_version_faults(root)]))


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or 0)
