"""The names of outputs, and checks on them."""

import errno
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from hypervox import io

from .file_kinds import KINDS, LABEL_ENDINGS, check_replaceable
from .layouts import is_kitti, is_nuscenes, label_files_of, lidarseg_name
from .scans import Scan

OUTPUT_ENDINGS = (*io.WRITABLE_SUFFIXES, *LABEL_ENDINGS)
_FORMATS = (*(suffix[1:] for suffix in io.WRITABLE_SUFFIXES), "label", "lidarseg")


def check_outputs(
    paths: Iterable[Path | None],
    inputs: Iterable[Path | None],
    endings: Sequence[str] = (),
    *,
    kind: str | None = None,
    overwrite: bool = False,
) -> None:
    """Refuse, before the work, what could not be written after it or would destroy an input or other data.

    Args:
        paths: The files to be written. None stands for no file, here and in `inputs`.
        inputs: The files to be read. The label files that are read with a scan count too.
        endings: If given, each name must end in one of these.
        kind: What is written, where the name's ending does not tell: `"checkpoint"`, `"metrics"` or `"nag"`.
        overwrite: Let an existing file be replaced, but only by one of its own kind, as `endings` or `kind` tells.

    Raises:
        FileExistsError: A file is there already, and `overwrite` is not given.
    """
    if kind is not None and kind not in KINDS:
        raise ValueError(f"`kind` must be checkpoint, metrics or nag, not {kind!r}")
    read = [file for path in inputs if path is not None for file in (path, *label_files_of(path))]
    taken = {_identity(path): "is also an input" for path in read}
    written = list(filter(None, paths))
    for path in written:
        if endings and not path.name.lower().endswith(tuple(endings)):
            raise ValueError(f"{path}: cannot write this format; the name must end in {', '.join(endings)}")
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "is a folder, not a file", str(path))
        if not path.parent.is_dir():
            raise FileNotFoundError(errno.ENOENT, f"there is no folder {path.parent}", str(path))
        if not os.access(path.resolve().parent, os.W_OK):
            raise PermissionError(errno.EACCES, "its folder cannot be written to", str(path))
        if (identity := _identity(path)) in taken:
            raise ValueError(f"{path} {taken[identity]}; write to another name")
        taken[identity] = "would be written twice"
        if endings or kind:
            check_replaceable(path, kind)
    if not overwrite:
        check_absent(written)


def is_taken(path: Path) -> bool:
    """Whether writing there would destroy something. An empty file, as `mktemp` makes, holds nothing."""
    return path.is_file() and path.stat().st_size > 0


def stamp_of(path: Path) -> tuple[int, int] | None:
    """What changes when a file is written or replaced."""
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None


def check_absent(paths: Iterable[Path], advice: str = "write to another name, or give `overwrite`") -> None:
    if taken := list(filter(is_taken, paths)):
        others = f", with {len(taken) - 1:,} more of the outputs" if len(taken) > 1 else ""
        raise FileExistsError(errno.EEXIST, f"exists already{others}; {advice}", str(taken[0]))


def _identity(path: Path) -> object:
    """The same for every name of a file, also where the file system ignores letter case."""
    if path.exists() and (status := path.stat()).st_ino:
        return status.st_dev, status.st_ino
    return path.resolve()


def outputs_for(scans: Sequence[Scan], out: str | os.PathLike[str], format: str | None) -> list[Path]:
    """The file to write for each scan. If `out` is a folder, it is made, with the folders below it."""
    path = Path(out)
    if format is not None and format not in _FORMATS:
        raise ValueError(f"`format` must be one of {', '.join(_FORMATS)}, not {format!r}")
    if not (path.is_dir() or os.fspath(out).endswith(("/", os.sep))):
        is_file = path.name.lower().endswith(OUTPUT_ENDINGS)
        if is_file and len(scans) > 1:
            raise ValueError(f"`out` must be a folder for {len(scans)} scans, not the file {out}")
        if is_file and format is not None:
            raise ValueError(f"`format` is for a folder of outputs; the name of {out} gives its format")
        if is_file or (len(scans) == 1 and scans[0].folder is None and format is None):
            return [path]
    for folder in {scan.folder for scan in scans if scan.folder is not None}:
        if folder.resolve() in path.resolve().parents:
            raise ValueError(f"{out} lies in the input folder {folder}, so a later run would take it for input")
    outputs = [path / _name_for(scan, format) for scan in scans]
    for folder in {output.parent for output in outputs}:
        folder.mkdir(parents=True, exist_ok=True)
    return outputs


def _name_for(scan: Scan, format: str | None) -> Path:
    if (path := scan.path) is None:
        raise ValueError("a cloud has no name to give its output, so `out` must be a file")
    if format is None and scan.folder is not None:
        format = "label" if is_kitti(path) else "lidarseg" if is_nuscenes(path) else None
    if format == "lidarseg":
        return Path(lidarseg_name(path))
    if format == "label" and is_kitti(path):  # as the benchmark's tools look for it
        return Path("sequences", path.absolute().parents[1].name, "predictions", f"{path.stem}.label")
    suffix = f".{format}" if format else path.suffix if path.suffix.lower() in io.WRITABLE_SUFFIXES else ".ply"
    # The result has no spatial index, which the ending .copc.laz promises.
    stem = path.stem[: -len(".copc")] if path.name.lower().endswith(".copc.laz") else path.stem
    return (path.parent.relative_to(scan.folder) if scan.folder else Path()) / f"{stem}{suffix}"
