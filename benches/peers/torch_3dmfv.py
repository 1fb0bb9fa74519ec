"""3DmFV in PyTorch, with the posterior factored by axis.

    torch_3dmfv.py CLOUDS.npy [--grid 8] [--device cuda] [--batch 1 4 256]

Prints the clouds a second, at the best of the batch sizes, as one JSON line.
"""

import argparse
import json
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from timing import fastest
from torch import Tensor


def encode(clouds: Tensor, grid: int) -> Tensor:
    """[B, N, 3] to [B, 20 * grid**3]. Constant factors cancel in each channel's normalisation."""
    clouds = clouds - clouds.mean(1, keepdim=True)
    clouds = clouds / clouds.norm(dim=2, keepdim=True).amax(1, keepdim=True)
    z = (clouds[..., None] + 1 - (2 * torch.arange(grid, device=clouds.device) + 1) / grid) * grid
    by_axis = (-0.5 * z * z).softmax(-1).clamp(min=1e-11)  # the clamp keeps products from going subnormal

    def joint(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        return ((x[..., :, None] * y[..., None, :]).flatten(2)[..., None] * z[..., None, :]).flatten(2)

    q, prior = joint(*by_axis.unbind(2)), grid**-3
    channels = [q.amax(1) - prior, q.sum(1) - prior * clouds.shape[1]]
    for factor in (z, z * z - 1):
        scaled = by_axis * factor
        terms = [joint(*((scaled if a == axis else by_axis)[:, :, a] for a in range(3))) for axis in range(3)]
        channels += [pool(term, 1) for pool in (torch.amax, torch.amin, torch.sum) for term in terms]
    pooled = torch.stack(channels, 1)
    return F.normalize(pooled.sign() * pooled.abs().sqrt(), dim=2).flatten(1)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clouds")
    parser.add_argument("--grid", type=int, default=8)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 4])
    args = parser.parse_args()
    clouds = torch.from_numpy(np.load(args.clouds)).float().to(args.device)

    def run(batch: int) -> None:
        features = torch.cat([encode(some, args.grid) for some in clouds.split(batch)])
        if features.is_cuda:
            torch.cuda.synchronize()

    print(json.dumps({"per_second": len(clouds) / min(fastest(partial(run, batch)) for batch in args.batch)}))


if __name__ == "__main__":
    main()
