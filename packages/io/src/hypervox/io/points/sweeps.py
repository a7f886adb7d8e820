"""KITTI's poses, and the sweeps of a moving scanner joined into one cloud."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import to_numpy
from .._files import PathLike, reading
from .._text import decode
from .cloud import PointCloud
from .formats import read_points

_TIME = "time"


def _lines(path: PathLike) -> list[tuple[int, list[str]]]:
    """The number and the words of each line that has any, less comments."""
    text = decode(Path(path).read_bytes()).translate(str.maketrans(",;:", "   "))
    lines = (line.partition("#")[0].split() for line in text.splitlines())
    return [(number, words) for number, words in enumerate(lines, 1) if words]


def _motion(number: int, words: list[str]) -> np.ndarray:
    try:
        matrix = np.vstack([np.array(words, np.float64).reshape(3, 4), [0, 0, 0, 1]])
    except ValueError:
        found = f"{len(words)} words, {' '.join(words)[:40]!r}"
        raise ValueError(f"line {number} should be the 12 numbers of a 3 by 4 matrix, but has {found}") from None
    if not np.isfinite(matrix).all() or np.abs(matrix[:3, :3] @ matrix[:3, :3].T - np.eye(3)).max() > 0.01:
        raise ValueError(f"line {number} is not a rotation and a translation, row by row")
    return matrix


def read_poses(path: PathLike, calibration: PathLike | None = None) -> np.ndarray:
    """Read KITTI's poses, 12 numbers to a line, as float64 `(T, 4, 4)` matrices from each frame to the world.

    KITTI's and SemanticKITTI's are those of the left camera. Give the sequence's `calib.txt` as `calibration`, whose
    line `Tr` turns them into the scanner's.
    """
    with reading(path):
        poses = np.array([_motion(*line) for line in _lines(path)])
        if not len(poses):
            raise ValueError("holds no poses")
    if calibration is None:
        return poses
    with reading(calibration):
        found = [_motion(number, words[1:]) for number, words in _lines(calibration) if words[0].lower() == "tr"]
        if len(found) != 1:
            raise ValueError(f"has {len(found)} lines Tr, from the scanner to the camera, but needs one")
    return np.linalg.inv(found[0]) @ poses @ found[0]


def join_sweeps(
    sweeps: Sequence[PointCloud], poses: ArrayLike, times: ArrayLike | None = None, *, reference: int = -1
) -> PointCloud:
    """Join sweeps, in order, in the frame of one of them. The new float64 field `time` is the fourth axis.

    Args:
        sweeps: Clouds with the same fields, which are joined as they are: a normal is not turned.
        poses: `(len(sweeps), 4, 4)` matrices from each sweep's frame to a common one.
        times: Each sweep's time, by default its place in the list. The field counts from that of the reference.
        reference: The sweep whose frame and time the result has.

    Example:
        >>> ahead = np.eye(4)
        >>> ahead[0, 3] = 2
        >>> cloud = join_sweeps([PointCloud([[5, 0, 0]]), PointCloud([[3, 0, 0]])], [np.eye(4), ahead])
        >>> np.column_stack([cloud.xyz, cloud.fields["time"]]).tolist()
        [[3.0, 0.0, 0.0, -1.0], [3.0, 0.0, 0.0, 0.0]]
    """
    count = len(sweeps)
    poses = to_numpy(poses).astype(np.float64)
    times = np.arange(count) if times is None else to_numpy(times)
    if not -count <= reference < count:
        raise ValueError(f"there is no sweep {reference} among {count}")
    if poses.shape != (count, 4, 4) or times.shape != (count,):
        raise ValueError(f"{count} sweeps need as many 4 by 4 poses and times, not {poses.shape} and {times.shape}")
    if not (np.isfinite(poses).all() and np.allclose(poses[:, 3], [0, 0, 0, 1])):
        raise ValueError("each pose must be finite, and end in the row 0, 0, 0, 1")
    names = list(sweeps[0].fields)
    if _TIME in names:
        raise ValueError(f"the sweeps have a field {_TIME!r} already; rename it")
    for number, sweep in enumerate(sweeps):
        if set(sweep.fields) != set(names):
            raise ValueError(f"sweep {number} has the fields {list(sweep.fields)}, but sweep 0 has {names}")
    motions = np.linalg.solve(poses[reference], poses)
    xyz = [sweep.xyz @ motion[:3, :3].T + motion[:3, 3] for sweep, motion in zip(sweeps, motions, strict=True)]
    fields = {name: np.concatenate([sweep.fields[name] for sweep in sweeps]) for name in names}
    times = times.astype(np.int64 if times.dtype.kind in "iu" else np.float64)  # float64 would round nanoseconds.
    since = np.repeat(times - times[reference], list(map(len, sweeps))).astype(np.float64)
    return PointCloud(np.concatenate(xyz), {**fields, _TIME: since})


def read_sweeps(sequence: PathLike, frames: Iterable[int], *, reference: int = -1) -> PointCloud:
    """Read frames of a KITTI or SemanticKITTI sequence, with any labels, through `join_sweeps`. Time is in frames.

    Args:
        sequence: The folder with `velodyne/` and `calib.txt`. The poses are its `poses.txt`, or else, as the odometry
            benchmark has them, `../../poses/NN.txt`.
        frames: Their numbers, such as `range(6, 11)`.
        reference: As for `join_sweeps`: a place in `frames`.
    """
    folder = Path(sequence).absolute()
    numbers = list(frames)
    own = folder / "poses.txt"
    apart = folder.parent.parent / "poses" / f"{folder.name}.txt"
    path = apart if apart.is_file() and not own.is_file() else own
    poses = read_poses(path, folder / "calib.txt")
    if missing := [number for number in numbers if not 0 <= number < len(poses)]:
        raise ValueError(f"{path}: has {len(poses)} poses, so none for frame {missing[0]}")
    sweeps = [read_points(folder / "velodyne" / f"{number:06}.bin") for number in numbers]
    return join_sweeps(sweeps, poses[numbers], numbers, reference=reference)
