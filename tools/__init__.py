"""Scripts that build and check the repository. README.md lists them."""
