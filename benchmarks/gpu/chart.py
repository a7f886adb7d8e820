"""Draw the race of a GPU run, from its gpu.json, into gpu.png beside it."""

import argparse
import json
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..common import Results, Row

COLOURS = {"infer": "#0b6fb8", "train": "#7db4dc"}
DISAGREEING = "#c0392b"
NAMES = {"unet": "U-Net", "infer": "inference", "train": "training step", "tf32": "TF32"}


def _label(row: Row, with_scene: bool) -> str:
    network, precision, step = (NAMES.get(row[key], row[key]) for key in ("network", "precision", "step"))
    return ", ".join([row["scene"]] * with_scene + [network, f"batch {row['batch']}", precision, step])


def _note(row: Row, ratio: str, figure: str, unit: str) -> str:
    if row.get("agrees") is False:
        return "the outputs disagree"
    if ratio in row:
        return f"{row[ratio]:.2f}  ({row[f'ours_{figure}']:,.1f} and {row[f'peer_{figure}']:,.1f} {unit})"
    short = [side for side in ("ours", "peer") if f"{side}_out_of_memory" in row]
    return f"{' and '.join(short)} out of memory" if short else "not measured"


def _panel(axes: Axes, results: Row, ratio: str, figure: str, unit: str) -> None:
    rows = results["race"]
    lengths = [row.get(ratio, 0) for row in rows]
    colours = [DISAGREEING if row.get("agrees") is False else COLOURS[row["step"]] for row in rows]
    bars = axes.barh(range(len(rows)), lengths, 0.75, color=colours)
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    axes.bar_label(bars, [_note(row, ratio, figure, unit) for row in rows], padding=4, fontsize=8, bbox=backing)
    axes.axvline(1, color="#8c8c8c", linewidth=1)
    target = results["targets"][ratio] if results["targets"] else 1
    if results["targets"]:
        axes.axvline(target, color="#e2a03f", linestyle="--")
        axes.set_xlabel(f"The dashed line is the target, {target:g}", fontsize=9)
    axes.set_xlim(0, 1.7 * max(*lengths, target))
    axes.tick_params(left=False, labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)


def draw_chart(results: Row, path: Path) -> None:
    rows = results["race"]
    machine = results["machine"]
    scenes = list(dict.fromkeys(row["scene"] for row in rows))
    figure = Figure(figsize=(12, 1.9 + 0.27 * len(rows)), layout="constrained")
    speed, memory = figure.subplots(1, 2, sharey=True)
    _panel(speed, results, "speed", "ms", "ms")
    _panel(memory, results, "memory", "peak_mb", "MiB")
    speed.set_title("Our speed over the peer's (longer is better)", fontsize=10)
    memory.set_title("Our peak memory over the peer's (shorter is better)", fontsize=10)
    speed.set_yticks(range(len(rows)), [_label(row, len(scenes) > 1) for row in rows], parse_math=False)
    speed.set_ylim(len(rows) - 0.4, -0.6)
    lines = [
        results["rehearsal"],
        f"hypervox and {results['peer']} on {machine['gpu']}, from raw coordinates (scan: {', '.join(scenes)})",
        f"{machine['processor']}, torch {machine['torch']}, Triton {machine['triton']}",
    ]
    colour = DISAGREEING if results["rehearsal"] else "black"
    figure.suptitle("\n".join(filter(None, lines)), fontsize=11, color=colour, parse_math=False)
    figure.savefig(path, dpi=130)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", type=Path, help="a gpu.json")


def run(args: argparse.Namespace) -> Results:
    try:
        results = json.loads(args.results.read_text())
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot read {args.results}: {error}") from error
    if not results.get("race"):
        raise SystemExit(f"{args.results} holds no race")
    draw_chart(results, args.results.with_suffix(".png"))
    yield {"chart": str(args.results.with_suffix(".png"))}
