"""`fuse` and `to_int8` on small models with the patterns of public ones, and a count of the kernels that then run."""

import collections

import pytest
import torch
from torch.nn import BatchNorm1d, ReLU, Sequential

import spconv.pytorch as spconv
import torchsparse
import torchsparse.nn as spnn
from hypervox import kernels, nn
from tests import kit

SHAPE = (12, 12, 12)


class HandWrittenBlock(spconv.SparseModule):
    """Calls torch's own norms and ReLU on the features, as detectors' residual blocks do."""

    def __init__(self):
        super().__init__()
        self.convs = torch.nn.ModuleList(spconv.SubMConv3d(8, 8, 3, indice_key="coarse") for _ in range(2))
        self.norms = torch.nn.ModuleList(BatchNorm1d(8) for _ in range(2))
        self.relu = ReLU(inplace=True)

    def forward(self, x):
        inner = self.convs[0](x)
        inner = self.convs[1](inner.replace_feature(self.relu(self.norms[0](inner.features))))
        return inner.replace_feature(self.relu(self.norms[1](inner.features) + x.features))


class Detector(torch.nn.Module):
    """A strided stem and a residual block. The cells of each column are then summed, for a convolution in the plane."""

    def __init__(self):
        super().__init__()
        stem = spconv.SparseConv3d(4, 8, 3, stride=2, padding=1, bias=False)
        self.body = spconv.SparseSequential(stem, BatchNorm1d(8), ReLU(), HandWrittenBlock())
        self.head = spconv.SparseSequential(spconv.SubMConv2d(8, 8, 3), BatchNorm1d(8), ReLU())

    def forward(self, features, cells):
        x = self.body(spconv.SparseConvTensor(features, cells, SHAPE, 2))
        columns, owner = x.indices[:, [0, 2, 3]].unique(dim=0, return_inverse=True)
        sums = x.features.new_zeros(len(columns), 8).index_add_(0, owner, x.features)
        return self.head(spconv.SparseConvTensor(sums, columns, x.spatial_shape[1:], 2)).dense()


def normed(*arguments, **options):
    return [spnn.Conv3d(*arguments, **options), spnn.BatchNorm(arguments[1])]


class Segmenter(torch.nn.Module):
    """A U-Net of one level, whose last block has a projected shortcut."""

    def __init__(self):
        super().__init__()
        self.stem = Sequential(*normed(4, 8, 3), spnn.ReLU(True))
        down = normed(8, 8, 2, stride=2)
        self.level = Sequential(*down, spnn.ReLU(True), *normed(8, 8, 2, stride=2, transposed=True), spnn.ReLU(True))
        self.branch = Sequential(*normed(16, 8, 3))
        self.shortcut = Sequential(*normed(16, 8, 1))
        self.relu = spnn.ReLU(True)
        self.classifier = torch.nn.Linear(8, 5)

    def forward(self, features, cells):
        skip = self.stem(torchsparse.SparseTensor(features, cells))
        joined = torchsparse.cat([self.level(skip), skip])
        return self.classifier(self.relu(self.branch(joined) + self.shortcut(joined)).F)


def scan(seed):
    """Features that begin with the position, on one side of the sensor."""
    intensities, cells = kit.scan(900, 1, SHAPE, seed=seed)
    return torch.cat([cells[:, 1:] / 4, intensities], 1), cells


def warmed(kind):
    torch.manual_seed(0)
    model = kind().requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, BatchNorm1d):
            layer.momentum = 1.0
    model(*scan(0))
    return model.eval()


def results_of(name, monkeypatch):
    """Counts the results of one of the CPU's kernels by their type, from now on."""
    counts = collections.Counter()
    kernel = getattr(kernels.cpu, name)

    def counted(*arguments):
        result = kernel(*arguments)
        counts[result.dtype] += 1
        return result

    monkeypatch.setattr(kernels.cpu, name, counted)
    return counts


@pytest.mark.parametrize(("kind", "norms_called"), [(Detector, 2), (Segmenter, 0)])
def test_fuse_folds_every_norm_in_a_container(kind, norms_called):
    model = warmed(kind)
    fused = nn.fuse(model)
    called = []
    for layer in fused.modules():
        if isinstance(layer, BatchNorm1d):
            layer.running_var.add_(1)  # An edit, which the copy must follow.
    model.load_state_dict(fused.state_dict())
    expected = model(*scan(1))
    with pytest.MonkeyPatch.context() as patch:
        for owner in (kernels.cpu, torch.nn.functional):
            patch.setattr(owner, "batch_norm", lambda *a, run=owner.batch_norm: called.append(1) or run(*a))
        assert kit.relative_error(fused(*scan(1)), expected) < 1e-5
    assert len(called) == norms_called


@pytest.mark.parametrize(("kind", "as_bytes", "as_floats"), [(Detector, 2, 2), (Segmenter, 4, 1)])
def test_int8_keeps_bytes_between_convolutions(kind, as_bytes, as_floats, monkeypatch):
    model = warmed(kind)
    expected = model(*scan(9))
    narrow = nn.to_int8(model, map(scan, range(4)))
    in_int8 = results_of("int8_convolution", monkeypatch)
    in_floats = results_of("convolution", monkeypatch)
    assert kit.relative_error(narrow(*scan(9)), expected) < 0.05
    assert in_int8 == {torch.uint8: as_bytes, torch.float32: as_floats} and not in_floats


@pytest.mark.parametrize("kind", [Detector, Segmenter])
def test_int8_follows_a_scan_from_the_other_side(kind):
    model = warmed(kind)
    features, cells = scan(9)
    narrow = nn.to_int8(model, [scan(0)])
    assert kit.relative_error(narrow(-features, cells), model(-features, cells)) < 0.05


@pytest.mark.parametrize("kind", [Detector, Segmenter])
def test_int8_follows_its_norms_after_a_pass_in_training_mode(kind):
    model = warmed(kind)
    narrow = nn.to_int8(model, [scan(0)])
    before = narrow(*scan(0))
    narrow.train()(*scan(1))
    after = narrow.eval()(*scan(0))
    assert not torch.equal(after, before)
    assert torch.equal(after, nn.load_int8(model, narrow.state_dict())(*scan(0)))
