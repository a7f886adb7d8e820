"""The layers, as modules and as functions. `hypervox.nn` and `hypervox.nn.functional` export them."""
