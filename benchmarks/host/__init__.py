"""The work that the host does for a GPU, measured without one."""
