"""Attention, and the order along curves, in Triton."""

import math

import pytest
import torch

from packages.kernels.tests import dense_attention as checks

pytestmark = pytest.mark.usefixtures("guarded_memory")


@pytest.mark.parametrize("ranges", checks.RANGES)
def test_ranges(ranges, device):
    checks.check_attention(checks.RANGES[ranges], (1, 8, 8), device=device, ordered=ranges != "sliding")


@pytest.mark.parametrize(
    ("sizes", "dtype"),
    [
        ((2, 16, 16), torch.float16),
        ((2, 24, 24), torch.bfloat16),
        ((1, 128, 128), torch.float16),
        ((2, 5, 11), torch.float32),
        ((1, 136, 8), torch.float32),
        ((1, 8, 8), torch.float64),
    ],
)
def test_heads_widths_and_types(sizes, dtype, device):
    checks.check_attention(checks.RANGES["cross"], sizes, dtype, device, scale=0.3)


def test_dropout(device):
    checks.check_dropout(device)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("spoilt", range(4))
def test_what_is_not_finite_stays_in_its_group(spoilt, bad, device):
    checks.check_isolation(spoilt, bad, device)


@pytest.mark.parametrize(("dimension", "reach"), [(1, 2**32), (2, 2**32), (3, 50), (3, 2**32), (5, 2**14)])
def test_curves(dimension, reach, device):
    checks.check_curve(dimension, reach, device)
