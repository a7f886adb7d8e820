"""`hypervox predict`."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hypervox import io

from ._classes import IGNORED, Classes, codes_of
from ._console import printable
from ._options import PICTURE_SUFFIXES, add_block_options, add_running_options, check_inputs, check_outputs
from ._scans import naming

if TYPE_CHECKING:
    from ._labeller import Labeller


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "predict",
        help="label scans with a trained network",
        description="Write every point of a scan, in order, changed only in its class.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("model", type=Path, metavar="MODEL", help="a checkpoint of `hypervox train`")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="scans, in any point format")
    parser.add_argument("--out", required=True, help="the file to write, or a folder for several")
    parser.add_argument(
        "--plot",
        nargs="?",
        const=True,
        type=Path,
        metavar="PICTURE",
        help="draw the result (default name: the output's, with .png)",
    )
    add_running_options(parser)
    add_block_options(parser)


def run(options: argparse.Namespace) -> None:
    inputs = [options.model, *options.files]
    check_inputs(inputs)
    if isinstance(options.plot, Path) and len(options.files) > 1:
        raise ValueError("one picture cannot show several scans; give --plot no name, and each gets its own")
    outputs = _outputs(options.files, options.out)
    check_outputs(outputs, inputs, io.WRITABLE_SUFFIXES)
    pictures = [output.with_suffix(".png") if options.plot is True else options.plot for output in outputs]
    check_outputs([picture for picture in pictures if picture], inputs, PICTURE_SUFFIXES)

    from ._labeller import Labeller, load_model
    from ._processes import Process

    process, model = Process.current(options.device), load_model(options.model)
    labeller = Labeller.from_options(model, options, process)
    for job in process.share(list(zip(options.files, outputs, pictures, strict=True))):
        _predict(labeller, model.classes, *job)


def _outputs(files: list[Path], out: str) -> list[Path]:
    path = Path(out)
    if not (path.is_dir() or out.endswith(("/", os.sep))):
        if len(files) == 1:
            return [path]
        if path.suffix.lower() in io.WRITABLE_SUFFIXES:
            raise ValueError(f"--out must be a folder for {len(files)} scans, not the file {out}")
    path.mkdir(parents=True, exist_ok=True)
    return [path / (file.name if file.suffix.lower() in io.WRITABLE_SUFFIXES else f"{file.stem}.ply") for file in files]


def _predict(labeller: "Labeller", classes: Classes, source: Path, output: Path, picture: Path | None) -> None:
    if picture is not None:
        from ._pictures import Preview

        preview = Preview()
    sizes = np.zeros(len(classes), np.int64)

    def labelled() -> Iterator[io.PointCloud]:
        for cloud, predicted in labeller.label(source):
            sizes[:] += np.bincount(predicted[predicted != IGNORED], minlength=len(classes))
            with naming(source):
                result = classes.labelled(cloud, predicted)
            if picture is not None:
                codes = codes_of(cloud, classes.field) if classes.field in cloud.fields else np.full(len(cloud), np.nan)
                preview.add(cloud.xyz, classes.indices(codes), predicted)
            yield result

    io.write_chunks(output, labelled())
    found = ", ".join(f"{name} {size:,}" for name, size in zip(classes.names, sizes, strict=True))
    print(printable(f"wrote {output}: {found}"))
    if picture is not None:
        preview.draw(picture, source.name, classes.names)
        print(f"drew {picture}")
