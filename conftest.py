"""Fixtures for every package's tests."""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    default = Path(__file__).resolve().parents[1] / "shared" / "data"
    parser.addoption("--real-data", type=Path, default=default, help="folder of public scans and recordings")
    parser.addoption("--cards", default="sm_90", help="those that tests/cards compiles for, with commas between")
    parser.addoption("--workflows-on-cpu", action="store_true", help="run tests/gpu/test_workflows.py with no GPU")


@pytest.fixture(scope="session")
def real_data(request):
    """The folder of public scans, which is not part of the repository."""
    folder = request.config.getoption("--real-data")
    if not folder.is_dir():
        pytest.skip("needs the public scans: name their folder with --real-data")
    return folder


@pytest.fixture
def no_bytecode(monkeypatch):
    """For tests that limit the size of files: an import would leave a cut `.pyc`, which breaks every later one."""
    monkeypatch.setattr("sys.dont_write_bytecode", True)
