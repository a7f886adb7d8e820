"""The ready-made networks."""

import pytest
import torch

from hypervox import nn
from packages.nn.tests.oracle import random_cells

NAMES = [name for name in nn.models.__all__ if name.startswith("MinkUNet") and name != "MinkUNetBase"]


@pytest.mark.parametrize("name", NAMES)
def test_every_network_scores_each_row(name):
    cells = random_cells(1, rows=20)
    with torch.no_grad():
        out = getattr(nn.models, name)(2, 5, D=1).eval()(nn.SparseTensor(torch.randn(20, 2), cells))
    assert out.shape == (20, 5) and torch.equal(out.C, cells) and out.F.isfinite().all()


@pytest.mark.parametrize(("dimension", "block"), [(2, nn.SEBottleneck), (3, nn.Bottleneck), (4, nn.SEBasicBlock)])
def test_a_subclass_learns_and_ignores_row_order(dimension, block):
    class Tiny(nn.models.MinkUNetBase):
        BLOCK, LAYERS, PLANES, INIT_DIM = block, (1,) * 8, (4,) * 8, 4

    net, cells, features = Tiny(1, 2, dimension), random_cells(dimension, rows=60), torch.randn(60, 1)
    optimiser, losses = torch.optim.Adam(net.parameters(), 0.02), []
    for _ in range(20):
        optimiser.zero_grad()
        losses.append(nn.functional.cross_entropy(net(nn.SparseTensor(features, cells)), (features[:, 0] > 0).long()))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 2 and all(p.grad is not None for p in net.parameters())
    order, net = torch.randperm(60), net.eval().double()
    scores = [net(nn.SparseTensor(features[rows].double(), cells[rows])).F for rows in (torch.arange(60), order)]
    torch.testing.assert_close(scores[0][order], scores[1])
