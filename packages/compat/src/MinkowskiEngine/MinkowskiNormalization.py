"""Normalisation."""

from hypervox import nn
from MinkowskiEngineBackend._counterparts import Counterpart

from ._functions import MinkowskiInstanceNormFunction


class MinkowskiBatchNorm(nn.BatchNorm, Counterpart): ...


class MinkowskiGroupNorm(nn.GroupNorm, Counterpart): ...


class MinkowskiInstanceNorm(nn.InstanceNorm, Counterpart, inst_norm=MinkowskiInstanceNormFunction): ...


class MinkowskiLayerNorm(nn.LayerNorm, Counterpart): ...


class MinkowskiStableInstanceNorm(nn.StableInstanceNorm, Counterpart): ...


class MinkowskiSyncBatchNorm(nn.SyncBatchNorm, Counterpart): ...
