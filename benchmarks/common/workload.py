"""The yardstick's steps: MinkUNet18 on one scan, with random weights, features and labels."""

import numpy as np
import torch
from torch import Tensor, nn

from .libraries import LIBRARIES
from .networks import CLASSES, IN_CHANNELS, UNet


class Workload:
    def __init__(self, coordinates: np.ndarray, library: str = "me", device: str = "cpu") -> None:
        torch.manual_seed(0)
        self.device = device
        self.net = UNet(LIBRARIES[library]()).to(device).eval()
        self.coordinates = torch.from_numpy(coordinates).to(device)
        self.features = torch.randn(len(coordinates), IN_CHANNELS, device=device)
        self.labels = torch.randint(CLASSES, (len(coordinates),), device=device)

    def _logits(self, model: nn.Module, autocast: torch.dtype | None) -> Tensor:
        with torch.autocast(self.device, autocast, enabled=autocast is not None):
            return model(self.features, self.coordinates.clone())

    @torch.no_grad()
    def infer(self, model: nn.Module | None = None, autocast: torch.dtype | None = None) -> Tensor:
        """By `net`, or by a `model` that was made from it."""
        return self._logits(self.net.eval() if model is None else model, autocast)

    def train(self, autocast: torch.dtype | None = None) -> None:
        self.net.train().zero_grad()
        nn.functional.cross_entropy(self._logits(self.net, autocast).float(), self.labels).backward()
