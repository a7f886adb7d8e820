"""AdamW, with the steps of kernels and hidden matrices orthogonalised as in Muon (Jordan and others, 2024)."""

from collections.abc import Iterable
from typing import Any

import torch

_MOMENTUM = 0.9
# A quintic that, applied five times, takes every singular value close to 1.
_QUINTIC = (3.4445, -4.7750, 2.0315)
# The root mean square of AdamW's steps at a rate of 1, so that one rate serves both.
_STEP_SIZE = 0.2


class Orthogonalised(torch.optim.Optimizer):
    """Momentum, whose step for each matrix, or `(K, in, out)` kernel, is equally long in all its directions."""

    def __init__(self, kernels: Iterable[torch.nn.Parameter], weight_decay: float) -> None:
        super().__init__(kernels, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is None:
                    continue
                if not (state := self.state[kernel]):
                    state["momentum"] = torch.zeros_like(kernel)
                ahead = kernel.grad.lerp(state["momentum"].lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM).flatten(0, -2)
                size = group["lr"] * _STEP_SIZE * max(ahead.shape) ** 0.5
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(orthogonalised(ahead).view_as(kernel), alpha=size)


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """The same singular vectors, with values near 1. The iteration runs on the columns' small Gram matrix."""
    matrix = matrix / matrix.norm().clamp(min=1e-20)
    gram = matrix.T @ matrix
    a, b, c = _QUINTIC
    product = identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    for _ in range(5):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        product = product @ factor
        gram = factor @ gram @ factor
    return matrix @ product
