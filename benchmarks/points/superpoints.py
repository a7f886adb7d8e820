"""Two measurements of superpoints.

quality  The best mean IoU that a partition allows, beside that of the partition in a labelled NAG file.
scaling  The time and the peak memory for three levels, on copies of a scan side by side.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np

from hypervox import io, quantize

from ..common import Results
from ..common.scans import add_scan

NAG_FEATURES = ("linearity", "planarity", "scattering", "verticality", "elevation")


def best_mean_iou(parents: np.ndarray, histograms: np.ndarray) -> float:
    """If each superpoint took its commonest label."""
    totals, confusion = np.zeros((parents.max() + 1, histograms.shape[1])), np.zeros((histograms.shape[1],) * 2)
    np.add.at(totals, parents, histograms)
    np.add.at(confusion, totals.argmax(1), totals)
    present, right = confusion.sum(0) > 0, np.diag(confusion)
    return round(float((right[present] / (confusion.sum(0) + confusion.sum(1) - right)[present]).mean()), 4)


def quality(args: argparse.Namespace) -> Results:
    """As many superpoints as a NAG file has, from its points, their colours and their local features."""
    tree = io.read_nag(args.nag)
    points, labels = tree[0], tree[0]["y"][:, :-1]  # The last column is for points with no label.
    colours, stored = points["rgb"] / 255, np.column_stack([points[name] for name in NAG_FEATURES])
    choices = {
        "its_features": np.column_stack([stored, colours]),
        "its_colours_our_features": np.column_stack([quantize.local_features(points["pos"]), colours]),
        "our_features_alone": None,
    }
    found = {
        name: quantize.superpoints(points["pos"], x, counts=tree.sizes[1:2]).parents[0] for name, x in choices.items()
    }
    scores = {name: best_mean_iou(parents, labels) for name, parents in {"its_own": points.parent, **found}.items()}
    yield {"points": len(points), "superpoints": tree.sizes[1], **scores}


def scaling(args: argparse.Namespace) -> Results:
    """Copies of a scan side by side, with the local features included."""
    scan = args.scan.points()
    for size in map(int, args.points):
        copies = [scan + np.array([0, number * np.ptp(scan[:, 1]), 0]) for number in range(-(-size // len(scan)))]
        points, began = np.concatenate(copies)[:size], time.perf_counter()
        quantize.superpoints(points, counts=[size // 30, size // 150, size // 750], threads=args.threads)
        seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        yield {"points": size, "seconds": round(seconds, 2), "peak_mib": peak}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("measurement", choices=["quality", "scaling"])
    add_scan(parser)
    parser.add_argument("--nag", type=Path, help="for quality: a labelled file of superpoint_transformer")
    parser.add_argument("--points", type=float, nargs="+", default=[1e6, 1e7], help="for scaling")
    parser.add_argument("--threads", type=int, default=2)


def run(args: argparse.Namespace) -> Results:
    if args.measurement == "quality" and args.nag is None:
        raise SystemExit("quality needs --nag")
    return quality(args) if args.measurement == "quality" else scaling(args)
