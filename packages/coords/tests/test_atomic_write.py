import errno
import io
import signal

import pytest

from hypervox.coords import atomic_write


def test_a_text_wrapper_may_close_the_file(tmp_path):
    with atomic_write(tmp_path / "a.txt") as file, io.TextIOWrapper(file, "utf-8") as text:
        text.write("né")
    assert (tmp_path / "a.txt").read_bytes() == "né".encode()
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.usefixtures("no_bytecode")
@pytest.mark.parametrize("size", [2000, 1_000_000], ids=["when_closed", "when_written"])
def test_a_size_limit_names_the_target_and_keeps_the_old_file(tmp_path, size):
    resource = pytest.importorskip("resource")
    path = tmp_path / "a.txt"
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError) as caught, atomic_write(path) as file, io.TextIOWrapper(file, "utf-8") as text:
            text.write("x" * size)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_signal_handlers_are_left_alone(tmp_path):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with atomic_write(tmp_path / "a"):
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
