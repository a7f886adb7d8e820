"""Scans, their classes and units, and the layouts of data sets. Needs no torch."""
