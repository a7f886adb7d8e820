"""A fused model gives what the original gives in evaluation."""

import copy
import pickle

import pytest
import torch
from torch.nn import Sequential

from hypervox import kernels, nn
from hypervox.nn.layers import folding
from tests import kit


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


class OwnConvolution(nn.Convolution):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, bias=True, **options)


class OwnBlock(nn.BasicBlock):
    CONVOLUTION = OwnConvolution
    NORM = type("OwnNorm", (nn.BatchNorm,), {})
    RELU = type("OwnReLU", (nn.ReLU,), {})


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
    "sliced_before_the_relu": (lambda: Using(plain(), lambda chain, x: chain[2](chain[:2](x) + x)), 0),
    "called_and_indexed": (lambda: Using(plain(), lambda chain, x: chain(x) + chain[0](x) * len(chain)), 0),
    "filtered": (lambda: Using(plain(), lambda chain, x: Sequential(chain[0], chain[2])(x)), 0),
    "inside_a_block": (lambda: Using(nn.BasicBlock(4, 4, dimension=2), lambda b, x: b(x) + b.relu(b.conv2(x))), 0),
    "inside_a_unet": (lambda: Using(nn.models.MinkUNet14A(4, 3, D=2), lambda net, x: net.relu(net.conv0p1s1(x))), 0),
    "narrow_shortcut": (lambda: nn.BasicBlock(4, 4, downsample=conv(4, 1), dimension=2), 0),
    "unet": (lambda: nn.models.MinkUNet14A(4, 3, D=2), 0),
    "basic": (lambda: nn.BasicBlock(4, 4, dimension=2), 0),
    "subclassed_layers": (lambda: OwnBlock(4, 4, dimension=2), 0),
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
    "squeeze": (lambda: nn.SEBasicBlock(4, 4, reduction=2, D=2), 1),
}


def trained(build):
    model = build().double()
    for key, value in model.state_dict().items():
        if "bn." in key and value.is_floating_point():
            value.uniform_(0.5, 1.5)
    return model


def scan():
    return nn.SparseTensor(*kit.scan(200, 4, (20, 20), dtype=torch.float64))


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


def one_by_one(chain, x):
    for layer in chain:
        x = layer(x)
    return x


def fused_step(chain, x):
    for parameter in chain.parameters():
        parameter.grad = torch.ones_like(parameter)
    torch.optim.Adam(chain.parameters(), 0.1, fused=True).step()


def norm_in_training(chain, x):
    bn = chain[1].bn
    torch.nn.functional.batch_norm(x.F, bn.running_mean, bn.running_var, training=True)


def through_an_older_array(chain, x):
    array = chain[0].kernel.numpy()
    chain(x)
    array *= 2


CHANGES = {
    "training": lambda chain, x: chain.train()(x),
    "statistics alone": norm_in_training,
    "in place": lambda chain, x: chain[0].kernel.mul_(2),
    "through data": lambda chain, x: chain[0].kernel.data.mul_(2),
    "statistics through data": lambda chain, x: chain[1].bn.running_var.data.add_(1),
    "through NumPy": through_an_older_array,
    "new data": lambda chain, x: setattr(chain[1].bn.bias, "data", -chain[1].bn.bias),
    "another view": lambda chain, x: setattr(chain[0].kernel, "data", chain[0].kernel.mT),
    "new parameter": lambda chain, x: setattr(chain[0], "kernel", conv().double().kernel),
    "new bias": lambda chain, x: setattr(chain[0], "bias", conv(bias=True).double().bias),
    "fused optimizer": fused_step,
    "whole state": lambda chain, x: chain.load_state_dict(trained(Chain).state_dict()),
    "assigned state": lambda chain, x: chain.load_state_dict(trained(Chain).state_dict(), assign=True),
    "part of the state": lambda chain, x: chain[1].bn.load_state_dict(trained(Chain)[1].bn.state_dict()),
    "through half": lambda chain, x: chain.half().double(),
    "shared memory": lambda chain, x: chain.share_memory()[0].kernel.data.neg_(),
    "eps": lambda chain, x: setattr(chain[1].bn, "eps", 1.0),
    "new norm": lambda chain, x: chain.add_module("1", trained(Chain)[1]),
    "new inner norm": lambda chain, x: setattr(chain[1], "bn", trained(Chain)[1].bn),
    "new convolution": lambda chain, x: chain.add_module("0", conv().double()),
    "other layer": lambda chain, x: chain.add_module("2", nn.Tanh()),
    "hook": lambda chain, x: chain[1].bn.register_forward_hook(lambda module, inputs, out: -out),
}


@pytest.mark.parametrize("name", CHANGES)
@torch.no_grad()
def test_a_fused_copy_follows_every_change(name):
    fused, x = nn.fuse(trained(Chain)), scan()
    before = fused(x).F
    CHANGES[name](fused, x)
    found = fused.eval()(x).F
    assert not torch.allclose(found, before, rtol=1e-7, atol=1e-7)
    torch.testing.assert_close(found, one_by_one(fused, x).F, rtol=1e-9, atol=1e-9)


def test_two_folds_of_one_convolution_both_follow():
    model, x = trained(shared).eval(), scan()
    fused = nn.fuse(model)
    for net in (model, fused):
        net[0].kernel.data.mul_(2)
    assert_same(fused, model, x)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_unchanged_weights_are_folded_once(mode, monkeypatch):
    with mode():
        fused = nn.fuse(trained(MODELS["bottleneck"][0]))
        monkeypatch.setattr(folding, "_fold", None)
        assert torch.equal(fused(scan()).F, fused(scan()).F)


def test_gradients_reach_the_weights_of_a_fused_copy():
    model = trained(MODELS["basic"][0]).eval()
    nets = nn.fuse(model).requires_grad_(), model
    torch.testing.assert_close(*(torch.autograd.grad(net(scan()).F.sum(), list(net.parameters())) for net in nets))


def test_a_compiled_fused_copy_follows_an_edit():
    fused, x = nn.fuse(trained(Chain)), scan()
    compiled = torch.compile(lambda f, c: fused(nn.SparseTensor(f, c)).F, backend="eager", fullgraph=True)
    for _ in range(2):
        torch.testing.assert_close(compiled(x.F, x.C), one_by_one(fused, x).F)
        fused[0].kernel.data.mul_(2)


@pytest.mark.parametrize("name", ["subclassed_chain", "bottleneck", "squeeze"])
@pytest.mark.parametrize("prepare", [torch.nn.Module.train, nn.fuse], ids=["plain", "fused"])
def test_global_hooks_see_every_layer(name, prepare):
    model, seen = prepare(trained(MODELS[name][0])), set()
    expected = model(scan()).F
    with torch.nn.modules.module.register_module_forward_hook(lambda layer, *_: seen.add(layer)):
        torch.testing.assert_close(model(scan()).F, expected)
    assert seen == set(model.modules())


@pytest.mark.parametrize("dtype", [torch.bool, torch.int32])
def test_a_fused_block_takes_what_the_block_takes(dtype):
    block, x = trained(MODELS["basic"][0]).eval(), scan()
    assert_same(nn.fuse(block), block, x.with_features((x.F > 0).to(dtype)))
