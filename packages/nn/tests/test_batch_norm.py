"""BatchNorm keeps the state that torch's own module would."""

import pytest
import torch

from hypervox import nn


def tensor(features):
    return nn.SparseTensor(features, torch.nn.functional.pad(torch.arange(len(features))[:, None], (1, 0)))


@pytest.mark.parametrize("options", [{}, {"momentum": None}, {"affine": False}, {"track_running_stats": False}])
def test_matches_batch_norm_1d_over_several_steps(options):
    torch.manual_seed(0)
    ours, theirs = nn.BatchNorm(3, **options), torch.nn.BatchNorm1d(3, **options)
    for rows, training in [(40, True), (0, True), (300, True), (7, False), (2, False)]:
        features = torch.randn(rows, 3) * 2 + 1
        torch.testing.assert_close(ours.train(training)(tensor(features)).F, theirs.train(training)(features))
        torch.testing.assert_close(ours.bn.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(("layer", "inner"), [(nn.BatchNorm(1), "bn"), (nn.ReLU(), "module")])
def test_hooks_on_the_inner_module_run(layer, inner):
    getattr(layer, inner).register_forward_hook(lambda module, inputs, out: torch.full_like(out, 7))
    assert layer(tensor(torch.randn(2, 1))).F.tolist() == [[7], [7]]


def test_wrong_channels_are_named():
    with pytest.raises(ValueError, match="2 channels, but the norm takes 3"):
        nn.BatchNorm(3)(tensor(torch.ones(4, 2)))
