"""The little of cumm that spconv's users touch."""

from . import tensorview

__all__ = ["tensorview"]
