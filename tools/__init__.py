"""Scripts that build and check the repository. Run one as `python -m tools.NAME` from the root."""
