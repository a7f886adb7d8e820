"""The release of spconv that this stands for."""

__version__ = "2.3.8"  # Programs parse it, so it has no suffix.
