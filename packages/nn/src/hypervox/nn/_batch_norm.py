"""Batch normalisation."""

from torch import nn

from ._sparse_tensor import SparseTensor


class BatchNorm(nn.Module):
    """Normalises each channel over all rows of the batch. `bn` is the `torch.nn.BatchNorm1d` with the state."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__()
        self.bn: nn.modules.batchnorm._BatchNorm = nn.BatchNorm1d(
            num_features, eps, momentum, affine, track_running_stats
        )

    def forward(self, input: SparseTensor) -> SparseTensor:
        if input.F.shape[1] != self.bn.num_features:
            raise ValueError(
                f"the features have {input.F.shape[1]} channels, but the norm takes {self.bn.num_features}"
            )
        return input._like(self.bn(input.F))
