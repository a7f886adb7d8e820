"""The base of networks."""

import abc
from typing import Any

import torch

__all__ = ["MinkowskiNetwork"]


class MinkowskiNetwork(torch.nn.Module, abc.ABC):
    """A module that knows its dimension `D`."""

    def __init__(self, D: int) -> None:
        super().__init__()
        self.D = D

    @abc.abstractmethod
    def forward(self, x: Any) -> Any:
        """Run the network."""
