"""A snapshot is packed once, and the weight that it was taken from is never stale."""

import pytest
import torch

from hypervox import kernels
from packages.kernels.tests.test_convolution import CUBE, brute_table, implementation, narrow_tiles, oracle, random_set


@pytest.fixture
def agrees():
    cells, features = random_set(200, 0), torch.randint(-4, 5, (200, 20))
    table = brute_table(cells, cells, CUBE)

    def check(weight, mirrored=False):
        forward = kernels.kernel_map(cells, cells, CUBE, (1, 1))
        found = kernels.convolution(features.to(weight.dtype), weight, forward.mirror() if mirrored else forward)
        expected = oracle(features, weight.long().flip(0) if mirrored else weight.long(), table)
        return torch.equal(found, expected.to(weight.dtype))

    return check


def draw(dtype=torch.float32):
    return torch.randint(-4, 5, (150, 9, 20)).to(dtype).permute(1, 2, 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
def test_a_snapshot_follows_maps_instruction_sets_and_conversions(agrees, dtype):
    snapshot = kernels.keep_packed(draw(dtype))
    for name in 2 * narrow_tiles("bfloat16"):
        with implementation(name):
            assert agrees(snapshot) and agrees(snapshot, mirrored=True) and agrees(snapshot)
    snapshot[3].neg_()
    assert agrees(snapshot)
    for _ in range(3):  # The allocator may hand the first address out again.
        snapshot.data = draw(dtype)
        snapshot.data = draw(dtype)
        assert agrees(snapshot)


def fused_step(weight):
    weight.grad = torch.ones_like(weight)
    torch.optim.SGD([weight], lr=1, fused=True).step()


@pytest.mark.parametrize("edit", [fused_step, lambda w: w.data[5, 6, 7].add_(1), lambda w: w.detach().numpy().fill(2)])
def test_an_untraced_edit_reaches_the_weight_and_leaves_the_snapshot(agrees, edit):
    weight = torch.nn.Parameter(draw().contiguous())
    before = weight.detach().clone()
    snapshot = kernels.keep_packed(weight)
    assert agrees(weight) and agrees(snapshot)
    edit(weight)
    assert not torch.equal(weight, before) and agrees(weight)
    assert torch.equal(snapshot, before) and agrees(snapshot)


def test_a_snapshot_is_packed_once(agrees):
    snapshot = kernels.keep_packed(draw())
    assert agrees(snapshot)
    snapshot.data.neg_()  # Forbidden, and so a way to see that it is not read again.
    assert not agrees(snapshot)


def test_a_snapshot_taken_in_inference_mode_counts_edits(agrees):
    with torch.inference_mode():
        snapshot = kernels.keep_packed(draw())
        assert agrees(snapshot) and agrees(snapshot.neg_())
