"""Recomputing, in place of keeping, what a backward pass needs.

Batch norm keeps its input anyway, and one cheap pass over that gives the following ReLU's output again. Dropping those
outputs saves a quarter of a U-Net's activations.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .. import _native
from .buffers import array


class Replay(NamedTuple):
    """How to get the ReLU of a batch norm's output from its input, and the checksum of the result."""

    compute: Callable[[], Tensor]
    checksum: int
    source: Tensor
    source_version: int

    def run(self) -> Tensor:
        if self.source._version != self.source_version:
            raise RuntimeError("the input of a batch norm, which gradients need, was modified by an inplace operation")
        return self.compute()


# The replay that may give a tensor, or its ReLU.
offers = WeakIdKeyDictionary()


def replace_saved(output: Tensor, saved: Tensor, replay: Replay | None) -> bool:
    """Swap `saved`, the first tensor that `output` saved, for its replay, and say whether that worked."""
    if replay is None or output.grad_fn is None or saved.shape != replay.source.shape:
        return False
    # Version counters would miss edits through `.data` or NumPy.
    if saved.dtype != replay.source.dtype or _native.checksum(array(saved), torch.get_num_threads()) != replay.checksum:
        return False
    try:
        output.grad_fn._raw_saved_tensors[0].register_hooks(lambda _: replay, Replay.run)  # type: ignore[attr-defined]
    except RuntimeError:  # Nothing was saved there, or hooks such as checkpointing's have it already.
        return False
    return True


def drop_saved(output: Tensor, saved: Tensor) -> None:
    replace_saved(output, saved, offers.get(saved))
