"""Tell which of eight ways a disc moves, from the synthetic recording of an event camera."""

import numpy as np
import torch

from hypervox import nn
from hypervox.quantize import collate, voxelize_events

DIRECTIONS = 8
SENSOR = 64  # Pixels each way.
DURATION = 50_000  # Microseconds.
STEPS, BINS = 8, 2  # A step is a cell on the time axis. Each of its bins has an OFF and an ON channel.


def recording(direction: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The events that the rim of a bright or dark disc fires as it moves, with a third replaced by noise."""
    heading = 2 * np.pi * (direction + rng.uniform(-0.2, 0.2)) / DIRECTIONS
    t, angles = rng.integers(DURATION, size=600), rng.uniform(0, 2 * np.pi, 600)
    centres = complex(*rng.uniform(22, 42, 2)) + (t / DURATION - 0.5) * rng.uniform(12, 24) * np.exp(1j * heading)
    pixels = centres + rng.uniform(4, 8) * np.exp(1j * angles)
    # The leading edge of a bright disc turns pixels on, and that of a dark one off: polarity alone is ambiguous.
    is_on = (np.cos(angles - heading) > 0) == rng.choice([False, True])
    x, y = pixels.real.astype(int), pixels.imag.astype(int)
    x[:200], y[:200], is_on[:200] = rng.integers([[SENSOR], [SENSOR], [2]], size=(3, 200))
    return {"t": t, "x": x, "y": y, "p": is_on}


def batch(size: int, rng: np.random.Generator) -> tuple[nn.SparseTensor, torch.Tensor]:
    labels = rng.integers(DIRECTIONS, size=size)
    # What hypervox.io.read_events returns goes in the same way, and knows its own sensor size.
    cells, features, _ = collate(
        voxelize_events(recording(label, rng), STEPS, BINS, start=0, stop=DURATION, sensor_size=(SENSOR, SENSOR))
        for label in labels
    )
    # The cells are (sample, t, y, x). The features are booleans, which the first convolution converts.
    return nn.SparseTensor(torch.from_numpy(features), torch.from_numpy(cells)), torch.from_numpy(labels)


def unit(in_channels: int, out_channels: int, stride: int | tuple[int, ...]) -> torch.nn.Module:
    convolution = nn.Convolution(in_channels, out_channels, kernel_size=3, stride=stride, dimension=3)
    return torch.nn.Sequential(convolution, nn.BatchNorm(out_channels), nn.ReLU())


@torch.no_grad()
def accuracy(net: torch.nn.Module, x: nn.SparseTensor, labels: torch.Tensor) -> float:
    return (nn.fuse(net)(x).F.argmax(1) == labels).float().mean().item()  # A faster copy, for inference.


def main(seed: int = 0, steps: int = 200) -> None:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    net = torch.nn.Sequential(
        unit(2 * BINS, 16, stride=(1, 2, 2)),
        unit(16, 16, stride=(1, 2, 2)),
        unit(16, 32, stride=2),
        nn.GlobalMaxPooling(),
        nn.Linear(32, DIRECTIONS),
    )
    held_out = batch(128, rng)
    print(f"held-out accuracy before training: {accuracy(net, *held_out):.2f}")

    optimizer = torch.optim.Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=steps)
    for _ in range(steps):
        x, labels = batch(16, rng)
        loss = torch.nn.functional.cross_entropy(net(x).F, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    print(f"held-out accuracy after training: {accuracy(net, *held_out):.2f}")


if __name__ == "__main__":
    main()
