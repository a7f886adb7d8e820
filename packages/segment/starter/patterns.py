"""Random patterns in plan, from which synthetic surveys are made. Lengths are in metres."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Plan:
    """The places where a survey's pulses fall, in a square of `side`, and the generator that decides everything."""

    x: np.ndarray
    y: np.ndarray
    side: float
    random: np.random.Generator

    def __len__(self) -> int:
        return len(self.x)

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def between(self, low: float, high: float) -> float:
        """A number whose logarithm is uniform."""
        return float(low * (high / low) ** self.random.random())

    def each(self, probability: float | np.ndarray) -> np.ndarray:
        """A toss for each place."""
        return self.random.random(len(self)) < probability

    def axes(self, angle: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The places along and across a heading, from the middle of the square."""
        angle = self.random.uniform(0, 2 * np.pi) if angle is None else angle
        cos = float(np.cos(angle))
        sin = float(np.sin(angle))
        return cos * self.x + sin * self.y, cos * self.y - sin * self.x

    def waves(self, length: float) -> np.ndarray:
        """A smooth field with a deviation of 1, made of waves of about this length."""
        total = np.zeros(len(self), np.float32)
        for _ in range(4):
            phase = self.axes()[0] * (2 * np.pi / length * self.between(0.7, 1.4))
            total += np.sin(phase + self.random.uniform(0, 2 * np.pi))
        return total * 0.5**0.5

    def patches(self, length: float, share: float) -> np.ndarray:
        """Blobs that cover this share of the places."""
        field = self.waves(length) + 0.4 * self.waves(length / 3)
        return field <= np.quantile(field, min(share, 1))

    def beside_a_line(self) -> np.ndarray:
        """About how far each place lies to the left of a line that winds through the square."""
        across = self.axes()[1] + self.random.uniform(-0.4, 0.4) * self.side
        for length in (self.between(100, 400), self.between(20, 60)):
            across += self.random.uniform(0, 0.09) * length * self.waves(length)
        return across

    def lattice(self, spacing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Square plots: each place's two coordinates from the middle of its plot, and `(5, N)` tosses of that plot."""
        along, across = (axis / spacing + self.random.random() for axis in self.axes())
        plots = (np.floor(along) * 1009 + np.floor(across)).astype(np.int64)
        tosses = self.random.random((5, 9973), np.float32)[:, plots % 9973]
        return (along % 1 - 0.5) * spacing, (across % 1 - 0.5) * spacing, tosses
