"""Sparse operators for PyTorch: C++ on CPU, Triton on CUDA."""
