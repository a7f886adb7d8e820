"""Label the ground, still balls and moving balls in synthetic 3-D videos, with the hybrid space-time kernel.

The balls look alike in any one frame, so only the time axis tells them apart.
"""

import numpy as np
import torch

from hypervox import nn
from hypervox.quantize import Voxels, collate, voxelize

GROUND, STILL, MOVING = CLASSES = range(3)
FRAMES = 4


def video(rng: np.random.Generator) -> Voxels:
    """The voxels of one scene, as (x, y, z, frame)."""
    starts, headings = rng.uniform([2, 2, 0.7], [8, 8, 2], (4, 3)), rng.uniform(0, 2 * np.pi, 4)
    points, labels = [], []
    for frame in range(FRAMES):
        parts = [(rng.uniform([0, 0, 0], [10, 10, 0.1], (200, 3)), GROUND)]
        for start, heading, label in zip(starts, headings, (STILL, STILL, MOVING, MOVING), strict=True):
            velocity = np.array([np.cos(heading), np.sin(heading), 0]) * (label == MOVING)
            rays = rng.normal(size=(100, 3))
            parts.append((start + frame * velocity + 0.7 * rays / np.linalg.norm(rays, axis=1, keepdims=True), label))
        for xyz, label in parts:
            points.append(np.column_stack([xyz, np.full(len(xyz), frame)]))
            labels.append(np.full(len(xyz), label))
    return voxelize(np.concatenate(points), size=(0.5, 0.5, 0.5, 1), labels=np.concatenate(labels))


def batch(size: int, rng: np.random.Generator) -> tuple[nn.SparseTensor, torch.Tensor]:
    cells, _, labels = collate(video(rng) for _ in range(size))
    return nn.SparseTensor(torch.ones(len(cells), 1), torch.from_numpy(cells)), torch.from_numpy(labels).long()


def unit(convolution: nn.ConvolutionBase) -> torch.nn.Module:
    return torch.nn.Sequential(convolution, nn.BatchNorm(convolution.out_channels), nn.ReLU())


class SpaceTimeUNet(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # A cube in space and a cross in time: 27 + 2 offsets, where a 4-D cube has 81.
        axes = [nn.RegionType.HYPER_CUBE] * 3 + [nn.RegionType.HYPER_CROSS]
        hybrid = nn.KernelGenerator(3, region_type=nn.RegionType.HYBRID, axis_types=axes, dimension=4)
        space = (2, 2, 2, 1)  # Halve the resolution in space, and keep every frame.
        self.stem = unit(nn.Convolution(1, 16, kernel_generator=hybrid))
        self.coarse = torch.nn.Sequential(
            unit(nn.Convolution(16, 32, kernel_size=space, stride=space, dimension=4)),
            unit(nn.Convolution(32, 32, kernel_generator=hybrid)),
            unit(nn.ConvolutionTranspose(32, 16, kernel_size=space, stride=space, dimension=4)),
        )
        self.head = torch.nn.Sequential(
            unit(nn.Convolution(32, 16, kernel_generator=hybrid)), nn.Linear(16, len(CLASSES))
        )

    def forward(self, x: nn.SparseTensor) -> nn.SparseTensor:
        fine = self.stem(x)
        return self.head(nn.cat(fine, self.coarse(fine)))


@torch.no_grad()
def mean_iou(net: torch.nn.Module, x: nn.SparseTensor, labels: torch.Tensor) -> float:
    guess = net.eval()(x).F.argmax(1)
    ious = [((guess == c) & (labels == c)).sum() / ((guess == c) | (labels == c)).sum() for c in CLASSES]
    return torch.stack(ious).mean().item()


def main(seed: int = 0, steps: int = 120) -> None:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    net, held_out = SpaceTimeUNet(), batch(16, rng)
    print(f"held-out mean IoU before training: {mean_iou(net, *held_out):.2f}")

    optimizer = torch.optim.Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=steps)
    net.train()
    for _ in range(steps):
        x, labels = batch(4, rng)
        loss = torch.nn.functional.cross_entropy(net(x).F, labels)  # The output's rows are in the input's order.
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    print(f"held-out mean IoU after training: {mean_iou(net, *held_out):.2f}")


if __name__ == "__main__":
    main()
