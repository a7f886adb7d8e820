"""Nested levels of nodes, and the NAG files that hold them."""
