"""What superpoint_transformer's NAG files reserve, and the notes that we add to them.

What that layout has no word for goes in HDF5 attributes that start with `hypervox_`, which its reader passes over.
That reader makes a tensor of every array, and knows only the folders of `STRUCTURE`. So since version 2 of our notes,
whatever else a level holds is stored as plain numbers, with notes on how to restore it.
"""

VERSION = 2
COLOURS = ("rgb", "mean_rgb")
STRUCTURE = ("super_index", "edge_index", "sub", "_not_indexable_", "_csr_", "_cluster_")
MOST_CLASSES = 1 << 16

# Which part of a level an array belongs to, or one of the two roles below.
ROLE = "hypervox_role"
# An array of a `Ragged`, called `NAME.pointers` or `NAME.value_0` and so on.
LIST_PART = "list part"
# Positions for a level that has none.
FILLER = "filler"
# A list's key in the hierarchy, percent-encoded, where its place in the file does not give that.
KEY = "hypervox_key"
# The type of values that are stored as their bytes, along a last axis.
BYTES_OF = "hypervox_bytes_of"
# Marks a single value that is stored as an array of one.
SINGLE = "hypervox_single"
# The number of a level's nodes, or on `sub` the number of children, with those in no node.
SIZE = "hypervox_size"
# Beside the lists of `sub`: a bit for each child, set if it is in a node. It vouches for a SIZE that they do not.
PLACED = "hypervox_placed"
