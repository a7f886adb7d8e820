"""Every writer of points leaves the old file whole, and says why, wherever it is stopped."""

import errno
import itertools
import signal
import sys

import numpy as np
import pytest

from hypervox.io import PointCloud, write_labels, write_points

resource = pytest.importorskip("resource")

CLOUD = PointCloud(np.random.default_rng(0).integers(0, 9999, (3000, 3)), {"label": np.arange(3000)})
WRITERS = [(name, None) for name in ("a.las", "a.laz", "a.copc.laz", "a.ply", "a.pcd", "a.csv", "a.label")]
WRITERS += [("a.ply", "text"), ("a.pcd", "compressed")]


def write(path, encoding):
    if path.suffix == ".label":
        write_labels(path, CLOUD.fields["label"])
    else:
        write_points(path, CLOUD, encoding=encoding)


@pytest.mark.parametrize(("name", "encoding"), WRITERS)
@pytest.mark.usefixtures("no_bytecode")
def test_a_full_disk(tmp_path, name, encoding):
    write(path := tmp_path / name, encoding)
    size, limits = path.stat().st_size, resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_bytes(b"old")
    for room in [*range(0, size, size // 8), size - 1]:
        with pytest.raises(OSError) as caught:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            try:
                write(path, encoding)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
        assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("name", "encoding"), WRITERS)
def test_an_interrupt_at_each_use_of_the_file(tmp_path, name, encoding):
    path = tmp_path / name
    path.write_bytes(b"old")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for moment in itertools.count():
            uses = itertools.count()

            def interrupt(frame, event, _, uses=uses, moment=moment):
                file = frame.f_locals.get("self")
                # A compressor that was interrupted earlier writes to its failed draft whenever it is collected.
                is_use = event == "call" and type(file).__name__ == "_Draft" and file.failure is None
                if is_use and next(uses) == moment:
                    signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)  # as Python delivers one

            sys.setprofile(interrupt)
            try:
                write(path, encoding)
            except KeyboardInterrupt:
                assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]
            else:
                assert 0 < next(uses) <= moment, "an interrupt was swallowed"
                break
            finally:
                sys.setprofile(None)
    finally:
        signal.signal(signal.SIGINT, handler)
