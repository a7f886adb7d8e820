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
    assert aerial.path.stat().st_size <= 3_000_000
    assert (aerial.step, aerial.state, aerial.unit) == (aerial.settings["steps"], None, 1.0)
    assert aerial.classes.names == ("ground", "vegetation", "building", "other")


def test_it_labels_a_scene_with_neither_intensity_nor_returns(aerial, in_crs):
    scene = in_crs(segment.synthetic_scene(3, side=40), "EPSG:2154")
    truth = scene.fields["classification"]
    with pytest.warns(UserWarning, match="intensity|returns"):
        given = segment.Labeller(aerial).label(replace(scene, fields={})).fields["classification"]
    for code in (2, 5, 6):
        assert np.mean(given[truth == code] == code) > 0.8


def test_it_labels_a_survey_that_it_has_not_seen(aerial, real_data):
    cloud = io.read_points(real_data / "surveys/saint_barthelemy.laz")
    truth, given = cloud.fields["classification"], segment.Labeller(aerial).label(cloud).fields["classification"]
    truth, given = truth[truth != 1], given[truth != 1]  # Most of this survey's ground has the code 1.
    ious = [np.sum((truth == code) & (given == code)) / np.sum((truth == code) | (given == code)) for code in (2, 5, 6)]
    assert np.mean(ious) > 0.75


def test_a_file_of_that_name_comes_first(model):
    model.save("aerial")
    assert segment.Model.load("aerial").path == Path("aerial")
