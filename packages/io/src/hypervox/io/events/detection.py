"""Object detection data sets laid out like Prophesee's GEN1."""

import operator
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from hypervox.quantize import EventVoxels, collate, voxelize_events

from .._arrays import Array, to_numpy
from .._files import FileFormatError, PathLike
from ..hdf5 import arrays as hdf5_arrays
from ..hdf5.arrays import child, read_array
from .boxes import clipped, targets
from .formats import describe_strays, read_quietly
from .window import Events

_GEN1_SENSOR = (304, 240)
_KIND = "detection data set"


class DetectionSample(NamedTuple):
    """A labelled time of a recording.

    Attributes:
        voxels: The events of the window that ends at `time`.
        boxes: float32 `(K, 4)`, as `(left, top, right, bottom)` in pixels.
        labels: int64 `(K,)` classes.
        recording: The name of the recording, without `_td.dat`.
        time: The time of the boxes, in microseconds.
    """

    voxels: EventVoxels
    boxes: np.ndarray
    labels: np.ndarray
    recording: str
    time: int


class DetectionBatch(NamedTuple):
    """Samples joined for a network.

    Attributes:
        coordinates: int32 `(M, 4)`, as `(sample, t, y, x)`.
        features: float32 `(M, 2 * bins)`.
        boxes: Each sample's float32 `(K, 4)` boxes.
        labels: Each sample's int64 `(K,)` classes.
    """

    coordinates: Array
    features: Array
    boxes: list[Array]
    labels: list[Array]


def collate_detections(samples: Iterable[DetectionSample], *, tensors: bool = True) -> DetectionBatch:
    """A `DataLoader`'s `collate_fn` for a `DetectionDataset`. Gives torch tensors, or with `tensors=False` arrays."""
    samples = list(samples)
    coordinates, features, _ = collate(sample.voxels for sample in samples)
    convert: Any = np.asarray
    if tensors:
        import torch

        convert = torch.as_tensor
    return DetectionBatch(
        convert(coordinates),
        convert(features.astype(np.float32)),
        [convert(sample.boxes) for sample in samples],
        [convert(sample.labels) for sample in samples],
    )


class DetectionDataset:
    """A sequence of `DetectionSample`, over a folder of `NAME_td.dat` and `NAME_bbox.npy` pairs.

    There is a sample for each labelled time `t`, with the events of `t - duration <= time < t` and the boxes of `t`:
    the last of each track and all that have none, clipped to the sensor, less those left empty. Samples with no events
    or no boxes are skipped. Events outside the sensor are left out, with one warning that counts them. Events are
    read when a sample is asked for, and no file stays open, so `DataLoader` workers are safe.

    Args:
        folder: The folder of recordings.
        duration: The length of a window in microseconds. A window may start before time 0.
        steps: As for `hypervox.quantize.voxelize_events`, like `bins`, `counts` and `from_first_event`.
        sensor_size: `(width, height)`. By default what each file says, or else GEN1's 304 by 240.
        transform: Is called on a sample's events before they are binned, such as a transform of tonic's. It gets
            `Events.to_structured`'s array, with `t` counted from the window's start, and returns the like or `Events`.
            What it moves out of the window or off the sensor is left out. The boxes stay where they are.
        joint_transform: Is called next, as `(events, boxes, labels)`, and returns those three: for a flip or a shift.
            Boxes are then clipped again, so a sample may come to have none.

    Example:
        >>> data = DetectionDataset("gen1/train", duration=100_000, steps=5, bins=2)  # doctest: +SKIP
        >>> loader = DataLoader(data, 8, num_workers=4, collate_fn=collate_detections)  # doctest: +SKIP
    """

    def __init__(
        self,
        folder: PathLike,
        duration: int = 100_000,
        steps: int = 5,
        bins: int = 2,
        *,
        sensor_size: tuple[int, int] | None = None,
        counts: bool = False,
        from_first_event: bool = False,
        transform: Callable[[np.ndarray], Any] | None = None,
        joint_transform: Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[Any, Any, Any]] | None = None,
    ) -> None:
        if min(map(operator.index, (duration, steps, bins))) < 1:
            raise ValueError(f"duration, steps and bins must be at least 1, not {duration}, {steps} and {bins}")
        self._source = Path(folder).absolute()
        self._is_saved = False
        self._duration = duration
        self._options: dict[str, Any] = {
            "steps": steps,
            "bins": bins,
            "counts": counts,
            "from_first_event": from_first_event,
        }
        self._transform = transform
        self._joint_transform = joint_transform
        self._names = _recordings(self._source)
        # Arrays rather than objects, which forked workers would copy as they touched them.
        rows: list[tuple[int, ...]] = []
        boxes = [np.empty((0, 4), np.float32)]
        labels = [np.empty(0, np.int64)]
        total = 0
        strays: Counter[str] = Counter()
        for number, name in enumerate(self._names):
            path = self._source / f"{name}_td.dat"
            size = read_quietly(path, 0, 0, sensor_size).sensor_size or _GEN1_SENSOR
            for time, corners, classes in targets(self._source / f"{name}_bbox.npy", size):
                events = read_quietly(path, time - duration, time, size)
                strays += Counter({path.name: events.dropped})
                if len(events):
                    rows.append((number, time, *size, total, total := total + len(classes)))
                    boxes.append(corners)
                    labels.append(classes)
        if strays:
            where = f"from the samples of {len(strays)} of its recordings, the most from {strays.most_common(1)[0][0]}"
            warnings.warn(f"{folder}: {describe_strays(strays.total(), sensor_size)}, {where}", stacklevel=2)
        # Each row: recording, time, width, height, and the range of its boxes.
        self._samples = np.array(rows, np.int64).reshape(-1, 6)
        self._boxes = np.concatenate(boxes)
        self._labels = np.concatenate(labels)

    def __len__(self) -> int:
        return len(self._samples)

    def __iter__(self) -> Iterator[DetectionSample]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> DetectionSample:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"there is no sample {index} among {len(self)}")
        index = operator.index(index) % len(self)
        number, time, width, height, first, last = self._samples[index].tolist()
        name = self._names[number]
        boxes = self._boxes[first:last].copy()
        labels = self._labels[first:last].copy()
        if self._is_saved:
            with hdf5_arrays.open_file(self._source) as file:
                self._check_cache(file, index)
                group = child(child(file, "voxels"), str(index))
                shape = (self._options["steps"], height, width)
                voxels = EventVoxels(read_array(group, "coordinates"), read_array(group, "features"), shape)
        else:
            events = read_quietly(self._source / f"{name}_td.dat", time - self._duration, time, (width, height))
            if self._transform is not None or self._joint_transform is not None:
                events, boxes, labels = self._transformed(events, boxes, labels, time, (width, height))
            voxels = voxelize_events(events, **self._options)
        return DetectionSample(voxels, boxes, labels, name, time)

    def _transformed(
        self, events: Events, boxes: np.ndarray, labels: np.ndarray, time: int, size: tuple[int, int]
    ) -> tuple[Events, np.ndarray, np.ndarray]:
        def structured(found: Any) -> Any:
            return found.to_structured() if isinstance(found, Events) else found

        array = events.to_structured()
        array["t"] -= time - self._duration
        if self._transform is not None:
            array = structured(self._transform(array))
        if self._joint_transform is not None:
            array, boxes, labels = self._joint_transform(array, boxes, labels)
            boxes = to_numpy(boxes)
            labels = to_numpy(labels).astype(np.int64)
            if labels.ndim != 1 or (boxes.shape != (len(labels), 4) and (boxes.size or labels.size)):
                raise ValueError(f"joint_transform gave boxes of shape {boxes.shape} for labels of {labels.shape}")
            boxes, has_area = clipped(boxes.reshape(-1, 4), size)
            boxes = boxes[has_area]
            labels = labels[has_area]
        return Events.from_structured(structured(array), size, 0, self._duration), boxes, labels

    def _check_cache(self, file: h5py.File, index: int) -> None:
        """The boxes are held in memory, and must not be paired with the voxels of a cache that has replaced theirs."""
        row = read_array(child(file, "index"), "samples", slice(index, index + 1))
        settings = {**self._options, "duration": self._duration}
        if row.tolist() != [self._samples[index].tolist()] or any(file.attrs[k] != v for k, v in settings.items()):
            raise FileFormatError(f"{self._source}: has been replaced by another data set; load it again")

    def save(self, path: PathLike) -> None:
        """Cache every sample, voxelized, in one HDF5 file, atomically. That fixes one draw of a random `transform`."""
        if self._joint_transform is not None:
            raise ValueError("a cache holds the boxes as they are stored, so it cannot have a joint_transform")
        with hdf5_arrays.create(path, _KIND) as file:
            file.attrs.update(self._options, duration=self._duration)
            index = {
                "names": np.array(self._names),
                "samples": self._samples,
                "boxes": self._boxes,
                "labels": self._labels,
            }
            hdf5_arrays.write_arrays(file, "index", index)
            group = file.create_group("voxels")
            for number, sample in enumerate(self):
                arrays = {"coordinates": sample.voxels.coordinates, "features": sample.voxels.features}
                hdf5_arrays.write_arrays(group, str(number), arrays)

    @classmethod
    def load(cls, path: PathLike) -> "DetectionDataset":
        """The data set that `save` cached. It reads a sample at a time, and does not need the recordings."""
        self = cls.__new__(cls)
        self._source = Path(path).absolute()
        self._is_saved = True
        self._transform = self._joint_transform = None
        with hdf5_arrays.open_file(path) as file:
            if (kind := hdf5_arrays.stored_kind(file)) != _KIND:
                raise FileFormatError(f"{path}: holds {kind}, not a {_KIND}")
            self._duration = int(file.attrs["duration"])
            self._options = {key: file.attrs[key].item() for key in ("steps", "bins", "counts", "from_first_event")}
            index = child(file, "index")
            self._names = read_array(index, "names").tolist()
            self._samples, self._boxes, self._labels = (
                read_array(index, key) for key in ("samples", "boxes", "labels")
            )
            self._check_counts(len(child(file, "voxels")))
        return self

    def _check_counts(self, cached: int) -> None:
        claimed = int(self._samples[:, 5].max(initial=0))
        if not claimed == len(self._boxes) == len(self._labels):
            raise ValueError(f"{claimed} boxes are listed, with {len(self._boxes)} held and {len(self._labels)} labels")
        if cached != len(self) or self._samples[:, 0].max(initial=-1) >= len(self._names):
            raise ValueError(f"{len(self)} samples are listed, with {cached} held and {len(self._names)} recordings")


def _recordings(folder: Path) -> list[str]:
    files = [name for name in os.listdir(folder) if not name.startswith(".")]
    events, boxes = (
        {name.removesuffix(end) for name in files if name.endswith(end)} for end in ("_td.dat", "_bbox.npy")
    )
    if lone := sorted(events ^ boxes):
        missing, present = ("_bbox.npy", "_td.dat") if lone[0] in events else ("_td.dat", "_bbox.npy")
        raise FileNotFoundError(f"{folder} has {lone[0]}{present} but no {lone[0]}{missing}")
    if not events:
        raise FileNotFoundError(f"{folder} holds no pairs of NAME_td.dat and NAME_bbox.npy")
    return sorted(events)
