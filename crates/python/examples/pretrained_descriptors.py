"""Writes a pretrained network's patch features as descriptor sets, for `cfk-gpu --method fisher`.

    pip install torch transformers pillow
    python pretrained_descriptors.py images.csv sets/
    cfk-gpu eval sets/manifest.csv --method fisher --gaussians 16 --dimensions 128

`images.csv` is a UTF-8 manifest with a `color` column. Its labels, groups and splits carry over.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from transformers import AutoModel

NETWORK = "facebook/dinov2-small"
SIDE = 224
# ImageNet's, which the network was trained with.
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
KEPT_COLUMNS = ["label", "instance", "group", "split"]


def describe(network: torch.nn.Module, path: Path) -> NDArray[np.float32]:
    """One row for each 14×14 patch of the image."""
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB").resize((SIDE, SIDE))
    pixels = torch.tensor((np.asarray(image) / 255 - MEAN) / DEVIATION, dtype=torch.float32)
    with torch.inference_mode():
        tokens = network(pixel_values=pixels.permute(2, 0, 1)[None]).last_hidden_state
    # The first token stands for the whole image.
    return tokens[0, 1:].numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("output", type=Path, help="a new folder")
    arguments = parser.parse_args()
    with arguments.manifest.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    arguments.output.mkdir(parents=True)
    network = AutoModel.from_pretrained(NETWORK)
    for index, row in enumerate(rows):
        row["path"] = f"{index}.npy"
        np.save(arguments.output / row["path"], describe(network, arguments.manifest.parent / row["color"]))
    with (arguments.output / "manifest.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["path", *KEPT_COLUMNS], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
