import numpy as np

from hypervox import io

cloud = io.PointCloud([[0, 0, 0], [1.5, 2, 3]], {"intensity": np.array([10, 20], np.uint16)})
copies = []
for suffix in ("laz", "ply", "pcd", "csv"):
    io.write_points(f"cloud.{suffix}", cloud)
    copies.append(io.read_points(f"cloud.{suffix}"))
io.save("cloud.h5", cloud)
for copy in [*copies, io.load("cloud.h5")]:
    assert np.allclose(copy.xyz, cloud.xyz)
    assert copy.fields["intensity"].tolist() == [10, 20]
