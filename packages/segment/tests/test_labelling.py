"""Blocks, tiles, views, units and what a delivery keeps."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hypervox import io, segment
from hypervox.segment.data.spill import Scratch
from hypervox.segment.data.units import Footprint
from hypervox.segment.labelling.blocks import Blocks
from hypervox.segment.labelling.records import Records

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def labels(model, scan, **options):
    return segment.Labeller(model, **options).label(scan).fields["classification"]


def answers(cloud):
    """Labels would hide a faint influence from afar, and the confidence shows it."""
    return np.column_stack([cloud.fields["classification"], cloud.fields["confidence"]])


def one_pass(model, cloud):
    positions, features = cloud.xyz / 0.5, model.features
    encoded = features.encoded(features.read(cloud, slice(None)), len(cloud))
    with torch.no_grad():
        return model.network.eval()(*features.of_samples([positions], [encoded], [positions[:0]])[:4])


@pytest.fixture(scope="module")
def strip():
    cloud = segment.synthetic_scene(7, side=150, density=2)  # several receptive fields long, in random order
    cloud = cloud[cloud.xyz[:, 1] < 24]
    return replace(cloud, xyz=(cloud.xyz - (61.3, 7.1, 3)).round(3))


@pytest.mark.parametrize(("block", "views"), [(90, 1), (48, 3)])
def test_blocks_give_the_bits_of_one_pass(model, strip, block, views):
    strip = replace(strip, xyz=np.add(strip.xyz, (1000, 1000, 0)))
    whole, blocks, bare = (
        answers(segment.Labeller(model, views=views, **options).label(strip, confidence=True))
        for options in ({"block_size": 4096}, {"block_size": block}, {"block_size": block, "overlap": 0})
    )
    assert np.array_equal(blocks, whole) and not np.array_equal(bare, whole)
    if views == 1:
        np.testing.assert_allclose(whole[:, 1], one_pass(model, strip).softmax(1).amax(1), atol=1e-4)


def test_blocks_are_fitted_to_the_scan_and_hold_each_point_once(model):
    random = np.random.default_rng(0)
    positions = np.asfortranarray(random.uniform((-130, 500, 0), (770, 1100, 9), (5000, 3)))

    def blocks_of(positions, is_fitted):
        footprint = Footprint()
        footprint.add(positions)
        with Scratch(None) as scratch:
            blocks = Blocks(scratch, 512, 78, model.features, is_fitted)
            fields = np.zeros((len(positions), model.features.field_channels), "f4")
            blocks.add(Records(np.arange(len(positions)), positions, fields))
            found = list(blocks.over(footprint))
        assert sorted(np.concatenate([block.rows for block in found])) == list(range(len(positions)))
        assert all(np.array_equal(block.positions[block.own], positions[block.rows]) for block in found)
        return found

    fitted, fixed = blocks_of(positions, True), blocks_of(positions, False)
    assert (len(fitted), len(fixed)) == (2, 9) and sum(block.is_seen.sum() for block in fitted) < 1.2 * len(positions)
    positions[0] = 1e12, -1e12, 0  # a stray point
    assert all(np.ptp(block.positions[block.own, :2], axis=0).max() < 512 for block in blocks_of(positions, True))


def test_a_file_is_decoded_once(model, cloud, monkeypatch):
    io.write_points("in.laz", cloud)
    readings = []
    monkeypatch.setattr(io, "read_chunks", lambda *given, read=io.read_chunks: readings.append(given) or read(*given))
    segment.Labeller(model).label_files("in.laz", "out.laz")
    assert len(readings) == 1


def test_views_are_the_mean_of_turned_scans(model, cloud):
    cloud.xyz += 1e-4  # off the cells' edges, which turn into the next cell
    turns = [cloud.xyz[:, axes] * (x, y, 1) for axes in ([0, 1, 2], [1, 0, 2]) for x in (1, -1) for y in (1, -1)]
    expected = (sum(one_pass(model, replace(cloud, xyz=xyz)) for xyz in turns) / 8).softmax(1).amax(1).numpy()
    found = segment.Labeller(model, views=8).label(cloud, confidence=True).fields["confidence"]
    assert np.quantile(np.abs(found - expected), 0.9) < 1e-3  # tied low points may turn out otherwise


@pytest.mark.parametrize("cut", ["across", "slanting"])
def test_tiles_get_the_labels_of_their_merged_file(model, strip, in_crs, cut):
    x, y = strip.xyz[:, :2].T
    tile = np.digitize(x, [-20.3, -12.1]) if cut == "across" else (y - 5 > (x - 14) / 7).astype(int)
    strip, tile = in_crs(strip, "EPSG:2154")[np.argsort(tile, kind="stable")], np.sort(tile)
    names = [f"{number}.laz" for number in range(tile.max() + 1)]
    for number, name in enumerate(names):
        io.write_points(name, strip[tile == number])
    io.write_points("empty.laz", strip[:0])
    io.write_points("merged.laz", strip)

    def together(join):
        outputs = segment.Labeller(model, join=join).label_files([*names, "empty.laz"], join, confidence=True)
        return np.concatenate([answers(io.read_points(path)) for path in outputs])

    merged = answers(segment.Labeller(model).label("merged.laz", confidence=True))
    assert np.array_equal(together("auto"), merged) and not np.array_equal(together("never"), merged)


def test_scans_of_one_place_or_in_other_systems_lend_nothing(model, cloud, in_crs):
    again = in_crs(segment.synthetic_scene(2, side=32, density=5), "EPSG:2154")
    abroad = in_crs(replace(again, xyz=np.add(again.xyz, (32, 0, 0))), "EPSG:32631")
    for scans in ([cloud, again, abroad], [replace(cloud, header=None), replace(again, header=None)]):
        apart, auto, joined = (
            segment.Labeller(model, join=j).evaluate(scans).confusion for j in ("never", "auto", "always")
        )
        assert np.array_equal(auto, apart) and not np.array_equal(joined, apart)


@pytest.mark.parametrize(
    ("crs", "unit", "metres"),
    [
        ("EPSG:2263", None, [1200 / 3937] * 3),
        ("EPSG:2263+5703", None, [1200 / 3937, 1200 / 3937, 1]),
        ("EPSG:26918+6360", None, [1, 1, 1200 / 3937]),
        (None, "Feet", [0.3048] * 3),
        (None, 0.001, [0.001] * 3),
    ],
)
def test_units_are_converted(model, cloud, in_crs, crs, unit, metres):
    cloud.xyz += 1e-4
    other = io.PointCloud(cloud.xyz / metres, cloud.fields)
    assert (
        labels(model, segment.Scan(in_crs(other, crs) if crs else other, unit)) == labels(model, cloud)
    ).mean() > 0.999


def test_a_model_trained_in_feet_knows_it(cloud, in_crs, brief):
    feet = in_crs(replace(cloud, xyz=cloud.xyz * 3937 / 1200), "EPSG:2263")
    model = segment.train([feet, cloud], 2, **brief)
    assert model.unit == pytest.approx(1200 / 3937) and model.spacing[0] == pytest.approx(model.spacing[1], rel=0.02)


def test_doubtful_units_get_a_message(model, cloud, in_crs):
    with pytest.raises(ValueError, match="in degrees"):
        labels(model, in_crs(cloud, "EPSG:4326"))
    for scale in (1e-5, 3.28):
        with pytest.warns(UserWarning, match="voxels apart, against .* give `unit`"):
            labels(model, io.PointCloud(cloud.xyz * scale, cloud.fields))
    with pytest.warns(UserWarning, match="`unit` is not used"):
        labels(model, segment.Scan(cloud, "ft"))
    with pytest.warns(UserWarning, match="does not know its own"):
        labels(replace(model, unit=None), in_crs(cloud, "EPSG:2263"))


def test_withheld_points_and_noise_take_no_part_and_kept_codes_do(model, cloud):
    codes, rows = cloud.fields["classification"], np.arange(len(cloud))
    withheld, noise, kept = rows % 9 == 0, rows % 9 == 1, rows % 9 == 2
    codes[noise], codes[kept] = np.resize([7, 18], noise.sum()), 9
    cloud, used = cloud.with_fields(withheld=withheld), ~(withheld | noise)
    expected = codes.copy()
    expected[used] = np.where(kept[used], 9, labels(model, cloud[used]))
    result = segment.Labeller(model).label(cloud, keep=[9], confidence=True, field="guess").fields
    assert np.array_equal(result["guess"], expected) and result["classification"] is codes
    assert np.array_equal(result["confidence"] > 1 / 3, used & ~kept) and result["confidence"].max() <= 1
    assert segment.Labeller(model).evaluate(cloud).confusion.sum() == (used & ~kept).sum()
    # Outside LAS, 7 is a code like any other; and so it is for a model that lists it.
    assert 7 not in segment.Labeller(model).label(replace(cloud, header=None), relabel=True).fields["classification"]
    with_noise = replace(model, classes=replace(model.classes, codes=((2,), (5, 7), (6,))))
    assert set(labels(with_noise, cloud)[noise]) <= {2, 5, 6, 18} and 18 in labels(with_noise, cloud)


@pytest.mark.parametrize("change", ["strays", "slope", "gain"])
def test_labels_hardly_depend_on_noise_slope_or_gain(model, cloud, change):
    before = labels(model, cloud)
    match change:
        case "strays":
            cloud.xyz[:20, 2] -= np.linspace(3, 20, 20)
        case "slope":
            cloud.xyz[:, 2] += 0.3 * cloud.xyz[:, 0]
        case "gain":
            cloud.fields["intensity"] = cloud.fields["intensity"] / 4096
    assert (before == cloud.fields["classification"]).mean() > 0.9
    assert (labels(model, cloud) == before).mean() > (0.999 if change == "gain" else 0.95)


def test_errors_name_arguments(model, cloud):
    for options in ({"views": 9}, {"join": "yes"}, {"block_size": 2}, {"device": "gpu"}, {"overlap": -1}):
        with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
            segment.Labeller(model, **options)
    for options in ({"keep": "9"}, {"field": "z"}):
        with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
            segment.Labeller(model).label(cloud, **options)
    cloud.xyz[0] = np.nan
    with pytest.raises(ValueError, match="`skip_nan`"):
        labels(model, cloud)


def test_a_depth_axis_and_the_scale_of_a_projection_are_converted(model, cloud, in_crs):
    cloud.xyz += 1e-4
    expected = labels(model, cloud)
    assert np.array_equal(labels(model, in_crs(replace(cloud, xyz=cloud.xyz * [1, 1, -1]), "EPSG:2154+5715")), expected)
    # Web Mercator doubles lengths at 60 degrees north. The voxels fall elsewhere there, so a few labels differ.
    northern = in_crs(replace(cloud, xyz=cloud.xyz * [2, 2, 1] + [0, 8_400_000, 0]), "EPSG:3857")
    assert (labels(model, northern) == expected).mean() > 0.95
    spacing = segment.train(northern, 0.5, steps=1, crop_voxels=200).spacing
    assert spacing == pytest.approx(segment.train(cloud, 0.5, steps=1, crop_voxels=200).spacing, rel=0.15)


def test_superpoints_are_those_on_the_ground(cloud, in_crs):
    cloud = cloud[:1500]
    in_feet = in_crs(replace(cloud, xyz=cloud.xyz * [1, 1, -1 / 0.3048]), "EPSG:2154+8052")
    expected, found = segment.partition(cloud), segment.partition(in_feet)
    np.testing.assert_allclose(found[0]["verticality"], expected[0]["verticality"], atol=1e-4)
    mean = np.average(found[1]["pos"], 0, found[1]["node_size"]) + found[1].metadata["pos_offset"]
    np.testing.assert_allclose(mean, in_feet.xyz.mean(0), atol=1e-3)


@pytest.mark.parametrize(
    ("crs", "cause"), [("EPSG:4978", "is geocentric"), ("EPSG:4979", "has coordinates in degrees")]
)
def test_a_crs_that_cannot_be_converted_is_named(model, cloud, in_crs, brief, crs, cause):
    labeller = segment.Labeller(model)
    for use in (labeller.label, labeller.evaluate, segment.partition, lambda scan: segment.train(scan, 0.5, **brief)):
        with pytest.raises(ValueError, match=f"its CRS, WGS 84, {cause}"):
            use(in_crs(cloud, crs))
