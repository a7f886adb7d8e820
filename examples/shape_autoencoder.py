"""A sparse autoencoder of synthetic surfaces, built as those of 3-D generative models are.

The encoder folds space into channels, twice, and leaves four numbers for each block of 4 by 4 by 4 cells. The decoder
predicts which children of each cell exist, and unfolds its channels into those alone.
"""

import numpy as np
import torch

from hypervox import nn
from hypervox.quantize import batch_coordinates

WIDTH = 32
GRID = np.indices((16, 16, 16)).transpose(1, 2, 3, 0)


def shell(rng: np.random.Generator) -> np.ndarray:
    """The cells on the surface of a random ellipsoid."""
    distance = np.linalg.norm((GRID - rng.uniform(6.5, 8.5, 3)) / rng.uniform(3, 6, 3), axis=-1)
    return GRID[abs(distance - 1) < 0.12]


def batch(size: int, rng: np.random.Generator) -> nn.SparseTensor:
    cells = torch.from_numpy(batch_coordinates([shell(rng) for _ in range(size)]))
    return nn.SparseTensor(torch.ones(len(cells), 1), cells)


def mix(inputs: int, size: int) -> torch.nn.Module:
    return torch.nn.Sequential(nn.Convolution(inputs, WIDTH, size, dimension=3), nn.LayerNorm(WIDTH), nn.GELU())


class Autoencoder(torch.nn.Module):
    def __init__(self, latent: int = 4) -> None:
        super().__init__()
        fold = nn.SpaceToChannels(2)
        self.encoder = torch.nn.Sequential(fold, mix(8, 1), fold, mix(8 * WIDTH, 1), nn.Linear(WIDTH, latent))
        self.stages = torch.nn.ModuleList([mix(latent, 3), mix(WIDTH // 2, 3)])
        self.judges = torch.nn.ModuleList(nn.Linear(WIDTH, 8) for _ in self.stages)
        self.widen = nn.Linear(WIDTH, 8 * WIDTH // 2)
        self.unfold = nn.ChannelsToSpace(2)

    def forward(self, shape: nn.SparseTensor) -> tuple[nn.SparseTensor, torch.Tensor]:
        """The decoded shape and the loss. In training, the decoder goes on from the true children."""
        x = self.encoder(shape)
        loss = torch.zeros(())
        for stage, judge, truth in zip(self.stages, self.judges, (nn.SpaceToChannels(2)(shape), shape), strict=True):
            x = stage(x)
            logits = judge(x).F
            children = nn.functional.child_mask(x, truth)
            loss = loss + torch.nn.functional.binary_cross_entropy_with_logits(logits, children.float())
            x = self.unfold(self.widen(x), children if self.training else logits > 0)
        return x, loss


@torch.no_grad()
def iou(net: Autoencoder, shape: nn.SparseTensor) -> float:
    decoded, _ = net.eval()(shape)
    shared = shape.features_on(decoded.cells).sum().item()
    return shared / (len(decoded) + len(shape) - shared)


def main(seed: int = 0, steps: int = 300) -> None:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    net = Autoencoder()
    held_out = batch(32, rng)
    print(f"held-out IoU before training: {iou(net, held_out):.2f}")

    optimizer = torch.optim.Adam(net.train().parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    for _ in range(steps):
        net.zero_grad()
        net(batch(8, rng))[1].backward()
        optimizer.step()
        schedule.step()
    print(f"held-out IoU after training: {iou(net, held_out):.2f}")


if __name__ == "__main__":
    main()
