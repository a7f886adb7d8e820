"""A GPU driver that does nothing, on which Triton compiles and launches the real kernels."""
