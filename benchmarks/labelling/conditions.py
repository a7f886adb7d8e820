"""How `hypervox train` and `predict` fare on the tiles that a survey office really gets.

Trains with the defaults, then labels the test tiles under each condition, with their classes wiped. Scoring is done
here, from the files that `predict` wrote, over the points whose code is in a class. The tiles are LAS or LAZ in metres,
with a CRS and with ASPRS codes.
"""

import argparse
import tempfile
from pathlib import Path

import laspy
import numpy as np
import pyproj

from ..common import Results
from .command import THREE, clean, ious, train

SIX = {"other": [1, 64], "ground": [2], "low": [3], "medium": [4], "high": [5], "building": [6]}
SURVEY_FOOT = 1200 / 3937


def noise(las: laspy.LasData, random: np.random.Generator) -> None:
    """20 stray returns below the ground, and 5 far above it."""
    rows = random.choice(np.flatnonzero(np.asarray(las.classification) == 2), 25, replace=False)
    z = np.array(las.z)
    z[rows] += np.concatenate([-random.uniform(3, 20, 20), random.uniform(60, 200, 5)])
    las.z, las.classification[rows] = z, 7


def slope(las: laspy.LasData, random: np.random.Generator) -> None:
    las.z = las.z + 0.3 * (las.xyz - las.header.mins)[:, 0]


def hills(las: laspy.LasData, random: np.random.Generator) -> None:
    x, y = (las.xyz - las.header.mins)[:, :2].T * 2 * np.pi / 60
    las.z = las.z + 2 * (np.sin(x) + np.cos(y))


def thinned(las: laspy.LasData, random: np.random.Generator) -> None:
    las.points = las.points[random.random(len(las.points)) < 0.25]


def other_sensor(las: laspy.LasData, random: np.random.Generator) -> None:
    las.intensity = np.minimum(np.array(las.intensity) * 10.0, 65535)


def feet(las: laspy.LasData, random: np.random.Generator) -> None:
    xyz = las.xyz / SURVEY_FOOT
    las.change_scaling(offsets=np.floor(las.header.mins))
    las.header.offsets = las.points.offsets = np.floor(xyz.min(0))
    las.xyz = xyz
    las.header.add_crs(pyproj.CRS("EPSG:2263"))


CONDITIONS = (clean, noise, slope, hills, thinned, other_sensor, feet)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--train", nargs="+", type=Path, help="labelled tiles")
    source.add_argument("--model", help="score this model on the three classes, and train nothing")
    parser.add_argument("--test", nargs="+", type=Path, required=True, help="other tiles of the same survey")
    parser.add_argument("--surveys", nargs="+", type=Path, default=[], help="other surveys, scored as they are")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--flag", action="append", default=[], help="one for training: --flag=--model=MinkUNet14A")
    parser.add_argument("--no-six", action="store_true", help="train no second model, for six classes")


def run(args: argparse.Namespace) -> Results:
    settings = ["--voxel-size=0.5", f"--seed={args.seed}", *args.flag]
    result: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as scratch:
        model = args.model or Path(scratch, "three.pt")
        if args.train:
            result["training_s"] = train(model, THREE, args.train, *settings)
        result |= {change.__name__: ious(model, THREE, args.test, change)["mean"] for change in CONDITIONS}
        result["clean_in_int8"] = ious(model, THREE, args.test, clean, "--precision=int8")["mean"]
        for survey in args.surveys:
            result[f"{survey.stem}_in_int8"] = ious(model, THREE, [survey], clean, "--precision=int8")["mean"]
        result |= {survey.stem: ious(model, THREE, [survey])["mean"] for survey in args.surveys}
        if args.train and not args.no_six:
            train(model, SIX, args.train, *settings)
            result["six_classes"] = ious(model, SIX, args.test)["mean"]
            result["six_classes_in_int8"] = ious(model, SIX, args.test, clean, "--precision=int8")["mean"]
    yield result
