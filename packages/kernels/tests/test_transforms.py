"""`torch.func`, forward mode, the profiler and the FLOP counter, against the same sums in dense torch operators."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from hypervox import kernels
from hypervox.kernels import _registry, internals

OFFSETS, ROWS, CHANNELS = (0, 0, 1, 0, -1, 1), 7, 3
CELLS = torch.tensor([[0, 1, 1], [0, 0, 0], [0, 1, 0], [0, 0, 1], [0, 2, 0], [1, 0, 0], [0, 5, 5]], dtype=torch.int32)
MOVED = CELLS[:, None] + functional.pad(torch.tensor(OFFSETS).view(3, 2), (1, 0))
LINKED = (MOVED[:, :, None] == CELLS).all(3).double()  # Output row, offset, input row.
TABLE = torch.where(LINKED.any(2), LINKED.argmax(2), -1).int()
PAIRS = int(LINKED.sum())


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def convolve(x, weight, bias=None, residual=None, relu=False):
    cells = kernels.unique(CELLS)[0]
    maps = (kernels.kernel_map(cells, cells, OFFSETS, (sign, sign), True) for sign in (1, -1))
    return kernels.convolution(x, weight, *maps, bias=bias, residual=residual, relu=relu)


def dense_convolve(x, weight):
    return torch.einsum("mkn,ni,kio->mo", LINKED, x, weight)


def dense_norm(x, weight, bias):
    return (x - x.mean(0)) / (x.var(0, correction=0) + 1e-5).sqrt() * weight + bias


def block(x, weight, gain):
    hidden = kernels.relu(kernels.batch_norm(x, None, None, gain, gain, True), inplace=True)
    return kernels.concatenate([kernels.add(convolve(hidden, weight), x), kernels.relu(x)])


X, WEIGHT, VECTOR, FACTORS = (ROWS, CHANNELS), (3, CHANNELS, CHANNELS), (CHANNELS,), (ROWS, 3)
RUNNING = normal(CHANNELS), normal(CHANNELS).exp()
CONSTANTS = normal(*X), normal(*WEIGHT)
# Ours, its oracle, and the shapes of their inputs.
CASES = {
    "convolution": (convolve, dense_convolve, [X, WEIGHT]),
    "epilogue": (
        lambda *inputs: convolve(*inputs, relu=True),
        lambda x, w, b, r: (dense_convolve(x, w) + b + r).relu(),
        [X, WEIGHT, VECTOR, X],
    ),
    "bias_alone": (
        lambda b: convolve(*CONSTANTS, b),
        lambda b: dense_convolve(*CONSTANTS) + b,
        [VECTOR],
    ),
    "mean": (
        lambda x: kernels.gather_reduce(x, TABLE, reduce="mean"),
        lambda x: LINKED.sum(1) @ x / LINKED.sum((1, 2))[:, None],
        [X],
    ),
    "max": (
        lambda x: kernels.gather_reduce(x, TABLE, reduce="max"),
        lambda x: (x + LINKED.sum(1).log()[:, :, None]).amax(1),
        [X],
    ),
    "segments": (
        lambda x: kernels.gather_reduce(x, *kernels.segments(CELLS[:, 0], 2)),
        lambda x: torch.eye(2).double()[CELLS[:, 0]].T @ x,
        [X],
    ),
    "weights": (
        lambda x, w: kernels.gather_reduce(x, TABLE, weights=w),
        lambda x, w: torch.einsum("mkn,nc,mk->mc", LINKED, x, w),
        [X, FACTORS],
    ),
    "channel_weights": (
        lambda x, w: kernels.gather_reduce(x, TABLE, channel_weights=w),
        lambda x, w: torch.einsum("mkn,nc,kc->mc", LINKED, x, w),
        [X, (3, CHANNELS)],
    ),
    "scatter": (
        lambda x, w: kernels.scatter_sum(x, TABLE, ROWS, w),
        lambda x, w: torch.einsum("mkn,mc,mk->nc", LINKED, x, w),
        [X, FACTORS],
    ),
    "running_norm": (
        lambda x, w: kernels.batch_norm(x, *RUNNING, w),
        lambda x, w: (x - RUNNING[0]) / (RUNNING[1] + 1e-5).sqrt() * w,
        [X, VECTOR],
    ),
    "block": (
        block,
        lambda x, w, g: torch.cat([dense_convolve(dense_norm(x, g, g).relu(), w) + x, x.relu()], 1),
        [X, WEIGHT, VECTOR],
    ),
}


def loss(f):
    return lambda *inputs: f(*inputs).sin().sum()


def others(inputs):
    return tuple(x.cos() for x in inputs)


def leaves(inputs):
    return [x.clone().requires_grad_() for x in inputs]


def gradient(f, inputs):
    return func.grad(loss(f), tuple(range(len(inputs))))


def along(f):
    return lambda *inputs: func.jvp(f, inputs, others(inputs))[1]


def late_vjp(f, inputs):
    out, pull = func.vjp(f, *inputs)
    return out, pull(out.cos())


def dual_numbers(f, inputs):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(f(*map(forward_ad.make_dual, inputs, others(inputs)))))


def dual_gradients(f, inputs):
    inputs = leaves(inputs)
    with forward_ad.dual_level():
        duals = list(map(forward_ad.make_dual, inputs, others(inputs)))
        return [tuple(forward_ad.unpack_dual(g)) for g in torch.autograd.grad(loss(f)(*duals), duals)]


def autograd_round(transform):
    def run(f, inputs):
        inputs = leaves(inputs)
        return torch.autograd.grad(loss(transform(f))(*inputs), inputs, materialize_grads=True)

    return run


def transformed_backward(f, inputs):
    """The graph is an ordinary one, and only its backward pass is transformed."""
    inputs = leaves(inputs)
    out = f(*inputs)

    def pull(v):
        return torch.autograd.grad(out, inputs, v, retain_graph=True)

    v = out.detach().cos()
    return torch.vmap(pull)(torch.stack([v, v.sin()])), func.jvp(pull, (v,), (v.sin(),))


def zero_tensor_gradient(f, inputs):
    inputs = leaves(inputs)
    return torch.autograd.grad(f(*inputs).sgn().sum(), inputs)


TRANSFORMS = {
    "grad": lambda f, inputs: gradient(f, inputs)(*inputs),
    "vjp": late_vjp,
    "jvp": lambda f, inputs: func.jvp(f, inputs, others(inputs)),
    "dual_numbers": dual_numbers,
    "dual_gradients": dual_gradients,
    "jvp_of_jvp": lambda f, inputs: along(along(f))(*inputs),
    "jvp_of_grad": lambda f, inputs: along(gradient(f, inputs))(*inputs),
    "grad_of_jvp": lambda f, inputs: gradient(along(loss(f)), inputs)(*inputs),
    "grad_of_grad": lambda f, inputs: gradient(func.grad(loss(f)), inputs)(*inputs),
    "autograd_round_jvp": autograd_round(lambda f: along(loss(f))),
    "functionalize": lambda f, inputs: func.functionalize(lambda *x: f(*(t.clone().mul_(2) for t in x)))(*inputs),
    "autograd_round_functionalize": autograd_round(func.functionalize),
    "vmap": lambda f, inputs: torch.vmap(f, 1)(*(torch.stack([x, x.cos()], 1) for x in inputs)),
    "hessian": lambda f, inputs: func.hessian(loss(f), len(inputs) - 1)(*inputs),
    "transformed_backward": transformed_backward,
    "zero_tensor_gradient": zero_tensor_gradient,
}


def inputs_of(case):
    return tuple(normal(*shape, seed=seed + 1) for seed, shape in enumerate(CASES[case][2]))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transform_matches_dense_torch(transform, case):
    ours, dense = (TRANSFORMS[transform](f, inputs_of(case)) for f in CASES[case][:2])
    torch.testing.assert_close(ours, dense)


@pytest.mark.parametrize("case", ["epilogue", "max", "block"])
def test_reference_back_end_under_nested_transforms(case):
    with kernels.use_backend("reference"):
        torch.testing.assert_close(*(TRANSFORMS["jvp_of_grad"](f, inputs_of(case)) for f in CASES[case][:2]))


def test_editing_a_result_leaves_the_tangent_of_its_residual():
    tangent = torch.ones(X, dtype=torch.float64)
    func.jvp(lambda r: convolve(normal(*X), normal(*WEIGHT), residual=r).mul_(2), (normal(*X),), (tangent,))
    assert (tangent == 1).all()


@pytest.mark.parametrize("transform", ["grad", "jvp", "dual_numbers", "functionalize"])
def test_transformed_norm_tracks_its_statistics_once(transform):
    def tracked(norm):
        running = [part.clone() for part in RUNNING]
        return TRANSFORMS[transform](lambda x: norm(x, *running, training=True), (normal(*X),)), running

    torch.testing.assert_close(tracked(kernels.batch_norm), tracked(functional.batch_norm))


def test_vmap_over_coordinates_is_refused():
    with pytest.raises(NotImplementedError, match="vmap cannot map hypervox::unique over coordinates"):
        torch.vmap(lambda cells: kernels.unique(cells)[1])(torch.stack([CELLS, CELLS]))


PRODUCTS = {"convolution": PAIRS * CHANNELS**2, "block": PAIRS * CHANNELS**2, "mean": 0, "max": 0} | dict.fromkeys(
    ["weights", "channel_weights", "scatter"], PAIRS * CHANNELS
)


@pytest.mark.parametrize("backend", ["cpp", "reference"])
@pytest.mark.parametrize("case", PRODUCTS)
def test_flops_count_the_pairs_that_exist(case, backend):
    f, inputs = CASES[case][0], leaves(inputs_of(case))
    with kernels.use_backend(backend):
        with torch.inference_mode(), FlopCounterMode(display=False) as forward:
            f(*inputs_of(case))
        total = f(*inputs).sum()
        with FlopCounterMode(display=False) as backward:
            total.backward()
    assert (forward.get_total_flops(), backward.get_total_flops()) == (2 * PRODUCTS[case], 4 * PRODUCTS[case])


@pytest.mark.parametrize("first", ["torch.utils.flop_counter", "hypervox.kernels"])
def test_flops_are_counted_whichever_is_imported_first(first):
    """Both counters are older than the first call, which comes as an exported program's does."""
    script = f"""
import {first}, sys, torch, hypervox.kernels
from torch.utils.flop_counter import FlopCounterMode
assert not any(type(finder).__module__.startswith("hypervox") for finder in sys.meta_path)
convolution = torch.ops.hypervox.convolution
own_formula = FlopCounterMode(display=False, custom_mapping={{convolution: lambda *_, **__: 7}})
for counter in (FlopCounterMode(display=False), FlopCounterMode(display=False), own_formula):
    with torch.inference_mode(), counter:
        convolution(torch.ones(5, 2), torch.ones(1, 2, 3), None, None, False, [], False, [], False, "cpp")
    print(counter.get_total_flops())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["60", "60", "7"]


class Lacking:
    """A module of torch without one of its names. Torch's own code keeps the whole module."""

    def __init__(self, module, path):
        self.module = module
        self.name, _, self.rest = path.partition(".")

    def __getattr__(self, name):
        if name != self.name:
            return getattr(self.module, name)
        if not self.rest:
            raise AttributeError(name)
        return Lacking(getattr(self.module, name), self.rest)


SHORT_CUT_NAMES = [
    (_registry, "torch", "_C._len_torch_dispatch_stack"),
    (_registry, "torch", "_C._get_tracing_state"),
    (_registry, "torch", "_C._has_storage"),
    (_registry, "torch", "_is_functional_tensor"),
    (internals, "torch", "_C._is_torch_function_mode_enabled"),
    (internals, "forward_ad", "_current_level"),
    (internals, "profiler", "_is_profiler_enabled"),
]


@pytest.mark.parametrize(("user", "module", "path"), SHORT_CUT_NAMES, ids=[path for *_, path in SHORT_CUT_NAMES])
def test_a_torch_that_lacks_a_private_name_gets_the_dispatcher(monkeypatch, user, module, path):
    def gradients(f):
        inputs = leaves(inputs_of("block"))
        return torch.autograd.grad(loss(f)(*inputs), inputs)

    def redispatch(operator, *inputs, original=internals.redispatch_below_autograd):
        dispatched.add(operator)
        return original(operator, *inputs)

    dispatched = set()
    monkeypatch.setattr(internals, "redispatch_below_autograd", redispatch)
    ours, dense, _ = CASES["block"]
    gradients(ours)
    assert not dispatched
    monkeypatch.setattr(user, module, Lacking(getattr(user, module), path))
    torch.testing.assert_close(gradients(ours), gradients(dense))
    assert torch.ops.hypervox.convolution.default in dispatched


def run_every_operator():
    cells = kernels.generate(kernels.stride(CELLS, (2, 2))[0].cells, OFFSETS, (1, 1), (1, 1))
    kernels.lookup(cells, CELLS)
    kernels.near_points(CELLS[:, 1:], CELLS[:, 0], k=2)
    extremes = torch.tensor([[0.0], [1.0]])
    weights = kernels.Int8Weights.quantize(extremes[None, 1:], extremes, extremes, checked_range=extremes)
    for features in (extremes, extremes + 5):  # Within the range, and beyond it.
        kernels.convolution(features, weights)
    kernels.curve_order(CELLS, "hilbert")
    rows = torch.ones(2, 1, 8, requires_grad=True)
    kernels.attention(rows, rows, rows, torch.tensor([0, 0]), torch.tensor([2, 2])).sum().backward()
    for case in ("block", "max", "segments", "weights"):
        CASES[case][0](*leaves(inputs_of(case))).sum().backward()


def registered():
    return {name for name in torch._C._dispatch_get_all_op_names() if name.startswith("hypervox::")}


def test_profiler_sees_every_operator_once_a_call():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        run_every_operator()
    counts = {event.key: event.count for event in profile.key_averages()}
    assert registered() | {"hypervox::batch_norm"} <= counts.keys()
    assert [counts[f"hypervox::{name}"] for name in ("unique", "convolution", "weight_gradient")] == [1, 2, 1]


def test_function_mode_sees_the_operators():
    seen = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            seen.append(function)
            return function(*arguments, **options or {})

    with Watch():
        convolve(*inputs_of("convolution"))
    assert torch.ops.hypervox.convolution.default in seen


def test_two_threads_get_the_bits_of_one():
    def step(seed):
        generator = torch.Generator().manual_seed(seed)
        cells = kernels.unique(torch.randint(12, (3000, 3), generator=generator, dtype=torch.int32) * 3 // 2)[0]
        ahead = kernels.kernel_map(cells, cells, (-1, 0, 0, 0, 1, 0), (1, 1), True)
        x, weight = leaves([normal(len(cells.cells), 32, seed=seed), normal(3, 32, 32)])
        hidden = kernels.relu(kernels.batch_norm(x, None, None, training=True))
        out = kernels.convolution(hidden, weight, ahead, ahead.mirror())
        kernels.empty_cache()
        return torch.autograd.grad(out.square().sum(), [x, weight])

    with ThreadPoolExecutor(2) as threads:
        torch.testing.assert_close(list(threads.map(step, range(20))), list(map(step, range(20))), rtol=0, atol=0)
