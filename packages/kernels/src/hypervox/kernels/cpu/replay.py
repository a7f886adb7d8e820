"""Recomputing, in place of keeping, the output of a ReLU that follows a batch norm.

The norm keeps its input anyway, and one cheap pass over that gives the ReLU's output again. Dropping those outputs
saves a quarter of a U-Net's activations.

A caller can edit any tensor that it has seen, and through `.data` or NumPy leave no trace. So a replay reads only
copies that no caller has seen, and stands in for a tensor only after every bit of the two has been compared. The norm
then keeps the same copy of its input, which frees the original.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import Node
from torch.utils.weak import WeakIdKeyDictionary

from .. import _native
from .._registry import is_eager, profiled
from ..internals import edit_count, recompute_saved_tensor
from .buffers import array, empty, view


class Affine(NamedTuple):
    """``(source - mean) * scale + shift``, with one of each per channel."""

    source: Tensor
    mean: Tensor
    scale: Tensor
    shift: Tensor

    def values(self, relu: bool = False) -> Tensor:
        out = empty(self.source.shape, self.source.dtype)
        _native.rescale(*map(array, self), relu, view(out), torch.get_num_threads())
        return out

    def rectified(self) -> Tensor:
        if is_eager():
            return self.values(relu=True)
        values = (self.source.detach() - self.mean) * self.scale + self.shift  # The same roundings.
        return values.relu().to(self.source.dtype)

    def rectifies_to(self, tensor: Tensor, copy: Tensor | None = None) -> bool:
        """Whether `rectified` has the very bits of `tensor`. The same pass can copy the source."""
        if tensor.shape != self.source.shape or tensor.dtype != self.source.dtype or not tensor.is_cpu:
            return False
        with profiled("compare_replay"):
            return _native.rectifies_to(*map(array, (*self, tensor, copy)), torch.get_num_threads())


class Norm(NamedTuple):
    """A batch norm whose source is still its caller's tensor."""

    affine: Affine
    edits: int | None
    node: Node | None


_norms = WeakIdKeyDictionary()  # By their outputs.
_replays = WeakIdKeyDictionary()  # By the outputs of ReLUs.


def note_norm(output: Tensor, affine: Affine) -> None:
    """`affine` gave `output`, whose first saved tensor is the source. Its other parts are private."""
    _norms[output] = Norm(affine, edit_count(affine.source), output.grad_fn)


def adopt_relu(features: Tensor, output: Tensor) -> None:
    """If a norm's replay gives `output`, make the ReLU keep the source in its place, and the rest as `ctx.channels`."""
    norm = _norms.pop(features, None)
    node = output.grad_fn
    # After an edit that autograd saw, the norm must go on to raise torch's error.
    if norm is None or node is None or edit_count(norm.affine.source) != norm.edits:
        return
    copy = empty(output.shape, output.dtype)
    if norm.affine.rectifies_to(output, copy) and recompute_saved_tensor(node, copy.detach):
        node.channels = norm.affine[1:]  # type: ignore[attr-defined]
        recompute_saved_tensor(norm.node, copy.detach)
        _replays[output] = norm.affine._replace(source=copy)


def drop_saved(output: Tensor, saved: Tensor) -> None:
    """Free `saved`, the first tensor that an eager `output` keeps for its gradient, if a replay gives it."""
    replay = _replays.get(saved)
    if replay is not None and replay.rectifies_to(saved):
        recompute_saved_tensor(output.grad_fn, replay.rectified)
