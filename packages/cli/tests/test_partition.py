from pathlib import Path

import numpy as np

from hypervox import io


def test_it_writes_a_nag_and_draws_it(run, scans, cloud):
    assert "superpoints" in run("partition", scans / "b.laz", "tree.h5", "--counts=200,40", "--plot").out
    tree = io.read_nag("tree.h5")
    assert tree.sizes == (len(cloud), 200, 40) and Path("tree.png").read_bytes().startswith(b"\x89PNG")
    np.testing.assert_allclose(tree[0]["pos"] + tree[0].metadata["pos_offset"], cloud.xyz, rtol=0, atol=1e-4)
    assert tree[2]["y"].sum(0)[:7].tolist() == np.bincount(cloud.fields["classification"]).tolist()
    assert tree[1]["y"].max(1).sum() > 0.93 * len(cloud)


def test_a_point_file_gains_fields_and_keeps_every_point(run, fails, cloud):
    cloud.xyz[3] = np.nan
    io.write_points("in.ply", cloud.with_fields(**dict.fromkeys(("red", "green", "blue"), cloud.fields["intensity"])))
    assert "--skip-nan" in fails("partition", "in.ply", "out.ply")
    run("partition", "in.ply", "out.ply", "--skip-nan", "--features=classification", "--counts=300")
    out = io.read_points("out.ply")
    numbers = out.fields["superpoint_1"]
    assert np.array_equal(out.xyz, cloud.xyz, equal_nan=True) and np.flatnonzero(numbers < 0).tolist() == [3]
    run("partition", "in.ply", "out.h5", "--skip-nan")
    tree = io.read_nag("out.h5")
    assert tree[0]["rgb"].dtype == np.uint8 and len(tree) == 4 and tree.point_index[2:5].tolist() == [2, -1, 3]


def test_faults_are_named(fails, scans):
    for options, message in (
        (["a.h5", "--counts=5,9"], "finest level first"),
        (["a.h5", "--counts=0"], "whole number"),
        (["a.h5", "--features=nir"], "no field 'nir'"),
        (["a.h5", "--plot=a.gif"], ".png"),
        (["a.zip"], ".h5"),
    ):
        assert message in fails("partition", scans / "b.laz", *options)


def test_tiles_with_other_codes_get_histograms_of_one_width(run, cloud):
    for name, code in (("a", 6), ("b", 64)):
        cloud.fields["classification"][:5] = code
        io.write_points(f"{name}.laz", cloud[:600])
        run("partition", f"{name}.laz", f"{name}.h5")
    tiles = [io.read_nag(f"{name}.h5") for name in "ab"]
    assert {level["y"].shape[1] for tile in tiles for level in tile} == {257}
    assert np.array_equal(tiles[1][0]["y"].argmax(1), cloud.fields["classification"][:600])
    assert io.collate_hierarchies(tiles)[2]["y"].sum(0)[64] == 5
    run("partition", "b.laz", "b.h5", "--num-classes=7", "--overwrite")
    assert io.read_nag("b.h5")[1]["y"].sum(0)[7:].tolist() == [5]
