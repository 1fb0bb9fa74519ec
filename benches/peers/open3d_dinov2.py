"""Open3D's objects, and then DINOv2-small at 154 px on each, a frame's objects together.

    open3d_dinov2.py FRAMES.json

FRAMES.json is as for open3d_tabletop.py. Prints the frames a second, from the files on, as one JSON line.
A classifier on the embeddings would take no time to speak of, and is left out.
"""

import json
import sys
from pathlib import Path

import numpy as np
import open3d as o3d
from dinov2 import Dinov2
from open3d_tabletop import STRIDE, segment
from PIL import Image
from timing import fastest


def crops(color: str, depth: str, camera: list[float]) -> list[Image.Image]:
    image = Image.open(color).convert("RGB")
    labels = segment(np.asarray(Image.open(depth)), camera)[::STRIDE, ::STRIDE]
    places = (np.nonzero(labels == label) for label in np.unique(labels[labels > 0]))
    boxes = (STRIDE * np.array([u.min(), v.min(), u.max() + 1, v.max() + 1]) for v, u in places)
    return [image.crop(tuple(box)) for box in boxes]


def main() -> None:
    listing = json.loads(Path(sys.argv[1]).read_text("utf-8"))
    network = Dinov2()
    o3d.utility.random.seed(0)

    def run() -> None:
        for color, depth in listing["frames"]:
            if objects := crops(color, depth, listing["camera"]):
                network.features(objects)

    print(json.dumps({"per_second": len(listing["frames"]) / fastest(run)}))


if __name__ == "__main__":
    main()
