"""Draw docs/images/kernel_shapes.png from the library's own offsets: `python -m tools.manual.draw_kernel_shapes`."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hypervox.coords import cross_offsets, cube_offsets, hybrid_offsets

from ..workspace import ROOT

PICTURE = ROOT / "docs" / "images" / "kernel_shapes.png"
_STEPS = range(-2, 3)


def _draw(axes: Axes, title: str, offsets: Sequence[Sequence[int]], plane: Sequence[int] = ()) -> None:
    """Number the offsets whose axes past the second equal `plane`."""
    for index, (x, y, *rest) in enumerate(offsets):
        if rest == list(plane):
            colour = "#f6b26b" if not any((x, y, *rest)) else "#a9cdf0"
            axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colour))
            axes.text(x, y, str(index), ha="center", va="center", fontsize=12)
    edges = [step - 0.5 for step in _STEPS]
    axes.set(xlim=(-2.5, 2.5), ylim=(-2.5, 2.5), xticks=_STEPS, yticks=_STEPS, aspect="equal", axisbelow=False)
    axes.set_xticks(edges, minor=True)
    axes.set_yticks(edges, minor=True)
    axes.grid(which="minor", color="#bbbbbb")
    axes.tick_params(which="both", length=0, labelsize=8)
    axes.set_title(title, fontsize=11)


def main() -> None:
    hybrid = hybrid_offsets([3, 3, 3], cross=[False, False, True])
    figure = Figure(figsize=(9.6, 5.4), layout="constrained")
    top, bottom = figure.subplots(2, 4)
    _draw(top[0], "Cube, size 3", cube_offsets([3, 3]))
    _draw(top[1], "Cube, size 2", cube_offsets([2, 2]))
    _draw(top[2], "Cube, size 3, dilation 2", [(2 * x, 2 * y) for x, y in cube_offsets([3, 3])])
    _draw(top[3], "Cross, size 5", cross_offsets([5, 5]))
    _draw(bottom[0], "Custom: (0, 0), (2, 1), (-1, 2)", [(0, 0), (2, 1), (-1, 2)])
    for axes, t in zip(bottom[1:], (-1, 0, 1), strict=True):
        _draw(axes, f"Hybrid, size 3, at t = {t}", hybrid, plane=[t])
    figure.supxlabel("Offset on the first axis", fontsize=10)
    figure.supylabel("Offset on the second axis", fontsize=10)
    figure.savefig(PICTURE, dpi=110)


if __name__ == "__main__":
    main()
