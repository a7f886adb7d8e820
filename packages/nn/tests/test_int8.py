"""`to_int8` against the float network that it copies."""

import copy
import pickle
from pathlib import Path

import pytest
import torch

from hypervox import kernels, nn

D = {"dimension": 2}


class Narrow(nn.models.MinkUNet14):
    PLANES, INIT_DIM = (8, 16, 16, 16, 16, 16, 8, 8), 8


class Custom(torch.nn.Module):
    """Three convolutions and a norm, joined by any function."""

    def __init__(self, function):
        super().__init__()
        self.a, self.b, self.c = (nn.Convolution(width, 8, 3, bias=True, **D) for width in (3, 3, 8))
        self.norm, self.function = nn.BatchNorm(8), function

    def forward(self, x):
        return self.function(self, self.a(x), self.b(x))


def edited_in_place(m, a, b):
    a.F[:, 0] = 1
    a.F.mul_(2)
    return m.c(a)


def aliased(m, a, b):
    before = a.F
    a += b
    return m.c(a.with_features(before))


def read_before_a_relu(m, a, b):
    kept = m.norm(a)
    return m.c(nn.ReLU()(kept)) + kept + a


FORWARDS = {
    "residual": lambda m, a, b: m.c(nn.ReLU(inplace=True)(m.norm(a) + b)),
    "sum after a relu": lambda m, a, b: m.c(nn.ReLU()(a) + b),
    "norm after a sum": lambda m, a, b: m.c(m.norm(a + b)),
    "three terms": lambda m, a, b: m.c(a + b + a),
    "product": lambda m, a, b: m.c(a * b),
    "pooling": lambda m, a, b: m.c(nn.MaxPooling(3, **D)(a)),
    "edited in place": edited_in_place,
    "aliased": aliased,
    "read before a relu": read_before_a_relu,
    "a small term that is read again": lambda m, a, b: m.c(nn.ReLU()(a + b)) + b,
    "read by a convolution after a relu": lambda m, a, b: m.c(nn.ReLU()(a)) + a,
}


def scan(seed, rows=150):
    generator = torch.Generator().manual_seed(seed)
    places = torch.randperm(24 * 24, generator=generator)[:rows]
    cells = torch.stack([places * 0, places // 24 - 12, places % 24 - 12], 1)
    return nn.SparseTensor(torch.randn(rows, 3, generator=generator), cells)


def warmed(build):
    torch.manual_seed(0)
    model = build()
    with torch.no_grad():
        for seed in range(30):
            model(scan(seed))
    return model.eval()


def converted(model, **options):
    return nn.to_int8(model, map(scan, range(24)), **options)


def error(found, expected):
    return ((found.F - expected.F).norm() / expected.F.norm()).item()


@pytest.fixture(scope="module")
def unet():
    return warmed(lambda: Narrow(3, 5, D=2))


@pytest.mark.parametrize("name", FORWARDS)
def test_any_forward_is_followed(name):
    model = warmed(lambda: Custom(FORWARDS[name]))
    assert 0 < error(converted(model)(scan(3)), model(scan(3))) < 0.03


def test_a_unet_has_floats_only_at_its_ends(unet, monkeypatch):
    before, results = copy.deepcopy(unet.state_dict()), []
    narrow = converted(unet)
    torch.testing.assert_close(unet.state_dict(), before, rtol=0, atol=0)
    for name in ("int8_convolution", "recode"):
        run = getattr(kernels.cpu, name)
        monkeypatch.setattr(kernels.cpu, name, lambda *a, run=run: results.append(run(*a)) or results[-1])
    found = narrow(scan(99))
    assert [result.dtype for result in results] == [torch.uint8] * (len(results) - 1) + [torch.float32]
    assert type(found.F) is torch.Tensor and error(found, unet(scan(99))) < 0.1
    assert narrow(scan(0, rows=0)).F.shape == (0, 5)
    with torch.inference_mode():
        assert torch.equal(narrow(scan(99)).F, found.F)


def test_it_is_stored_and_copied(unet, tmp_path):
    narrow = converted(unet, keep=["final"])
    assert isinstance(narrow.final.kernel, torch.Tensor)
    torch.save(narrow.state_dict(), tmp_path / "int8.pt")
    loaded = nn.load_int8(Narrow(3, 5, D=2), torch.load(tmp_path / "int8.pt"))
    for other in (loaded, copy.deepcopy(narrow), pickle.loads(pickle.dumps(narrow))):
        assert torch.equal(other(scan(9)).F, narrow(scan(9)).F)


def test_version_1_opens():
    state, features, cells, expected = torch.load(Path(__file__).parent / "data" / "int8_v1.pt")
    model = nn.load_int8(Custom(FORWARDS["residual"]), state)
    torch.testing.assert_close(model(nn.SparseTensor(features, cells)).F, expected)
    with pytest.raises(ValueError, match="has int8 version 3"):
        nn.load_int8(Custom(None), state | {"a.kernel.int8_version": torch.tensor(3)})


def test_version_2_opens_with_its_checked_ranges():
    state, features, cells, expected = torch.load(Path(__file__).parent / "data" / "int8_v2.pt")
    model = nn.load_int8(Custom(FORWARDS["residual"]), state)
    for factor, known in zip((1, 10), expected, strict=True):
        torch.testing.assert_close(model(nn.SparseTensor(factor * features, cells)).F, known)


def test_a_state_brings_its_own_choice_of_clipping():
    model = warmed(lambda: Custom(FORWARDS["residual"]))
    x = scan(3).with_features(10 * scan(3).F)
    checking = converted(model)
    clipping = converted(model, clip=True)
    assert error(checking(x), model(x)) < 0.03 and error(clipping(x), model(x)) > 0.3
    for source, target in ((checking, copy.deepcopy(clipping)), (clipping, copy.deepcopy(checking))):
        target.load_state_dict(source.state_dict())
        assert torch.equal(target(x).F, source(x).F)


def test_layers_that_it_cannot_take_stay_in_floats():
    layers = nn.Convolution(3, 8, 3, **D), nn.Convolution(8, 8, 3, groups=2, **D), nn.Convolution(8, 4, 3, **D)
    layers[2].register_forward_hook(lambda layer, x, y: y.with_features(-y.F))
    model = warmed(lambda: torch.nn.Sequential(*layers))
    narrow = converted(model)
    assert [isinstance(layer.kernel, torch.Tensor) for layer in narrow] == [False, True, True]
    assert error(narrow(scan(3)), model(scan(3))) < 0.03


def test_misuse_is_named(unet):
    for examples, kind, message in (
        (scan(0), TypeError, "list of inputs"),
        ([], ValueError, "brings rows"),
        ([scan(0).with_features(torch.full((150, 3), torch.nan))], ValueError, "conv0p1s1: .*NaN"),
    ):
        with pytest.raises(kind, match=message):
            nn.to_int8(unet, examples)
    with pytest.raises(ValueError, match="names no layer"):
        converted(unet, keep=["finale"])
    with pytest.raises(ValueError, match="not the state_dict"):
        nn.load_int8(unet, unet.state_dict())
    with pytest.raises(RuntimeError, match="no gradient"):
        converted(unet)(scan(0).with_features(torch.ones(150, 3, requires_grad=True)))
