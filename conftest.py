"""Fixtures for every package's tests."""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    default = Path(__file__).resolve().parents[1] / "shared" / "data"
    parser.addoption("--real-data", type=Path, default=default, help="folder of public scans and recordings")


@pytest.fixture(scope="session")
def real_data(request):
    """The folder of public scans, which is not part of the repository."""
    folder = request.config.getoption("--real-data")
    if not folder.is_dir():
        pytest.skip("needs the public scans: name their folder with --real-data")
    return folder
