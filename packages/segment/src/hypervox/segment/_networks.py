"""The networks that a model can have."""

import abc
import itertools

import torch

from hypervox import nn

SMALL = "small"
_SMALL_WIDTHS = (32, 32, 32, 48, 64)
_CONTEXT_OF_ATTENTION = 78


def _unit(convolution: nn.ConvolutionBase) -> torch.nn.Sequential:
    return torch.nn.Sequential(convolution, nn.BatchNorm(convolution.out_channels), nn.ReLU(inplace=True))


class SmallUNet(torch.nn.Module):
    """A level for each of `widths`, few enough channels for a laptop to train it in a minute or two.

    It mixes each voxel's features before any convolution, and adds its skip connections. Before version 3 it was
    `concatenating`, and had no such first layer.
    """

    def __init__(self, in_channels: int, out_channels: int, widths: tuple[int, ...], concatenating: bool) -> None:
        super().__init__()
        first = widths[0]
        steps = list(itertools.pairwise(widths))
        sizes = (3, 3) if concatenating else (1, 3, 3)
        self.stem = torch.nn.Sequential(
            *(
                _unit(nn.Convolution(first if n else in_channels, first, size, dimension=3))
                for n, size in enumerate(sizes)
            )
        )
        self.down = torch.nn.ModuleList(
            torch.nn.Sequential(
                _unit(nn.Convolution(fine, coarse, 2, 2, dimension=3)), nn.BasicBlock(coarse, coarse, dimension=3)
            )
            for fine, coarse in steps
        )
        self.up = torch.nn.ModuleList(_Ascent(coarse, fine, concatenating) for fine, coarse in reversed(steps))
        self.head = nn.Convolution(first, out_channels, 1, bias=True, dimension=3)

    def forward(self, x: nn.SparseTensor) -> nn.SparseTensor:
        x = self.stem(x)
        skips = []
        for descend in self.down:
            skips.append(x)
            x = descend(x)
        for ascend in self.up:
            x = ascend(x, skips.pop())
        return self.head(x)


class _Ascent(torch.nn.Module):
    def __init__(self, coarse: int, fine: int, concatenating: bool) -> None:
        super().__init__()
        self.concatenating = concatenating
        self.spread = _unit(nn.ConvolutionTranspose(coarse, fine, 2, 2, dimension=3))
        self.merge = _unit(nn.Convolution(2 * fine if concatenating else fine, fine, 3, dimension=3))

    def forward(self, x: nn.SparseTensor, skip: nn.SparseTensor) -> nn.SparseTensor:
        # The spread features get no name, so that they are freed before the merge.
        return self.merge(nn.cat(self.spread(x), skip) if self.concatenating else self.spread(x) + skip)


class PointHead(torch.nn.Module):
    """Scores each point from its voxel's embedding and its own inputs, so that grass and ground can share a voxel."""

    WIDTH = 32

    def __init__(self, point_channels: int, classes: int) -> None:
        super().__init__()
        self.own = torch.nn.Linear(point_channels, self.WIDTH, bias=False)
        self.hidden = torch.nn.Linear(self.WIDTH, self.WIDTH)
        self.last = torch.nn.Linear(self.WIDTH, classes)

    def forward(self, embeddings: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
        return self.last(self.hidden((embeddings + self.own(points)).relu_()).relu_())


class Segmenter(torch.nn.Module, abc.ABC):
    """A U-Net that scores points. It takes and gives plain tensors, which DistributedDataParallel can follow."""

    def __init__(self, backbone: torch.nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(
        self, coordinates: torch.Tensor, features: torch.Tensor, voxel_of_point: torch.Tensor, points: torch.Tensor
    ) -> torch.Tensor:
        return self.score(self.embed(coordinates, features), voxel_of_point, points)

    def embed(self, coordinates: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        return self.backbone(nn.SparseTensor(features, coordinates)).F

    @abc.abstractmethod
    def score(self, embeddings: torch.Tensor, voxel_of_point: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
        """Each point's scores, from the voxels' embeddings and the points' own inputs."""

    @abc.abstractmethod
    def class_weights(self) -> list[torch.Tensor]:
        """Views of the last layer's weights and bias, with a row for each class."""

    def stored(self) -> torch.nn.Module:
        """The module whose `state_dict` a checkpoint holds."""
        return self


class PointSegmenter(Segmenter):
    """Gives each point scores of its own, by a `PointHead`."""

    def __init__(self, backbone: torch.nn.Module, point_channels: int, classes: int) -> None:
        super().__init__(backbone)
        self.head = PointHead(point_channels, classes)

    def score(self, embeddings: torch.Tensor, voxel_of_point: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
        return self.head(embeddings.index_select(0, voxel_of_point), points)

    def class_weights(self) -> list[torch.Tensor]:
        return [self.head.last.weight.data, self.head.last.bias.data]


def architecture_named(name: str) -> str:
    """The proper spelling of a network's name."""
    families = ("MinkUNet", "PointTransformer")
    names = [SMALL, *(name for name in nn.models.__all__ if name.startswith(families) and name != "MinkUNetBase")]
    for known in names:
        if known.lower() == name.lower():
            return known
    raise ValueError(f"there is no `architecture` {name!r}; choose from {', '.join(names)}")


def build_network(
    architecture: str,
    in_channels: int,
    out_channels: int,
    small_widths: tuple[int, ...] = _SMALL_WIDTHS,
    *,
    concatenating: bool = False,
) -> torch.nn.Module:
    name = architecture_named(architecture)
    if name == SMALL:
        return SmallUNet(in_channels, out_channels, small_widths, concatenating)
    return getattr(nn.models, name)(in_channels, out_channels)


def receptive_field(network: torch.nn.Module) -> int:
    """How many voxels past an edge of the coarsest grid can affect a score inside it.

    This follows the deepest path from the output back to the input. It takes a U-Net that resamples by size-2,
    stride-2 convolutions and declares its layers in the order in which they run. Attention along a curve has no such
    bound, and gets as much context as the small network.
    """
    if any(isinstance(module, nn.SerializedAttention) for module in network.modules()):
        return _CONTEXT_OF_ATTENTION
    reach = 0
    stride = 1
    for layer in reversed([module for module in network.modules() if isinstance(module, nn.ConvolutionBase)]):
        size = layer.kernel_generator.kernel_size[0]
        step = layer.kernel_generator.kernel_stride[0]
        if step == 1:
            reach += size // 2 * stride
        elif isinstance(layer, nn.ConvolutionTranspose):
            stride *= step
            reach = -(-reach // stride) * stride
        else:
            stride //= step
    return reach
