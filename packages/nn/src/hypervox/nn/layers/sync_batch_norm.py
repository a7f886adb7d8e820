"""Batch normalisation over the rows of every process."""

from torch import distributed, nn

from .batch_norm import BatchNorm, SharedBatchNorm1d


class SyncBatchNorm(BatchNorm):
    """`BatchNorm` whose training moments cover the rows of every process of `process_group`, by default all.

    It runs on CPU and CUDA, with any backend of `torch.distributed`. Processes may have unequal numbers of rows, or
    none, but all must call it. Its `state_dict` is that of `BatchNorm`.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: "distributed.ProcessGroup | None" = None,
    ) -> None:
        nn.Module.__init__(self)
        self.bn = SharedBatchNorm1d(num_features, eps, momentum, affine, track_running_stats)
        self.bn.process_group = process_group

    @classmethod
    def convert_sync_batchnorm(
        cls, module: nn.Module, process_group: "distributed.ProcessGroup | None" = None
    ) -> nn.Module:
        """Replace each `BatchNorm` in a model by one of this class that shares its parameters, and return the model."""
        if not isinstance(module, BatchNorm):
            for name, child in module.named_children():
                module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
            return module
        old = module.bn
        new = cls(old.num_features, old.eps, old.momentum, old.affine, old.track_running_stats, process_group)
        for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
            setattr(new.bn, name, getattr(old, name))
        new.training = module.training
        new.bn.training = old.training
        return new
