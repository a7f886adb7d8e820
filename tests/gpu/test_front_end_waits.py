"""Through spconv and torchsparse, the host waits for a GPU once for each new set of cells."""

import pytest
import torch

import spconv.pytorch as sp
import torchsparse
import torchsparse.nn as spnn
from tests import kit


def spconv_unet(features, cells):
    layers = sp.SparseSequential(
        sp.SubMConv3d(8, 8, (3, 1, 1), indice_key="fine"),
        sp.SparseConv3d(8, 8, 2, 2, indice_key="first"),
        sp.SparseConv3d(8, 8, (3, 1, 1), 2, (1, 0, 0), indice_key="second"),
        sp.SparseInverseConv3d(8, 8, (3, 1, 1), "second"),
        sp.SparseInverseConv3d(8, 8, 2, "first"),
        sp.SubMConv3d(8, 8, (3, 1, 1), indice_key="fine"),
    ).to(features.device)
    return lambda: layers(sp.SparseConvTensor(features, cells.clone(), [5, 5, 5], 2)).features


def torchsparse_unet(features, cells, spatial_range=None):
    layers = torch.nn.Sequential(
        spnn.Conv3d(8, 8, (3, 1, 1)),
        spnn.Conv3d(8, 8, 2, 2),
        spnn.Conv3d(8, 8, (3, 1, 1), 2, (1, 0, 0)),
        spnn.Conv3d(8, 8, (3, 1, 1), 2, transposed=True),
        spnn.Conv3d(8, 8, 2, 2, transposed=True),
        spnn.Conv3d(8, 8, (3, 1, 1)),
    ).to(features.device)
    return lambda: layers(torchsparse.SparseTensor(features, cells.clone(), spatial_range=spatial_range)).F


def torchsparse_unet_in_a_range(features, cells):
    return torchsparse_unet(features, cells, (2, 5, 5, 5))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("network", [spconv_unet, torchsparse_unet, torchsparse_unet_in_a_range])
def test_three_sets_take_three_waits(card, network, mode):
    features, cells = kit.scan(20, 8, (5, 5, 5))  # The extent is odd, so the bounds drop cells.
    expected = network(features, cells)()
    torch.manual_seed(0)
    run = network(features.cuda(), cells.cuda())
    with mode(), card.recorded() as log:
        found = run()
    waits = [event.where.partition(":")[0] for event in log if event.kind == "wait"]
    # In inference mode the card does not see a count being read, though it sees any comparison.
    assert waits == ["sets.py"] * 3 or (mode is torch.inference_mode and not waits)
    torch.testing.assert_close(found.cpu(), expected)


def test_spconv_runs_a_batch_norm_and_its_relu_in_one_launch(card):
    features, cells = kit.scan(20, 8, (5, 5, 5))
    layers = sp.SparseSequential(torch.nn.BatchNorm1d(8), torch.nn.ReLU()).cuda().eval()
    x = sp.SparseConvTensor(features.cuda(), cells.cuda(), [5, 5, 5], 2)
    with torch.no_grad(), card.recorded() as log:
        layers(x)
    assert sum(event.kind == "launch" for event in log) == 1
    assert not [event.name for event in log if event.kind == "op" and ("relu" in event.name or "norm" in event.name)]
