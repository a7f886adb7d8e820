"""The run on a GPU, which README.md describes. It has not been run on one."""
