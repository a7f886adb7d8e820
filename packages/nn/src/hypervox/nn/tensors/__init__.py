"""Sparse tensors and fields, and the manager that names their sets. `hypervox.nn` exports them."""
