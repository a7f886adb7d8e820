"""What layers keep in the `cmaps` and `kmaps` that tensors share. Nothing read from them is trusted unchecked.

`cmaps` has the original's entries. `kmaps` has, by stride, the latest `Rows`, the latest `Link` of each kind, and the
coordinates that a layer put in `cmaps`, by which a program's own entry is told apart. Neighbour maps live on the sets.
"""

import torch
from torch import Tensor

from hypervox.nn.topology import Geometry

from ._generation import NEW
from ._rows import Link, Rows
from .tensor import SparseTensor, with_feats
from .utils.tensor_cache import TensorCache

_TRACED = ("traced",)


def _maps(x: SparseTensor) -> TensorCache | SparseTensor:
    return x._caches if NEW else x  # Despite its name, `_caches` is public in 2.1: programs hand it over.


def for_tracing(x: SparseTensor) -> SparseTensor:
    """`x`, or at the start of a trace a twin with maps of its own, so that one call leaves nothing for the next."""
    if not torch.compiler.is_compiling() or _TRACED in _maps(x).kmaps:
        return x
    twin = with_feats(x, x.feats)
    shared = _maps(x)
    twin.known_rows = None
    if NEW:
        twin._caches = TensorCache()
        for name, value in vars(shared).items():
            setattr(twin._caches, name, value)
    _maps(twin).cmaps = dict(shared.cmaps)
    _maps(twin).kmaps = {key: value for key, value in shared.kmaps.items() if key[0] != "rows"}
    _maps(twin).kmaps[_TRACED] = True
    return twin


def _place(x: SparseTensor, rows: Rows) -> Rows:
    x.known_rows = _maps(x).kmaps["rows", x.s] = rows
    return rows


def rows_of(x: SparseTensor) -> Rows:
    """The rows of the coordinates that `x` has now."""
    return _place(x, Rows.of(x.coords, x.s, x.known_rows, _maps(x).kmaps.get(("rows", x.s))))


def result(
    x: SparseTensor, feats: Tensor, rows: Rows, stride: tuple[int, ...], spatial_range: tuple[int, ...] | None
) -> SparseTensor:
    """A layer's result on `rows`, which shares the maps of its input."""
    out = with_feats(x, feats)
    out.coords = rows.snapshot.tensor
    out.stride = stride
    out.spatial_range = spatial_range
    _place(out, rows)
    return announce(out)


def announce(x: SparseTensor) -> SparseTensor:
    """List the coordinates of `x` in `cmaps`, if they are the first of their stride."""
    _maps(x).cmaps.setdefault(x.s, (x.coords, x.spatial_range) if NEW else x.coords)
    return x


def leave(x: SparseTensor, link: Link) -> None:
    """Keep the way back to `x`."""
    maps = _maps(x)
    coords = link.fine.snapshot.tensor
    maps.kmaps["link", link.key] = link
    maps.kmaps["listed", x.s] = coords
    maps.cmaps[x.s] = (coords, x.spatial_range) if NEW else coords


def way_back(x: SparseTensor, rows: Rows, key: tuple[tuple[int, ...], ...], geometry: Geometry) -> Link:
    """Where a transposed layer writes: to a program's own entry in `cmaps`, or else to where `x` was strided from.

    `geometry` serves if no strided layer matches the key.
    """
    maps = _maps(x)
    stride = key[0]
    device = rows.snapshot.values.device
    link = rows.origin if rows.origin is not None and rows.origin.key == key else maps.kmaps.get(("link", key))
    listed = maps.cmaps.get(stride)
    coords, spatial_range = listed if isinstance(listed, (tuple, list)) else (listed, None)
    if link is not None and (coords is None or coords is maps.kmaps.get(("listed", stride))):
        return Link(key, link.fine.restored(device), link.geometry, link.spatial_range)
    if coords is None:
        raise ValueError(
            f"a transposed layer returns to cells of stride {stride}, but its input comes from none:"
            f" hand {'_caches' if NEW else 'cmaps and kmaps'} over to any tensor that you build"
        )
    return Link(key, Rows.of(coords.to(device), stride), geometry if link is None else link.geometry, spatial_range)
