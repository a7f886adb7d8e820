"""The modules that pickles written by version 0.1 name. The package itself has all their public names."""

import sys

for _name in ("_batch_norm", "_convolution", "_gather", "_maps", "_rows", "_sets"):
    sys.modules[f"{__package__}.{_name}"] = sys.modules[__package__]
