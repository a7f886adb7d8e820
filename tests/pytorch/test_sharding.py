"""FSDP frees parameters by resizing their storages, between the layers' calls."""

import copy
import datetime
import subprocess
import sys

import pytest
import torch
from torch import distributed

import spconv.pytorch as spconv
import torchsparse
from hypervox import nn


def native():
    layers = nn.Convolution(2, 4, 3, dimension=3), nn.BatchNorm(4), nn.ReLU(), nn.Convolution(4, 2, 3, dimension=3)
    return layers, lambda model, features, cells: model(nn.SparseTensor(features, cells)).F


def with_spconv():
    layers = spconv.SparseConv3d(2, 4, 2, 2, indice_key="down"), spconv.SparseInverseConv3d(4, 2, 2, indice_key="down")
    return layers, lambda model, features, cells: model(spconv.SparseConvTensor(features, cells, [6] * 3, 6)).features


def with_torchsparse():
    layers = torchsparse.nn.Conv3d(2, 4, 2, 2), torchsparse.nn.Conv3d(4, 2, 2, 2, transposed=True)
    return layers, lambda model, features, cells: model(torchsparse.SparseTensor(features, cells)).F


def train_both(layers, run, rank):
    from torch.distributed.fsdp import fully_shard

    def loss(model, seed):
        generator = torch.Generator().manual_seed(seed)
        cells = torch.randint(6, (300, 4), generator=generator, dtype=torch.int32).unique(dim=0)
        return run(model, torch.randn(len(cells), 2, generator=generator), cells).square().mean()

    whole = torch.nn.Sequential(*layers)
    sharded, mesh = copy.deepcopy(whole), distributed.device_mesh.init_device_mesh("cpu", (2,))
    for module in (*(layer for layer in sharded if list(layer.parameters())), sharded):
        fully_shard(module, mesh=mesh)
    optimisers = [torch.optim.SGD(model.parameters(), 0.1) for model in (whole, sharded)]
    for _ in range(3):
        ((loss(whole, 0) + loss(whole, 1)) / 2).backward()
        loss(sharded, rank).backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
    torch.testing.assert_close([part.full_tensor() for part in sharded.parameters()], list(whole.parameters()))


def train(rank, store):
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", store, datetime.timedelta(seconds=60), 2, rank)
    torch.manual_seed(0)
    for network in (native, with_spconv, with_torchsparse):
        train_both(*network(), rank)
    distributed.destroy_process_group()


@pytest.mark.skipif(sys.platform != "linux", reason="needs gloo on the loopback interface")
def test_fully_shard_trains_as_one_process_does(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    script = f"import runpy, sys; runpy.run_path({__file__!r})['train'](int(sys.argv[1]), sys.argv[2])"
    store = (tmp_path / "store").as_uri()
    ranks = [subprocess.Popen([sys.executable, "-c", script, str(rank), store]) for rank in range(2)]
    assert [process.wait() for process in ranks] == [0, 0]
