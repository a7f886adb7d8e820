"""Features, crops and the receptive field, against brute force."""

import numpy as np
import pytest
import torch

from hypervox import nn
from hypervox.cli._batches import Batches, moved
from hypervox.cli._classes import IGNORED
from hypervox.cli._features import COLUMN_SIDES, heights
from hypervox.cli._networks import build_network, receptive_field
from hypervox.cli._training_set import Scan, load_training_set


def test_heights():
    positions = np.random.default_rng(0).uniform(-50, 70, (900, 3)) + np.array([0, 2.0**35, 0])
    for found, side in zip(heights(positions).T, COLUMN_SIDES, strict=True):
        columns = np.floor(positions[:, :2] / side)
        near = (np.abs(columns[:, None] - columns) <= 1).all(2)
        np.testing.assert_allclose(found, positions[:, 2] - np.where(near, positions[:, 2], np.inf).min(1), rtol=1e-6)


@pytest.mark.parametrize("budget", [1, 500, 10**6])
def test_a_crop_is_compact_labelled_and_within_its_budget(budget):
    random = np.random.default_rng(0)
    positions = random.uniform(0, (200, 200, 2), (20_000, 3))
    scan = Scan(positions, positions.copy(), np.where(positions[:, 0] < 20, 0, IGNORED))
    assert np.array_equal(scan.features, scan.positions)
    for _ in range(5):
        rows = scan.crop(budget, random)
        assert len(set(rows)) == len(rows) and (scan.labels[rows] == 0).any()
        if budget == 500:
            assert 450 < len(np.unique(np.floor(scan.positions[rows]), axis=0)) <= 500
            assert np.ptp(scan.positions[rows], axis=0).max() < 80
        else:
            assert len(rows) == len(positions) if budget > 1 else np.ptp(scan.positions[rows], axis=0).max() < 8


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


def test_every_labelled_point_has_a_vote(scans, cloud):
    data = load_training_set([scans / "b.laz"], 0.5, listed_classes=[("roof", (6,)), ("rest", (2, 3))])
    coordinates, _, votes = Batches(data, [0], 10**6, augment=False, seed=0)[0]
    assert len(coordinates) == len(np.unique(np.floor(cloud.xyz / 0.5), axis=0))
    assert votes.sum(0).tolist() == [(cloud.fields["classification"] == code).sum() for code in (6, 2)]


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
