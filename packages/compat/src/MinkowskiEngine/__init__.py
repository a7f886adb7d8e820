"""MinkowskiEngine's API on hypervox."""
