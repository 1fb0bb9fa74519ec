"""Open3D's RANSAC plane, and then DBSCAN on what stands above it.

    open3d_tabletop.py FRAMES.json

FRAMES.json has `camera`, as fx, fy, cx and cy, and `frames`, as pairs of colour and depth files. Prints the
frames a second, without reading files, as one JSON line.
"""

import json
import sys
from pathlib import Path

import numpy as np
import open3d as o3d
from numpy.typing import NDArray
from PIL import Image
from timing import fastest

STRIDE = 4  # every fourth pixel, since DBSCAN takes seconds on all of them


def segment(depth: NDArray[np.uint16], camera: list[float]) -> NDArray[np.uint16]:
    """Each pixel's object from 1, or 0."""
    fx, fy, cx, cy = camera
    z = depth[::STRIDE, ::STRIDE] / 1000
    v, u = np.nonzero(z)
    points = np.stack([(u * STRIDE - cx) / fx, (v * STRIDE - cy) / fy, np.ones(len(u))], 1) * z[v, u, None]
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))
    plane, _ = cloud.segment_plane(0.01, 3, 200)
    above = np.flatnonzero(np.sign(plane[3]) * (points @ plane[:3] + plane[3]) > 0.012)
    clusters = np.asarray(cloud.select_by_index(above).cluster_dbscan(0.015, 5), int) + 1
    labels = np.zeros(z.shape, np.uint16)
    labels[v[above], u[above]] = np.where(np.bincount(clusters)[clusters] >= 30, clusters, 0)
    return labels.repeat(STRIDE, 0).repeat(STRIDE, 1)


def main() -> None:
    listing = json.loads(Path(sys.argv[1]).read_text("utf-8"))
    depths = [np.asarray(Image.open(depth)) for _, depth in listing["frames"]]
    o3d.utility.random.seed(0)
    seconds = fastest(lambda: [segment(depth, listing["camera"]) for depth in depths])
    print(json.dumps({"per_second": len(depths) / seconds}))


if __name__ == "__main__":
    main()
