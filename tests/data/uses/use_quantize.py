from hypervox.quantize import voxelize

voxels = voxelize([[0.1, 0.2], [1.5, 0.0], [0.3, 0.4]], 1.0, features=[1.0, 5.0, 3.0], labels=[7, 8, 7])
assert voxels.coordinates.tolist() == [[0, 0], [1, 0]]
assert voxels.features.tolist() == [2.0, 5.0]
assert voxels.labels.tolist() == [7, 8]
