"""Attention as one dense masked product in float64, and checks of the operator against it on any device."""

import math

import torch

from hypervox import kernels
from tests import kit

TOLERANCES = {torch.float64: 1e-12, torch.float32: 3e-6, torch.float16: 2e-3, torch.bfloat16: 2e-2}


def blocks(query_counts, key_counts=None):
    """The ranges of groups with so many queries and keys, and the number of keys."""
    queries = torch.tensor(query_counts, dtype=torch.int64)
    keys = queries if key_counts is None else torch.tensor(key_counts)
    ends = keys.cumsum(0)
    return (ends - keys).repeat_interleave(queries), ends.repeat_interleave(queries), int(keys.sum())


def sliding(rows, reach):
    return torch.arange(rows) - reach, torch.arange(rows) + reach + 1, rows


def any_ranges(rows, keys):
    """In no order, some empty or backwards, and some beyond the keys."""
    generator = torch.Generator().manual_seed(0)
    return *torch.randint(-3, keys + 4, (2, rows), generator=generator), keys


RANGES = {
    "groups": blocks([1, 0, 17, 1, 1, 70, 0, 5]),
    "cross": blocks([3, 0, 40, 9, 30], [66, 4, 1, 0, 7]),
    "overlapping": (torch.tensor([0] * 40 + [9] * 9), torch.tensor([40] * 40 + [49] * 9), 49),
    "sliding": sliding(70, 3),
    "any": any_ranges(70, 80),
    "no queries": blocks([0], [5]),
    "no keys": blocks([5], [0]),
    "nothing": blocks([]),
}


def dense(query, key, value, mask, scale=None, gains=1):
    scores = torch.einsum("ihc,jhc->hij", query, key) * (query.shape[2] ** -0.5 if scale is None else scale)
    weights = scores.masked_fill(~mask & mask.any(1, keepdim=True), -math.inf).softmax(2) * mask
    return torch.einsum("hij,jhc->ihc", weights * gains, value)


def with_gradients(function, parts, incoming):
    parts = [part.detach().requires_grad_() for part in parts]
    out = function(*parts)
    return out.detach(), *torch.autograd.grad(out, parts, incoming)


def features(queries, keys, heads, channels, value_channels, dtype=torch.float32, device="cpu"):
    """Queries, keys and values, the last two being halves of one tensor, and a gradient for the result."""
    query, incoming = (torch.randn(queries, heads, width).to(device, dtype) for width in (channels, value_channels))
    both = torch.randn(keys, heads * (channels + value_channels)).to(device, dtype)
    key, value = both.split([heads * channels, heads * value_channels], 1)
    return (query, key.unflatten(1, (heads, channels)), value.unflatten(1, (heads, value_channels))), incoming


def assert_matches(found, expected, dtype):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.dtype == dtype and ours.shape == theirs.shape and ours.is_contiguous()
        assert (ours.cpu().double() - theirs).norm() <= TOLERANCES[dtype] * theirs.norm()


def check_attention(ranges, sizes=(2, 16, 16), dtype=torch.float32, device="cpu", *, ordered=True, scale=None):
    """`sizes` are the heads, and the channels of keys and of values."""
    torch.manual_seed(0)
    starts, ends, keys = ranges
    parts, incoming = features(len(starts), keys, *sizes, dtype, device)
    mask = (torch.arange(keys) >= starts[:, None]) & (torch.arange(keys) < ends[:, None])
    options = {"scale": scale}
    if ordered:
        query_order, key_order = torch.randperm(len(starts)), torch.randperm(keys)
        mask = mask[query_order.argsort()][:, key_order.argsort()]
        options |= {"query_order": query_order.to(device), "key_order": key_order.int().to(device)}
    bounds = starts.to(device), ends.to(device)
    found = with_gradients(lambda *parts: kernels.attention(*parts, *bounds, **options), parts, incoming)
    wide = [part.cpu().double() for part in (*parts, incoming)]
    assert_matches(found, with_gradients(lambda *parts: dense(*parts, mask, scale), wide[:3], wide[3]), dtype)


def check_dropout(device="cpu"):
    """Values that are rows of the identity show the weights, and with them what was dropped."""
    starts, ends, rows = blocks([70, 26])
    bounds = starts.to(device), ends.to(device)
    mask = (torch.arange(rows) >= starts[:, None]) & (torch.arange(rows) < ends[:, None])
    parts, incoming = features(rows, rows, 2, 8, 8, device=device)

    def attend(*parts, seed=0):
        torch.manual_seed(seed)
        return kernels.attention(*parts, *bounds, dropout=0.25)

    identity = torch.eye(rows, device=device)[:, None].expand(-1, 2, -1)
    with kernels.use_backend("reference"):
        kept, other = (attend(*parts[:2], identity, seed=seed).cpu().transpose(0, 1) > 0 for seed in (0, 1))
    for independent in (other, kept.flip(0), kept.mT, kept.roll(1, 1), kept.roll(1, 2)):
        assert abs((kept & independent)[:, mask].float().mean() - 0.75**2) < 0.03
    wide = [part.cpu().double() for part in (*parts, incoming)]
    expected = with_gradients(lambda *parts: dense(*parts, mask, gains=kept.double() / 0.75), wide[:3], wide[3])
    assert_matches(with_gradients(attend, parts, incoming), expected, torch.float32)


def check_isolation(spoilt, bad, device="cpu"):
    """One bad number in the middle group's queries, keys, values or gradient shows there, and nowhere else."""
    torch.manual_seed(0)
    starts, ends, rows = blocks([5, 4, 6])
    parts, incoming = features(rows, rows, 1, 8, 8, device=device)

    def results():
        found = with_gradients(lambda *x: kernels.attention(*x, starts.to(device), ends.to(device)), parts, incoming)
        return torch.cat(found, 1).cpu()

    before = results()
    (*parts, incoming)[spoilt][6, 0, 3] = bad
    after = results()
    assert torch.equal(after[starts != 5], before[starts != 5])
    assert not after[6, 0 if spoilt < 3 else 3].isfinite().all()


def check_curve(dimension, reach, device="cpu"):
    """Against the reference. Small and large coordinates are apart, so that blocks of rows differ in their depth."""
    cells = torch.cat([kit.cells(130, (300 if dimension == 1 else 9,) * dimension), kit.cells(1, (1,) * dimension)])
    far = torch.randint(reach, (40, 1 + dimension), generator=torch.Generator().manual_seed(0))
    far[:, 0] = far[:, 0] % 3 - 1
    cells = torch.cat([cells, far])
    for curve in ("morton", "hilbert"):
        found = kernels.curve_order(cells.to(device), curve)
        with kernels.use_backend("reference"):
            assert torch.equal(found.cpu(), kernels.curve_order(cells, curve))
