"""`python -m hypervox.cli`, which is also how torchrun starts the command."""

import sys

from ._main import main

if __name__ == "__main__":
    sys.exit(main())
