"""Classify synthetic 2-D outlines that come through a DataLoader, with MinkowskiEngine's names alone."""

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

import MinkowskiEngine as ME

CORNERS = (3, 4, 5, 64)  # Triangle, square, pentagon and, near enough, circle.


class Outlines(Dataset):
    """Noisy points on polygons of random size, place and rotation."""

    def __init__(self, length: int, rng: np.random.Generator) -> None:
        self.labels = rng.integers(len(CORNERS), size=length)
        self.clouds = []
        for label in self.labels:
            angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, CORNERS[label] + 1)
            corners = rng.uniform(0.8, 1.2) * np.exp(1j * angles)
            outline = np.interp(rng.uniform(0, CORNERS[label], 300), np.arange(len(corners)), corners)
            points = np.stack([outline.real, outline.imag], axis=1)
            self.clouds.append(points + rng.uniform(-5, 5, 2) + rng.normal(0, 0.01, points.shape))

    def __len__(self) -> int:
        return len(self.clouds)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        cells = ME.utils.sparse_quantize(self.clouds[index], quantization_size=0.1)
        # Every feature is 1, so all that the network sees is which cells are present.
        return cells, torch.ones(len(cells), 1), torch.tensor([self.labels[index]])


def unit(in_channels: int, out_channels: int, stride: int) -> torch.nn.Module:
    return torch.nn.Sequential(
        ME.MinkowskiConvolution(in_channels, out_channels, kernel_size=3, stride=stride, dimension=2),
        ME.MinkowskiBatchNorm(out_channels),
        ME.MinkowskiReLU(),
    )


@torch.no_grad()
def accuracy(net: torch.nn.Module, loader: DataLoader) -> float:
    net.eval()
    right = [net(ME.SparseTensor(features, cells)).F.argmax(1) == labels for cells, features, labels in loader]
    return torch.cat(right).float().mean().item()


def main(seed: int = 0, epochs: int = 10) -> None:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    # Collation joins samples of different lengths, and puts each one's number before its coordinates.
    training = DataLoader(Outlines(960, rng), batch_size=32, shuffle=True, collate_fn=ME.utils.batch_sparse_collate)
    held_out = DataLoader(Outlines(256, rng), batch_size=128, collate_fn=ME.utils.batch_sparse_collate)
    net = torch.nn.Sequential(
        unit(1, 16, stride=1),
        unit(16, 32, stride=2),
        unit(32, 32, stride=1),
        unit(32, 64, stride=2),
        ME.MinkowskiGlobalAvgPooling(),
        ME.MinkowskiLinear(64, len(CORNERS)),
    )
    print(f"held-out accuracy before training: {accuracy(net, held_out):.2f}")

    optimizer = torch.optim.Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=epochs * len(training))
    net.train()
    for _ in range(epochs):
        for cells, features, labels in training:
            loss = torch.nn.functional.cross_entropy(net(ME.SparseTensor(features, cells)).F, labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
    print(f"held-out accuracy after training: {accuracy(net, held_out):.2f}")


if __name__ == "__main__":
    main()
