"""Circles of imports within a package. An import counts wherever it stands: in a function, or under `TYPE_CHECKING`.

A folder's `__init__` is a module like any other, and two things depend on it:

- Taking a name that it binds. `from . import sibling` takes a submodule, and so depends on that alone.
- Importing anything in the folder from outside it, since Python runs the `__init__` first. For the folder's own
  modules it has started already.
"""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, pairwise

from ..workspace import Package
from .sources import Sources, is_within


def _hidden_modules(sources: Sources) -> set[str]:
    """The submodules whose names an `__init__` gives to something else, as `from .sort import sort` does."""
    return {
        f"{source.module}.{imported.variable}"
        for source in sources.values()
        for node in source.nodes
        for imported in source.imports(node)
        if imported.value != f"{source.module}.{imported.variable}"
    } & set(sources)


def _dependencies(sources: Sources) -> dict[str, dict[str, int]]:
    """For each module, the others that it depends on, and the line on which it first does."""
    hidden = _hidden_modules(sources)
    graph: dict[str, dict[str, int]] = {module: {} for module in sources}
    for source in sources.values():
        for line, name in source.references:
            path = [module for module in accumulate(name.split("."), "{}.{}".format) if module in sources]
            if name in hidden:
                path.pop()
            entered = [folder for folder in path[:-1] if not is_within(source.module, folder)]
            for module in entered + path[-1:]:
                if module != source.module:
                    graph[source.module].setdefault(module, line)
    return graph


def _find_circle(graph: dict[str, dict[str, int]]) -> list[str]:
    """Modules of which each imports the next, and the last is the first. Empty if there is no circle."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def faults(parsed: list[tuple[Package, Sources]]) -> Iterator[str]:
    for _, sources in parsed:
        graph = _dependencies(sources)
        while circle := _find_circle(graph):
            steps = [f"{module}:{graph[module][following]}" for module, following in pairwise(circle)]
            yield f"{sources[circle[0]].path}: a circle of imports: {' -> '.join([*steps, circle[0]])}"
            del graph[circle[-2]][circle[-1]]
