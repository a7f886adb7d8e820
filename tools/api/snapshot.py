"""Write the snapshot of the public names, or compare it with the code."""

import argparse
import difflib
import sys

from ..workspace import ROOT
from . import public_names

SNAPSHOT = ROOT / "tests" / "data" / "api_snapshot.txt"


def changes() -> str:
    stored, current = SNAPSHOT.read_text("utf-8").splitlines(), public_names.snapshot().splitlines()
    return "\n".join(difflib.unified_diff(stored, current, SNAPSHOT.name, "the code", n=0, lineterm=""))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="print the differences, and write nothing")
    if parser.parse_args().check:
        sys.exit(changes() or 0)
    SNAPSHOT.write_text(public_names.snapshot(), "utf-8")
