"""NAG files against what superpoint_transformer's own code saves and loads."""

import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from hypervox.io import FileFormatError, Hierarchy, Level, Ragged, read_nag, write_nag
from hypervox.quantize import pyramid

POS = {"pos": np.zeros((2, 3), "f4")}
OBJECTS = Ragged([0, 1, 2], ([7, 8], [30, 40], [1, 2]))
ODD = {
    "obj": OBJECTS,
    "_obj_/obj": OBJECTS,
    "_cluster_/twins": Ragged([0, 2, 2], ([1, 0],)),
    "_instance_data_/pair": Ragged([0, 0, 1], ([0.5], ["é"])),
    "parts": Ragged([0, 0, 0], ()),
    "parts.pointers": [4, 5],
    "name": ["wall", "tür"],
    "y": [["a"], ["b"]],
    "phase": [1j, 2],
    "hash": np.array([0, 2**64 - 1], "u8"),
    "swapped": np.array([0.5, 2], ">f4"),
}


def odd_hierarchy():
    bottom = Level(POS | ODD, [1, 0], metadata={"voxel": 0.5, "site": "north", "none": np.array([], str)})
    return Hierarchy([bottom, Level(POS)], [0, -1, 1, -1])


def as_its_owner_loads(path):
    """Each level as tensors. That loader needs `pos`, knows three folders, and takes the rest for arrays."""
    levels = []
    with h5py.File(path) as file:
        for number in range(len(file)):
            group = file[f"level_{file.attrs['start_i_level'] + number}"]
            whole = {name.decode() for name in group["_not_indexable_"]}
            levels.append(level := {})
            for name in set(group) - {"_not_indexable_", "_csr_", "_cluster_", "_instance_data_"}:
                level[name] = torch.from_numpy(group[name][:])
                assert name in whole or len(level[name]) == len(group["pos"]), name
                assert level[name].dtype not in (torch.uint64, torch.complex128), name
            for folder, count in ("_cluster_", 1), ("_instance_data_", 3):
                for name, item in group.get(folder, {}).items():
                    assert len(item["is_index_value"]) == sum(part.startswith("value_") for part in item) == count
                    level[name] = [item[f"value_{i}"][:].tolist() for i in range(count)]
            assert "pos" in level
    return levels


@pytest.mark.filterwarnings("error")
def test_whatever_a_level_holds_loads_there_and_comes_back(tmp_path):
    write_nag(tmp_path / "a.h5", odd_hierarchy())
    bottom, _ = as_its_owner_loads(tmp_path / "a.h5")
    assert bottom["obj"] == [[7, 8], [30, 40], [1, 2]] and bottom["voxel"].tolist() == [0.5]
    assert read_nag(tmp_path / "a.h5") == odd_hierarchy()
    assert list(read_nag(tmp_path / "a.h5", keys=["parts"])[0].attributes) == ["parts"]


def test_a_file_with_notes_of_version_2_still_reads():
    assert read_nag(Path(__file__).parent / "samples/nag_v2.h5") == odd_hierarchy()


@pytest.mark.filterwarnings("error")
def test_a_pyramid_gets_the_centres_of_its_voxels(tmp_path):
    hierarchy = Hierarchy.from_pyramid(pyramid([[10.2, 0.1, 3.0]], 1, levels=2, origin=[10, 0, 0]))
    write_nag(tmp_path / "a.h5", hierarchy)
    centres = [level["pos"].tolist() for level in as_its_owner_loads(tmp_path / "a.h5")]
    assert centres == [[[10.5, 0.5, 3.5]], [[11, 1, 3]]] and read_nag(tmp_path / "a.h5") == hierarchy


@pytest.mark.parametrize(
    ("attributes", "remark"), [({"a": [1, 2]}, "will find NaN"), (POS | {"rgb": [[0] * 3, [256] * 3]}, "clips 'rgb'")]
)
def test_what_it_would_misread_gets_a_warning(tmp_path, attributes, remark):
    with pytest.warns(UserWarning, match=remark):
        write_nag(tmp_path / "a.h5", Hierarchy([Level(attributes)]))
    assert len(as_its_owner_loads(tmp_path / "a.h5")[0]["pos"]) == 2
    assert read_nag(tmp_path / "a.h5") == Hierarchy([Level(attributes)])


def version_2(path, group, names):
    with h5py.File(path, "w") as file:
        file["partition_0/pos"] = POS["pos"]
        for name, values in zip(("pointers", *names), (OBJECTS.pointers, *OBJECTS.values), strict=True):
            file[f"partition_0/{group}/{name}"] = values.astype("u1")
    return path


@pytest.mark.parametrize(("group", "names"), [("_obj_/obj", ("obj", "count", "y")), ("_instance_data_/obj", "012")])
def test_version_2_keeps_its_instances(tmp_path, group, names):
    hierarchy = read_nag(version_2(tmp_path / "a.h5", group, names))
    assert hierarchy == Hierarchy([Level(POS | {group: OBJECTS})])
    write_nag(tmp_path / "b.h5", hierarchy)
    assert as_its_owner_loads(tmp_path / "b.h5")[0]["obj"] == [[7, 8], [30, 40], [1, 2]]


@pytest.mark.parametrize("names", ["013", ("obj", "count", "score")])
def test_values_under_unknown_names_are_not_lost_in_silence(tmp_path, names):
    with pytest.raises(FileFormatError, match="not the values of a list"):
        read_nag(version_2(tmp_path / "a.h5", "_obj_/obj", names))


@pytest.mark.parametrize("point_index", [[0, 1, 1], [0, -1, 1]])
@pytest.mark.parametrize("item", ["level_0", "level_0/_cluster_/sub"])
def test_a_claimed_size_is_refused_before_it_costs_memory(tmp_path, point_index, item):
    write_nag(tmp_path / "a.h5", Hierarchy([Level(POS)], point_index))
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file[item].attrs["hypervox_size"] = 2**27
    tracemalloc.start()
    try:
        with pytest.raises(FileFormatError, match="promises 134217728"):
            read_nag(tmp_path / "a.h5")
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_children_that_disagree_with_parents_get_a_warning(tmp_path):
    write_nag(tmp_path / "a.h5", Hierarchy([Level(POS, [0, 1]), Level(POS)]))
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["level_0/super_index"][0] = 1
    with pytest.warns(UserWarning, match=r"sub in levels \[1\] disagrees"):
        assert read_nag(tmp_path / "a.h5")[0].parent.tolist() == [1, 1]
