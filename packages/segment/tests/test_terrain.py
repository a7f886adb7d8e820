"""The features of the terrain, against SciPy's morphology and against land whose shape is known."""

import numpy as np
import pytest
import torch

from hypervox import segment
from hypervox.segment.inputs.columns import Columns, plan_cells
from hypervox.segment.inputs.features import Features
from hypervox.segment.inputs.lows import Lows, keys_of
from hypervox.segment.inputs.relief import drops, on_both_sides, openings, under_objects
from hypervox.segment.inputs.voxels import on_one_grid

FEATURES = Features((), height=True)


def lows_of(positions, side):
    (points,) = on_one_grid([positions])
    return Lows.of_rows(Columns(plan_cells(points.cells, side), side), keys_of(points.positions))


def raster(heights, side=8):
    """The lows of one point in the middle of each column, in the order of the flattened heights."""
    plan = (np.indices(heights.shape).reshape(2, -1).T + 0.5) * side
    return lows_of(np.column_stack([plan, heights.ravel()]), side)


def inputs_of(positions, context=None):
    context = positions[:0] if context is None else context
    return FEATURES.of_samples([positions], [np.empty((len(positions), 0), np.float32)], [context])


def test_lows_are_the_lowest_points():
    positions = np.random.default_rng(0).uniform(-40, 40, (3000, 3)) + np.array([2.0**35, -1e6, -300])
    lows = lows_of(positions, 4).widened()
    column = lows.columns.of_point.numpy()
    lowest = np.array([positions[column == n][positions[column == n, 2].argmin()] for n in range(column.max() + 1)])
    np.testing.assert_allclose(lows.z, lowest[:, 2], atol=1 / 256, rtol=0)
    assert np.quantile(np.abs(np.column_stack([lows.x, lows.y]) - lowest[:, :2] % 16), 0.98) <= 1 / 32


def test_openings_are_those_of_scipy():
    ndimage = pytest.importorskip("scipy.ndimage")
    lows = raster(np.random.default_rng(0).uniform(0, 50, (30, 21)))
    for radius, found in zip((1, 3, 6), openings(lows.columns, lows.z, (1, 3, 6)), strict=True):
        expected = ndimage.grey_opening(lows.z.reshape(30, 21), 2 * radius + 1, mode="nearest")
        assert np.array_equal(found.reshape(30, 21), expected)


def test_drops_tell_a_roof_from_a_terrace_and_a_hill():
    x, y = np.indices((31, 31)) - 15
    slope = 3.0 * x - 2.0 * y

    def at_the_middle(heights):
        down, up = (values[1:, 15 * 31 + 15].numpy() for values in drops(raster(heights)))
        return sorted(down.round(1)), sorted(up.round(1))

    is_inside = np.maximum(abs(x), abs(y)) < 6
    assert at_the_middle(slope + 12 * is_inside) == ([12] * 8, [0] * 8)
    assert at_the_middle(slope - 12 * is_inside) == ([0] * 8, [12] * 8)
    assert at_the_middle(slope + 12 * (x < 4)) == ([0] * 5 + [12] * 3, [0] * 8)
    assert at_the_middle(slope - (x**2 + y**2) / 4) == ([0] * 8, [0] * 8)


def test_a_wing_drops_on_both_sides_and_a_terrace_does_not():
    x, _ = np.indices((31, 31)) - 15
    for is_raised, expected in ((abs(x) < 3, 12), (x < 3, 0)):
        down, _ = drops(raster(12.0 * is_raised))
        assert on_both_sides(down)[15 * 31 + 15] == pytest.approx(expected)


def test_the_bare_earth_passes_under_roofs_but_keeps_ridges_and_terraces():
    x, y = np.indices((41, 41)) - 20

    def earth(heights):
        lows = raster(heights.astype(float))
        return under_objects(lows, list(openings(lows.columns, lows.z, range(1, 7)))).reshape(41, 41).numpy()

    for land in (3.0 * x - y, -5 * abs(x), 12 * (x < 3), -(x**2 + y**2) / 8):
        np.testing.assert_allclose(earth(land)[8:-8, 8:-8], land[8:-8, 8:-8], atol=0.01)
    for half in (0, 2, 4):
        is_roof = np.maximum(abs(x), abs(y)) <= half
        np.testing.assert_allclose(earth(10 * is_roof), 0, atol=0.01)
        assert np.abs(earth(np.where(is_roof, 20, x / 2)) - x / 2).max() < 2


def test_heights_are_taken_from_the_ground_beside_a_roof_or_a_crown_over_water():
    random = np.random.default_rng(0)
    plan = random.uniform(0, 160, (30_000, 2))
    is_roof = (np.abs(plan - 60) < 30).all(1)
    is_crown = np.hypot(*(plan - (128, 80)).T) < 12
    above = np.where(is_crown, random.uniform(12, 30, len(plan)), 14.0 * is_roof)
    is_seen = (plan[:, 0] < 128) | is_crown
    found = inputs_of(np.column_stack([plan, above])[is_seen]).heights.numpy()
    assert np.abs(found - above[is_seen]).max() < 1


def test_a_pit_under_a_hard_slope_is_filled_but_the_ground_under_a_canopy_is_not():
    x, y = np.indices((40, 40))
    is_low = (x % 4 == 2) & (y % 4 == 2)
    slope = 2.0 * x + y
    np.testing.assert_allclose(raster(slope - 20 * is_low, 4).without_pits().z, slope.ravel(), atol=0.01)
    wall = 16.0 * (x > 20)
    np.testing.assert_allclose(raster(wall, 4).without_pits().z[41:-41], wall.ravel()[41:-41], atol=0.01)
    forest = np.where(is_low, 0, np.random.default_rng(0).uniform(20, 40, x.shape))
    assert (raster(forest, 4).without_pits().z.numpy()[is_low.ravel()] < 1).mean() > 0.9


@pytest.mark.parametrize("slope", [(0, 0), (0.9, -0.4)])
def test_heights_follow_a_slope_and_pass_over_strays(slope):
    random = np.random.default_rng(0)
    plan, above = random.uniform(0, 80, (20_000, 2)), np.zeros(20_000)
    above[:2000], above[2000:2010] = random.uniform(1, 20, 2000), -random.uniform(6, 40, 10)
    found = inputs_of(np.column_stack([plan + 2.0**30, plan @ slope + above])).heights.numpy()
    assert np.quantile(np.abs(found - above), 0.95) < 0.6  # a plain minimum is up to 40 out


def test_a_block_needs_its_margin_and_the_context_rows_within_its_reach():
    random = np.random.default_rng(0)
    plan = random.uniform(0, (1100, 40), (30_000, 2))
    positions = np.column_stack([plan, plan[:, 0] / 3 + 9 * np.sin(plan[:, 0] / 15) + random.exponential(4, len(plan))])
    outside = np.maximum(512 - np.floor(plan[:, 0]), np.floor(plan[:, 0]) - 527).clip(min=0)
    rows = FEATURES.context_rows(positions)
    assert len(rows) < 0.1 * len(positions)

    def own_features(inputs, own):
        return torch.cat([inputs.voxels[inputs.voxel_of_point], inputs.points, inputs.heights[:, None]], 1)[own]

    def of_the_block(reach):
        is_near = outside <= FEATURES.margin(0)
        context = positions[random.permutation(rows[outside[rows] <= reach])]
        return own_features(inputs_of(positions[is_near], context), outside[is_near] == 0)

    whole = own_features(inputs_of(positions), outside == 0)
    assert torch.equal(of_the_block(FEATURES.reach(0)), whole) and not torch.equal(of_the_block(64), whole)


@pytest.mark.parametrize(("unit", "voxel"), [(None, 0.5), (0.3048, 0.5 / 0.3048)])
def test_one_class_of_vegetation_is_written_by_its_height(unit, voxel):
    def codes(field, classes):
        model = segment.Model("small", voxel, FEATURES, segment.Classes.of(field, classes), None, unit)
        return model.codes_for(torch.tensor([0, 1, 1, 1, 1]), torch.tensor([9, -1, 0.9, 1.1, 3.1])).tolist()

    assert codes("classification", {"ground": 2, "vegetation": [5, 3, 4]}) == [2, 3, 3, 4, 5]
    assert codes("classification", {"ground": 2, "trees": [5, 4]}) == [2, 5, 5, 5, 5]
    assert codes("label", {"road": 2, "vehicle": [5, 3, 4]}) == [2, 5, 5, 5, 5]
