"""Sparse tensors, layers and models for PyTorch."""
