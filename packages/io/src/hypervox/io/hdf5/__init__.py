"""Arrays in HDF5, and the files of our own format."""
