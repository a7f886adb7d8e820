"""FlexGEMM's API on hypervox."""

from . import ops

__all__ = ["ops"]
