"""Hierarchies from superpoints, in batches and on devices."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hypervox import io, quantize
from packages.io.tests.test_hierarchy import tree
from packages.io.tests.test_nag_layout import as_its_owner_loads


def partitioned(count, origin=(770_000, 6_277_000, 0)):
    random = np.random.default_rng(count)
    points, labels = random.random((count, 3)) + origin, random.integers(-1, 5, count)
    found = quantize.superpoints(points, counts=[20, 4])
    return points, labels, io.Hierarchy.from_superpoints(found, labels, 3, origin=origin)


def test_levels_hold_positions_histograms_and_edges(tmp_path):
    points, labels, found = partitioned(300)
    labels = np.where(np.isin(labels, (0, 1, 2)), labels, 3)
    assert found.sizes == (300, 20, 4) and np.array_equal(found[0]["y"], labels)
    for number in (1, 2):
        level, owners = found[number], found.to_points(number, np.arange(found.sizes[number]))
        assert level["y"].tolist() == [
            np.bincount(labels[owners == i], minlength=4).tolist() for i in range(len(level))
        ]
        means = [points[owners == i].mean(0) for i in range(len(level))]
        np.testing.assert_allclose(level["pos"] + level.metadata["pos_offset"], means, rtol=0, atol=1e-6)
        assert level["pos"].dtype == np.float32 and level.edges.shape[1] >= len(level) - 1
    io.write_nag(tmp_path / "a.h5", found)
    assert io.read_nag(tmp_path / "a.h5") == found
    assert {"pos", "node_size", "sub", "edge_index", "super_index"} <= set(as_its_owner_loads(tmp_path / "a.h5")[1])


def test_the_public_hierarchy_is_matched(real_data):
    points = io.read_nag(real_data / "hierarchy/demo_nag_v3.h5")[0]
    names = ("linearity", "planarity", "scattering", "verticality", "elevation")
    features = np.column_stack([points["rgb"] / 255, *(points[name] for name in names)])
    totals, confusion = np.zeros((1192, 13)), np.zeros((13, 13))
    np.add.at(totals, quantize.superpoints(points["pos"], features, counts=[1192]).parents[0], points["y"][:, :13])
    np.add.at(confusion, totals.argmax(1), totals)
    union = confusion.sum(0) + confusion.sum(1) - np.diag(confusion)
    assert (np.diag(confusion)[union > 0] / union[union > 0]).mean() >= 0.95


def sample_of(batch, number):
    part = batch.select(-1, batch[-1]["batch"] == number)
    levels = [
        replace(
            level,
            attributes={key: values for key, values in level.attributes.items() if key != "batch"},
            metadata={key: values[number] for key, values in level.metadata.items()},
        )
        for level in part
    ]
    return replace(part, levels=levels)


@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_batch_holds_its_samples(device):
    samples = [partitioned(count, (count, 0, 0))[2] for count in (50, 0, 120)]
    batch = io.collate_hierarchies(sample if device is None else sample.to(device) for sample in samples)
    assert batch.sizes == (170, 40, 8) and torch.is_tensor(batch[0]["batch"]) == (device is not None)
    assert [sample_of(batch, number) for number in range(3)] == samples


def test_lists_text_and_points_in_no_node_are_batched_and_moved():
    one = tree()
    batch = io.collate_hierarchies([one, one])
    assert batch.point_index.tolist() == [5, 4, -1, 3, 2, 1, 0, 0, 11, 10, -1, 9, 8, 7, 6, 6]
    assert sample_of(batch, 1).levels == one.levels
    moved = one.to("cpu")
    assert moved == one == moved.numpy() and torch.is_tensor(moved[1].metadata["count"])
    assert torch.is_tensor(moved.point_index) and isinstance(moved.numpy()[1].edges, np.ndarray)
    assert io.Hierarchy([io.Level({"name": ["a"]})]).to("cpu")[0]["name"].tolist() == ["a"]


def test_samples_that_do_not_fit_are_named():
    def flat(**attributes):
        return io.Hierarchy([io.Level(attributes)])

    for samples, message in (
        ([], "one Hierarchy or more"),
        ([flat(a=[1]), tree()], "same levels"),
        ([flat(a=[1]), flat(a=[1], b=[2])], "samples 0 and 1 has 'b'"),
        ([flat(a=[[1]]), flat(a=[[1, 2]])], "'a' in level 0 has the shapes"),
        ([flat(batch=[1])], "'batch' already"),
    ):
        with pytest.raises(ValueError, match=message):
            io.collate_hierarchies(samples)


@pytest.mark.parametrize("on_device", [False, True])
def test_tiles_with_other_greatest_labels_make_a_batch(on_device):
    points = np.random.default_rng(0).random((6, 3))
    found = quantize.superpoints(points, counts=[1])
    tiles = [io.Hierarchy.from_superpoints(found, labels) for labels in ([0, 1, 1, 1, -1, -1], [0, 0, 3, 3, 3, -1])]
    batch = io.collate_hierarchies([tile.to("cpu") for tile in tiles] if on_device else tiles)
    assert batch[1]["y"].tolist() == [[1, 3, 0, 0, 2], [2, 0, 0, 3, 1]]
    assert batch[0]["y"].tolist() == [0, 1, 1, 1, 4, 4, 0, 0, 3, 3, 3, 4]
    tiles[1][0].attributes["y"] = np.eye(5, dtype=np.uint8)[tiles[1][0]["y"]]
    assert io.collate_hierarchies(tiles)[0]["y"].tolist() == np.eye(5)[batch.numpy()[0]["y"]].tolist()
