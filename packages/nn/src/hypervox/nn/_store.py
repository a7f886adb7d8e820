"""The cache of coordinate sets and of the maps between them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.kernels import CellSet, KernelMap

from ._cells import floored, negated
from ._checks import known_equal
from ._corners import corners
from ._kernel_generator import KernelGenerator
from ._keys import CoordinateMapKey, CoordinateSet, PointSet, Registry, Samples, key_of

_Map = TypeVar("_Map")
AnySet = CoordinateSet | PointSet


def cells_of(found: AnySet) -> Tensor:
    return found.cells if isinstance(found, PointSet) else found.cells.cells


class SetStore:
    """The part of `CoordinateManager` that layers use. Callers must not change the tensors that it returns."""

    def __init__(self, dimension: int) -> None:
        self.D = dimension
        self._registry = Registry()
        self._first: dict[tuple[int, ...], CoordinateSet] = {}
        self._first_points: dict[tuple[int, ...], PointSet] = {}
        self._created = 0

    # Finding and adding sets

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
        self,
        cells: CellSet,
        stride: tuple[int, ...],
        samples: Samples | None = None,
        recipe: tuple[Any, ...] | None = None,
        name: str = "",
    ) -> CoordinateSet:
        self._created += 1
        if self._registry.get((stride, name)) is not None:
            name = f"{name}#{self._created}"
        if samples is None:
            samples = Samples(self._created, cells.cells)
        found = CoordinateSet(self._registry, cells, stride, name, self._created, recipe, samples)
        self._first.setdefault(stride, found)
        return found

    def _add_points(self, points: Tensor, cells: Tensor, stride: tuple[int, ...], name: str) -> PointSet:
        self._created += 1
        if self._registry.get(("points", stride, name)) is not None:
            name = f"{name}#{self._created}"
        found = PointSet(self._registry, points, cells, stride, name, self._created)
        self._first_points.setdefault(stride, found)
        return found

    def _derive(
        self, recipe: tuple[Any, ...], stride: tuple[int, ...], samples: Samples | None, build: Callable[[], CellSet]
    ) -> CoordinateSet:
        """The living set that `recipe` made, or a new one."""
        found = self._registry.get(recipe)
        return self._add(build(), stride, samples, recipe) if found is None else found

    # The sets that layers write to

    def _coarser(self, found: CoordinateSet, stride: Sequence[int]) -> tuple[int, ...]:
        if 0 in found.stride:
            raise ValueError("the result of global pooling has no extent to stride over")
        return tuple(a * b for a, b in zip(found.stride, stride, strict=True))

    def _finer(self, found: CoordinateSet, stride: Sequence[int]) -> tuple[int, ...]:
        if any(a == 0 or a % b for a, b in zip(found.stride, stride, strict=True)):
            raise ValueError(f"a tensor of stride {list(found.stride)} cannot be upsampled by {list(stride)}")
        return tuple(a // b for a, b in zip(found.stride, stride, strict=True))

    def _strided_key(self, key: CoordinateMapKey, steps: Sequence[int], name: str = "") -> CoordinateMapKey:
        if max(steps) == 1:
            return key
        fine = self._resolve(key)
        coarser = self._coarser(fine, steps)
        # Striding twice by 2 and once by 4 give the same cells, so both are filed under the set that they began from.
        origin = fine.recipe[1] if fine.recipe is not None and fine.recipe[0] == "stride" else fine.serial
        recipe = ("stride", origin, coarser, name)
        coarse = self._registry.get(recipe)
        if coarse is None:
            cells, parents = kernels.stride(fine.cells.cells, coarser)
            coarse = self._add(cells, coarser, fine.samples, recipe, name)
            self._indices(fine, coarse, ("parents", coarser), lambda: parents)
        return key_of(coarse, key)

    def _generate(
        self,
        found: CoordinateSet,
        offsets: tuple[int, ...],
        scale: tuple[int, ...],
        stride: tuple[int, ...],
        step: tuple[int, ...],
    ) -> CoordinateSet:
        recipe = ("generate", found.serial, offsets, scale, stride, step)
        return self._derive(
            recipe, stride, found.samples, lambda: kernels.generate(found.cells.cells, offsets, scale, step)
        )

    def _output_key(self, key: CoordinateMapKey, shape: KernelGenerator, pooling: bool = False) -> CoordinateMapKey:
        """Where a convolution or pooling layer writes."""
        if not shape.expand_coordinates or (pooling and shape._is_block):
            return self._strided_key(key, shape.kernel_stride)
        fine = self._resolve(key)
        coarser = self._coarser(fine, shape.kernel_stride)
        found = self._generate(fine, shape.offsets, negated(fine.stride), coarser, coarser)
        return key_of(found, key if coarser != fine.stride else None)

    def _transposed_key(self, key: CoordinateMapKey, shape: KernelGenerator, pooling: bool = False) -> CoordinateMapKey:
        """Where a transposed layer writes: back where its input came from, or else everywhere that it reaches."""
        coarse = self._resolve(key)
        finer = self._finer(coarse, shape.kernel_stride)
        if not shape.expand_coordinates:
            ancestor: CoordinateMapKey | None = key
            while ancestor is not None:
                if self._resolve(ancestor).stride == finer:
                    return ancestor
                ancestor = ancestor._finer
            if finer in self._first:
                return key_of(self._first[finer])
        offsets = shape._pooling_offsets() if pooling else shape.offsets
        return key_of(self._generate(coarse, offsets, finer, finer, (1,) * self.D))

    def _origin(self, found: AnySet) -> CoordinateSet:
        """One cell of stride 0 for each of a set's samples, in ascending order."""
        samples = found.samples

        def build() -> CellSet:
            batches, _ = kernels.stride(torch.nn.functional.pad(samples.coordinates[:, :1], (0, 1)), (1,))
            return CellSet(torch.nn.functional.pad(batches.cells, (0, self.D - 1)), batches.order)

        return self._derive(("origin", samples.serial), (0,) * self.D, samples, build)

    def _union_key(self, keys: Sequence[CoordinateMapKey]) -> CoordinateMapKey:
        """The cells of all the sets, in order of first occurrence. If the first set has them all, that is the one."""
        sets = [self._resolve(key) for key in keys]
        serials = [found.serial for found in sets]
        first, youngest = sets[0], sets[serials.index(max(serials))]
        if any(found.stride != first.stride for found in sets):
            raise ValueError(f"tensors of different strides cannot be merged: {[list(found.stride) for found in sets]}")
        recipe = ("union", *serials)
        if all(found is first for found in sets) or recipe in youngest.maps:
            return keys[0]
        union = self._registry.get(recipe)
        if union is None:
            cells = kernels.unique(torch.cat([found.cells.cells for found in sets]))[0]
            if known_equal(cells.cells.shape[0], first.cells.cells.shape[0]):
                youngest.maps[recipe] = "the first"
                return keys[0]
            related = all(found.samples.serial == first.samples.serial for found in sets)
            union = self._add(cells, first.stride, first.samples if related else None, recipe)
        return key_of(union)

    # Maps

    def _cached(self, a: AnySet, b: AnySet, name: tuple[Any, ...], build: Callable[[], _Map]) -> _Map:
        # The younger set holds the map, so that a long-lived set gathers nothing from those that come and go.
        maps = a.maps if a.serial > b.serial else b.maps
        entry = (a.serial, b.serial, *name)
        if entry not in maps:
            maps[entry] = build()
        return maps[entry]

    def _indices(self, a: AnySet, b: AnySet, name: tuple[Any, ...], build: Callable[[], _Map]) -> _Map:
        """`_cached` for what autograd saves, which must not have been made in inference mode."""
        return self._cached(a, b, (*name, torch.is_grad_enabled()), build)

    def _neighbours(
        self, source: CoordinateSet, target: CoordinateSet, offsets: tuple[int, ...], scale: tuple[int, ...]
    ) -> Tensor:
        """The `(M, K)` table of source rows."""
        name = ("table", offsets, scale)
        return self._indices(
            source, target, name, lambda: kernels.neighbour_table(source.cells, target.cells, offsets, scale)
        )

    def _rows_in(self, source: CoordinateSet, target: CoordinateSet) -> Tensor:
        """The source row of each target cell, or -1."""
        return self._neighbours(source, target, (0,) * self.D, (1,) * self.D)[:, 0]

    def _parents(self, fine: AnySet, coarse: CoordinateSet, stride: tuple[int, ...]) -> Tensor:
        """The coarse row of the block of size `stride` that holds each fine row, or -1."""
        return self._indices(
            fine, coarse, ("parents", stride), lambda: kernels.lookup(coarse.cells, floored(cells_of(fine), stride))
        ).int()

    def _children(self, fine: AnySet, coarse: CoordinateSet, stride: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        """The segments of fine rows that `_parents` gives to each coarse row."""
        count = coarse.cells.cells.shape[0]
        return self._indices(
            fine, coarse, ("children", stride), lambda: kernels.segments(self._parents(fine, coarse, stride), count)
        )

    def _corners(self, found: CoordinateSet, field: PointSet, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """`corners` at a field's points, cached unless those need gradients or belong to another manager."""
        if field.points.requires_grad or field.registry is not self._registry:
            return corners(found, field.points, dtype)
        return self._indices(field, found, ("corners", dtype), lambda: corners(found, field.points, dtype))

    def _kernel_map(
        self,
        source: CoordinateSet,
        target: CoordinateSet,
        shape: KernelGenerator,
        scale: tuple[int, ...],
        training: bool,
    ) -> KernelMap:
        name = ("kernel", shape.offsets, scale, training, kernels.backend_for(source.cells.cells.device))
        return self._cached(
            source, target, name, lambda: kernels.kernel_map(source.cells, target.cells, shape.offsets, scale, training)
        )

    def _convolution_maps(
        self,
        in_key: CoordinateMapKey,
        out_key: CoordinateMapKey,
        shape: KernelGenerator,
        transposed: bool,
        training: bool,
    ) -> tuple[KernelMap | None, KernelMap | None]:
        """The forward and reverse maps that `kernels.convolution` takes."""
        source, target = self._resolve(in_key), self._resolve(out_key)
        if source is target and shape.kernel_volume == 1 and shape.is_symmetric:
            return None, None
        scale = negated(target.stride) if transposed else source.stride
        forward = self._kernel_map(source, target, shape, scale, training)
        if source is target and shape.is_symmetric:
            return forward, forward.mirror()
        return forward, self._kernel_map(target, source, shape, negated(scale), True) if training else None

    def _window(
        self, source: CoordinateSet, target: CoordinateSet, shape: KernelGenerator, transposed: bool
    ) -> tuple[Tensor, Tensor | None]:
        """The index and starts of the source rows that pooling reduces to each target row."""
        if not shape._is_block:
            scale = negated(target.stride) if transposed else source.stride
            return self._neighbours(source, target, shape.offsets, scale), None
        if transposed:
            return self._parents(target, source, source.stride)[:, None], None
        # Given coordinates that are coarser than the layer's own output pool the whole of their cells.
        block = zip(self._coarser(source, shape.kernel_stride), target.stride, strict=True)
        return self._children(source, target, tuple(max(steps) for steps in block))
