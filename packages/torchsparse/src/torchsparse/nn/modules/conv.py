"""Convolution."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from ..._generation import NEW
from ...tensor import SparseTensor
from ...utils.utils import PerAxis, make_ntuple
from ..functional.conv import Layer, convolve, warn_of_dilation
from ..functional.conv_config import Settings

__all__ = ["Conv3d"]


class _Convolution(nn.Module):
    """What the generations share. It needs no attribute that the original's pickled layers lack."""

    padding: PerAxis = 0
    generative = False
    _config: Settings | None = None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        transposed: bool = False,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = make_ntuple(kernel_size, 3)
        self.stride = make_ntuple(stride, 3)
        if min(in_channels, out_channels, *self.kernel_size, *self.stride) < 1:
            raise ValueError(f"channels, kernel_size and stride must be positive, not {self._sizes()}")
        warn_of_dilation(dilation, kernel_size)
        self.dilation = dilation
        self.transposed = transposed
        self.kernel_volume = math.prod(self.kernel_size)
        taps = (self.kernel_volume,) if self.kernel_volume > 1 or (NEW and max(self.stride) > 1) else ()
        self.kernel = nn.Parameter(torch.empty(*taps, in_channels, out_channels))
        self.bias: Tensor | None
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters uniformly, within one over the square root of the fan: out if transposed, else in."""
        bound = 1 / math.sqrt(self.kernel_volume * (self.out_channels if self.transposed else self.in_channels))
        for parameter in (self.kernel, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def forward(self, input: SparseTensor) -> SparseTensor:
        return self.forward_folded(input, self.kernel, self.bias, False)

    def foldable_weights(self) -> tuple[Tensor, Tensor | None]:
        """The kernel and the bias, for `hypervox.nn.fuse`."""
        return self.kernel, self.bias

    def forward_folded(self, input: SparseTensor, kernel: Tensor, bias: Tensor | None, relu: bool) -> SparseTensor:
        """`forward` with other weights, and then a ReLU if asked, for `hypervox.nn.fuse`."""
        layer = Layer.of(self.kernel_size, self.stride, self.padding, self._config, self.transposed, self.generative)
        return convolve(input, kernel, bias, layer, relu)

    def _sizes(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, stride={self.stride}"

    def extra_repr(self) -> str:
        flags = [f", {name}=True" for name in ("transposed", "generative") if getattr(self, name)]
        return f"{self._sizes()}, bias={self.bias is not None}{''.join(flags)}"


if TYPE_CHECKING or NEW:

    class Conv3d(_Convolution):
        """Sparse convolution. At stride 1 it keeps the rows and their order; with a stride its rows are sorted.

        `kernel` is `(K, in, out)` in the order of `get_kernel_offsets`, or `(in, out)` for one unstrided tap. 1.4 has
        no `padding`, `generative` or `config`.

        Args:
            in_channels: The width of the input.
            out_channels: The width of the result.
            kernel_size: One number, or one for each axis, as are the next two.
            stride: The factor by which the grid coarsens.
            padding: Of the strided axes. An odd, unstrided axis is always centred.
            dilation: Ignored, as in the original, with a warning.
            bias: Whether to add an `(out,)` bias.
            transposed: Whether to run an earlier strided layer's pairs backwards, onto that layer's input rows.
            generative: Whether a transposed layer makes cells of its own instead.
            config: Settings in place of the global ones.
        """

        def __init__(
            self,
            in_channels: int,
            out_channels: int,
            kernel_size: PerAxis = 3,
            stride: PerAxis = 1,
            padding: PerAxis = 0,
            dilation: PerAxis = 1,
            bias: bool = False,
            transposed: bool = False,
            generative: bool = False,
            config: Settings | None = None,
        ) -> None:
            if generative and not transposed:
                raise ValueError("a generative layer must be transposed")
            super().__init__(in_channels, out_channels, kernel_size, stride, dilation, bias, transposed)
            axes = zip(self.kernel_size, self.stride, make_ntuple(padding, 3), strict=True)
            self.padding = tuple(size // 2 if size % 2 and step == 1 else given for size, step, given in axes)
            self.generative = generative
            self._config = config

else:

    class Conv3d(_Convolution):
        """Sparse convolution, whose coordinates stay multiples of the tensor's stride."""
