"""Attention over ranges of keys, in C++ and in the reference."""

import math

import pytest
import torch

from hypervox import kernels
from packages.kernels.tests import dense_attention as checks
from packages.kernels.tests.dense_attention import RANGES, blocks, check_attention, features, with_gradients


@pytest.fixture(params=[*kernels.instruction_sets(), "reference"])
def implementation(request):
    choose = kernels.use_backend if request.param == "reference" else kernels.use_instruction_set
    with choose(request.param):
        yield


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("ranges", RANGES)
def test_ranges(ranges, ordered, implementation):
    check_attention(RANGES[ranges], ordered=ordered)


@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (5, 8, 8), (3, 24, 24), (2, 48, 48), (1, 128, 128), (2, 7, 33), (1, 200, 3)]
)
def test_heads_and_widths(sizes, implementation):
    check_attention(RANGES["groups"], sizes)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_types(dtype, implementation):
    check_attention(RANGES["cross"], dtype=dtype, scale=-0.3)


def test_groups_longer_than_a_task(implementation):
    check_attention(blocks([600, 3], [200, 300]), (1, 8, 8))


def test_scores_far_apart(implementation):
    query, key = torch.ones(1, 1, 1), torch.tensor([-1e30, -3e4, -3e4 + 1, -math.inf]).view(4, 1, 1)
    out = kernels.attention(query, key, torch.eye(4)[:, None], torch.tensor([0]), torch.tensor([2**40]))
    torch.testing.assert_close(out.flatten(), key.flatten().softmax(0), atol=2e-3, rtol=0)


def test_dropout(implementation):
    checks.check_dropout()


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("spoilt", range(4))
def test_what_is_not_finite_stays_in_its_group(spoilt, bad, implementation):
    checks.check_isolation(spoilt, bad)


@pytest.mark.parametrize("ranges", [blocks([7] * 400 + [1100]), checks.any_ranges(600, 300), blocks([3, 90] * 900)])
def test_the_same_bits_on_any_number_of_threads(ranges):
    starts, ends, keys = ranges
    parts, incoming = features(len(starts), keys, 3, 8, 8)
    before, found = torch.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            found.append(with_gradients(lambda *parts: kernels.attention(*parts, starts, ends), parts, incoming))
    finally:
        torch.set_num_threads(before)
    assert all(torch.equal(*pair) for other in found[1:] for pair in zip(found[0], other, strict=True))


def test_autocast_and_transforms():
    starts, ends, keys = RANGES["cross"]
    (query, key, value), _ = features(len(starts), keys, 2, 4, 4)
    with torch.autocast("cpu"):
        assert kernels.attention(query, key.bfloat16(), value, starts, ends).dtype == torch.bfloat16

    def loss(query):
        return kernels.attention(query, key, value, starts, ends).square().sum()

    gradients = torch.vmap(torch.func.grad(loss))(torch.stack([query, 2 * query]))
    assert torch.equal(gradients[1], with_gradients(loss, [2 * query], None)[1])
    with pytest.raises(NotImplementedError, match="first derivatives"):
        torch.func.jvp(loss, (query,), (query,))
    for part in range(3):
        parts = [x.clone().requires_grad_() for x in (query, key, value)]
        first = torch.autograd.grad(kernels.attention(*parts, starts, ends).sum(), parts, create_graph=True)[part]
        with pytest.raises(NotImplementedError, match="first derivatives"):
            first.sum().backward()


@pytest.mark.parametrize("backend", ["cpp", "reference"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query": torch.ones(2, 4)}, r"\(rows, heads, channels\)"),
        ({"key": torch.ones(2, 2, 4)}, "same heads"),
        ({"value": torch.ones(3, 1, 4)}, "same number of rows"),
        ({"value": torch.ones(2, 1, 4).double()}, "one floating-point type"),
        ({"starts": torch.zeros(2)}, "starts must be int32 or int64"),
        ({"ends": torch.tensor([2])}, "ends must have one number for each row"),
        ({"query_order": torch.tensor([1, 1])}, "each row once"),
        ({"key_order": torch.tensor([0, 2**32 + 1])}, "each row once"),
        ({"dropout": 1}, "below 1"),
    ],
)
def test_misuse_is_named(change, message, backend):
    arguments = dict.fromkeys(("query", "key", "value"), torch.ones(2, 1, 4))
    arguments |= {"starts": torch.tensor([0, 0]), "ends": torch.tensor([2, 2])}
    with kernels.use_backend(backend), pytest.raises((TypeError, ValueError), match=message):
        kernels.attention(**arguments | change)


@pytest.mark.parametrize("dimension", [2, 3, 4])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_hilberts_curve_of_a_given_depth_ends_along_the_first_axis(dimension, depth):
    cube = kernels.unique(torch.cartesian_prod(torch.arange(1), *[torch.arange(2**depth)] * dimension).int())[0].cells
    line = cube[kernels.curve_order(cube, "hilbert", torch.tensor(depth))]
    assert (line.diff(dim=0).abs().sum(1) == 1).all()
    assert line[-1].tolist() == [0, 2**depth - 1, *[0] * (dimension - 1)]
