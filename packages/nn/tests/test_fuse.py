"""A fused model gives what the original gives in evaluation."""

import pytest
import torch
from torch.nn import Sequential

from hypervox import nn


def conv(cin=4, cout=4, size=3, **options):
    return nn.Convolution(cin, cout, size, dimension=2, **options)


def norms(model):
    return sum(isinstance(layer, nn.BatchNorm) for layer in model.modules())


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


MODELS = {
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


@pytest.mark.parametrize("name", MODELS)
def test_fused_matches_evaluation(name):
    torch.manual_seed(0)
    build, norms_left = MODELS[name]
    model = build().double()
    for key, value in model.state_dict().items():
        if ".bn." in key and value.is_floating_point():
            value.uniform_(0.5, 1.5)
    before = {key: value.clone() for key, value in model.state_dict().items()}
    x = nn.SparseTensor(torch.randn(200, 4).double(), torch.randint(20, (200, 3)) % torch.tensor([2, 20, 20]))
    fused = nn.fuse(model)
    assert model.training and norms(fused) == norms_left
    torch.testing.assert_close(dict(model.state_dict()), before)
    torch.testing.assert_close(fused(x).F, model.eval()(x).F, rtol=1e-9, atol=1e-9)
