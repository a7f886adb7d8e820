"""Training and labelling with the `hypervox` command."""
