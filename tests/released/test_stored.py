"""What users stored with each release still opens, and gives the same results. `record.py` makes the samples."""

from pathlib import Path

import pytest
import torch

import hypervox.kernels  # noqa: F401  It registers the operators.

pytestmark = pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda p: p.name)


def test_operators_keep_their_schemas(release):
    for schema in (release / "schemas.txt").read_text().splitlines():
        name = schema.removeprefix("hypervox::").partition("(")[0]
        assert str(getattr(torch.ops.hypervox, name).default._schema) == schema


def test_exported_program_runs(release):
    inputs, expected = torch.load(release / "program_case.pt")
    torch.testing.assert_close(torch.export.load(release / "program.pt2").module()(*inputs), expected)
