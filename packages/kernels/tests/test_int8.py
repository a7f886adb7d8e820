"""The int8 kernels against integer sums over a brute-force neighbour table."""

import pytest
import torch

from hypervox import kernels
from packages.kernels.tests.test_convolution import (
    CUBE,
    LOPSIDED,
    brute_table,
    implementation,
    narrow_tiles,
    oracle,
    random_set,
    threads,
)

IMPLEMENTATIONS = ["reference", *narrow_tiles("int8")]


def unit_weights(codes, zeros):
    """Weights for which the scales of the input and of the weight are both 1."""
    outputs = torch.tensor([[0.0], [255.0]]).expand(2, codes.shape[2])
    return kernels.Int8Weights(codes, torch.ones(codes.shape[2]), torch.stack([-zeros, 255 - zeros]).float(), outputs)


def draw(volume, inputs, outputs, rows):
    torch.manual_seed(inputs + outputs)
    zeros = torch.randint(256, (inputs,))
    codes = torch.randint(-64, 65, (volume, inputs, outputs), dtype=torch.int8)
    return codes, zeros, torch.randint(256, (rows, inputs)) - zeros


@pytest.mark.parametrize("name", IMPLEMENTATIONS)
@pytest.mark.parametrize("channels", [(1, 1), (3, 17), (4, 32), (21, 48), (32, 64), (66, 96), (8, 150)])
@pytest.mark.parametrize(("sources", "targets"), [(90, 70), (1, 1), (5, 0), (0, 5)])
def test_sums_are_exact(name, channels, sources, targets):
    source, target = random_set(sources, 0), random_set(targets, 1)
    codes, zeros, features = draw(5, *channels, sources)
    with implementation(name):
        forward = kernels.kernel_map(source, target, LOPSIDED, (1, 1), False)
        found = kernels.convolution(features.float(), unit_weights(codes, zeros), forward)
    assert torch.equal(found, oracle(features, codes.long(), brute_table(source, target, LOPSIDED)).float())


@pytest.mark.parametrize("name", IMPLEMENTATIONS)
@pytest.mark.parametrize("count", [1, 3])
def test_many_blocks_a_mirrored_map_and_none(name, count):
    cells = random_set(2500, 0)
    codes, zeros, features = draw(9, 12, 40, 2500)
    with implementation(name), threads(count):
        mirrored = kernels.kernel_map(cells, cells, CUBE, (1, 1), True).mirror()
        found = kernels.convolution(features.float(), unit_weights(codes, zeros), mirrored)
        pointwise = kernels.convolution(features.float(), unit_weights(codes[:1], zeros))
    assert torch.equal(found, oracle(features, codes.long().flip(0), brute_table(cells, cells, CUBE)).float())
    assert torch.equal(pointwise, (features @ codes[0].long()).float())


@pytest.mark.parametrize("name", IMPLEMENTATIONS)
@pytest.mark.parametrize("pair", [(127, 1), (-127, -1), (127, -127), (64, 64)])
def test_the_largest_terms_do_not_saturate(name, pair):
    codes = torch.tensor(pair * 32, dtype=torch.int8).reshape(1, 64, 1)
    features = torch.tensor([[255, 255], [255, 0], [0, 255]]).repeat(1, 32)
    with implementation(name):
        found = kernels.convolution(features.float(), unit_weights(codes, torch.zeros(64)))
    assert torch.equal(found, (features @ codes[0].long()).float())


@kernels.defer_int8()
def chain(cells, features, weights):
    """A norm, a sum, a ReLU and a concatenation between convolutions."""
    forward = kernels.kernel_map(cells, cells, CUBE, (1, 1), False)
    ramp = torch.linspace(0.5, 2, weights[0].shape[2], device=features.device)
    first, second = (kernels.convolution(features, weight, forward) for weight in weights[:2])
    joined = torch.cat([(kernels.batch_norm(first, ramp, ramp, ramp, -ramp) + second).relu(), second], 1)
    assert (type(joined) is torch.Tensor) == isinstance(weights[0], torch.Tensor)  # In int8 it is still deferred.
    return kernels.convolution(joined, weights[2], forward, bias=ramp[:5])


def chain_weights(width):
    torch.manual_seed(0)
    floats = [torch.randn(9, *shape) / 8 for shape in ((6, width), (6, width), (2 * width, 5))]
    extremes = torch.tensor([[-6.0], [6.0]])
    weights = [kernels.Int8Weights.quantize(w, *(extremes.expand(2, size) for size in w.shape[1:])) for w in floats]
    weights[0].defers = weights[1].defers = True
    return floats, weights


@pytest.mark.parametrize("name", narrow_tiles("int8"))
@pytest.mark.parametrize("width", [7, 32, 41])
def test_bytes_between_layers_have_the_same_bits_everywhere(name, width):
    (floats, weights), cells, features = chain_weights(width), random_set(300, 0), torch.randn(300, 6)
    with implementation("reference"):
        expected = chain(cells, features, weights)
    with implementation(name):
        assert torch.equal(chain(cells, features, weights), expected)
    exact = chain(cells, features, floats)
    assert (expected - exact).norm() < 0.05 * exact.norm()


@pytest.mark.parametrize("name", IMPLEMENTATIONS)
def test_values_outside_the_range_are_clipped(name):
    features = torch.tensor([[-7.0, 1e30, torch.inf, -torch.inf, torch.nan, 2.5, 3.5]]).repeat(1, 3)
    with implementation(name):
        found = kernels.convolution(features, unit_weights(torch.eye(21, dtype=torch.int8)[None], torch.zeros(21)))
    assert found.tolist() == [[0, 255, 255, 0, 0, 2, 4] * 3]


@pytest.mark.parametrize("name", IMPLEMENTATIONS)
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([100.25, 0.25], [100, 0]),
        ([200.25, 0.25], [200.25, 0.25]),
        ([100.25, -3.0], [100.25, -3]),
        ([1.25, 0.25], [1.25, 0.25]),
    ],
    ids=["within", "above the checked range", "below what a byte holds", "far smaller"],
)
def test_a_checked_range_decides_between_int8_and_floats(name, given, expected):
    extremes = torch.tensor([[0.0, 0.0], [255.0, 255.0]])
    checked = torch.tensor([[-10.0, -10.0], [200.0, 200.0]])
    weights = kernels.Int8Weights(torch.eye(2, dtype=torch.int8)[None], torch.ones(2), extremes, extremes, checked)
    with implementation(name):
        assert kernels.convolution(torch.tensor([given]), weights).tolist() == [expected]


def test_each_instruction_set_has_its_own_tiles():
    with_dot = {"avx2": {"avx2_vnni"}, "avx512": {"vnni", "avx2_vnni"}, "neon": {"neon_dot"}, "portable": set()}
    default = kernels.narrow_instructions()
    for name in kernels.instruction_sets():
        plain = "avx2" if name == "avx512" else name
        with kernels.use_instruction_set(name, dot_products=False):
            assert kernels.narrow_instructions() == {"int8": plain, "bfloat16": "widened"}
        with kernels.use_instruction_set(name, dot_products=True):
            assert kernels.narrow_instructions()["int8"] in {plain, *with_dot[name]}
        assert kernels.narrow_instructions() == default


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        (torch.full((1, 2, 1), 65, dtype=torch.int8), "neighbouring channels"),
        (torch.zeros(40000, 2, 1, dtype=torch.int8), "int32 can sum"),
        (torch.zeros(1, 2, 1), "codes cannot be"),
    ],
)
def test_weights_that_could_give_wrong_sums_are_refused(codes, message):
    with pytest.raises(ValueError, match=message):
        unit_weights(codes, torch.zeros(2))
