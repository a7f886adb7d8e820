"""A weight that is kept packed is packed once, and is never stale."""

import weakref

import pytest
import torch

from hypervox import kernels
from hypervox.kernels.cpu.packing import packed_form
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
def test_a_weight_follows_maps_instruction_sets_and_conversions(agrees, dtype):
    weight = kernels.keep_packed(draw(dtype))
    for name in 2 * narrow_tiles("bfloat16"):
        with implementation(name):
            assert agrees(weight) and agrees(weight, mirrored=True) and agrees(weight)
    weight[3].neg_()
    assert agrees(weight)
    for _ in range(3):  # The allocator may hand the first address out again.
        weight.data = draw(dtype)
        weight.data = draw(dtype)
        assert agrees(weight)


def fused_step(weight):
    weight.grad = torch.ones_like(weight)
    torch.optim.SGD([weight], lr=1, fused=True).step()


@pytest.mark.parametrize("edit", [fused_step, lambda w: w.data[5, 6, 7].add_(1), lambda w: w.detach().numpy().fill(2)])
def test_an_edit_that_torch_does_not_count_is_followed(agrees, edit):
    weight = torch.nn.Parameter(draw().contiguous())
    assert kernels.keep_packed(weight) is weight
    for _ in range(2):
        assert agrees(weight)
        edit(weight)
        assert agrees(weight)


def test_a_weight_that_shares_memory_with_numpy_is_followed(agrees):
    values = draw().numpy()
    weight = kernels.keep_packed(torch.from_numpy(values))
    assert agrees(weight)
    values *= -1
    assert agrees(weight)


def test_a_weight_is_packed_once_and_not_kept_alive(agrees):
    weight = kernels.keep_packed(draw())
    kept = packed_form(weight)[1]
    assert agrees(weight) and agrees(weight) and packed_form(weight)[1] is kept is not None
    reference = weakref.ref(weight)
    del weight
    assert reference() is None


def test_an_inference_tensor_is_followed(agrees):
    with torch.inference_mode():
        weight = kernels.keep_packed(draw())
        assert agrees(weight) and agrees(weight.neg_())
