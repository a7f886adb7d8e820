from dataclasses import fields, replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from hypervox.io import (
    DetectionDataset,
    Events,
    FileFormatError,
    Hierarchy,
    Level,
    PointCloud,
    Ragged,
    load,
    read_nag,
    read_points,
    save,
    write_nag,
    write_points,
)
from hypervox.quantize import pyramid, voxelize, voxelize_events

pytestmark = pytest.mark.filterwarnings("ignore:.*needs the attribute 'pos'")
LAYOUTS = pytest.mark.parametrize(("write", "read"), [(save, load), (write_nag, read_nag)])
SAMPLES = Path(__file__).parent / "samples"


def tree(wrap=np.asarray):
    """Eight points, one of them in no node, under levels of six, three and two nodes."""
    objects = Ragged(wrap([0, 2, 2, 3]), (wrap([7, 8, 9]), wrap([0.5, 0.25, 1])))
    bottom = Level({"id": wrap(np.arange(6, dtype="i2")), "seen": wrap(np.arange(6) > 2)}, wrap([2, 0, 1, 0, 2, 1]))
    middle = Level(
        {"y": wrap([[0, 300], [0, 0], [1, 2]]), "_instance_data_/obj": objects, "parts": objects},
        wrap([1, 0, 1]),
        wrap([[0, 2, 1], [1, 0, 2]]),
        {"weight": wrap([0.1, 0.2, 0.3])},
        {"pos_offset": wrap([7e5, 6e6, 0]), "count": wrap(3)},
    )
    return Hierarchy([bottom, middle, Level(size=2, edges=wrap([[0], [1]]))], wrap([5, 4, -1, 3, 2, 1, 0, 0]))


@pytest.mark.parametrize("wrap", [np.asarray, lambda values: torch.as_tensor(np.asarray(values))])
@pytest.mark.parametrize("index", [1, -1, [1], slice(1, None), [False, True], np.uint8(1), torch.tensor([1])])
def test_select_keeps_descendants(wrap, index):
    part = tree(wrap).select(2, index)
    assert part.sizes == (4, 2, 1) and part[0]["id"].tolist() == [0, 1, 3, 4]
    assert part[0].parent.tolist() == [1, 0, 0, 1] and part[1].parent.tolist() == [0, 0]
    assert part[1].edges.tolist() == [[1], [0]] and part[1].edge_attributes["weight"].tolist() == [0.2]
    assert part[2].edges.shape == (2, 0) and type(part[0].parent) is type(part[1].edges) is type(wrap([0]))
    assert part.to_points(0, "id", fill=-1).tolist() == [-1, 4, -1, 3, -1, 1, 0, 0]


def test_select_keeps_ancestors_and_the_given_order():
    part = tree().select(0, [4, 1])
    assert part.sizes == (2, 2, 1) and part[0]["id"].tolist() == [4, 1] and part[0].parent.tolist() == [1, 0]
    assert tree().select(1, [2, 1, 0])[1]["parts"] == Ragged([0, 1, 1, 3], ([9, 7, 8], [1, 0.5, 0.25]))
    assert tree().select(1, []).sizes == (0, 0, 0) and tree().select(1, slice(None)) == tree() != part


def test_attributes_stay_on_their_device():
    level = Level({"pos": torch.zeros(3, 2, device="meta")})
    assert Hierarchy([level]).select(0, [0, 2])[0]["pos"].device.type == "meta"


@pytest.mark.parametrize(
    ("job", "error", "cause"),
    [
        (lambda: tree().select(3, 0), IndexError, "no level 3"),
        (lambda: tree().select(2, 2), IndexError, "no node 2"),
        (lambda: tree().select(2, [True]), IndexError, "mask"),
        (lambda: tree().select(2, [0.5]), TypeError, "index must be"),
        (lambda: tree().select(2, [1, -1]), ValueError, "only once"),
        (lambda: tree().to_points(2, [1, 2]), ValueError, "fill="),
        (lambda: tree().to_points(2, [1], 0), ValueError, "2 nodes"),
        (lambda: Level({"a": [1], "b": [1, 2]}), ValueError, "'b' has 2 rows"),
        (lambda: Level(size=1, edges=[[0], [1]]), ValueError, "ends of edges"),
        (lambda: Hierarchy([Level(parent=[1]), Level(size=1)]), ValueError, "parents of level 0"),
    ],
)
def test_bad_arguments(job, error, cause):
    with pytest.raises(error, match=cause):
        job()


@pytest.mark.parametrize("wrap", [np.asarray, torch.as_tensor])
@pytest.mark.parametrize(("dtype", "fill"), [("u1", -1), ("u1", 9), ("i8", 0.5), ("?", False), ("?", -1), ("f4", 2)])
def test_the_type_widens_for_the_fill(wrap, dtype, fill):
    assert tree().to_points(2, wrap(np.array([0, 1], dtype)), fill).tolist() == [0, 1, fill, 1, 0, 1, 1, 1]


def test_a_pyramid_maps_down_to_its_points():
    points = np.random.default_rng(0).normal(size=(300, 3))
    hierarchy = Hierarchy.from_pyramid(pyramid(points, 0.25, levels=3))
    assert np.array_equal(hierarchy.to_points(2, "coordinates"), np.floor(points))


@LAYOUTS
@pytest.mark.parametrize("index", [slice(None), 0, 1, []])
def test_hierarchies_round_trip(tmp_path, write, read, index):
    hierarchy = tree().select(2, index)
    write(tmp_path / "a.h5", hierarchy)
    found = read(tmp_path / "a.h5")
    assert found == hierarchy and found[2].edges.shape == hierarchy[2].edges.shape
    assert (found[0]["id"].dtype, found[0]["seen"].dtype, found[1]["y"].dtype) == ("i2", "?", "i8")
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["level_0/parent" if write is save else "level_0/super_index"].dtype == "u1"


@LAYOUTS
def test_levels_and_keys_load_alone(tmp_path, write, read):
    write(tmp_path / "a.h5", tree(torch.as_tensor))
    part = read(tmp_path / "a.h5", levels=[1, 2], keys=["y"])
    assert (part.sizes, part.first_level, list(part[1].attributes), part[1].metadata) == ((3, 2), 1, ["y"], {})
    assert np.array_equal(part.to_points(1, "y", -1), tree().to_points(1, "y", -1))
    write(tmp_path / "b.h5", part)
    assert read(tmp_path / "b.h5") == part and read(tmp_path / "a.h5", levels=0).sizes == (6,)
    for options, cause in ({"levels": [0, 2]}, "consecutive"), ({"keys": ["z"]}, r"no \['z'\]"):
        with pytest.raises(ValueError, match=cause) as caught:
            read(tmp_path / "a.h5", **options)
        assert not isinstance(caught.value, FileFormatError)


def flat_items():
    points = np.array([[0.5, 1, 2], [0.7, 1, 2], [np.nan, 0, 0], [9, 9, 9]])
    named = {"a/b": np.array([0, 1, 2, 2**64 - 1], "u8"), ".": ["é", "", "b", "c"], "low": np.full(4, -129, "i4")}
    events = Events([2**40, 2**40 + 9], [1, 2], [0, 1], [1, 0], (3, 2), start=2**40)
    return {
        "points": PointCloud(points, named, grid=(2, 2)),
        "no_points": PointCloud(points, named)[:0],
        "events": events,
        "voxels": voxelize(points, [1, 2, 3], labels=[1, 1, 0, 2], drop_nan=True),
        "event_voxels": voxelize_events(events, 2),
    }


def assert_same(found, expected):
    assert type(found) is type(expected)
    for name in (part.name for part in fields(expected)):
        np.testing.assert_equal(getattr(found, name), getattr(expected, name))
        assert getattr(getattr(found, name), "dtype", None) == getattr(getattr(expected, name), "dtype", None)


@pytest.mark.parametrize("name", flat_items())
def test_other_items_round_trip(tmp_path, name):
    save(tmp_path / "a.h5", flat_items()[name])
    assert_same(load(tmp_path / "a.h5"), flat_items()[name])


def test_files_of_version_1_still_load():
    for name in ("points", "events", "voxels", "event_voxels"):
        assert_same(load(SAMPLES / f"{name}_v1.h5"), flat_items()[name])
    assert load(SAMPLES / "hierarchy_v1.h5") == tree() == read_nag(SAMPLES / "nag_v1.h5")
    (sample,) = DetectionDataset.load(SAMPLES / "detection_v1.h5")
    assert sample.voxels.coordinates.tolist() == [[1, 2, 3]] and sample.boxes.tolist() == [[1, 1, 4, 3]]
    assert read_points(SAMPLES / "stand_in_v1.las").fields["intensity"].tolist() == [0.5]


def test_a_stored_cloud_keeps_its_las_header(tmp_path):
    write_points(tmp_path / "a.las", PointCloud([[7e5, 6e6, 1]], {"extra": [0.5]}))
    save(tmp_path / "a.h5", read_points(tmp_path / "a.las"))
    write_points(tmp_path / "b.las", load(tmp_path / "a.h5"))
    assert (tmp_path / "a.las").read_bytes() == (tmp_path / "b.las").read_bytes()
    assert list(load(tmp_path / "a.h5", keys=["extra"]).fields) == ["extra"]


@LAYOUTS
def test_a_file_that_the_caller_has_open(tmp_path, write, read):
    write(tmp_path / "a.h5", tree())
    for mode in ("r", "r+"):
        with h5py.File(tmp_path / "a.h5", mode):
            assert read(tmp_path / "a.h5") == tree()


def test_voxels_whose_rows_disagree_get_a_warning(tmp_path):
    save(tmp_path / "a.h5", replace(flat_items()["voxels"], labels=np.arange(4)))
    with pytest.warns(UserWarning, match=r"\['labels'\] are not those of the 2 voxels"):
        load(tmp_path / "a.h5")


def promise_much(file):
    del file["point_index"]
    file.create_dataset("point_index", (2**40,), "i8", chunks=True)


def link_elsewhere(file):
    del file["level_0"]
    file["level_0"] = h5py.ExternalLink("other.h5", "/")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.attrs.update(hypervox_version=2), "format version 2"),
        (lambda file: file.attrs.pop("hypervox_kind"), "not a file that hypervox saved"),
        (lambda file: file["level_1"].pop("parent"), "parent is missing"),
        (lambda file: file["level_2"].attrs.update(size=1), "ends of edges"),
        (lambda file: file.pop("level_2"), "level above it is missing"),
        (promise_much, "promises"),
        (link_elsewhere, "only a link"),
    ],
)
def test_damaged_files(tmp_path, damage, cause):
    save(tmp_path / "a.h5", tree())
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        damage(file)
    with pytest.raises(FileFormatError, match=rf"a\.h5: .*{cause}"):
        load(tmp_path / "a.h5")


def test_a_failed_save_leaves_the_old_file(tmp_path):
    save(tmp_path / "a.h5", tree())
    with pytest.raises(TypeError, match="'thing'"):
        save(tmp_path / "a.h5", Hierarchy([Level({"thing": [{}]})]))
    with pytest.raises(ValueError, match="'edge_index'"):
        write_nag(tmp_path / "a.h5", Hierarchy([Level({"edge_index": [1]})]))
    assert load(tmp_path / "a.h5") == tree() and len(list(tmp_path.iterdir())) == 1


def test_nag_version_2(tmp_path):
    arrays = {
        "partition_0/pos": np.zeros((3, 3)),
        "partition_0/pos_offset": np.ones(3),
        "partition_0/super_index": np.array([1, 0, 1], "u1"),
        "partition_1/_cluster_/sub/pointers": np.array([0, 1, 3], "u1"),
        "partition_1/_cluster_/sub/points": np.array([1, 0, 2], "u1"),
        "partition_1/edge_index": np.array([[0], [1]], "u1"),
        "partition_1/edge_attr": np.ones((1, 7), "f2"),
    }
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(arrays)
    bottom = Level({"pos": np.zeros((3, 3))}, [1, 0, 1], metadata={"pos_offset": np.ones(3)})
    top = Level(size=2, edges=[[0], [1]], edge_attributes={"edge_attr": np.ones((1, 7))})
    assert read_nag(tmp_path / "a.h5") == Hierarchy([bottom, top])


def test_a_nag_with_later_additions_is_refused(tmp_path):
    write_nag(tmp_path / "a.h5", tree())
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file.attrs["hypervox_version"] = 3
    with pytest.raises(FileFormatError, match="format version 3"):
        read_nag(tmp_path / "a.h5")


def test_child_lists_are_rebuilt(tmp_path):
    write_nag(tmp_path / "a.h5", replace(tree(), point_index=None).select(2, 1))
    with h5py.File(tmp_path / "a.h5") as file:
        sub = file["level_1/_cluster_/sub"]
        assert (sub["pointers"][()].tolist(), sub["value_0"][()].tolist()) == ([0, 2, 4], [1, 2, 0, 3])


@LAYOUTS
@pytest.mark.parametrize(
    ("index", "sizes", "edges"), [(0, (254, 12, 12, 1), [40, 66, 0]), ([0, 1, 2], (747, 38, 29, 3), [160, 130, 1])]
)
def test_the_public_nag(real_data, tmp_path, write, read, index, sizes, edges):
    part = read_nag(real_data / "hierarchy/demo_nag_v3.h5").select(3, index)
    assert part.sizes == sizes and [level.edges.shape[1] for level in part.levels[1:]] == edges
    assert part[3]["y"][0].tolist() == [0] * 7 + [1627] + [0] * 6
    write(tmp_path / "a.h5", part)
    assert read(tmp_path / "a.h5") == part


def test_the_public_nag_is_written_back_as_it_was(real_data, tmp_path):
    write_nag(tmp_path / "a.h5", read_nag(real_data / "hierarchy/demo_nag_v3.h5"))
    with h5py.File(real_data / "hierarchy/demo_nag_v3.h5") as old, h5py.File(tmp_path / "a.h5") as new:
        names, new_names = [], []
        old.visit(names.append)
        new.visit(new_names.append)
        assert names == new_names and new.attrs["start_i_level"] == 0
        for name in (name for name in names if isinstance(old[name], h5py.Dataset)):
            order = sorted if name.endswith(("value_0", "_not_indexable_")) else list
            assert order(old[name][()].tolist()) == order(new[name][()].tolist()), name
            assert old[name].dtype == new[name].dtype or old[name].size == 0, name
