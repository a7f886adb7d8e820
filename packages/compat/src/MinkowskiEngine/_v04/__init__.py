"""MinkowskiEngine 0.4. What it merely names otherwise is part of the classes of 0.5, and works in either."""
