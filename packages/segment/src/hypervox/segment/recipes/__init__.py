"""The versions of the labelling model. Each is one object, which `Model.load` chooses."""
