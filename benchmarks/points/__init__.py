"""Quantization, searches and superpoints."""
