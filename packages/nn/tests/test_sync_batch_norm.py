"""Two gloo processes on loopback against one process on the joined batch."""

import datetime
import os
import subprocess
import sys

import pytest
import torch
from torch import distributed

from hypervox import nn

SPLITS = [(9, 4), (0, 7), (1, 1), (0, 0), (5, 0)]


def network(momentum):
    torch.manual_seed(0)
    layers = nn.Convolution(2, 3, 3, dimension=1), nn.BatchNorm(3, momentum=momentum), nn.ReLU(inplace=True)
    block = nn.BasicBlock(3, 3, bn_momentum=momentum, dimension=1)
    return torch.nn.Sequential(*layers, block, nn.Linear(3, 3), nn.BatchNorm(3, affine=False)).double()


def train(net, ranks):
    """The outputs and gradients of each step, and the last state. Each rank holds one sample."""
    steps = []
    for step, counts in enumerate(SPLITS):
        torch.manual_seed(step)
        cells = torch.tensor([[rank, i] for rank in (0, 1) for i in range(counts[rank])]).reshape(-1, 2)
        features, probe = torch.randn(len(cells), 5, dtype=torch.float64).split([2, 3], 1)
        mine = torch.isin(cells[:, 0], torch.tensor(ranks))
        net.zero_grad()
        out = net(nn.SparseTensor(features[mine] + 3, cells[mine])).F
        ((out * probe[mine]).sum() / len(ranks)).backward()
        steps.append((out.detach(), [p.grad.clone() for p in net.parameters()]))
    return steps, list(net.state_dict().values())


def work(rank, folder):
    timeout = datetime.timedelta(seconds=120)
    distributed.init_process_group("gloo", f"file://{folder}/store", timeout, world_size=2, rank=rank)
    nets = [nn.SyncBatchNorm.convert_sync_batchnorm(network(momentum)) for momentum in (0.1, None)]
    torch.save([train(torch.nn.parallel.DistributedDataParallel(net), [rank]) for net in nets], f"{folder}/{rank}.pt")
    distributed.destroy_process_group()


@pytest.mark.skipif(not distributed.is_available() or sys.platform != "linux", reason="needs gloo on Linux's loopback")
def test_two_processes_match_one(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    workers = [subprocess.Popen([sys.executable, __file__, rank, tmp_path], env=environment) for rank in "01"]
    try:
        assert [worker.wait() for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    for momentum, *ranks in zip((0.1, None), *(torch.load(tmp_path / f"{rank}.pt") for rank in "01"), strict=True):
        steps, state = train(network(momentum), [0, 1])
        for step, (out, gradients) in enumerate(steps):
            torch.testing.assert_close(torch.cat([found[step][0] for found, _ in ranks]), out)
            torch.testing.assert_close([found[step][1] for found, _ in ranks], [gradients] * 2)
        torch.testing.assert_close([found for _, found in ranks], [state] * 2)


def test_conversion_keeps_parameters_state_and_mode():
    net = network(0.1).eval()
    state, parameters = net.state_dict(), list(net.parameters())
    x = nn.SparseTensor(torch.randn(3, 2).double(), torch.tensor([[0, 0], [0, 1], [0, 5]]))
    before = net(x).F
    net = nn.SyncBatchNorm.convert_sync_batchnorm(net)
    assert isinstance(net[1], nn.SyncBatchNorm) and not net[1].bn.training and list(net.state_dict()) == list(state)
    assert all(a is b for a, b in zip(net.parameters(), parameters, strict=True))
    torch.testing.assert_close(net(x).F, before)


if __name__ == "__main__":
    work(int(sys.argv[1]), sys.argv[2])
