"""Channelwise convolution, and the name that forks gave it."""

from typing import Any

from hypervox import nn
from MinkowskiEngineBackend._counterparts import Counterpart


class MinkowskiChannelwiseConvolution(nn.ChannelwiseConvolution, Counterpart, renamed={"has_bias": "bias"}): ...


class MinkowskiDepthwiseConvolution(MinkowskiChannelwiseConvolution):
    """`MinkowskiChannelwiseConvolution`. `convolution_mode` and `use_cuda_kernel` change nothing."""

    def __init__(
        self,
        in_channels: int,
        kernel_size: Any = -1,
        stride: Any = 1,
        dilation: Any = 1,
        bias: bool = False,
        kernel_generator: nn.KernelGenerator | None = None,
        convolution_mode: object = None,
        dimension: int = -1,
        use_cuda_kernel: bool = True,
    ) -> None:
        super().__init__(in_channels, kernel_size, stride, dilation, bias, kernel_generator, dimension)
