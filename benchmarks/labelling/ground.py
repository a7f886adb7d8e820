"""A model's ground class on labelled surveys, and the terrain that follows from it.

IoU leaves out noise and water, and other points within 0.25 m of the true terrain, which many producers leave
unclassified. A terrain is triangulated through the mean ground point of each 1 m cell. Its error is the root mean
square of its gap to the true one, at the middles of the cells that hold points. The surveys are LAS or LAZ in metres.
"""

import argparse
import tempfile
from pathlib import Path

import laspy
import numpy as np
from scipy.interpolate import LinearNDInterpolator

from ..common import Results
from .command import hypervox

GROUND = 2
NOISE = (7, 18)
UNSCORED = (*NOISE, 9, 65)
NEAR_THE_GROUND = 0.25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("surveys", nargs="+", type=Path, help="with ASPRS codes")
    parser.add_argument("--model", default="aerial")


def run(args: argparse.Namespace) -> Results:
    for survey in args.surveys:
        las = laspy.read(survey)
        codes = np.array(las.classification)
        xyz = las.xyz - np.floor(las.xyz.min(0))
        # A triangulation is searched quickly if each place is near the last.
        order = np.lexsort((xyz[:, 0], xyz[:, 1] // 2))
        is_found = found_ground(args.model, las)
        yield {"survey": survey.name, **scores(xyz[order], codes[order], is_found[order])}


def found_ground(model: str, las: laspy.LasData) -> np.ndarray:
    """Label a copy whose classes are wiped, but for the noise."""
    las.classification = np.isin(las.classification, NOISE).astype(np.uint8) * NOISE[0]
    with tempfile.TemporaryDirectory() as scratch:
        las.write(Path(scratch, "raw.laz"))
        hypervox("predict", model, Path(scratch, "raw.laz"), f"--out={scratch}/labelled.laz")
        return np.asarray(laspy.read(Path(scratch, "labelled.laz")).classification) == GROUND


def scores(xyz: np.ndarray, codes: np.ndarray, is_found: np.ndarray) -> dict[str, float]:
    is_ground = codes == GROUND
    is_known = ~np.isin(codes, UNSCORED)
    truth = terrain_through(xyz[is_ground])
    is_scored = is_ground | (is_known & (np.abs(xyz[:, 2] - truth(xyz[:, :2])) > NEAR_THE_GROUND))
    iou = np.sum(is_found & is_ground) / np.sum((is_found | is_ground) & is_scored)
    middles = np.unique(np.floor(xyz[is_known, :2]), axis=0) + 0.5
    gaps = terrain_through(xyz[is_found])(middles) - truth(middles)
    return {"iou": round(float(iou), 3), "error_m": round(float(np.sqrt(np.nanmean(gaps**2))), 2)}


def terrain_through(points: np.ndarray) -> LinearNDInterpolator:
    _, cell, counts = np.unique(np.floor(points[:, :2]), axis=0, return_inverse=True, return_counts=True)
    x, y, z = (np.bincount(cell.ravel(), axis) / counts for axis in points.T)
    return LinearNDInterpolator(np.column_stack([x, y]), z)
