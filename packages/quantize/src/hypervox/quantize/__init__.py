"""Points and events to voxels, and collation."""
