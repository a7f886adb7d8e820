"""What our Point Transformer V3 and Pointcept's have in common."""

import itertools
from collections.abc import Callable, Sequence

from torch import Tensor, nn

from ..layers.attention import SerializedAttention
from ..layers.batch_norm import BatchNorm
from ..layers.convolution import Convolution
from ..layers.nonlinearities import GELU
from ..layers.pointwise import Linear
from ..tensors.sparse import SparseTensor
from ..topology import Groups, take_rows

Norm = Callable[[int], BatchNorm]


def normed(layer: nn.Module, channels: int, *between: nn.Module, norm: Norm = BatchNorm) -> nn.Sequential:
    return nn.Sequential(layer, *between, norm(channels), GELU())


def rising_rates(last: float, depths: Sequence[int]) -> list[list[float]]:
    """A rate for each block of each level. They rise evenly from 0 to `last`."""
    rates = (last * block / max(sum(depths) - 1, 1) for block in itertools.count())
    return [list(itertools.islice(rates, depth)) for depth in depths]


class Block(nn.Module):
    """A convolution that encodes position, attention and a perceptron, each added to what it read."""

    def __init__(
        self,
        channels: int,
        heads: int,
        patch_size: int,
        hidden: int,
        drop_path: float,
        dimension: int,
        *,
        qkv_bias: bool = True,
        attention_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.drop_path = drop_path
        self.convolution = Convolution(channels, channels, 3, bias=True, dimension=dimension)
        self.position = nn.Sequential(nn.Linear(channels, channels), nn.LayerNorm(channels))
        self.norm = nn.LayerNorm(channels)
        self.attention = SerializedAttention(channels, heads, patch_size, bias=qkv_bias, dropout=attention_dropout)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, hidden), nn.GELU(), nn.Linear(hidden, channels)
        )

    def _dropped(self, branch: Tensor) -> Tensor:
        if not (self.training and self.drop_path):
            return branch
        return branch * nn.functional.dropout(branch.new_ones(branch.shape[0], 1), self.drop_path)

    def forward(self, x: SparseTensor, groups: Groups, to_convolve: SparseTensor | None = None) -> SparseTensor:
        """The convolution reads `to_convolve` in place of `x`, if that is given."""
        features = x.F + self.position(self.convolution(x if to_convolve is None else to_convolve).F)
        features = features + self._dropped(self.attention(x.with_features(self.norm(features)), groups=groups).F)
        return x.with_features(features + self._dropped(self.perceptron(features)))


class Ascent(nn.Module):
    """Projects a coarse level and the skip connection of the next finer one, and adds them on the finer cells."""

    def __init__(self, coarse: int, skipped: int, channels: int, bias: bool = False, norm: Norm = BatchNorm) -> None:
        super().__init__()
        self.coarse = normed(Linear(coarse, channels, bias), channels, norm=norm)
        self.skip = normed(Linear(skipped, channels, bias), channels, norm=norm)

    def forward(self, x: SparseTensor, skip: SparseTensor, parents: Tensor) -> tuple[SparseTensor, SparseTensor]:
        """The sum, and the projected skip alone. `parents` holds a row of `x` for each row of `skip`."""
        skip = self.skip(skip)
        return skip.with_features(skip.F + take_rows(self.coarse(x).F, parents)), skip
