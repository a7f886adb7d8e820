"""One step of optimisation, on one process or many."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from hypervox import nn

from ._networks import Scorer
from ._processes import Process

_WARM_UP = 0.1


@dataclass(frozen=True)
class Settings:
    """What decides a run's weights, beside its data and its network."""

    steps: int
    batch_size: int
    crop_voxels: int
    learning_rate: float
    weight_decay: float
    augment: bool
    precision: str
    seed: int

    def rate_at(self, step: int) -> float:
        """A linear rise, times a cosine fall. Steps count from 0."""
        rise = min(1.0, (step + 1) / (_WARM_UP * self.steps))
        return self.learning_rate * rise * (1 + math.cos(math.pi * step / self.steps)) / 2


class Trainer:
    """Trains `network`, which shares its parameters with the one given."""

    def __init__(self, network: torch.nn.Module, settings: Settings, process: Process) -> None:
        self._settings, self._process = settings, process
        if process.count > 1:
            network = nn.SyncBatchNorm.convert_sync_batchnorm(network)
        self.network = network.to(process.device).train()
        self._scorer: torch.nn.Module = Scorer(self.network)
        if process.count > 1:
            self._scorer = DistributedDataParallel(self._scorer, broadcast_buffers=False)
        self._optimizer = torch.optim.AdamW(self.network.parameters(), weight_decay=settings.weight_decay, fused=True)
        self._scaler = torch.amp.GradScaler(process.device.type, enabled=settings.precision == "float16")

    def state(self) -> dict[str, Any]:
        return {"optimizer": self._optimizer.state_dict(), "scaler": self._scaler.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self._optimizer.load_state_dict(state["optimizer"])
        self._scaler.load_state_dict(state["scaler"])

    def backward(self, batch: tuple[torch.Tensor, ...]) -> dict[str, float]:
        """Set the gradients to those of the mean cross-entropy of the labelled points of all processes."""
        process, precision = self._process, self._settings.precision
        coordinates, features, votes = (part.to(process.device, non_blocking=True) for part in batch)
        with torch.autocast(process.device.type, getattr(torch, precision), enabled=precision != "float32"):
            scores = self._scorer(coordinates, features)
        # Classes come first, since torch is slow along a short last axis.
        chances = scores.T.to(votes.dtype, memory_format=torch.contiguous_format).log_softmax(0)
        loss = -(votes.T * chances).sum()
        right = votes.gather(1, scores.detach().argmax(1, keepdim=True)).sum()
        sums = process.total(torch.stack([loss.detach(), right, votes.sum(), votes.new_tensor(len(votes))]))
        self._optimizer.zero_grad()
        # DistributedDataParallel averages over processes, whose shares of the points differ.
        self._scaler.scale(loss * (process.count / sums[2])).backward()
        total_loss, total_right, points, voxels = sums.tolist()
        return {"loss": total_loss / points, "accuracy": total_right / points, "voxels": int(voxels)}

    def step(self, step: int, batch: tuple[torch.Tensor, ...]) -> dict[str, float]:
        metrics = self.backward(batch)
        if not math.isfinite(metrics["loss"]):
            raise ValueError(f"the loss is {metrics['loss']} at step {step + 1}; lower --learning-rate")
        rate = self._optimizer.param_groups[0]["lr"] = self._settings.rate_at(step)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return {**metrics, "learning_rate": rate}
