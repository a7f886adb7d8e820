"""The place of cumm's compiled module, which pickled spconv models name."""
