"""Normalisation."""

from hypervox import nn

from ._functions import MinkowskiInstanceNormFunction

__all__ = [
    "MinkowskiBatchNorm",
    "MinkowskiGroupNorm",
    "MinkowskiInstanceNorm",
    "MinkowskiInstanceNormFunction",
    "MinkowskiLayerNorm",
    "MinkowskiStableInstanceNorm",
    "MinkowskiSyncBatchNorm",
]

MinkowskiBatchNorm = nn.BatchNorm
MinkowskiGroupNorm = nn.GroupNorm
MinkowskiInstanceNorm = nn.InstanceNorm
MinkowskiLayerNorm = nn.LayerNorm
MinkowskiStableInstanceNorm = nn.StableInstanceNorm
MinkowskiSyncBatchNorm = nn.SyncBatchNorm
