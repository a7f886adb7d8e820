"""A tensor's `indices`, which users may edit at any time, and when their placement can be used again."""

from typing import Any

import torch
from torch import Tensor

from hypervox.nn.topology import Sites

from ._placement import Placement

_STALE = "the indices were edited unnoticed after a layer had used them: assign a new tensor to `.indices` instead"


def _version(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


class Indices:
    """Shared by all the sparse tensors whose `indices` are one torch tensor.

    A layer's new cells get that tensor, as a copy, only when someone asks. Until then nothing can have edited them.
    """

    def __init__(self, tensor: Tensor | None, placement: Placement | None = None) -> None:
        self._tensor: Any = tensor
        self._placement: Any = placement
        # These two are as of the last comparison.
        self._version: int | None = None
        self._was_read = True

    @property
    def is_placed(self) -> bool:
        return self._placement is not None

    def peek(self) -> Tensor:
        """The values, for a caller that will neither edit nor keep them."""
        return self._placement.coordinates if self._tensor is None else self._tensor

    def hand_out(self) -> Tensor:
        if self._tensor is None:
            self._tensor = self._placement.coordinates.clone()
            self._note_version()
        self._was_read = True
        return self._tensor

    def _note_version(self) -> None:
        if not torch.compiler.is_compiling():
            self._version = _version(self._tensor)

    def placement(self, expected: Placement | None = None) -> Placement:
        """The placement of the values as they are now. `expected` is the one saved under the layer's key, if any."""
        if self._tensor is None:
            return self._placement
        if self.is_placed and self._seems_unedited(expected is self._placement):
            torch._assert_async((self._tensor == self._placement.coordinates).all(), _STALE)
            return self._placement
        known = self._placement if self.is_placed else expected
        if known is None or torch.compiler.is_compiling() or not known.describes(self._tensor):
            # Built through a cache, it can outlive a `torch.func` transform.
            known = Sites(self._tensor).cached("placement", lambda: Placement.of(self._tensor))
        self._placement, self._was_read = known, False
        self._note_version()
        return known

    def _seems_unedited(self, keyed: bool) -> bool:
        """Whether to go on without the answer of a comparison, which a GPU would wait for and a trace cannot have.

        The version counter misses edits through `.data`, so merely reading the indices raises suspicion. A shared key
        is the user's word that the cells are the same, which spares code that rebuilds its tensor at every layer.
        """
        if torch.compiler.is_compiling():
            return keyed or not self._was_read
        tensor, known = self._tensor, self._placement.coordinates
        if tensor.is_cpu or (tensor.shape, tensor.device) != (known.shape, known.device):
            return False
        return _version(tensor) == self._version and (not self._was_read or (keyed and self._version is not None))

    def __reduce__(self) -> tuple[Any, ...]:
        return Indices, (self.hand_out(),)
