"""The modules of a package, and the names that they import, read from their syntax."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..workspace import Package


class Import(NamedTuple):
    name: str  # The dotted name of what is imported.
    variable: str  # The variable that the statement binds.
    value: str  # The dotted name of what that holds. After `import a.b`, it is `a`.


@dataclass(frozen=True)
class Source:
    module: str
    parent: str  # The package from which its relative imports start.
    path: str  # From the repository's root.
    tree: ast.Module

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    def imports(self, node: ast.AST) -> Iterator[Import]:
        """What `node` imports, if it is an import statement."""
        if isinstance(node, ast.Import):
            for alias in node.names:
                value = alias.name if alias.asname else alias.name.partition(".")[0]
                yield Import(alias.name, alias.asname or value, value)
        elif isinstance(node, ast.ImportFrom):
            base = self._absolute("." * node.level + (node.module or ""))
            for alias in node.names:
                yield Import(f"{base}.{alias.name}", alias.asname or alias.name, f"{base}.{alias.name}")

    @cached_property
    def references(self) -> list[tuple[int, str]]:
        """The line and dotted name of all that it imports anywhere, or reads as an attribute of an import."""
        found = []
        variables = {}
        for node in self.nodes:
            for imported in self.imports(node):
                variables[imported.variable] = imported.value
                found.append((node.lineno, imported.name))
        for node in self.nodes:
            match node:
                case ast.Attribute():
                    head, _, tail = ast.unparse(node).partition(".")
                    if head in variables and tail.replace(".", "").isidentifier():
                        found.append((node.lineno, f"{variables[head]}.{tail}"))
                case ast.Call(args=[ast.Constant(str(name)), *_]) if ast.unparse(node.func).endswith("import_module"):
                    found.append((node.lineno, self._absolute(name)))
        return sorted(found)

    def _absolute(self, name: str) -> str:
        tail = name.lstrip(".")
        dots = len(name) - len(tail)
        return f"{self.parent.rsplit('.', dots - 1)[0]}.{tail}".rstrip(".") if dots else name


Sources = dict[str, Source]  # By the names of their modules.


def read_sources(package: Package, root: Path) -> Sources:
    """A stub stands for a compiled module."""
    sources = {}
    for path in [*package.sources, *package.folder.glob("src/**/*.pyi")]:
        module = package.module_of(path)
        parent = package.module_of(path.with_name("__init__.py"))
        tree = ast.parse(path.read_text("utf-8"), path)
        sources[module] = Source(module, parent, path.relative_to(root).as_posix(), tree)
    return sources


def is_within(name: str, module: str) -> bool:
    return f"{name}.".startswith(f"{module}.")
