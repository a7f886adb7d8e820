"""Coordinate sets, kernel shapes and neighbour maps for sparse tensors."""
