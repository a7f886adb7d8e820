"""Gather and reduce against a loop over Python lists."""

import pytest
import torch

from hypervox import kernels

ROWS = 11
KINDS = ["sum", "mean", "max", "weights", "weighted_mean", "channel_weights"]
CASES = [(kind, layout) for kind in KINDS for layout in ("table", "segments")][:-1]


@pytest.fixture(params=["cpp", "reference"])
def backend(request):
    torch.manual_seed(0)
    with kernels.use_backend(request.param):
        yield request.param


def links(layout, rows=ROWS):
    if layout == "table":
        index = torch.randint(-4, rows, (7, 3), dtype=torch.int32).clamp(min=-1)
        index[2], index[3] = -1, rows - 1  # No entry, and one row three times.
        return index, None
    return torch.randint(-1, rows, (20,), dtype=torch.int32), torch.tensor([1, 1, 2, 9, 9, 18], dtype=torch.int32)


def problem(kind, layout, channels=5, dtype=torch.float64):
    """A function of its differentiable inputs, the same by brute force, and those inputs."""
    index, starts = links(layout)
    reduce = kind.removeprefix("weighted_") if "weights" not in kind else "sum"
    name = {"weights": "weights", "weighted_mean": "weights", "channel_weights": "channel_weights"}.get(kind)
    shapes = [(ROWS, channels), *{None: [], "weights": [index.shape], "channel_weights": [(3, channels)]}[name]]

    def run(features, *weights):
        return kernels.gather_reduce(features, index, starts, reduce, **({name: weights[0]} if weights else {}))

    def brute_force(features, *weights):
        flat, bounds = index.flatten().tolist(), range(0, 22, 3) if starts is None else starts.tolist()
        out = []
        for begin, end in zip(bounds, bounds[1:]):  # noqa: B905, RUF007
            present = [j for j in range(begin, end) if flat[j] >= 0]
            terms = features[[flat[j] for j in present]]
            for w in weights:
                terms = terms * (w.flatten()[present, None] if name == "weights" else w[[j - begin for j in present]])
            out.append(getattr(terms, reduce.replace("max", "amax"))(0) if present else terms.sum(0))
        return torch.stack(out)

    return run, brute_force, [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("channels", [0, 1, 19, 64])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("kind", "layout"), CASES)
def test_values_and_gradients(backend, kind, layout, dtype, channels):
    run, brute_force, inputs = problem(kind, layout, channels, dtype)
    found, expected = run(*inputs), brute_force(*inputs)
    torch.testing.assert_close(found, expected)
    probe = torch.randn(found.shape[::-1], dtype=dtype).T
    torch.testing.assert_close(torch.autograd.grad(found, inputs, probe), torch.autograd.grad(expected, inputs, probe))


@pytest.mark.parametrize(("kind", "layout"), CASES)
def test_second_derivatives(backend, kind, layout):
    run, _, inputs = problem(kind, layout, channels=2)
    assert torch.autograd.gradcheck(run, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(run, inputs, fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_floats_accumulate_in_float32(backend, dtype):
    features = torch.ones(4096, 3, dtype=dtype, requires_grad=True)
    out = kernels.gather_reduce(features, *kernels.segments(torch.zeros(4096, dtype=torch.int32), 1), "mean")
    out.sum().backward()
    assert out.dtype == dtype and out.tolist() == [[1, 1, 1]] and (features.grad == 1 / 4096).all()


def test_integers_and_booleans(backend):
    table = torch.tensor([[0, 1], [1, -1], [-1, -1]], dtype=torch.int32)
    small, large = torch.tensor([[200], [101]], dtype=torch.uint8), torch.tensor([[-(2**60) - 1], [-(2**60) - 2]])
    assert kernels.gather_reduce(small, table).tolist() == [[301], [101], [0]]
    assert kernels.gather_reduce(small, table, reduce="mean").tolist() == [[150.5], [101], [0]]
    assert kernels.gather_reduce(large, table, reduce="max").tolist() == [[-(2**60) - 1], [-(2**60) - 2], [0]]
    merged = kernels.gather_reduce(torch.tensor([[True], [False]]), table)
    assert merged.dtype == torch.bool and merged.tolist() == [[True], [False], [False]]


def test_maximum_with_ties_infinities_and_nan(backend):
    inf, nan = float("inf"), float("nan")
    features = torch.tensor([[1, -inf, 5, nan], [1, -inf, nan, 7], [0, -inf, 9, nan]], requires_grad=True)
    out = kernels.gather_reduce(features, torch.tensor([[-1, 0, 1, 2]], dtype=torch.int32), reduce="max")
    out.backward(torch.full_like(out, inf))
    torch.testing.assert_close(out, torch.tensor([[1, -inf, nan, nan]]), equal_nan=True)
    assert features.grad.tolist() == [[inf, inf, 0, inf], [0, 0, inf, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize(("rows", "shape"), [(0, (0, 3)), (0, (4, 3)), (4, (0, 3)), (4, (2, 0))])
def test_empty(backend, reduce, rows, shape):
    features = torch.ones(rows, 2, requires_grad=True)
    out = kernels.gather_reduce(features, torch.full(shape, -1, dtype=torch.int32), reduce=reduce)
    out.sum().backward()
    assert out.shape == (shape[0], 2) and not out.any() and not features.grad.any()


def test_scatter_is_the_adjoint(backend):
    index, _ = links("table")
    x, y, weights = (torch.randn(s, dtype=torch.float64, requires_grad=True) for s in ((ROWS, 2), (7, 2), (7, 3)))
    gathered, scattered = kernels.gather_reduce(x, index, weights=weights), kernels.scatter_sum(y, index, ROWS, weights)
    torch.testing.assert_close((gathered * y).sum(), (scattered * x).sum())
    assert torch.autograd.gradgradcheck(lambda y, w: kernels.scatter_sum(y, index, ROWS, w), (y, weights))


def test_segments(backend):
    index, starts = kernels.segments(torch.tensor([3, 0, -1, 3, 0, 1], dtype=torch.int32), 5)
    assert index.tolist() == [1, 4, 5, 0, 3, -1] and starts.tolist() == [0, 2, 3, 3, 5, 5]


def test_bits_do_not_depend_on_threads():
    torch.manual_seed(0)
    features, kernel = torch.randn(6000, 70, requires_grad=True), torch.randn(9, 70, requires_grad=True)
    table, one_group = torch.randint(-3000, 6000, (6000, 9), dtype=torch.int32), torch.zeros(6000, dtype=torch.int32)

    def results(threads):
        torch.set_num_threads(threads)
        local = kernels.gather_reduce(features, table, channel_weights=kernel)
        pooled = [kernels.gather_reduce(local, *kernels.segments(one_group, 1), how) for how in ("mean", "max")]
        return *pooled, *torch.autograd.grad(sum(pooled).square().sum(), (features, kernel))

    before = torch.get_num_threads()
    try:
        assert all(map(torch.equal, results(1), results(3)))
    finally:
        torch.set_num_threads(before)


def test_a_long_sum_keeps_its_precision():
    features, one_group = torch.full((2**20, 1), 0.1), torch.zeros(2**20, dtype=torch.int32)
    mean = kernels.gather_reduce(features, *kernels.segments(one_group, 1), "mean")
    assert mean.item() == pytest.approx(0.1, rel=1e-5)


@pytest.mark.parametrize("layout", ["table", "segments"])
def test_opcheck(backend, layout):
    index, starts = links(layout)
    outputs = 7 if starts is None else 5
    x, y, weights = (torch.randn(s, requires_grad=True) for s in ((ROWS, 2), (outputs, 2), (index.numel(),)))
    ops = torch.ops.hypervox
    for operator, inputs in (
        (ops.gather_sum, (x, weights, index, starts, True)),
        (ops.scatter_sum, (y, weights, index, starts, None, ROWS)),
        (ops.gather_products, (x, y, index, starts, starts is None)),
        (ops.gather_max, (x, index, starts, True)),
        (ops.segments, (index.flatten(), ROWS)),
    ):
        assert set(torch.library.opcheck(operator, (*inputs, backend)).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("index", "starts", "options", "message"),
    [
        ([[2]], None, {}, "does not exist"),
        ([[2]], None, {"reduce": "max"}, "does not exist"),
        ([0, 1], [0, 3], {}, "ascend"),
        ([0, 1], [0, 2, 1], {}, "ascend"),
        ([0, 1], [], {}, "ascend"),
        ([0, 1], None, {}, "table"),
        ([[0]], None, {"reduce": "min"}, "reduce must be"),
        ([[0]], None, {"weights": torch.ones(2, 1)}, "must have the shape"),
        ([[0]], None, {"reduce": "max", "weights": torch.ones(1, 1)}, "exclude"),
        ([0], [0, 1], {"channel_weights": torch.ones(1, 1)}, "need a table"),
    ],
)
def test_bad_input(backend, index, starts, options, message):
    index, starts = (None if part is None else torch.tensor(part, dtype=torch.int32) for part in (index, starts))
    with pytest.raises(ValueError, match=message):
        kernels.gather_reduce(torch.ones(2, 1), index, starts, **options)
