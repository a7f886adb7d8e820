"""Run the yardstick on hypervox and its peers, write the results to cpu.json, and draw them in cpu.png.

Each measurement is a process of its own. The engines take turns over several rounds, and each figure is the median of
its rounds, so that a slow spell of the machine falls on all of them. All of a scene's shares are of one dense
rate: the median of those measured in hypervox's runs.
"""

import argparse
import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

from hypervox import kernels

from ..common import ROOT, Results, Row
from ..common.hardware import blas_variables, describe_host
from ..common.scans import Scan, add_scans
from .chart import draw_chart
from .yardstick import shares

FORMAT_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scans(parser)
    parser.add_argument("--minkowski-python", help="an interpreter that has the original MinkowskiEngine")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=3, help="timed steps in each round, after one to warm up")
    parser.add_argument("--batch", type=int, default=10, help="a larger batch to run on the first scan; 1 for none")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="folder for cpu.json and cpu.png")


def engines(args: argparse.Namespace, scan: Scan) -> dict[str, tuple[str, list[str]]]:
    """The interpreter and flags of each row."""
    ours = {"hypervox": [], "hypervox, shuffled": ["--shuffle"], "hypervox, fused": ["--fuse"]}
    if scan == args.scans[0] and args.batch > 1:
        ours[f"hypervox, batch {args.batch}"] = [f"--batch={args.batch}", "--repeats=1"]
    found = {name: (sys.executable, flags) for name, flags in ours.items()}
    if importlib.metadata.packages_distributions().get("spconv", ["hypervox"])[0].startswith("spconv"):  # Not ours.
        found["spconv"] = (sys.executable, ["--library=spconv", "--no-train"])  # It cannot train on a CPU.
    if args.minkowski_python:
        found["MinkowskiEngine"] = (args.minkowski_python, ["--repeats=1"])
    return found


def run_yardstick(python: str, flags: list[str]) -> Row:
    command = [python, "-m", "benchmarks", "yardstick", *flags]
    # The original is no faster with more BLAS threads, since OpenBLAS's pool fights its OpenMP team.
    variables = os.environ | ({} if python == sys.executable else {"OPENBLAS_NUM_THREADS": "1"})
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=variables, cwd=ROOT, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed with status {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(args: argparse.Namespace, scan: Scan) -> Results:
    contenders = engines(args, scan)
    rounds: dict[str, list[Row]] = {engine: [] for engine in contenders}
    for _ in range(args.rounds):
        for engine, (python, flags) in contenders.items():
            rounds[engine].append(run_yardstick(python, [*scan.flags(), f"--repeats={args.repeats}", *flags]))
    ours = [row for engine, rows in rounds.items() if engine.startswith("hypervox") for row in rows]
    rate = statistics.median(row["dense_gflops"] for row in ours)
    for engine, rows in rounds.items():
        medians = {key: statistics.median(row[key] for row in rows) for key in rows[0] if key != "scene"}
        medians["dense_gflops"] = rate
        spread = {f"{key}_rounds": [row[key] for row in rows] for key in ("infer_s", "train_s") if key in medians}
        yield {"scene": scan.name, "engine": engine, **medians, **shares(medians), **spread}


def describe_setting() -> Row:
    host = describe_host()
    versions = {"torch": host.pop("torch"), "numpy": np.__version__}
    cpu = {"threads": torch.get_num_threads(), "instruction_set": kernels.instruction_set()}
    return {**host, **cpu, "versions": versions, "blas_variables": blas_variables()}


def run(args: argparse.Namespace) -> Results:
    args.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for scan in args.scans:
        for row in compare(args, scan):
            rows.append(row)
            yield row
    results = {"format_version": FORMAT_VERSION, "setting": describe_setting(), "rows": rows}
    (args.out / "cpu.json").write_text(json.dumps(results, indent=1) + "\n")
    draw_chart(results, args.out / "cpu.png")
    print(f"Wrote {args.out / 'cpu.json'} and {args.out / 'cpu.png'}", file=sys.stderr)
