"""MinkUNet18's launches and waits on the imitated card, with no GPU. Prints JSON. See gpu.md.

The network is narrow and has a few voxels. A torch operator counts as one launch, torch's batch norm as three, and its
sort as a radix sort's passes. `on_a_scan` counts each merge sort as the four launches that a large one takes, and
leaves out the launches that finish a split convolution, since a scan has the rows to fill a card without.
"""

import json
import math
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from hypervox import nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tools.gpu import imitation
from tools.gpu.imitation_rules import Card, Event

FREE = {"empty", "new_empty", "empty_like", "empty_strided", "_local_scalar_dense", "_unsafe_view", "lift_fresh"}


def launches(event: Event) -> int:
    if event.kind != "op":
        return int(event.kind == "launch")
    is_view, inputs, outputs = event.details
    if is_view or event.name in FREE or not any(math.prod(shape) for shape, _ in inputs + outputs):
        return 0
    return 5 + 2 * inputs[0][1] if event.name == "sort" else 3 if event.name.startswith("native_batch_norm") else 1


def counted(card: Card, step: Callable[[], object]) -> dict[str, int]:
    with card.recorded() as log:
        step()
    total, names = sum(map(launches, log)), [event.name for event in log]
    on_a_scan = total + 3 * names.count("_merge_kernel") - names.count("_finish_kernel")
    return {"launches": total, "on_a_scan": on_a_scan, "waits": sum(event.kind == "wait" for event in log)}


def main() -> None:
    card = imitation.install()
    drawn = np.random.default_rng(0).integers(40, size=(12, 4)) * [0, 1, 1, 1]
    cells = torch.from_numpy(np.unique(drawn, axis=0)).int().cuda()
    features, labels = torch.randn(len(cells), 4, device="cuda"), torch.randint(20, (len(cells),), device="cuda")
    net = type("Narrow", (nn.models.MinkUNet18,), {"PLANES": (8, 16, 8, 16, 16, 8, 8, 8)})(4, 20).cuda()

    def train() -> None:
        loss = torch.nn.functional.cross_entropy(net(nn.SparseTensor(features, cells)).F, labels)
        torch.autograd.grad(loss, list(net.parameters()))

    result = {"train": counted(card, train)}
    with torch.no_grad():
        for name, model in (("fused", nn.fuse(net)), ("infer", net.eval())):
            result[name] = counted(card, lambda model=model: model(nn.SparseTensor(features, cells)))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
