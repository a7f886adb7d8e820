"""How often the reference, which serves the cards that have no Triton kernels, makes the host wait."""

import torch

from hypervox import kernels, nn


def waits(log):
    return [event.where.partition(":")[0] for event in log if event.kind == "wait"]


def test_a_unet_waits_once_for_each_map_and_never_for_a_convolution(card):
    net = type("Narrow", (nn.models.MinkUNet18,), {"PLANES": (8,) * 8})(4, 5).cuda().eval()
    cells = (torch.randint(40, (30, 4)) * torch.tensor([0, 1, 1, 1])).unique(dim=0).int().cuda()
    features = torch.randn(len(cells), 4, device="cuda")
    with kernels.use_backend("reference"):
        with card.recorded() as first:
            x = nn.SparseTensor(features, cells)
            net(x).F.sum().backward()
        with card.recorded() as again:
            net(x).F.sum().backward()
    # Six maps within a level and eight between levels. Each of four strided sets is counted, and checked for range.
    assert sorted(waits(first)) == ["maps.py"] * 14 + ["sets.py"] * (1 + 4 * 2)
    assert waits(again) == []
