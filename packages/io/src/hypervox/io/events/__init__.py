"""Event recordings, their boxes, and detection data sets."""
