"""`MinkowskiEngine.MinkowskiCoordinateManager` by its bare name."""

import importlib
import sys

sys.modules[__name__] = importlib.import_module(f"MinkowskiEngine.{__name__}")
