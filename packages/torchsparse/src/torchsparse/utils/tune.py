"""The original's search for fast kernels."""

from torch import nn

__all__ = ["tune"]


def tune(model: nn.Module, *arguments: object, **options: object) -> None:
    """Does nothing: hypervox chooses its kernels without measuring."""
