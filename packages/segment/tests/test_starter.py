"""The starter model that ships in the wheel."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hypervox import io, segment


@pytest.fixture(scope="module")
def aerial():
    return segment.Model.load("aerial")


def test_it_is_small_finished_and_in_metres(aerial):
    assert aerial.path.stat().st_size < 5_000_000
    assert (aerial.step, aerial.state, aerial.unit) == (aerial.settings["steps"], None, 1.0)
    assert aerial.classes.names == ("ground", "vegetation", "building", "other")
    assert (aerial.classes.codes, aerial.classes.rest) == (((2,), (5, 3, 4), (6,), (1,)), None)


def test_it_labels_a_scene_with_neither_intensity_nor_returns(aerial, in_crs):
    scene = in_crs(segment.synthetic_scene(3, side=40), "EPSG:2154")
    truth = scene.fields["classification"]
    with pytest.warns(UserWarning, match="intensity|returns"):
        given = segment.Labeller(aerial).label(replace(scene, fields={})).fields["classification"]
    for codes in ([2], [5, 3, 4], [6]):
        assert np.isin(given[truth == codes[0]], codes).mean() > 0.8


def codes_of(aerial, xyz):
    with pytest.warns(UserWarning, match="intensity|returns"):
        return segment.Labeller(aerial).label(io.PointCloud(xyz)).fields["classification"]


@pytest.mark.parametrize(("side", "density"), [(20, 12), (40, 5), (100, 2), (60, 0.3)])
def test_a_flat_roof_without_walls_is_not_ground(aerial, side, density):
    random = np.random.default_rng(0)
    plan = random.uniform(-15, side + 15, (round(density * (side + 30) ** 2), 2))
    is_roof = ((plan > 0) & (plan < side)).all(1)
    is_ground = codes_of(aerial, np.column_stack([plan, random.normal(8 * is_roof, 0.03)])) == 2
    assert is_ground[is_roof].mean() < 0.02 and is_ground[~is_roof].mean() > 0.98


def test_a_wide_roof_with_walls_is_not_ground_in_a_dense_scan(aerial):
    random = np.random.default_rng(0)
    plan = random.uniform(-50, 50, (200_000, 2))
    is_roof = (np.abs(plan) < 35).all(1)
    walls = 35 * random.permuted(np.column_stack([random.uniform(-1, 1, 9000), random.choice([-1, 1], 9000)]), axis=1)
    z = np.concatenate([random.normal(8 * is_roof, 0.03), random.uniform(0, 8, 9000)])
    is_ground = codes_of(aerial, np.column_stack([np.concatenate([plan, walls]), z]))[: len(plan)] == 2
    assert is_ground[is_roof].mean() < 0.005 and is_ground[~is_roof].mean() > 0.98


@pytest.mark.parametrize(("height", "density"), [(0, 8), (15, 2), (15, 0.2)], ids=["plain", "hills", "sparse hills"])
def test_bare_land_is_ground_and_low_noise_is_not(aerial, height, density):
    random = np.random.default_rng(0)
    x, y = random.uniform(0, np.sqrt(8000 / density), (2, 8000))
    z = random.normal(height * np.sin(x / 25) * np.cos(y / 30), 0.03)
    z[:20] -= random.uniform(3, 15, 20)
    is_ground = codes_of(aerial, np.column_stack([x, y, z])) == 2
    assert is_ground[:20].sum() <= 2 and is_ground[20:].mean() > 0.97


def test_it_labels_a_survey_that_it_has_not_seen(aerial, real_data):
    cloud = io.read_points(real_data / "surveys/saint_barthelemy.laz")
    truth, given = cloud.fields["classification"], segment.Labeller(aerial).label(cloud).fields["classification"]
    truth, given = truth[truth != 1], given[truth != 1]  # Most of this survey's ground has the code 1.
    given = np.where(np.isin(given, (3, 4)), 5, given)
    ious = [np.sum((truth == code) & (given == code)) / np.sum((truth == code) | (given == code)) for code in (2, 5, 6)]
    assert np.mean(ious) > 0.75


def test_a_file_of_that_name_comes_first(model):
    model.save("aerial")
    assert segment.Model.load("aerial").path == Path("aerial")
