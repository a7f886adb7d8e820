"""The named sets of a manager."""

from collections.abc import Callable

from ..topology import Cells, Points
from ..topology.sites import lasting
from .keys import CoordinateMapKey, CoordinateSet, PointSet, Recipe, Registry, Samples, naming

AnySet = CoordinateSet | PointSet


class SetStore:
    """The part of `CoordinateManager` that finds and names sets. Their maps are cached on the sets themselves."""

    def __init__(self, dimension: int) -> None:
        self.D = dimension
        self._registry = Registry()
        self._first: dict[tuple[int, ...], CoordinateSet] = {}
        self._first_points: dict[tuple[int, ...], PointSet] = {}
        self._created = 0

    def _find(self, key: CoordinateMapKey, points: bool = False) -> AnySet:
        """The set of a key. A key that has only a name is taken for a field's if `points`."""
        if key._set is None:
            stride, name = key.get_key()
            key._set = self._registry.get(("points", tuple(stride), name) if points else (tuple(stride), name))
            if key._set is None:
                raise ValueError(f"the coordinate manager has no set for {key}")
        if key._set.registry is not self._registry:
            raise ValueError(f"{key} belongs to another coordinate manager; pass coordinate_manager= to share one")
        return key._set

    def _resolve(self, key: CoordinateMapKey) -> CoordinateSet:
        found = self._find(key)
        if isinstance(found, PointSet):
            raise TypeError("these are the coordinates of a TensorField: call sparse() on it first")
        return found

    def _resolve_points(self, key: CoordinateMapKey) -> PointSet:
        found = self._find(key, points=True)
        if not isinstance(found, PointSet):
            raise TypeError(f"{key} is the key of a SparseTensor, not of a TensorField")
        return found

    def _add(
        self, cells: Cells, samples: Samples | None = None, recipe: Recipe | None = None, name: str = ""
    ) -> CoordinateSet:
        with naming():
            self._created += 1
            if self._registry.get((cells.spacing, name)) is not None:
                name = f"{name}#{self._created}"
            if samples is None:
                samples = Samples(self._created, cells.coordinates)
            found = CoordinateSet(self._registry, cells, name, self._created, recipe, samples)
            self._first.setdefault(cells.spacing, found)
        return found

    def _add_points(self, points: Points, stride: tuple[int, ...], name: str) -> PointSet:
        with naming():
            self._created += 1
            if self._registry.get(("points", stride, name)) is not None:
                name = f"{name}#{self._created}"
            found = PointSet(self._registry, points, stride, name, self._created)
            self._first_points.setdefault(stride, found)
        return found

    def _derive(self, recipe: Recipe, source: AnySet, build: Callable[[], Cells], name: str = "") -> CoordinateSet:
        """The living set that `recipe` made from `source`, or a new one."""
        found = self._registry.get(recipe)
        if found is None:
            cells = lasting(build, source.sites)
            with naming():
                found = self._registry.get(recipe)  # Another thread may have been quicker.
                if found is None:
                    found = self._add(cells, source.samples, recipe, name)
        return found
