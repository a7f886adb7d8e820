"""Gather and reduce, and its derivatives, match the reference, which runs on the CPU in float64."""

import pytest
import torch

from hypervox import kernels

pytestmark = pytest.mark.usefixtures("guarded_memory")
TOLERANCE = {torch.float16: 2**-9, torch.bfloat16: 2**-6, torch.float32: 1e-5, torch.float64: 1e-12}
ROWS = 37


def table(outputs=40, width=3):
    return torch.randint(-ROWS // 2, ROWS, (outputs, width), dtype=torch.int32), None


def segments(lengths=(0, 3, 100, 32, 64, 0, 33, 1)):
    """Segments on both sides of a piece's length, with entries before and after that belong to none."""
    starts = torch.tensor([5, *lengths]).cumsum(0).int()
    return torch.randint(-5, ROWS, (int(starts[-1]) + 40,), dtype=torch.int32), starts


def check(device, links, features, reduce, weighting=None):
    index, starts = links
    shapes = {None: (0,), "weights": index.shape, "channel_weights": (index.shape[-1], features.shape[1])}
    outputs = len(index) if starts is None else len(starts) - 1
    weights, gradient = (
        torch.randn(shape).to(features.dtype) for shape in (shapes[weighting], (outputs, features.shape[1]))
    )

    def run(place, kind):
        leaves = [
            value.to(place, kind, copy=True).requires_grad_() for value in (features, weights)[: 1 + bool(weighting)]
        ]
        options = {weighting: leaves[1]} if weighting else {}
        bounds = None if starts is None else starts.to(place)
        out = kernels.gather_reduce(leaves[0], index.to(place), bounds, reduce, **options)
        return out, *torch.autograd.grad(out, leaves, gradient.to(out))

    found = run(device, features.dtype)
    with kernels.use_backend("reference"):
        expected = run("cpu", torch.float64)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.dtype == features.dtype
        scale = theirs.nan_to_num(0, 0, 0).abs().max().item() if theirs.numel() else 0
        torch.testing.assert_close(
            ours.cpu().double(), theirs, rtol=0, atol=TOLERANCE[ours.dtype] * scale, equal_nan=True
        )


REDUCTIONS = [("sum", None), ("mean", None), ("max", None), ("sum", "weights"), ("mean", "channel_weights")]


@pytest.mark.parametrize(("reduce", "weighting"), REDUCTIONS)
@pytest.mark.parametrize(
    ("dtype", "channels"), [(torch.float16, 40), (torch.bfloat16, 8), (torch.float32, 5), (torch.float64, 33)]
)
def test_tables(device, reduce, weighting, dtype, channels):
    check(device, table(), torch.randn(ROWS, channels).to(dtype), reduce, weighting)


@pytest.mark.parametrize(("reduce", "weighting"), REDUCTIONS[:4])
@pytest.mark.parametrize(("dtype", "channels"), [(torch.float16, 8), (torch.float32, 3)])
def test_segments_short_and_long(device, reduce, weighting, dtype, channels):
    check(device, segments(), torch.randn(ROWS, channels).to(dtype), reduce, weighting)


@pytest.mark.parametrize("shape", [(1, 520), (1100, 1)])
def test_wide_and_tall_tables(device, shape):
    check(device, table(*shape), torch.randn(ROWS, 2), "sum", "channel_weights")


@pytest.mark.parametrize("links", [table, segments])
def test_the_first_of_equal_maxima_wins_and_nan_beats_all(device, links):
    features = torch.randint(-3, 0, (ROWS, 4)).float()
    features[::5, 1], features[:, 2] = torch.nan, -torch.inf
    check(device, links(), features, "max")


@pytest.mark.parametrize(("reduce", "weighting"), REDUCTIONS)
def test_nothing_to_read(device, reduce, weighting):
    check(device, table(0), torch.randn(ROWS, 3), reduce, weighting)
    check(device, table(4, 0), torch.randn(ROWS, 3), reduce, weighting)
    check(device, (torch.full((4, 2), -1, dtype=torch.int32), None), torch.randn(0, 3), reduce, weighting)


def test_rows_and_starts_out_of_range_count_as_absent(device):
    features = torch.ones(3, 2, device=device)
    index, starts = (torch.tensor(values, dtype=torch.int32, device=device) for values in ([0, 3, 2], [-9, 2, 900]))
    assert kernels.gather_reduce(features, index, starts).tolist() == [[1, 1], [1, 1]]


def test_segments_of_groups(device):
    groups = torch.randint(-2, 9, (300,), dtype=torch.int32)
    found = kernels.segments(groups.to(device), 11)
    with kernels.use_backend("reference"):
        torch.testing.assert_close(found, kernels.segments(groups, 11), check_device=False)
