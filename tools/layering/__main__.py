import sys

from . import faults

sys.exit("\n".join(faults()) or 0)
