"""MinkowskiEngine's compiled module, of which programs import the enumerations and device queries."""
