"""A tensor's `indices`, which users may edit at any time, and when their placement can be used again."""

import torch
from torch import Tensor

from hypervox.kernels.internals import build_for_cache
from hypervox.nn.topology import Placement, Snapshot


class Indices:
    """Shared by all the sparse tensors whose `indices` are one torch tensor.

    A layer's cells get that tensor only when someone asks. Until then nothing can have edited them, so nothing is
    checked.

    Args:
        source: A program's tensor, or a layer's cells.
        earlier: Indices that once had those cells. If they still do, their tensor is handed out instead of a copy.
    """

    def __init__(self, source: Tensor | Placement, earlier: "Indices | None" = None) -> None:
        self._values = source.coordinates if isinstance(source, Placement) else source
        self._placement = source if isinstance(source, Placement) else None
        self._earlier = earlier
        self._snapshot: Snapshot | None = None  # There is one when the program holds a tensor that has been placed.
        self._was_read = True  # Since the last comparison.

    @property
    def is_placed(self) -> bool:
        return self._placement is not None

    def peek(self) -> Tensor:
        """The values, for a caller that will neither edit nor keep them."""
        return self._values

    def hand_out(self) -> Tensor:
        if self._placement is not None and self._snapshot is None:
            placement = self._placement
            self._snapshot = build_for_cache(lambda: self._first_snapshot(placement), (self._values,))
            self._values = self._snapshot.tensor
        self._was_read = True
        return self._values

    def _first_snapshot(self, placement: Placement) -> Snapshot:
        earlier = self._earlier
        if earlier is not None and earlier.holds(placement, keyed=True):
            return Snapshot(self._values, earlier.hand_out())
        return Snapshot(self._values)

    def holds(self, placement: Placement, keyed: bool) -> bool:
        """Whether these indices were last given `placement`, and have not been edited since.

        Torch does not count edits through `.data`, so merely reading the indices raises suspicion. A shared key is the
        user's word that the cells are the same, which spares code that rebuilds its tensor at every layer.
        """
        if placement is not self._placement or self._snapshot is None:
            return placement is self._placement
        vouched = keyed and (torch.compiler.is_compiling() or not self._values.is_inference())
        matches = self._snapshot.matches(self._values, suspect=self._was_read and not vouched, confirm=True)
        self._was_read = self._was_read and (vouched or not matches)
        return matches

    def placement(self, expected: Placement | None = None) -> Placement:
        """The placement of the values as they are now. `expected` is the one saved under the layer's key, if any."""
        if self._placement is not None and self._snapshot is None:
            return self._placement
        return build_for_cache(lambda: self._look_up(expected), (self._values,))

    def _look_up(self, expected: Placement | None) -> Placement:
        if self._placement is not None and self.holds(self._placement, expected is self._placement):
            return self._placement
        tensor = self._values
        if expected is None or not Snapshot(expected.coordinates, tensor).matches(tensor, suspect=True):
            expected = Placement.of(tensor)
        self._placement = expected
        self._snapshot = Snapshot(expected.coordinates if tensor.dtype == torch.int32 else tensor.clone(), tensor)
        self._was_read = False
        return expected

    def __reduce__(self) -> tuple[type["Indices"], tuple[Tensor]]:
        return Indices, (self.hand_out(),)
