"""A small synthetic survey in metres, one trained model, and a way to give clouds a CRS."""

from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest

from hypervox import segment


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def in_crs():
    def in_crs(cloud, crs):
        header = laspy.LasHeader(version="1.4", point_format=6)
        header.add_crs(pyproj.CRS(crs))
        header.scales = np.full(3, 0.001)
        return replace(cloud, header=header)

    return in_crs


@pytest.fixture
def cloud(in_crs):
    return in_crs(segment.synthetic_scene(1, side=32, density=5), "EPSG:2154")


@pytest.fixture(scope="session")
def model(in_crs):
    scene = in_crs(segment.synthetic_scene(0, side=40, density=5), "EPSG:2154")
    return segment.train(
        scene, 0.5, classes={"ground": 2, "vegetation": [5, 3], "building": 6}, steps=40, crop_voxels=1000
    )


@pytest.fixture
def brief():
    """The settings of a run that is too short to learn."""
    return {"steps": 1, "crop_voxels": 200}
