"""Point cloud, event and hierarchy files."""
