"""The cache of coordinate sets and of the maps between them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.kernels import CellSet, KernelMap

from ._arguments import PerAxis, per_axis
from ._kernel_generator import KernelGenerator
from ._keys import CoordinateMapKey, CoordinateSet, Registry, key_of

_Map = TypeVar("_Map")


def as_cells(coordinates: Tensor) -> Tensor:
    """Coordinates of any real type as int32, floored."""
    if coordinates.dtype == torch.int32:
        return coordinates
    whole = coordinates.detach().double().floor() if coordinates.is_floating_point() else coordinates.long()
    fits = ((whole >= -(2**31)) & (whole < 2**31)).all()
    if torch.compiler.is_compiling():
        torch._assert_async(fits, "coordinates must be finite and within the int32 range")
    elif not fits:
        cause = "NaN" if whole.isnan().any() else "a value outside the int32 range"
        raise ValueError(f"the coordinates hold {cause}")
    return whole.int()


def _negated(scale: Sequence[int]) -> tuple[int, ...]:
    return tuple(-step for step in scale)


class CoordinateManager:
    """Holds the coordinate sets of related tensors, and the maps between them.

    It keeps the first set of each tensor stride. Any other set lives as long as a key refers to it, and repeating an
    operation reuses its set.
    """

    def __init__(self, D: int = 0) -> None:
        if D < 1:
            raise ValueError(f"the dimension must be positive, not {D}")
        self.D = D
        self._registry = Registry()
        self._first: dict[tuple[int, ...], CoordinateSet] = {}
        self._created = 0

    def _resolve(self, key: CoordinateMapKey) -> CoordinateSet:
        if key._set is None:
            stride, name = key.get_key()
            key._set = self._registry.sets.get((tuple(stride), name))
            if key._set is None:
                raise ValueError(f"the coordinate manager has no set for {key}")
        if key._set.registry is not self._registry:
            raise ValueError(f"{key} belongs to another coordinate manager; pass coordinate_manager= to share one")
        return key._set

    def _add(
        self, cells: CellSet, stride: tuple[int, ...], recipe: tuple[Any, ...] | None = None, name: str = ""
    ) -> CoordinateSet:
        self._created += 1
        if (stride, name) in self._registry.sets:
            name = f"{name}#{self._created}"
        found = CoordinateSet(self._registry, cells, stride, name, self._created, recipe)
        self._first.setdefault(stride, found)
        return found

    def _derive(self, recipe: tuple[Any, ...], stride: tuple[int, ...], build: Callable[[], CellSet]) -> CoordinateSet:
        """The living set that `recipe` made, or a new one."""
        found = self._registry.sets.get(recipe)
        return self._add(build(), stride, recipe) if found is None else found

    def _cached(self, a: CoordinateSet, b: CoordinateSet, name: tuple[Any, ...], build: Callable[[], _Map]) -> _Map:
        # The younger set holds the map, so that a long-lived set gathers nothing from those that come and go.
        maps = a.maps if a.serial > b.serial else b.maps
        entry = (a.serial, b.serial, *name)
        if entry not in maps:
            maps[entry] = build()
        return maps[entry]

    def insert_and_map(
        self, coordinates: Tensor, tensor_stride: PerAxis = 1, string_id: str = ""
    ) -> tuple[CoordinateMapKey, tuple[Tensor, Tensor]]:
        """Add the distinct rows of `(N, 1 + D)` coordinates. Returns their key, first rows, and each row's place."""
        if coordinates.dim() != 2 or coordinates.shape[1] != self.D + 1:
            raise ValueError(f"coordinates must have the shape (rows, {self.D + 1}), not {tuple(coordinates.shape)}")
        stride = per_axis(tensor_stride, self.D, "tensor_stride", least=0)
        cells, index, inverse = kernels.unique(as_cells(coordinates))
        return key_of(self._add(cells, stride, name=string_id)), (index, inverse)

    def get_coordinates(self, coords_key_or_tensor_strides: CoordinateMapKey | PerAxis) -> Tensor:
        """A copy of a set's coordinates. A tensor stride names the first set of that stride."""
        key = coords_key_or_tensor_strides
        if not isinstance(key, CoordinateMapKey):
            key = CoordinateMapKey(per_axis(key, self.D, "tensor_stride", least=0))
        return self._resolve(key).cells.cells.clone()

    def size(self, coordinate_map_key: CoordinateMapKey) -> int:
        """The number of rows in a set."""
        return self._resolve(coordinate_map_key).cells.cells.shape[0]

    def _coarser(self, found: CoordinateSet, stride: Sequence[int]) -> tuple[int, ...]:
        if 0 in found.stride:
            raise ValueError("the result of global pooling has no extent to stride over")
        return tuple(a * b for a, b in zip(found.stride, stride, strict=True))

    def stride(self, coordinate_map_key: CoordinateMapKey, stride: PerAxis, string_id: str = "") -> CoordinateMapKey:
        """The key of the cells ``floor(c / s) * s``, where `s` is the set's tensor stride times `stride`."""
        fine, steps = self._resolve(coordinate_map_key), per_axis(stride, self.D, "stride")
        if max(steps) == 1:
            return coordinate_map_key
        coarser = self._coarser(fine, steps)
        # Striding twice by 2 and once by 4 give the same cells, so both are filed under the set that they began from.
        origin = fine.recipe[1] if fine.recipe is not None and fine.recipe[0] == "stride" else fine.serial
        recipe = ("stride", origin, coarser, string_id)
        coarse = self._registry.sets.get(recipe)
        if coarse is None:
            coarse = self._add(kernels.stride(fine.cells.cells, coarser)[0], coarser, recipe, string_id)
        return key_of(coarse, coordinate_map_key)

    def _generate(
        self,
        found: CoordinateSet,
        shape: KernelGenerator,
        scale: tuple[int, ...],
        stride: tuple[int, ...],
        step: tuple[int, ...],
    ) -> CoordinateSet:
        recipe = ("generate", found.serial, shape.offsets, scale, stride, step)
        return self._derive(recipe, stride, lambda: kernels.generate(found.cells.cells, shape.offsets, scale, step))

    def _output_key(self, key: CoordinateMapKey, shape: KernelGenerator, expand: bool) -> CoordinateMapKey:
        """Where a convolution or pooling layer writes."""
        strided = max(shape.kernel_stride) > 1
        if not expand:
            return self.stride(key, shape.kernel_stride) if strided else key
        fine = self._resolve(key)
        coarser = self._coarser(fine, shape.kernel_stride)
        return key_of(self._generate(fine, shape, _negated(fine.stride), coarser, coarser), key if strided else None)

    def _finer(self, found: CoordinateSet, stride: Sequence[int]) -> tuple[int, ...]:
        if any(a == 0 or a % b for a, b in zip(found.stride, stride, strict=True)):
            raise ValueError(f"a tensor of stride {list(found.stride)} cannot be upsampled by {list(stride)}")
        return tuple(a // b for a, b in zip(found.stride, stride, strict=True))

    def _transposed_key(self, key: CoordinateMapKey, shape: KernelGenerator, expand: bool) -> CoordinateMapKey:
        """Where a transposed layer writes: back where its input came from, or else everywhere that it reaches."""
        coarse = self._resolve(key)
        finer = self._finer(coarse, shape.kernel_stride)
        if not expand:
            ancestor: CoordinateMapKey | None = key
            while ancestor is not None:
                if self._resolve(ancestor).stride == finer:
                    return ancestor
                ancestor = ancestor._finer
            if finer in self._first:
                return key_of(self._first[finer])
        return key_of(self._generate(coarse, shape, finer, finer, (1,) * self.D))

    def _neighbours(
        self, source: CoordinateSet, target: CoordinateSet, offsets: tuple[int, ...], scale: tuple[int, ...]
    ) -> Tensor:
        """The cached `(M, K)` table of source rows. Callers must not change it."""
        name = ("table", offsets, scale, torch.is_grad_enabled())  # Autograd refuses tensors of inference mode.
        return self._cached(
            source, target, name, lambda: kernels.neighbour_table(source.cells, target.cells, offsets, scale)
        )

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
        scale = _negated(target.stride) if transposed else source.stride
        forward = self._kernel_map(source, target, shape, scale, training)
        if source is target and shape.is_symmetric:
            return forward, forward.mirror()
        return forward, self._kernel_map(target, source, shape, _negated(scale), True) if training else None
