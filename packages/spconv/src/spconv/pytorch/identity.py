"""The module that does nothing."""

from typing import TypeVar

from torch import nn

__all__ = ["Identity"]

_Value = TypeVar("_Value")


class Identity(nn.Module):
    """Returns its input."""

    def forward(self, input: _Value) -> _Value:
        return input

    def input_spatial_size(self, out_size: _Value) -> _Value:
        """The same size."""
        return out_size
