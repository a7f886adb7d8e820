import subprocess
import sys
from pathlib import Path

from hypervox import io

io.write_points("cloud.ply", io.PointCloud([[0, 0, 0], [1, 2, 3]], {"intensity": [10, 20]}))
command = Path(sys.executable).with_name("hypervox")
assert "intensity" in subprocess.check_output([command, "info", "cloud.ply"], text=True)
