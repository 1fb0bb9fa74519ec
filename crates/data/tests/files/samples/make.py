"""Writes the files beside it with the libraries that users write theirs with."""

from pathlib import Path

import h5py
import numpy as np
import tifffile
from PIL import Image

HERE = Path(__file__).parent


def counting(*shape: int) -> np.ndarray:
    return np.arange(np.prod(shape), dtype="f4").reshape(shape)


with h5py.File(HERE / "shapes_train0.h5", "w") as file:
    file.create_dataset("data", data=counting(3, 4, 3), chunks=(2, 3, 1), compression="gzip", shuffle=True)
    file["label"] = np.array([[7], [30], [7]], "u1")
    file["mask"] = np.tile(np.array([-1, 0, 0, 1], "i2"), (3, 1))

with h5py.File(HERE / "named.hdf5", "w", libver="latest") as file:
    points = counting(3, 4, 3).astype(">f2")
    file.create_dataset("scans/points", data=np.tile(points, (1, 16, 1)), chunks=(1, 64, 3), compression="lzf")
    file["scans/valid"] = np.tile(np.arange(64) < 4, (3, 1))
    file["scans/labels"] = ["cup", "bowl", "café"]

with h5py.File(HERE / "patches.h5", "w") as file:
    file.create_dataset("features", data=counting(2, 5), chunks=(1, 5), maxshape=(None, 5))
    file["coords"] = np.array([[0, 256], [256, 256]])

tifffile.imwrite(HERE / "big.tif", np.array([[700, 701, 0]], "u2"), bigtiff=True, photometric="miniswhite")
Image.fromarray((counting(16, 16, 3) * 37 % 251).astype("u1")).save(HERE / "progressive.jpg", progressive=True)
