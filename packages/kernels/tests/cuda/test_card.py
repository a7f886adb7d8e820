"""What only a real GPU shows. These tests skip without one."""

import contextlib
import itertools
import warnings

import pytest
import torch

from hypervox import kernels

CUBE = [step for offset in itertools.product((-1, 0, 1), repeat=3) for step in offset]


def everything(cells, features, weight):
    """Sets, a map, a convolution, pooling and their gradients. `features` has rows to spare."""
    fine = kernels.unique(cells)[0]
    coarse, parents = kernels.stride(fine.cells, (8, 8, 8))
    features, weight = features[: len(fine.cells)].detach().requires_grad_(), weight.detach().requires_grad_()
    forward = kernels.kernel_map(fine, fine, CUBE, (1, 1, 1), training=True)
    out = kernels.convolution(features, weight, forward, forward.mirror())
    pooled = kernels.gather_reduce(out, *kernels.segments(parents.int(), len(coarse.cells)), "mean")
    return *fine, *coarse, out, pooled, *torch.autograd.grad(pooled.sum(), (features, weight))


@pytest.fixture
def inputs(random_cells):
    def make(device, rows=100_000, channels=96, dtype=torch.float16):
        torch.manual_seed(0)
        cells = random_cells(rows, span=max(round((2 * rows) ** (1 / 3)), 1), distinct=False)
        features, weight = torch.randn(rows, channels), torch.randn(27, channels, channels) / channels
        return cells.to(device), features.to(device, dtype), weight.to(device, dtype)

    return make


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0, check_device=False)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize(("rows", "channels"), [(100_000, 32), (100_000, 96), (30_000, 128), (2000, 256)])
def test_a_full_card_repeats_itself_and_matches_the_reference(gpu, inputs, dtype, rows, channels):
    cells, features, weight = inputs(gpu, rows, channels, dtype)
    assert kernels.backend_for(gpu) == "triton"
    found = everything(cells, features, weight)
    for _ in range(5):
        assert_same(everything(cells, features, weight), found)
    with kernels.use_backend("reference"):
        expected = everything(cells, features.double(), weight.double())
    assert_same(found[:4], expected[:4])
    for ours, theirs in zip(found[4:], expected[4:], strict=True):
        assert (ours - theirs).abs().max() <= max(4 * torch.finfo(dtype).eps, 1e-4) * theirs.abs().max()


@contextlib.contextmanager
def synchronisations():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        caught.clear()  # Of the notice that the mode is a prototype.
        try:
            yield caught
        finally:
            torch.cuda.set_sync_debug_mode("default")


def test_the_host_waits_for_two_sets(gpu, inputs):
    arguments = inputs(gpu, 5000)
    everything(*arguments)
    with synchronisations() as caught:
        everything(*arguments)
    waits = [f"{warning.filename}:{warning.lineno}" for warning in caught if "synchroniz" in str(warning.message)]
    assert len(waits) == 2, waits


def test_the_number_of_points_compiles_nothing(gpu, inputs, monkeypatch):
    import triton

    everything(*inputs(gpu))
    compiled = []
    monkeypatch.setattr(triton.knobs.runtime, "jit_post_compile_hook", lambda **facts: compiled.append(facts["repr"]))
    for rows in (1, 16, 17, 1000, 65_536):
        everything(*inputs(gpu, rows))
    assert compiled == []


def test_the_current_stream_is_used(gpu, inputs):
    cells, features, weight = inputs(gpu, 5000)
    found = kernels.unique(cells)[0]
    features = features[: len(found.cells)]

    def convolve(values):
        return kernels.convolution(values, weight, kernels.kernel_map(found, found, CUBE, (1, 1, 1)))

    expected, late = convolve(features), torch.zeros_like(features)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        convolve(features)
        torch.cuda._sleep(10**8)  # A kernel on any other stream would overtake the copy.
        out = convolve(late.copy_(features))
    torch.cuda.synchronize()
    assert_same(out, expected)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_the_tensors_device_is_used(inputs):
    with torch.cuda.device(0):
        found, expected = everything(*inputs("cuda:1", 5000)), everything(*inputs("cuda:0", 5000))
    assert {tensor.device.index for tensor in found} == {1}
    torch.testing.assert_close(found, expected, check_device=False, rtol=1e-2, atol=1e-2)


def test_buffers_of_more_elements_than_int32_counts(gpu):
    rows, channels = 2**24 + 2**12, 128
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 24 * 2**30:
        pytest.skip("needs 24 GiB of free GPU memory")
    line = torch.arange(rows, dtype=torch.int32, device=gpu)
    cells = kernels.cell_set(torch.stack([torch.zeros_like(line), line], 1))
    maps = [kernels.kernel_map(cells, cells, (1,), (sign,), training=True) for sign in (1, -1)]
    features = torch.zeros(rows, channels, dtype=torch.float16, device=gpu)
    tail = features[-99:].copy_(torch.randint(-3, 4, (99, channels))).clone()
    weight = torch.eye(channels, dtype=torch.float16, device=gpu)[None].requires_grad_()
    out = kernels.convolution(features.requires_grad_(), weight, *maps)
    assert_same(out[-100:-1], tail)
    assert not out[:-100].any() and not out[-1].any()
    feature_gradient, weight_gradient = torch.autograd.grad(out, (features, weight), out.detach())
    assert_same(feature_gradient[-99:], tail)
    assert_same(weight_gradient[0], (tail.double().T @ tail.double()).half())
    del out, feature_gradient
    assert_same(kernels.gather_reduce(features.detach(), line[:, None])[-99:], tail)
