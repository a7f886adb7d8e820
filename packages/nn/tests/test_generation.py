"""The layers of generative models, each against its dense counterpart."""

import pytest
import torch
from torch.nn import functional

from hypervox import nn
from tests import kit

SIDE = 6


def image(channels=3, stride=1, rows=30, seed=0):
    features, cells = kit.scan(rows, channels, (SIDE, SIDE), low=-SIDE, dtype=torch.float64, seed=seed)
    cells[:, 1:] *= stride
    return nn.SparseTensor(features.requires_grad_(), cells, stride)


def dense(x, low=-SIDE):
    """With x along the last axis, since torch numbers a cell's children with that one fastest."""
    extent = [-low // step for step in x.tensor_stride]
    return x.dense((2, x.shape[1], *extent), low)[0].mT


def child_major(array, children):
    """Torch keeps the children of one channel together, and we the channels of one child."""
    return array.unflatten(1, (-1, children)).transpose(1, 2).flatten(1, 2)


def assert_same_with_gradients(found, expected, inputs):
    torch.testing.assert_close(found, expected)
    gradients = [torch.autograd.grad(out.sin().sum(), inputs, retain_graph=True) for out in (found, expected)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("factor", [1, 2, 3])
def test_space_to_channels_is_a_pixel_unshuffle(factor):
    x = image()
    y = nn.SpaceToChannels(factor)(x)
    assert_same_with_gradients(dense(y), child_major(functional.pixel_unshuffle(dense(x), factor), factor**2), x.F)
    back = nn.ChannelsToSpace(factor)(y)
    assert back.cells is x.cells and torch.equal(back.F, x.F)


@pytest.mark.parametrize("factor", [2, 3])
@pytest.mark.parametrize("masked", [False, True])
def test_channels_to_space_is_a_pixel_shuffle(factor, masked):
    x = image(2 * factor**2, stride=factor)
    mask = torch.rand(len(x), factor**2, generator=torch.Generator().manual_seed(0)) < (0.5 if masked else 1)
    y = nn.ChannelsToSpace(factor)(x, mask if masked else None)
    low = -SIDE * factor
    kept = functional.pixel_shuffle(dense(x.with_features(mask.double()), low), factor)
    expected = functional.pixel_shuffle(child_major(dense(x, low), 2), factor) * kept
    assert len(y) == mask.sum()
    assert_same_with_gradients(dense(y, low), expected, x.F)


def test_subdivision_is_masked_upsampling():
    x = image(stride=2)
    mask = torch.rand(len(x), 4, generator=torch.Generator().manual_seed(0)) < 0.5
    y = nn.Subdivision(2)(x, mask)
    kept = functional.pixel_shuffle(dense(x.with_features(mask.double()), -12), 2)
    assert len(y) == mask.sum()
    assert_same_with_gradients(dense(y, -12), functional.interpolate(dense(x, -12), scale_factor=2) * kept, x.F)
    assert torch.equal(nn.functional.child_mask(x, y), mask)


def test_a_factor_for_each_axis_and_a_target_that_was_built_apart():
    x = nn.SparseTensor(*kit.scan(200, 2, (6, 6, 6)))
    y = nn.SpaceToChannels((2, 1, 3))(x)
    latent = nn.SparseTensor(y.F, y.C, y.tensor_stride)
    back = nn.ChannelsToSpace((2, 1, 3))(latent, nn.functional.child_mask(latent, x, (2, 1, 3)))
    assert torch.equal(x.aligned(back), x.F)


def test_nothing_may_be_kept():
    x = image(4, stride=4)
    y = nn.ChannelsToSpace(2)(x, torch.zeros(len(x), 4, dtype=torch.bool))
    assert nn.SpaceToChannels(2)(nn.Subdivision(2)(y, torch.zeros(0, 4, dtype=torch.bool))).shape == (0, 4)
    assert nn.GlobalSumPooling()(y).F.tolist() == [[0], [0]]


def as_torch(heads, query, key, value, bias, out):
    """Torch's own multi-head attention with these weights."""

    def attend(rows, tokens):
        options = {"q_proj_weight": query, "k_proj_weight": key, "v_proj_weight": value}
        layers = None, bias, None, None, False, 0.0, out.weight, out.bias
        return functional.multi_head_attention_forward(
            rows, tokens, tokens, len(query), heads, *layers, use_separate_proj_weight=True, **options
        )[0]

    return attend


def test_global_attention_sees_each_whole_sample():
    x = image(8)
    layer = nn.GlobalAttention(8, heads=2).double()
    attend = as_torch(2, *layer.qkv.weight.chunk(3), layer.qkv.bias, layer.out)
    expected = torch.cat([attend(rows, rows) for rows in x.decomposed_features])
    assert_same_with_gradients(torch.cat(layer(x).decomposed_features), expected, (x.F, *layer.parameters()))


@pytest.mark.parametrize("lengths", [None, [1, 4, 0]])
def test_cross_attention_sees_its_own_tokens(lengths):
    x = image(8)
    context = torch.randn(3, 7, 5, dtype=torch.float64, requires_grad=True)
    layer = nn.CrossAttention(8, heads=4, context_channels=5).double()
    attend = as_torch(4, layer.q.weight, *layer.kv.weight.chunk(2), torch.cat([layer.q.bias, layer.kv.bias]), layer.out)
    counts = lengths or [7, 7]
    expected = torch.cat([attend(rows, context[i, : counts[i]]) for i, rows in enumerate(x.decomposed_features)])
    found = layer(x, context, lengths and torch.tensor(lengths))
    assert_same_with_gradients(torch.cat(found.decomposed_features), expected, (x.F, context, *layer.parameters()))


def test_normalised_interpolation_leaves_absent_corners_out():
    x = image(rows=20)
    xy = -SIDE * torch.rand(2, 100, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    xy.requires_grad_()

    def sampled(x):
        grid = 2 * (xy + SIDE) / (SIDE - 1) - 1
        return functional.grid_sample(dense(x), grid[:, None], align_corners=True)[:, :, 0].mT.flatten(0, 1)

    weights = sampled(x.with_features(torch.ones_like(x.F)))
    assert (weights == 0).any()
    points = torch.cat([torch.arange(2.0).repeat_interleave(100)[:, None], xy.flatten(0, 1)], 1)
    found, (rows, queries), shares = nn.Interpolation(True, True, normalize=True)(x, points)
    assert_same_with_gradients(found, sampled(x) / weights.masked_fill(weights == 0, 1), (x.F, xy))
    torch.testing.assert_close(torch.zeros_like(found).index_add(0, queries, x.F[rows] * shares[:, None]), found)
    assert torch.equal(x.interpolate(nn.TensorField(points, points), normalize=True).F, found)


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.attend = nn.GlobalAttention(8, heads=2)
        self.cross = nn.CrossAttention(8, heads=2)

    def forward(self, features, cells, context):
        x = nn.SpaceToChannels(2)(nn.SparseTensor(features, cells, 2))
        x = self.cross(self.attend(x), context)
        x = nn.ChannelsToSpace(2)(x, x.F[:, :4] > x.F[:, 4:])
        x = nn.Subdivision(2)(x, x.F.repeat(1, 2) > 0)
        return x.F, x.C, x.features_at_coordinates(cells + 0.25 * (torch.arange(3) > 0), normalize=True)


@pytest.mark.parametrize("route", ["export", "onnx"])
def test_a_decoder_exports_for_any_number_of_rows(route, tmp_path):
    def inputs(rows):
        x = image(2, stride=2, rows=rows)
        return x.F.detach().float(), x.C, torch.randn(2, 3, 8)

    torch.manual_seed(0)
    model = Decoder().eval()
    other = inputs(50)
    expected = model(*other)
    assert len(expected[0])
    if route == "onnx":
        pytest.importorskip("onnxruntime")
        nn.to_onnx(model, inputs(20), tmp_path / "decoder.onnx")
        found = kit.run_onnx(tmp_path / "decoder.onnx", *other)
    else:
        rows = {0: torch.export.Dim("rows", max=2**31)}  # Torch 2.6 wants a bound.
        found = torch.export.export(model, inputs(20), dynamic_shapes=(rows, rows, None)).module()(*other)
    torch.testing.assert_close(tuple(found), expected)


def test_bad_input_is_named():
    x = image(4, stride=2)
    mask = torch.ones(len(x), 4, dtype=torch.bool)
    cross = nn.CrossAttention(4, heads=1).double()
    context = torch.ones(2, 3, 4, dtype=torch.float64)
    for message, call in {
        "do not divide among 4": lambda: nn.ChannelsToSpace(2)(image(3, stride=2)),
        "cannot be upsampled": lambda: nn.Subdivision(2)(image(), mask),
        r"\(rows, 4\)": lambda: nn.Subdivision(2)(x, mask[:, :3]),
        "does not match 30 cells": lambda: nn.Subdivision(2)(x, mask[:5]),
        "do not differ by a factor": lambda: nn.functional.child_mask(x, x),
        "no row in the context": lambda: cross(x, context[:1]),
        r"\(samples, tokens, 4\)": lambda: cross(x, context[0]),
        "outside the context": lambda: cross(x, context, torch.tensor([4, 1])),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="boolean"):
        nn.Subdivision(2)(x, x.F)
