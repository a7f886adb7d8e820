"""The chart of the results of `peers`."""

from pathlib import Path

from matplotlib.figure import Figure

from ..common import Row

COLOURS = {"hypervox": "#0b6fb8", "spconv": "#e2a03f", "MinkowskiEngine": "#8c8c8c"}
PANELS = {"infer_s": "Inference", "train_s": "Training step"}


def draw_chart(results: Row, path: Path) -> None:
    rows = [row for row in results["rows"] if row["engine"] in COLOURS]
    voxels = {row["scene"]: row["voxels"] for row in rows}
    engines = [engine for engine in COLOURS if any(row["engine"] == engine for row in rows)]
    figure = Figure(figsize=(9, 1.3 + 0.75 * len(voxels)), layout="constrained")
    height = 0.8 / len(engines)
    for axes, (key, title) in zip(figure.subplots(1, 2, sharey=True), PANELS.items(), strict=True):
        for row in rows:
            place = list(voxels).index(row["scene"]) + engines.index(row["engine"]) * height
            first = key == "infer_s" and row["scene"] == rows[0]["scene"]
            bar = axes.barh(
                place, row.get(key, 0), 0.9 * height, color=COLOURS[row["engine"]], label=row["engine"] * first
            )
            axes.bar_label(bar, [f"{row[key]:.2f} s" if key in row else "cannot train on a CPU"], padding=3, fontsize=8)
        centres = [index + 0.4 - height / 2 for index in range(len(voxels))]
        axes.set_yticks(centres, [f"{name}\n{count:,.0f} voxels" for name, count in voxels.items()], parse_math=False)
        axes.set(title=f"{title} (shorter is better)", xticks=[], ylim=(len(voxels) - 0.1, -height))
        axes.margins(x=0.15)
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    setting = results["setting"]
    figure.suptitle(
        f"MinkUNet18, float32, maps included: {setting['threads']} threads of {setting['processor']}", fontsize=10
    )
    figure.legend(loc="outside lower center", ncols=len(engines), frameon=False)
    figure.savefig(path, dpi=130)
