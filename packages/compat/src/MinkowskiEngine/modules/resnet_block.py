"""Residual blocks."""

from hypervox.nn import BasicBlock, Bottleneck

__all__ = ["BasicBlock", "Bottleneck"]
