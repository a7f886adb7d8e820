"""Convolution and its derivatives match the reference, which runs on the CPU in float64."""

import importlib
import itertools
import weakref

import pytest
import torch

from hypervox import kernels

pytestmark = pytest.mark.usefixtures("guarded_memory")
# Of the largest value. Inputs are exact in their type, so half types err by their last rounding alone.
TOLERANCE = {torch.float16: 2**-10, torch.bfloat16: 2**-7, torch.float32: 1e-5, torch.float64: 1e-12}


def cube(size, dimension=3):
    return [step - (size - 1) // 2 for offset in itertools.product(range(size), repeat=dimension) for step in offset]


def maps_of(source, target, offsets, device, training=True):
    if offsets is None:
        return None, None
    ones = (1,) * (source.shape[1] - 1)
    a = kernels.cell_set(source.to(device))
    if source is target:
        forward = kernels.kernel_map(a, a, offsets, ones, training)
        return forward, forward.mirror()
    b, back = kernels.cell_set(target.to(device)), (-1,) * len(ones)
    return kernels.kernel_map(a, b, offsets, ones, training), kernels.kernel_map(b, a, offsets, back, training)


def check(device, source, target, offsets, channels, dtype, *, fused=False, training=True, tolerance=None):
    volume = 1 if offsets is None else len(offsets) // (source.shape[1] - 1)
    result_shape = (len(target), channels[1])
    shapes = [result_shape, (len(source), channels[0]), (volume, *channels), *([channels[1:], result_shape] * fused)]
    values = [torch.randn(shape).to(dtype) for shape in shapes]

    def run(place, kind):
        gradient, *leaves = (value.to(place, kind, copy=True).requires_grad_() for value in values)
        terms = {"bias": leaves[2], "residual": leaves[3], "relu": True} if fused else {}
        out = kernels.convolution(*leaves[:2], *maps_of(source, target, offsets, place, training), **terms)
        return out, *torch.autograd.grad(out, leaves, gradient)

    found = run(device, dtype)
    with kernels.use_backend("reference"):
        expected = run("cpu", torch.float64)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.dtype == dtype
        limit = (tolerance or TOLERANCE[dtype]) * (theirs.abs().max().item() if theirs.numel() else 0)
        torch.testing.assert_close(ours.cpu().double(), theirs, rtol=0, atol=limit)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(("channels", "fused"), [((3, 5), True), ((24, 40), True), ((33, 17), False)])
def test_between_two_sets(device, random_cells, dtype, channels, fused):
    source, target = random_cells(200, 2, 14), random_cells(170, 2, 16, seed=1)
    check(device, source, target, cube(2, 2), channels, dtype, fused=fused)


def test_bfloat16_on_a_t4_takes_the_reference_under_an_early_triton(device, random_cells, monkeypatch):
    runtime = importlib.import_module("hypervox.kernels.cuda.runtime")
    monkeypatch.setattr(runtime, "EARLY_TRITON", True)
    monkeypatch.setattr(runtime, "card_of", lambda device: runtime.Card(4, runtime.TURING))
    for name in ("convolution", "weight_gradient"):
        module = importlib.import_module(f"hypervox.kernels.cuda.{name}")
        monkeypatch.setattr(module, "launch", lambda *_, **__: pytest.fail("a product's kernel was launched"))
    source, target = random_cells(200, 2, 14), random_cells(170, 2, 16, seed=1)
    check(device, source, target, cube(2, 2), (24, 40), torch.bfloat16, fused=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels", [*itertools.product((16, 32, 64, 96), (32, 64, 128)), (136, 200)])
def test_every_half_precision_tile(device, random_cells, dtype, channels):
    cells = random_cells(150, 1, 300)
    check(device, cells, cells, cube(3, 1), channels, dtype)


@pytest.mark.parametrize(("setting", "tolerance"), [("highest", None), ("high", 4e-3)])
@pytest.mark.parametrize("channels", [*itertools.product((16, 32, 64), (32, 64)), (5, 3)])
def test_every_float32_tile(device, random_cells, matmul_precision, setting, tolerance, channels):
    matmul_precision(setting)
    cells = random_cells(150, 1, 300)
    check(device, cells, cells, cube(3, 1), channels, torch.float32, tolerance=tolerance)


@pytest.mark.parametrize(("size", "dimension", "span"), [(3, 3, 6), (5, 3, 5), (7, 3, 5), (3, 4, 3)])
def test_large_kernels_whose_loop_is_split(device, random_cells, size, dimension, span):
    cells = random_cells(40, dimension, span)
    check(device, cells, cells, cube(size, dimension), (4, 8), torch.float32, fused=True)


@pytest.mark.parametrize("offsets", [None, cube(3, 1)])
def test_many_tiles_and_chunks(device, random_cells, offsets):
    cells = random_cells(3000, 1, 4000)
    check(device, cells, cells, offsets, (8, 16), torch.float16, fused=True)


@pytest.mark.parametrize("channels", [(1, 1), (7, 9), (300, 16)])
def test_without_a_map(device, random_cells, channels):
    cells = random_cells(90)
    check(device, cells, cells, None, channels, torch.float32, fused=True)


@pytest.mark.parametrize(("source_rows", "target_rows"), [(0, 0), (0, 9), (9, 0), (1, 1)])
def test_empty_and_single_rows(device, random_cells, source_rows, target_rows):
    source, target = random_cells(source_rows, 1), random_cells(target_rows, 1)
    check(device, source, target, cube(3, 1), (3, 8), torch.float32, fused=True)
    check(device, source, source, None, (3, 8), torch.float32)


def test_sets_that_never_meet(device, random_cells):
    cells = random_cells(30, 1, 40)
    check(device, cells, cells + 500, cube(3, 1), (8, 8), torch.float16, fused=True)


def test_gradients_through_a_map_made_for_inference(device, random_cells):
    cells = random_cells(200, 2, 14)
    check(device, cells, cells, cube(3, 2), (3, 8), torch.float32, training=False)


def test_pairs_are_listed_once_for_a_backward_pass_and_then_freed(device, random_cells, monkeypatch):
    from hypervox.kernels.cuda import pairs

    def listing(tiles, original=pairs._list):
        found = original(tiles)
        lists.append(weakref.ref(found.sources))
        return found

    monkeypatch.setattr(pairs, "_list", listing)
    cells, lists = random_cells(20, 1, 30), []
    maps, weight = maps_of(cells, cells, cube(3, 1), device), torch.ones(3, 8, 8, device=device, requires_grad=True)
    out = kernels.convolution(kernels.convolution(weight.new_ones(len(cells), 8), weight, *maps), weight, *maps)
    assert lists == []
    out.sum().backward()
    assert [kept() for kept in lists] == [None]


def test_second_derivatives(device, random_cells):
    cells, values = random_cells(40, 1, 30), [torch.randn(shape) for shape in ((40, 3), (3, 3, 2))]

    def run(place):
        features, weight = (value.to(place, copy=True).requires_grad_() for value in values)
        out = kernels.convolution(features[: len(cells)], weight, *maps_of(cells, cells, cube(3, 1), place))
        first = torch.autograd.grad(out.square().sum(), (features, weight), create_graph=True)
        return torch.autograd.grad(sum(part.square().sum() for part in first), (features, weight))

    found = run(device)
    with kernels.use_backend("reference"):
        torch.testing.assert_close(found, run("cpu"), rtol=1e-4, atol=0.05, check_device=False)


def test_views_of_any_layout(device):
    features, weight = torch.randn(41, 17, device=device)[1::2, 1:], torch.randn(1, 8, 16, device=device).mT
    bias, residual = torch.randn(9, device=device)[1:], torch.randn(8, 20, device=device).T
    found = kernels.convolution(features, weight, bias=bias, residual=residual)
    torch.testing.assert_close(found, (features.double() @ weight[0].double() + bias + residual).float())


@pytest.mark.parametrize("out_channels", [3, 8])
def test_nan_reaches_its_neighbours_alone_and_survives_relu(device, out_channels):
    cells = torch.stack([torch.zeros(9), torch.arange(9)], 1).int()
    features, weight = torch.ones(9, 3, device=device), torch.ones(3, 3, out_channels, device=device)
    features[0, 0] = torch.nan
    out = kernels.convolution(features, weight, *maps_of(cells, cells, cube(3, 1), device), relu=True)
    assert out.isnan().any(1).tolist() == [True, True] + [False] * 7


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sums_are_kept_in_float32(device, dtype):
    # In half precision, the ones would vanish beside the first term, which the last cancels.
    terms = torch.ones(514, device=device, dtype=dtype)
    terms[0], terms[-1] = 2**15, -(2**15)
    assert kernels.convolution(terms[None], torch.ones_like(terms)[None, :, None]).item() == 512
    weight = terms.new_ones(1, 1, 1).requires_grad_()
    kernels.convolution(terms[:, None], weight).sum().backward()
    assert weight.grad.item() == 512


def test_a_map_that_does_not_fit_is_refused(device, random_cells):
    cells = random_cells(20, 1, 30)
    maps, features = maps_of(cells, cells, cube(3, 1), device), torch.ones(len(cells), 2, device=device)
    with pytest.raises(ValueError, match="the map has 3 offsets, but the kernel has 5"):
        kernels.convolution(features, features.new_ones(5, 2, 2), *maps)
    with pytest.raises(ValueError, match=f"the map reads {len(cells)} rows, but the features have 4"):
        kernels.convolution(features[:4], features.new_ones(3, 2, 2), *maps)


def test_a_kernel_that_fails_raises(device, monkeypatch):
    from hypervox.kernels.cuda import tiles

    module = importlib.import_module("hypervox.kernels.cuda.convolution")
    monkeypatch.setattr(module, "_options", module._options.__wrapped__)  # Without the cache of earlier tiles.
    monkeypatch.setattr(tiles, "convolution_tile", lambda *arguments: tiles.Tile(24, 32, 4, 2))
    with pytest.raises(Exception, match="power of 2"):
        kernels.convolution(torch.ones(2, 8, device=device), torch.ones(1, 8, 8, device=device))


@pytest.mark.parametrize(("part", "value", "fault"), [(1, 2**20, "leaves its tensors"), (0, 0, "an address twice")])
def test_the_sanitizer_sees_a_corrupt_map(device, random_cells, part, value, fault):
    if device.type == "cuda":
        pytest.skip("only the interpreter has the sanitizer")
    cells = random_cells(20, 1, 30)
    forward, _ = maps_of(cells, cells, cube(3, 1), device)
    forward.parts[part].fill_(value)
    with pytest.raises(Exception, match=fault):
        kernels.convolution(torch.ones(len(cells), 8), torch.ones(3, 8, 8), forward)
