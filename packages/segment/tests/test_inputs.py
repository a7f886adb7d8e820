"""Features, augmentation and the receptive field, against brute force."""

import numpy as np
import pytest
import torch

from hypervox import nn
from hypervox.segment._networks import build_network, receptive_field
from hypervox.segment.inputs.columns import column_levels
from hypervox.segment.inputs.contrast import contrast
from hypervox.segment.inputs.grid import local_cells
from hypervox.segment.recipes import version1, version2
from hypervox.segment.training.augmentation import moved


def levels(cells, sides=(2, 4, 16)):
    return column_levels(torch.nn.functional.pad(torch.from_numpy(cells[:, :2]), (1, 0)), sides)


def heights(positions, measure=version2.heights_above_floors, sides=(2, 4, 16)):
    return torch.stack(measure(torch.from_numpy(positions), levels(local_cells(positions), sides)), 1).numpy()


def test_heights_of_version_1():
    positions = np.random.default_rng(0).uniform(-50, 70, (900, 3)) + np.array([0, 2.0**35, 0])
    for found, side in zip(heights(positions, version1.heights_above_lowest, (2, 8, 16)).T, (2, 8, 16), strict=True):
        places = np.floor(positions[:, :2] / side)
        near = (np.abs(places[:, None] - places) <= 1).all(2)
        np.testing.assert_allclose(found, positions[:, 2] - np.where(near, positions[:, 2], np.inf).min(1), rtol=1e-6)


@pytest.mark.parametrize("slope", [(0, 0), (0.5, -0.3)])
def test_heights_of_version_2_follow_a_slope_and_pass_over_strays(slope):
    random = np.random.default_rng(0)
    plan, above = random.uniform(0, 80, (40_000, 2)), np.zeros(40_000)
    above[:500], above[500:530] = random.uniform(1, 20, 500), -random.uniform(6, 40, 30)
    found = heights(np.column_stack([plan + 2.0**30, plan @ slope + above]))
    assert np.abs(found[:, 1:] - above[:, None]).max() < 1  # a plain minimum is up to 40 out
    errors = np.abs(found - above[:, None])
    assert np.quantile(errors[:, 1], 0.98) < 0.25
    is_beside_a_stray = (np.abs(np.floor(plan)[:, None] - np.floor(plan[500:530])) <= 1).all(2).any(1)
    assert np.quantile(errors[~is_beside_a_stray, 0], 0.999) < 0.25  # the finest floor is the raw lowest points'


def test_tied_heights_of_version_2_do_not_depend_on_the_order_of_points():
    random = np.random.default_rng(0)
    positions, order = random.uniform(0, (40, 40, 3), (9000, 3)), random.permutation(9000)
    positions[:, 2] = positions[:, 2].round(1)
    assert np.array_equal(heights(positions)[order], heights(positions[order]))


def test_contrast():
    random = np.random.default_rng(0)
    cells, values = random.integers(0, 90, (600, 3)).astype(np.int32), random.uniform(5, 9, 600)
    near = (np.abs(cells[:, None, :2] // 16 - cells[:, :2] // 16) <= 1).all(2)
    expected = [(value - values[row].mean()) / values[row].std() for value, row in zip(values, near, strict=True)]
    for gain in (1, 1e-3):
        np.testing.assert_allclose(contrast(torch.from_numpy(values * gain), levels(cells)[16]), expected, atol=1e-5)
    assert not contrast(torch.full((600,), 0.1), levels(cells)[16]).any()


def test_augmentation_keeps_shape_and_the_vertical():
    random, handedness = np.random.default_rng(0), set()
    for _ in range(10):
        origin, *axes = moved(np.vstack([np.zeros(3), np.eye(3)]) + 1e7, random)
        matrix = np.array(axes) - origin
        across, upward = np.linalg.norm(matrix[0]), matrix[2, 2]
        np.testing.assert_allclose(matrix @ matrix.T, np.diag([across, across, upward]) ** 2, atol=1e-9)
        assert 0.85 <= min(across, upward) <= max(across, upward) <= 1.15
        handedness.add(np.sign(np.linalg.det(matrix)))
    assert handedness == {-1, 1}


@pytest.mark.parametrize("name", ["small", "MinkUNet14A", "MinkUNet50"])
def test_the_receptive_field_is_where_gradients_end(name):
    network = build_network(name, 1, 2).eval().requires_grad_(False)
    for parameter in network.parameters():  # positive throughout, so that no ReLU hides a path
        parameter.fill_(1 / parameter.shape[-2] if parameter.dim() > 1 else 1)
    x = torch.arange(-400, 416)
    features = torch.ones(len(x), 1, dtype=torch.float64, requires_grad=True)
    coordinates = torch.stack([0 * x, x, 0 * x, 0 * x], 1).int()
    network.double()(nn.SparseTensor(features, coordinates)).F[(x >= 0) & (x < 16)].sum().backward()
    felt = x[features.grad[:, 0] != 0]
    assert (-felt.min(), felt.max() - 15) == (receptive_field(network),) * 2


def test_samples_that_are_done_together_get_the_features_of_each_alone(model):
    random, features = np.random.default_rng(0), model.features
    positions = [random.uniform(0, 30, (count, 3)) for count in (700, 1, 333)]
    encoded = [random.random((len(part), features.field_channels), np.float32) for part in positions]
    context = [random.uniform(-90, 90, (count, 3)) for count in (0, 50, 400)]
    together = features.of_samples(positions, encoded, context)
    alone = [
        features.of_samples(*([part] for part in sample)) for sample in zip(positions, encoded, context, strict=True)
    ]
    for name in ("voxels", "points", "heights"):
        assert torch.equal(getattr(together, name), torch.cat([getattr(inputs, name) for inputs in alone]))
