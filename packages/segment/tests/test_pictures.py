import itertools

import numpy as np
import pytest

from hypervox import segment
from hypervox.segment.pictures import style, survey

CLASSES = segment.Classes.of("classification", {"a": 2, "b": 5, "c": 6})


@pytest.fixture
def drawn(monkeypatch):
    def drawn(*arguments, **options):
        figures = []
        monkeypatch.setattr(survey, "save", lambda figure, *_: figures.append(figure))
        segment.draw("unused.png", *arguments, **options)
        return {axes.get_title(): axes for axes in figures[0].axes}

    return drawn


def test_a_picture_has_map_coordinates_and_passes_over_outliers(drawn, cloud):
    cloud.xyz += (770_000, 6_277_000, 100)
    cloud.xyz[0, 1:] = np.median(cloud.xyz[:, 1]), 900
    truth = cloud.fields["classification"].copy()
    truth[: len(cloud) // 10] = np.where(truth[: len(cloud) // 10] == 2, 5, 2)
    panels = drawn(cloud, CLASSES, truth=truth)
    assert {"truth", "errors: 10.0% of the scored points"} < set(panels)
    assert panels["prediction"].get_xlim() == pytest.approx((770_000, 770_032), abs=1)
    low, high = panels["section along the dotted strip (1 beyond the frame)"].get_ylim()
    assert 95 < low < high < 125


def test_without_truth_the_doubt_is_drawn(drawn, cloud):
    assert "doubt" in drawn(cloud.with_fields(confidence=np.full(len(cloud), 0.7)), CLASSES)
    assert "doubt" not in drawn(cloud, CLASSES)


def test_colours_are_usual_for_las_and_distinct_for_others():
    ground, trees, roofs, _ = style.colours_of(CLASSES)
    assert ground[0] > ground[1] > ground[2] and trees.argmax() == 1 and roofs[0] > 2 * roofs[1:].max()
    colours = style.colours_of(segment.Classes.of("label", {f"class {code}": code for code in range(20)}))
    assert min(np.linalg.norm(first - second) for first, second in itertools.combinations(colours, 2)) > 0.25


def test_the_preview_is_bounded_and_even(monkeypatch):
    monkeypatch.setattr(survey, "MAX_POINTS", 2000)
    preview = survey.Preview(CLASSES)
    for chunk in range(10):
        preview.add(np.zeros((5000, 3)), np.full(5000, chunk), None, None)
    assert np.bincount(preview._rows[:, 3].astype(int)) == pytest.approx([200] * 10, abs=60)
