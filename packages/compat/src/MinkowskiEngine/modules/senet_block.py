"""Squeeze-excitation blocks."""

from hypervox.nn import SEBasicBlock, SEBottleneck, SELayer

__all__ = ["SEBasicBlock", "SEBottleneck", "SELayer"]
