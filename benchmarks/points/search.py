"""Searches among points, beside SciPy's `cKDTree`.

Every point asks, and the tree is built each time. SciPy gets its faster way to build one.
"""

import argparse
import statistics

from scipy.spatial import cKDTree

from hypervox import coords

from ..common import Results
from ..common.scans import add_scan
from ..common.timing import Step, best_seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scan(parser)
    parser.add_argument("-k", type=int, default=16, help="also sets the radius, to the median distance of the kth")
    parser.add_argument("--threads", type=int, default=2)


def run(args: argparse.Namespace) -> Results:
    points = args.scan.points()
    radius = float(statistics.median(coords.nearest(points, points[::50], k=args.k).distances[:, -1]))

    def tree() -> cKDTree:
        return cKDTree(points, balanced_tree=False, compact_nodes=False)

    for threads in sorted({1, args.threads}):
        steps: dict[str, Step] = {
            "nearest": lambda n=threads: coords.nearest(points, k=args.k, threads=n),
            "scipy_query": lambda n=threads: tree().query(points, args.k, workers=n),
            "within": lambda n=threads: coords.within(points, radius=radius, threads=n),
            "scipy_ball": lambda n=threads: tree().query_ball_point(points, radius, workers=n, return_sorted=False),
            "scipy_pairs": lambda: tree().query_pairs(radius, output_type="ndarray"),
        }
        times = {name: round(taken, 3) for name, taken in best_seconds(steps, 3).items()}
        yield {"points": len(points), "radius": round(radius, 4), "threads": threads, **times}
