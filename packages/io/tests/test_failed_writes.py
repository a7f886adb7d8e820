"""Every writer, on a disk that fills and under interrupts. Each trial has a process of its own, as it may crash."""

import errno
import gc
import inspect
import os
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from hypervox import io

posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and resource limits")


def writers():
    """For each file name, a function that writes it, and one that gives what it holds."""
    import torch

    rng = np.random.default_rng(0)
    cloud = io.PointCloud(rng.random((3000, 3)), {"a": rng.random(3000)})
    tree = io.Hierarchy([io.Level({"pos": cloud.xyz}, np.arange(3000) % 5), io.Level({"pos": cloud.xyz[:5]})])
    events = io.Events(np.arange(3000), *rng.integers(0, 50, (3, 3000)), sensor_size=(50, 50))
    io.write_events("r_td.dat", events)
    box = [("t", "i8"), *((name, "f4") for name in "xywh"), ("class_id", "u1")]
    np.save("r_bbox.npy", np.array([(t, 1, 1, 9, 9, 0) for t in (1000, 2000, 3000)], box))

    def checkpoint(path):
        with io.atomic_write(path) as file:
            torch.save({"a": torch.from_numpy(cloud.xyz), "b": torch.ones(3000)}, file)

    def through_the_descriptor(path):  # as Pillow writes a JPEG, heedless of a write cut short
        with io.atomic_write(path) as file:
            os.write(file.fileno(), cloud.xyz.tobytes())

    return {
        "a.bin": (through_the_descriptor, lambda path: np.fromfile(path).reshape(3000, 3)),
        "a.h5": (partial(io.save, item=cloud), lambda path: io.load(path).xyz),
        "nag.h5": (partial(io.write_nag, hierarchy=tree), lambda path: io.read_nag(path)[0]["pos"]),
        "cache.h5": (io.DetectionDataset(".").save, lambda path: io.DetectionDataset.load(path)[2].voxels.features),
        "a.dat": (partial(io.write_events, events=events), lambda path: io.read_events(path).x),
        "a.pt": (checkpoint, lambda path: torch.load(path)["a"].numpy()),
        **{
            name: (partial(io.write_points, cloud=cloud), lambda path: io.read_points(path).xyz)
            for name in ("a.laz", "a.ply")
        },
    }


def forked(function, *arguments):
    if (pid := os.fork()) == 0:
        try:
            function(*arguments)
            gc.collect(1)  # the writers' destructors
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0, arguments


def fill_the_disk(write, path, limit):
    import resource

    sys.dont_write_bytecode = True  # An import would leave a cut `.pyc`.
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    with pytest.raises(OSError) as caught:
        write(path)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, path)


def interrupt(write, path, moment):
    """Sends Ctrl-C at the start of the Python call of that number, and returns the number of calls."""
    calls = 0

    def count(frame, event, _):
        nonlocal calls
        handler = signal.getsignal(signal.SIGINT)
        # Python itself drops an interrupt in a finalizer: a generator's, or h5py's once the file is in place.
        is_late = handler is signal.default_int_handler and frame.f_code.co_filename.endswith("weakref.py")
        if not is_late and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            calls += 1
            if calls == moment:
                handler(signal.SIGINT, frame)

    was_interrupted = False
    sys.settrace(count)
    try:
        write(path)
    except KeyboardInterrupt:
        was_interrupted = True
    sys.settrace(None)
    assert was_interrupted == (0 < moment <= calls), (path, moment)
    return calls


def trials(count):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.mkdir("out")
    for name, (write, read) in writers().items():
        path = f"out/{name}"
        forked(write, path)  # a fork cannot use the threads that its parent has started
        size = os.path.getsize(path)
        for limit in np.linspace(0, size - 1, count).astype(int).tolist():
            Path(path).write_bytes(b"old")
            forked(fill_the_disk, write, path, limit)
            assert os.listdir("out") == [name] and Path(path).read_bytes() == b"old", (name, limit)
        forked(interrupt_everywhere, write, read, path, 4 * count)
        os.remove(path)


def interrupt_everywhere(write, read, path, count):
    write(path)
    whole, calls = read(path), interrupt(write, path, 0)
    for moment in {*np.linspace(1, calls, count).astype(int).tolist(), *range(calls - 8, calls)}:
        Path(path).write_bytes(b"old")
        interrupt(write, path, moment)
        gc.collect(1)
        assert len(os.listdir("out")) == 1, (path, moment)
        assert Path(path).read_bytes() == b"old" or np.array_equal(read(path), whole), (path, moment)


@posix
def test_a_full_disk_or_an_interrupt_leaves_a_whole_file_and_one_error(tmp_path):
    run = subprocess.run([sys.executable, __file__, "5"], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


@posix
@pytest.mark.usefixtures("no_bytecode")
def test_a_failure_that_the_writer_swallows_is_raised(tmp_path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=r"too large.*a\.bin"), io.atomic_write(tmp_path / "a.bin") as file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            file.write(bytes(1_000_000))
        except OSError:
            pass
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_an_interrupt_that_the_caller_handles_keeps_the_file(tmp_path):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with io.atomic_write(tmp_path / "a") as file, pytest.raises(KeyboardInterrupt):
            file.write(b"until stopped")
            signal.raise_signal(signal.SIGINT)
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert (tmp_path / "a").read_bytes() == b"until stopped"


def test_errors_of_other_files_keep_their_names(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"), io.atomic_write(tmp_path / "a"):
        (tmp_path / "absent").read_bytes()


def test_a_thread_can_save(tmp_path):
    thread = threading.Thread(target=io.save, args=(tmp_path / "a.h5", io.PointCloud(np.ones((2, 3)))))
    thread.start()
    thread.join()
    assert len(io.load(tmp_path / "a.h5")) == 2


if __name__ == "__main__":
    trials(int(sys.argv[1]))
