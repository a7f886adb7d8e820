"""A fused model gives what the original gives in evaluation."""

import copy
import pickle

import pytest
import torch
from torch.nn import Sequential

from hypervox import kernels, nn


def conv(cin=4, cout=4, size=3, **options):
    return nn.Convolution(cin, cout, size, dimension=2, **options)


@pytest.fixture
def norms_run(monkeypatch):
    calls, batch_norm = [], kernels.batch_norm
    monkeypatch.setattr(kernels, "batch_norm", lambda *given, **named: calls.append(1) or batch_norm(*given, **named))
    return calls


class Doubled(nn.Convolution):
    def forward(self, x):
        return super().forward(x) * super().forward(x)


def hooked():
    layer = conv()
    layer.register_forward_hook(lambda module, inputs, out: out * out)
    return layer


def shared():
    layer = conv()
    return Sequential(layer, nn.BatchNorm(4), layer, nn.BatchNorm(4), nn.ReLU(), layer)


def shortcut(width):
    return Sequential(conv(4, width, 1, stride=2), nn.BatchNorm(width))


class Chain(Sequential):
    def __init__(self):
        super().__init__(conv(), nn.BatchNorm(4), nn.ReLU())


class Using(torch.nn.Module):
    """Reaches into its part in a `forward` of its own."""

    def __init__(self, part, use):
        super().__init__()
        self.part, self.use = part, use

    def forward(self, x):
        return self.use(self.part, x)


def unpacking(chain, x):
    first, norm, relu = chain
    return relu(norm(first(x)) + x)


def plain():
    return Sequential(*Chain())


MODELS = {
    "subclassed_chain": (Chain, 0),
    "unpacked": (lambda: Using(Chain(), unpacking), 1),
    "sliced_before_the_norm": (lambda: Using(plain(), lambda chain, x: chain[1:](chain[:1](x) + x)), 1),
    "sliced_before_the_relu": (lambda: Using(plain(), lambda chain, x: chain[2](chain[:2](x) + x)), 1),
    "called_and_indexed": (lambda: Using(plain(), lambda chain, x: chain(x) + chain[0](x) * len(chain)), 0),
    "filtered": (lambda: Using(plain(), lambda chain, x: Sequential(chain[0], chain[2])(x)), 0),
    "inside_a_block": (lambda: Using(nn.BasicBlock(4, 4, dimension=2), lambda b, x: b(x) + b.relu(b.conv2(x))), 0),
    "inside_a_unet": (lambda: Using(nn.models.MinkUNet14A(4, 3, D=2), lambda net, x: net.relu(net.conv0p1s1(x))), 0),
    "narrow_shortcut": (lambda: nn.BasicBlock(4, 4, downsample=conv(4, 1), dimension=2), 0),
    "unet": (lambda: nn.models.MinkUNet14A(4, 3, D=2), 0),
    "basic": (lambda: nn.BasicBlock(4, 4, dimension=2), 0),
    "bottleneck": (lambda: nn.Bottleneck(4, 2, stride=2, downsample=shortcut(8), dimension=2), 0),
    "chain": (
        lambda: Sequential(conv(bias=True, groups=2), nn.BatchNorm(4, affine=False), nn.ReLU(), conv(), nn.ReLU()),
        0,
    ),
    "synchronised": (lambda: Sequential(conv(), nn.SyncBatchNorm(4), nn.ELU()), 0),
    "shared": (shared, 0),
    "relu_first": (lambda: Sequential(conv(), nn.ReLU(), nn.BatchNorm(4)), 1),
    "batch_moments": (lambda: Sequential(conv(), nn.BatchNorm(4, track_running_stats=False)), 1),
    "subclass": (lambda: Sequential(Doubled(4, 4, 3, dimension=2), nn.BatchNorm(4)), 1),
    "hook": (lambda: Sequential(hooked(), nn.BatchNorm(4)), 1),
    "stack": (lambda: nn.StackSum(conv(), nn.BatchNorm(4)), 1),
    "squeeze": (lambda: nn.SEBasicBlock(4, 4, reduction=2, D=2), 2),
}


def trained(build):
    model = build().double()
    for key, value in model.state_dict().items():
        if "bn." in key and value.is_floating_point():
            value.uniform_(0.5, 1.5)
    return model


def scan():
    return nn.SparseTensor(torch.randn(200, 4).double(), torch.randint(20, (200, 3)) % torch.tensor([2, 20, 20]))


def assert_same(fused, model, x):
    torch.testing.assert_close(fused(x).F, model(x).F, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_fused_matches_evaluation(name, norms_run):
    build, norms_left = MODELS[name]
    model, x = trained(build), scan()
    before = {key: value.clone() for key, value in model.state_dict().items()}
    fused = nn.fuse(model)
    fused(x)
    assert model.training and len(norms_run) == norms_left
    torch.testing.assert_close(dict(model.state_dict()), before)
    assert_same(fused, model.eval(), x)


@pytest.mark.parametrize("name", ["subclassed_chain", "bottleneck"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model)), nn.fuse])
def test_copies_stay_fused(name, duplicate, norms_run):
    model, x = trained(MODELS[name][0]).eval(), scan()
    fused = duplicate(nn.fuse(model))
    fused(x)
    assert isinstance(fused, type(model)) and not norms_run
    assert_same(fused, model, x)


def test_a_fused_model_follows_later_changes():
    fused, other, x = nn.fuse(trained(Chain)), trained(Chain).eval(), scan()
    fused.load_state_dict(other.state_dict())
    assert_same(fused, other, x)
    assert_same(fused.train(), other.train(), x)
    for model in (fused.eval(), other.eval()):
        model[1].bn.register_forward_hook(lambda module, inputs, out: -out)
    assert_same(fused, other, x)
    fused[1] = other[1] = nn.Tanh()
    assert_same(fused, other, x)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int32])
def test_a_fused_block_takes_what_the_block_takes(dtype):
    block, x = trained(MODELS["basic"][0]).eval(), scan()
    assert_same(nn.fuse(block), block, x.with_features((x.F > 0).to(dtype)))
