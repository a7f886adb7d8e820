"""One step of optimisation, on one process or many."""

import math
from typing import Any

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from hypervox import nn

from .._model import Model
from .._processes import Process
from .batches import Batch
from .lessons import ground_class
from .optimiser import Orthogonalised
from .settings import Settings, rate_at
from .stakes import staked_entropy

# The running statistics of a batch norm take about this many steps to forget their first values.
_STEPS_FOR_STATISTICS = 40


class Trainer:
    """Trains `network`, which shares its parameters with the model's."""

    def __init__(self, model: Model, settings: Settings, process: Process) -> None:
        self._settings = settings
        self._process = process
        self._recipe = model.recipe
        self._ground = ground_class(model.classes)
        network = model.network
        if process.count > 1:
            network.backbone = nn.SyncBatchNorm.convert_sync_batchnorm(network.backbone)
        self.network = network.to(process.device).train()
        self._scorer: torch.nn.Module = self.network
        if process.count > 1:
            self._scorer = DistributedDataParallel(self.network, broadcast_buffers=False)
        kernels = self._recipe.orthogonalised(network)
        taken = set(kernels)
        others = [parameter for parameter in network.parameters() if parameter not in taken]
        self._optimizers: dict[str, torch.optim.Optimizer] = {
            "optimizer": torch.optim.AdamW(others, weight_decay=settings.weight_decay, fused=True),
            **({"kernel_optimizer": Orthogonalised(kernels, settings.weight_decay)} if kernels else {}),
        }
        self._scaler = torch.amp.GradScaler(process.device.type, enabled=settings.precision == "float16")

    def state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._optimizers.items()} | {
            "scaler": self._scaler.state_dict()
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, optimizer in self._optimizers.items():
            optimizer.load_state_dict(state[name])
        self._scaler.load_state_dict(state["scaler"])

    def backward(self, batch: Batch, *, staked: bool = False) -> dict[str, float]:
        """Set the gradients to those of the loss over the points of all processes.

        The recipe joins their weighted mean cross-entropy, and 1 less the mean soft IoU of the classes present.
        If `staked`, the cross-entropy also has the term that guards the terrain.
        """
        process = self._process
        precision = self._settings.precision
        *inputs, votes, weights, stakes = (part.to(process.device, non_blocking=True) for part in batch)
        with torch.autocast(process.device.type, getattr(torch, precision), enabled=precision != "float32"):
            scores = self._scorer(*inputs)
        # Classes come first, since torch is slow along a short last axis.
        logs = scores.T.to(votes.dtype, memory_format=torch.contiguous_format).log_softmax(0)
        truth = votes.T.contiguous()
        chances = logs.exp()
        right = truth.gather(0, scores.detach().argmax(1)[None]).sum()
        weighted = truth * weights
        voxels = right.new_tensor(len(batch.coordinates))
        entropy = -(weighted * logs).sum()
        if staked and self._ground is not None:
            entropy = entropy + staked_entropy(logs, truth, stakes, self._ground)
        overall = torch.stack([entropy, weighted.sum(), right, voxels])
        own = torch.cat([overall, (truth * chances).sum(1), chances.sum(1), truth.sum(1)])
        # Every process finds the same loss, and differentiates it by its own share of the sums.
        sums = process.total(own.detach()) + (own - own.detach())
        entropy, weight, right, voxels = sums[:4]
        both, predicted, sizes = sums[4:].view(3, -1)
        present = sizes > 0
        soft_iou = (both + 1) / (predicted + sizes - both + 1)
        loss = self._recipe.loss(entropy / weight, ((1 - soft_iou) * present).sum() / present.sum())
        self.network.zero_grad()
        # DistributedDataParallel averages over processes, where the shares have to be added.
        self._scaler.scale(loss * process.count).backward()
        total_loss, total_right, points, total_voxels = torch.stack([loss, right, sizes.sum(), voxels]).tolist()
        return {"loss": total_loss, "accuracy": total_right / points, "voxels": int(total_voxels)}

    def step(self, step: int, batch: Batch) -> dict[str, float]:
        device = self._process.device
        # A network that draws random numbers must draw the same after resuming, and leave the caller's alone.
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            seed = int(np.random.SeedSequence([self._settings.seed, step, self._process.rank]).generate_state(1)[0])
            torch.default_generator.manual_seed(seed)
            if device.type == "cuda":
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(seed)
            is_settled = step >= self._recipe.settles_after * self._settings.steps and self._has_statistics()
            if is_settled:
                self._freeze_norms()
            metrics = self.backward(batch, staked=is_settled)
            rate = rate_at(self._settings, step)
        if not math.isfinite(metrics["loss"]):
            raise ValueError(f"the loss is {metrics['loss']} at step {step + 1}; lower `learning_rate`")
        if self._recipe.max_gradient is not None:
            self._clip_gradients(self._recipe.max_gradient)
        for optimizer in self._optimizers.values():
            optimizer.param_groups[0]["lr"] = rate
            self._scaler.step(optimizer)
        self._scaler.update()
        return {**metrics, "learning_rate": rate}

    def _has_statistics(self) -> bool:
        counts = (count for name, count in self.network.named_buffers() if name.endswith("num_batches_tracked"))
        return int(next(counts, _STEPS_FOR_STATISTICS)) >= _STEPS_FOR_STATISTICS

    def _freeze_norms(self) -> None:
        """A few unlike crops give noisy statistics. So the batch norms go on with those that labelling will use."""
        for module in self.network.modules():
            if getattr(module, "running_mean", None) is not None:
                module.eval()

    def _clip_gradients(self, most: float) -> None:
        """One crop with high stakes can give twenty times the usual gradient, and would steer the next ten steps."""
        for optimizer in self._optimizers.values():
            self._scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), most)
