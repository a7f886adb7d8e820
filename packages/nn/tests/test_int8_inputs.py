"""An int8 copy on inputs unlike its examples, and in programs that treat its weights and results as plain tensors."""

import pytest
import torch
from torch.nn import Sequential

from hypervox import kernels, nn
from tests import kit

FEATURES, CELLS = kit.scan(300, 4, samples=1)
POSITIVE = FEATURES.abs()


def conv(inputs=8, outputs=8, size=3):
    return nn.Convolution(inputs, outputs, size, dimension=3)


class Program(torch.nn.Module):
    """Any function of some layers and a sparse tensor, as a module of plain tensors."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = torch.nn.ModuleList(layers)

    def forward(self, features, cells=CELLS):
        return self.function(nn.SparseTensor(features, cells), *self.layers)


def chain(*layers):
    return Program(lambda x, net: net(x).F, Sequential(*layers))


def residual():
    shortcut = Sequential(conv(4, 16, 1), nn.BatchNorm(16))
    return chain(nn.BasicBlock(4, 16, downsample=shortcut, dimension=3), conv(16, 8, 1))


MODELS = {
    "plain": lambda: chain(conv(4), nn.ReLU(), conv(), nn.ReLU(), conv()),
    "residual": residual,
    "after a norm and a linear layer": lambda: chain(nn.BatchNorm(4), nn.Linear(4, 8), conv(), nn.ReLU(), conv()),
    "concatenated": lambda: Program(lambda x, a, b: b(nn.cat(a(x), x)).F, conv(4), conv(12)),
    "added": lambda: Program(lambda x, a, b: b(a(x) + x).F, conv(4, 4), conv(4)),
}
# The example, and then the input.
CHANGES = {
    "other side": (POSITIVE, -POSITIVE),
    "one channel's sign": (POSITIVE, POSITIVE * torch.tensor([1, -1, 1, 1])),
    "larger": (FEATURES, 30 * FEATURES),
    "smaller": (FEATURES, FEATURES / 300),
    "far away": (FEATURES, FEATURES + 1000),
    "nearer to 0": (POSITIVE + 30, POSITIVE + 10),
    "a channel that was 0": (FEATURES * torch.tensor([1, 0, 1, 1]), FEATURES),
    "a channel that was quiet": (FEATURES * torch.tensor([1, 1e-3, 1, 1]), FEATURES),
}


def warmed(build, example, seed=0):
    torch.manual_seed(seed)
    model = build().requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm1d):
            layer.momentum = 1.0
    model(example)
    return model.eval()


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", MODELS)
def test_the_caller_s_features_are_followed(name, change):
    example, given = CHANGES[change]
    model = warmed(MODELS[name], example)
    assert kit.relative_error(nn.to_int8(model, [example])(given), model(given)) < 0.08


def test_one_row_out_of_range_is_followed():
    model = warmed(MODELS["plain"], FEATURES)
    narrow = nn.to_int8(model, [FEATURES])
    given = FEATURES.clone()
    given[7] = 100
    assert kit.relative_error(narrow(given), model(given)) < 0.05
    given[7] = torch.nan
    assert torch.equal(narrow(given).isnan(), model(given).isnan())


@pytest.mark.parametrize("route", ["export", "compile"])
def test_a_traced_copy_follows_the_caller_s_features(route):
    model = warmed(MODELS["plain"], POSITIVE)
    narrow = nn.to_int8(model, [POSITIVE])
    if route == "export":
        rows = {0: torch.export.Dim("rows")}
        traced = torch.export.export(narrow, (POSITIVE[:50], CELLS[:50]), dynamic_shapes=(rows, rows)).module()
    else:
        traced = torch.compile(narrow, fullgraph=True, dynamic=True, backend="aot_eager")
    assert torch.equal(traced(POSITIVE, CELLS), narrow(POSITIVE))
    assert kit.relative_error(traced(-10 * POSITIVE, CELLS), model(-10 * POSITIVE)) < 0.05


@pytest.mark.parametrize("example", [POSITIVE + 1, -POSITIVE - 3, torch.ones(300, 4)], ids=["above", "below", "ones"])
def test_a_shortcut_that_is_far_from_0_keeps_its_example_in_int8(example, monkeypatch):
    model = warmed(residual, example + FEATURES / 4)
    expected = model(example)
    narrow = nn.to_int8(model, [example])
    monkeypatch.delattr(kernels.cpu, "convolution")
    assert kit.relative_error(narrow(example), expected) < 0.05


def through_data(features):
    kept = torch.zeros(features.shape)
    kept.data = features
    return kept


USES = {
    "data": lambda features: features.data,
    "assigned to data": through_data,
    "capsule": lambda features: torch.from_dlpack(torch.to_dlpack(features)),
    "dlpack": torch.from_dlpack,
    "numpy": lambda features: torch.from_numpy(features.numpy()),
    "parameter": torch.nn.Parameter,
    "storage": lambda features: torch.empty(0).set_(features.untyped_storage()).view(features.shape),
}


@pytest.mark.parametrize("place", ["inside", "afterwards"])
@pytest.mark.parametrize("use", USES)
def test_features_between_layers_have_memory_when_it_is_asked_for(use, place):
    def forward(x, first, second):
        middle = first(x)
        second(middle)
        return USES[use](middle.F) + 0 if place == "inside" else middle.F

    model = warmed(lambda: Program(forward, conv(4), conv()), FEATURES)
    found = nn.to_int8(model, [FEATURES])(FEATURES)
    assert type(found) is torch.Tensor
    assert kit.relative_error(USES[use](found), model(FEATURES)) < 0.03


QUESTIONS = {
    "device": (lambda layer, features: features.to(layer.kernel.device, layer.kernel.dtype), True),
    "parameters": (lambda layer, features: features.to(next(layer.parameters()).device), True),
    "as a parameter": (lambda layer, features: features.to(next(layer.parameters())), False),
    "type_as": (lambda layer, features: features.type_as(layer.kernel), False),
    "is_cuda": (lambda layer, features: features.cuda() if layer.kernel.is_cuda else features, False),
    "new_zeros": (lambda layer, features: features + layer.kernel.new_zeros(1), False),
    "values": (lambda layer, features: features * layer.kernel.abs().max(), False),
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_forward_may_ask_about_a_weight(question):
    ask, is_converted = QUESTIONS[question]

    def forward(x, first, second):
        return second(first(x.with_features(ask(first, x.F)))).F

    model = warmed(lambda: Program(forward, conv(4), conv()), FEATURES)
    narrow = nn.to_int8(model, [FEATURES])
    assert isinstance(narrow.layers[0].kernel, kernels.Int8Weights) == is_converted
    assert 0 < kit.relative_error(narrow(FEATURES), model(FEATURES)) < 0.03


def test_parameters_tell_the_type_and_device_after_a_move():
    narrow = nn.to_int8(warmed(MODELS["plain"], FEATURES), [FEATURES]).double()
    parameter = next(narrow.parameters())
    assert (parameter.dtype, parameter.device.type) == (torch.float64, "cpu")
    assert narrow(FEATURES.double()).dtype == torch.float64
