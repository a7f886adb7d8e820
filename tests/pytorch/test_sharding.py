"""FSDP frees parameters by resizing their storages, between the layers' calls."""

import copy
import datetime
import subprocess
import sys

import pytest
import torch
from torch import distributed

from hypervox import nn


def loss(model, rank):
    generator = torch.Generator().manual_seed(rank)
    cells = torch.randint(6, (80, 3), generator=generator, dtype=torch.int32)
    return model(nn.SparseTensor(torch.randn(80, 2, generator=generator), cells)).F.square().mean()


def train(rank, store):
    from torch.distributed.fsdp import fully_shard

    torch.set_num_threads(1)
    distributed.init_process_group("gloo", store, datetime.timedelta(seconds=60), 2, rank)
    torch.manual_seed(0)
    whole = torch.nn.Sequential(
        nn.Convolution(2, 4, 3, dimension=2), nn.BatchNorm(4), nn.ReLU(), nn.Convolution(4, 2, 3, dimension=2)
    )
    sharded, mesh = copy.deepcopy(whole), distributed.device_mesh.init_device_mesh("cpu", (2,))
    for module in (sharded[0], sharded[1], sharded[3], sharded):
        fully_shard(module, mesh=mesh)
    optimisers = [torch.optim.SGD(model.parameters(), 0.1) for model in (whole, sharded)]
    for _ in range(3):
        ((loss(whole, 0) + loss(whole, 1)) / 2).backward()
        loss(sharded, rank).backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
    torch.testing.assert_close([part.full_tensor() for part in sharded.parameters()], list(whole.parameters()))
    distributed.destroy_process_group()


@pytest.mark.skipif(sys.platform != "linux", reason="needs gloo on the loopback interface")
def test_fully_shard_trains_as_one_process_does(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    script = f"import runpy, sys; runpy.run_path({__file__!r})['train'](int(sys.argv[1]), sys.argv[2])"
    store = (tmp_path / "store").as_uri()
    ranks = [subprocess.Popen([sys.executable, "-c", script, str(rank), store]) for rank in range(2)]
    assert [process.wait() for process in ranks] == [0, 0]
