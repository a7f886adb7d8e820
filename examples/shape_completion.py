"""Grow a synthetic solid from the part of its surface that is seen from above, by generative convolution and pruning.

The encoder reduces each view to one cell. The decoder then splits every cell in eight and drops those that it takes
for empty, four times over, so its work follows the shape rather than the grid.
"""

import itertools

import numpy as np
import torch

from hypervox import nn
from hypervox.quantize import batch_coordinates

WIDTHS = (16, 16, 32, 32, 64)  # Channels at tensor strides 1, 2, 4, 8 and 16.
GRID = np.indices((16, 16, 16)).transpose(1, 2, 3, 0)


def view_and_solid(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The top cell of each column of a random ellipsoid, and all its cells."""
    inside = np.linalg.norm((GRID - rng.uniform(5.5, 9.5, 3)) / rng.uniform(3, 6, 3), axis=-1) < 1
    cells_from_top = inside[..., ::-1].cumsum(-1)[..., ::-1]
    return GRID[inside & (cells_from_top == 1)], GRID[inside]


def batch(size: int, rng: np.random.Generator) -> list[nn.SparseTensor]:
    """The views and the solids."""
    tensors = []
    for samples in zip(*(view_and_solid(rng) for _ in range(size)), strict=True):
        cells = torch.from_numpy(batch_coordinates(samples))
        tensors.append(nn.SparseTensor(torch.ones(len(cells), 1), cells))
    return tensors


def occupied(cells: nn.SparseTensor, solid: nn.SparseTensor) -> torch.Tensor:
    """Whether each of the cells, of any stride, holds part of the solid."""
    return nn.MaxPooling(cells.tensor_stride, stride=cells.tensor_stride, dimension=3)(solid, cells).F[:, 0] > 0


def unit(convolution: nn.ConvolutionBase) -> torch.nn.Module:
    return torch.nn.Sequential(convolution, nn.BatchNorm(convolution.out_channels), nn.ReLU())


class Completion(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = unit(nn.Convolution(1, WIDTHS[0], kernel_size=3, dimension=3))
        self.prune = nn.Pruning()
        self.downs, self.splits, self.mixers, self.judges = (torch.nn.ModuleList() for _ in range(4))
        for fine, coarse in itertools.pairwise(WIDTHS):
            self.downs.append(unit(nn.Convolution(fine, coarse, kernel_size=2, stride=2, dimension=3)))
        for coarse, fine in itertools.pairwise(reversed(WIDTHS)):
            self.splits.append(unit(nn.GenerativeConvolutionTranspose(coarse, fine, 2, stride=2, dimension=3)))
            self.mixers.append(unit(nn.Convolution(fine, fine, kernel_size=3, dimension=3)))
            self.judges.append(nn.Linear(fine, 1))

    def forward(
        self, view: nn.SparseTensor, solid: nn.SparseTensor | None = None
    ) -> tuple[nn.SparseTensor, torch.Tensor]:
        """The completed shape, and the loss if the true solid is given."""
        x = self.stem(view)
        skips = []
        loss = torch.zeros(())
        for down in self.downs:
            skips.append(x)
            x = down(x)
        for split, mix, judge in zip(self.splits, self.mixers, self.judges, strict=True):
            x = mix(split(x) + skips.pop())  # The two have different cells, so the sum is on their union.
            logits = judge(x).F[:, 0]
            keep = logits > 0
            if solid is not None:
                truth = occupied(x, solid)
                loss = loss + torch.nn.functional.binary_cross_entropy_with_logits(logits, truth.float())
                keep |= truth  # The finer levels cannot learn from cells that were dropped.
            x = self.prune(x, keep)
        return x, loss


@torch.no_grad()
def iou(net: Completion, view: nn.SparseTensor, solid: nn.SparseTensor) -> float:
    completed, _ = net.eval()(view)
    shared = occupied(completed, solid).sum().item()
    return shared / (len(completed) + len(solid) - shared)


def main(seed: int = 0, steps: int = 120) -> None:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    net = Completion()
    held_out = batch(32, rng)
    print(f"held-out IoU before training: {iou(net, *held_out):.2f}")

    optimizer = torch.optim.Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=steps)
    net.train()
    for _ in range(steps):
        _, loss = net(*batch(8, rng))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    print(f"held-out IoU after training: {iou(net, *held_out):.2f}")


if __name__ == "__main__":
    main()
