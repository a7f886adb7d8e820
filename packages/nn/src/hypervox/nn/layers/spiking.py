"""Spiking neurons."""

import math

import torch
from torch import Tensor, nn

from ..tensors.base import require_kind
from ..tensors.sparse import SparseTensor
from ..topology import timelines
from ..topology.rows import as_float, take_rows
from .module import SparseModule


class LeakyIntegrateAndFire(SparseModule):
    """A neuron for each channel and place, which runs along the time axis and gives spikes of 0 or 1 on the same cells.

    At each step ``v = decay * v + x``, with `x` 0 at an absent cell. Where ``v >= threshold`` it fires, and `v` returns
    to 0. So no absent cell can fire, and the result is that of a dense loop. A step is the tensor's stride in time.
    The spike's gradient is ``slope / 2 / (1 + (pi / 2 * slope * (v - threshold)) ** 2)``, and the reset has none.

    Args:
        decay: The share of `v` that outlasts a step, from 0 to 1.
        threshold: Above 0.
        axis: The spatial axis that is time. It is the first in `voxelize_events`' cells.
        slope: The steepness of the arctangent that stands for the spike in the backward pass.
        channels: If given, each of that many channels learns its own decay, as the sigmoid of `decay_logits`.

    >>> x = SparseTensor(torch.full((3, 1), 0.7), torch.tensor([[0, 0], [0, 1], [0, 2]]))
    >>> LeakyIntegrateAndFire(decay=0.5)(x).F.tolist()
    [[0.0], [1.0], [0.0]]
    """

    def __init__(
        self,
        decay: float = 0.5,
        threshold: float = 1.0,
        *,
        axis: int = 0,
        slope: float = 2.0,
        channels: int | None = None,
    ) -> None:
        super().__init__()
        if not (0 <= decay <= 1 if channels is None else 0 < decay < 1):
            raise ValueError(f"decay must be from 0 to 1, and between them if it is learnt, not {decay}")
        if not (threshold > 0 and slope > 0):
            raise ValueError(f"threshold and slope must be positive, not {threshold} and {slope}")
        self.decay = decay
        self.threshold = threshold
        self.axis = axis
        self.slope = slope
        self.decay_logits = None if channels is None else nn.Parameter(torch.full((channels,), float(decay)).logit())

    def _kept(self, gaps: Tensor, channels: int) -> Tensor:
        """The share of each potential that outlasts the gap."""
        if self.decay_logits is None:
            return self.decay ** gaps[:, None]
        if len(self.decay_logits) != channels:
            raise ValueError(f"the features have {channels} channels, but the layer takes {len(self.decay_logits)}")
        return self.decay_logits.to(gaps.dtype).sigmoid() ** gaps[:, None]

    def forward(self, input: SparseTensor) -> SparseTensor:
        require_kind(input, SparseTensor, "a spiking layer")
        given = as_float(input.F, torch.get_default_dtype())
        lines = timelines(input.cells, self.axis)
        currents = take_rows(given.to(torch.promote_types(given.dtype, torch.float32)), lines.order)
        kept = self._kept(lines.gaps.to(currents.dtype), given.shape[1])
        counts = lines.counts or [0]
        left = currents.new_zeros(counts[0], given.shape[1])
        potentials = []
        for current, share in zip(currents.split(counts), kept.split(counts), strict=True):
            potentials.append(torch.addcmul(current, left[: len(current)], share))
            left = potentials[-1].masked_fill(potentials[-1] >= self.threshold, 0)
        potential = take_rows(torch.cat(potentials), lines.places)
        smooth = torch.atan(math.pi / 2 * self.slope * (potential - self.threshold)) / math.pi
        return input.with_features(((potential >= self.threshold) + (smooth - smooth.detach())).to(given.dtype))

    def extra_repr(self) -> str:
        return f"decay={self.decay}, threshold={self.threshold}, axis={self.axis}"
