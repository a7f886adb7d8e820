"""Stand-ins for a GPU, on which the CUDA path is checked without one."""
