"""MinkowskiEngine's rules for the set that a layer writes to, and the ancestry that they follow."""

from collections.abc import Sequence

from .. import topology
from ..topology import Cells, Geometry
from ..topology.geometry import coarser_spacing, finer_spacing
from ..topology.rules import blocks
from ..topology.sites import lasting
from .kernel_generator import KernelGenerator
from .keys import CoordinateMapKey, CoordinateSet, PointSet, key_of, naming
from .store import AnySet, SetStore


def strided_key(store: SetStore, key: CoordinateMapKey, steps: Sequence[int], name: str = "") -> CoordinateMapKey:
    fine = store._resolve(key)
    if max(steps) == 1:
        return key
    # Striding twice by 2 and once by 4 give the same cells, so both are filed under the set that they began from.
    origin = fine.recipe[1] if fine.recipe is not None and fine.recipe[0] == "stride" else fine.serial
    recipe = ("stride", origin, coarser_spacing(fine.stride, steps), name)
    return key_of(store._derive(recipe, fine, lambda: blocks(fine.sites, steps), name), key)


def _generated(store: SetStore, found: CoordinateSet, geometry: Geometry, transposed: bool) -> CoordinateSet:
    rule = topology.spread if transposed else topology.covering
    recipe = ("generate", found.serial, transposed, *geometry._identity())
    return store._derive(recipe, found, lambda: rule(found.sites, geometry))


def forward_key(store: SetStore, key: CoordinateMapKey, shape: KernelGenerator, pooling: bool) -> CoordinateMapKey:
    """Where a convolution or pooling layer writes."""
    if not shape.expand_coordinates or (pooling and shape._is_block):
        return strided_key(store, key, shape.kernel_stride)
    found = _generated(store, store._resolve(key), shape.geometry, transposed=False)
    return key_of(found, key if max(shape.kernel_stride) > 1 else None)


def transposed_key(store: SetStore, key: CoordinateMapKey, shape: KernelGenerator, pooling: bool) -> CoordinateMapKey:
    """Where a transposed layer writes: back where its input came from, or else everywhere that it reaches."""
    coarse = store._resolve(key)
    finer = finer_spacing(coarse.stride, shape.kernel_stride)
    if not shape.expand_coordinates:
        ancestor: CoordinateMapKey | None = key
        while ancestor is not None:
            if store._resolve(ancestor).stride == finer:
                return ancestor
            ancestor = ancestor._finer
        if finer in store._first:
            return key_of(store._first[finer])
    return key_of(_generated(store, coarse, shape._pooling_geometry() if pooling else shape.geometry, transposed=True))


def derived_key(store: SetStore, key: CoordinateMapKey, cells: Cells) -> CoordinateMapKey:
    """The key of cells that a layer of the caller's own made from those of `key`."""
    source = store._resolve(key)
    if cells.dimension != store.D:
        raise ValueError(f"the cells have dimension {cells.dimension}, but the tensor has {store.D}")
    ancestor: CoordinateMapKey | None = key
    while ancestor is not None:
        if store._resolve(ancestor).sites is cells:
            return ancestor
        ancestor = ancestor._finer
    finer = key._finer if cells.spacing == source.stride else key
    with naming():
        for found in store._registry.living().values():
            if isinstance(found, CoordinateSet) and found.sites is cells:
                return key_of(found, finer)
        return key_of(store._add(cells, source.samples), finer)


def origin(store: SetStore, found: AnySet) -> CoordinateSet:
    """One cell of stride 0 for each of a set's samples, in ascending order."""
    samples = found.samples
    return store._derive(("origin", samples.serial), found, lambda: topology.sample_cells(samples.coordinates))


def voxels(store: SetStore, field: PointSet, stride: tuple[int, ...], name: str = "") -> CoordinateSet:
    """The cells that hold a field's points, in order of first occurrence."""
    recipe = ("voxels", field.serial, stride, name)
    return store._derive(recipe, field, lambda: field.sites.voxels(stride), name)


def union_key(store: SetStore, keys: Sequence[CoordinateMapKey]) -> CoordinateMapKey:
    """The cells of all the sets, in order of first occurrence. If the first set has them all, that is the one."""
    sets = [store._resolve(key) for key in keys]
    serials = [found.serial for found in sets]
    first, youngest, recipe = sets[0], sets[serials.index(max(serials))], ("union", *serials)
    if all(found is first for found in sets) or recipe in youngest.needless_unions:
        return keys[0]
    union = store._registry.get(recipe)
    if union is None:
        sources = [found.sites for found in sets]
        cells = lasting(lambda: topology.union(*sources), *sources)
        if cells is first.sites:
            # On the youngest, so that a long-lived set gathers nothing from those that come and go.
            youngest.needless_unions[recipe] = True
            return keys[0]
        related = all(found.samples.serial == first.samples.serial for found in sets)
        with naming():
            union = store._registry.get(recipe)
            if union is None:
                union = store._add(cells, first.samples if related else None, recipe)
    return key_of(union)
