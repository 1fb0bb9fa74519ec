"""A frozen DINOv2-small in PyTorch, from colour crops in files to their features.

    dinov2.py IMAGE...

Prints the crops a second, at the better of float32 and bfloat16, as one JSON line. Loading the
network is not timed.
"""

import argparse
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import fastest
from transformers import AutoModel

NETWORK = "facebook/dinov2-small"
SIDE = 154
BATCH = 16
# ImageNet's, which the network was trained with.
MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


class Dinov2:
    def __init__(self, dtype: torch.dtype = torch.float32) -> None:
        self.dtype = dtype
        self.network = AutoModel.from_pretrained(NETWORK).to(dtype).eval()

    def features(self, crops: Sequence[Image.Image]) -> torch.Tensor:
        """The class token of each RGB crop."""
        resized = [np.asarray(crop.resize((SIDE, SIDE), Image.Resampling.BILINEAR)) for crop in crops]
        pixels = torch.from_numpy(np.stack(resized))
        pixels = ((pixels / 255 - MEAN) / DEVIATION).permute(0, 3, 1, 2).to(self.dtype)
        with torch.inference_mode():
            return torch.cat([self.network(pixel_values=batch).pooler_output for batch in pixels.split(BATCH)])


def read(path: Path) -> Image.Image:
    with Image.open(path) as image:
        return image.convert("RGB")


def rate(paths: Sequence[Path], dtype: torch.dtype) -> float:
    network = Dinov2(dtype)
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        return len(paths) / fastest(lambda: network.features(list(threads.map(read, paths))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, nargs="+")
    paths = parser.parse_args().images
    print(json.dumps({"per_second": max(rate(paths, dtype) for dtype in (torch.float32, torch.bfloat16))}))


if __name__ == "__main__":
    main()
