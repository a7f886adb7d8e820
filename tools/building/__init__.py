"""Building the distributions."""
