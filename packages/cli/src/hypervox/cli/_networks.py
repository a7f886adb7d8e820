"""The networks that the command trains."""

import itertools

import torch

from hypervox import nn

SMALL = "small"


def _unit(convolution: nn.ConvolutionBase) -> torch.nn.Sequential:
    return torch.nn.Sequential(convolution, nn.BatchNorm(convolution.out_channels), nn.ReLU(inplace=True))


class SmallUNet(torch.nn.Module):
    """Four levels of 16 to 64 channels, which a laptop trains in a minute."""

    WIDTHS = (16, 32, 48, 64)

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        first, steps = self.WIDTHS[0], list(itertools.pairwise(self.WIDTHS))
        self.stem = torch.nn.Sequential(
            _unit(nn.Convolution(in_channels, first, 3, dimension=3)),
            _unit(nn.Convolution(first, first, 3, dimension=3)),
        )
        self.down = torch.nn.ModuleList(
            torch.nn.Sequential(
                _unit(nn.Convolution(fine, coarse, 2, 2, dimension=3)), nn.BasicBlock(coarse, coarse, dimension=3)
            )
            for fine, coarse in steps
        )
        self.up = torch.nn.ModuleList(_Ascent(coarse, fine) for fine, coarse in reversed(steps))
        self.head = nn.Convolution(first, out_channels, 1, bias=True, dimension=3)

    def forward(self, x: nn.SparseTensor) -> nn.SparseTensor:
        x, skips = self.stem(x), []
        for descend in self.down:
            skips.append(x)
            x = descend(x)
        for ascend in self.up:
            x = ascend(x, skips.pop())
        return self.head(x)


class _Ascent(torch.nn.Module):
    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.spread = _unit(nn.ConvolutionTranspose(coarse, fine, 2, 2, dimension=3))
        self.merge = _unit(nn.Convolution(2 * fine, fine, 3, dimension=3))

    def forward(self, x: nn.SparseTensor, skip: nn.SparseTensor) -> nn.SparseTensor:
        return self.merge(nn.cat(self.spread(x), skip))


class Scorer(torch.nn.Module):
    """A network between plain tensors, which are what DistributedDataParallel can follow."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, coordinates: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        return self.network(nn.SparseTensor(features, coordinates)).F


def architecture_named(name: str) -> str:
    """The proper spelling of a network's name."""
    names = [SMALL, *(name for name in nn.models.__all__ if name.startswith("MinkUNet") and name != "MinkUNetBase")]
    for known in names:
        if known.lower() == name.lower():
            return known
    raise ValueError(f"there is no model {name!r}; choose from {', '.join(names)}")


def build_network(architecture: str, in_channels: int, classes: int) -> torch.nn.Module:
    name = architecture_named(architecture)
    return (SmallUNet if name == SMALL else getattr(nn.models, name))(in_channels, classes)


def receptive_field(network: torch.nn.Module) -> int:
    """How many voxels past an edge of the coarsest grid can affect a score inside it.

    This follows the deepest path from the output back to the input. It takes a U-Net that resamples by size-2,
    stride-2 convolutions and declares its layers in the order in which they run.
    """
    reach, stride = 0, 1
    for layer in reversed([module for module in network.modules() if isinstance(module, nn.ConvolutionBase)]):
        size, step = layer.kernel_generator.kernel_size[0], layer.kernel_generator.kernel_stride[0]
        if step == 1:
            reach += size // 2 * stride
        elif isinstance(layer, nn.ConvolutionTranspose):
            stride *= step
            reach = -(-reach // stride) * stride
        else:
            stride //= step
    return reach
