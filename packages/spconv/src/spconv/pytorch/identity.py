"""The module that does nothing."""

from collections.abc import Sequence

from torch import nn

__all__ = ["Identity"]


class Identity(nn.Identity):
    """Returns its input."""

    def input_spatial_size(self, out_size: Sequence[int]) -> Sequence[int]:
        """The same size."""
        return out_size
