"""Times tiny calls, and large ones beside the Rust library, on generated data and the CPU.

Arguments, if any, are the command that runs `library.rs`.
"""

import subprocess
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

import cfk_gpu

RUST = sys.argv[1:] or ["cargo", "bench", "--quiet", "--package", "cfk-python", "--bench", "library", "--"]
random = np.random.default_rng(0)


def seconds(call: Callable[[], object], number: int = 1) -> float:
    return min(timeit.repeat(call, number=number, repeat=5)) / number


def tiny_calls() -> None:
    descriptors = random.standard_normal((10, 8), dtype=np.float32)
    gmm = cfk_gpu.learn_gmm(random.standard_normal((500, 8), dtype=np.float32), n_modes=4)
    fisher = cfk_gpu.FisherEncoder.from_gmm(gmm, device="cpu")
    for name, call in {
        "fisher_vector": lambda: cfk_gpu.fisher_vector(descriptors, gmm),
        "FisherEncoder.transform": lambda: fisher.transform([descriptors]),
    }.items():
        print(f"{name}, 10×8 under 4 Gaussians: {1e6 * seconds(call, 2000):.1f} µs")


def compare(name: str, encoder: Any, inputs: Any, data: Path) -> None:  # noqa: ANN401
    model = data.with_suffix(".safetensors")
    encoder.save(model)
    rust = float(subprocess.check_output([*RUST, model, data]))
    python = seconds(lambda: encoder.transform(inputs))
    print(f"{name}: Python {1e3 * python:.0f} ms, Rust {1e3 * rust:.0f} ms, ratio {python / rust:.2f}")


def large_calls(folder: Path) -> None:
    centres = 2 * random.standard_normal((256, 80), dtype=np.float32)
    sets = centres[random.integers(256, size=(32, 19_600))] + random.standard_normal((32, 19_600, 80), np.float32)
    np.save(data := folder / "sets.npy", sets)
    compare("32 sets of 19,600×80, 256 Gaussians", cfk_gpu.FisherEncoder(device="cpu").fit(sets[:1]), sets, data)

    clouds = random.standard_normal((1000, 2048, 3), dtype=np.float32)
    np.save(data := folder / "clouds.npy", clouds)
    compare("1,000 clouds of 2,048 points", cfk_gpu.ThreeDmFVEncoder(device="cpu").fit([]), clouds, data)

    frames = cfk_gpu.make_frames(frames=16)[0]
    lines = ["color,depth"]
    for index, frame in enumerate(frames):
        Image.fromarray(np.asarray(frame.color)).save(folder / f"color{index}.png")
        np.save(folder / f"depth{index}.npy", np.asarray(frame.depth))
        lines.append(f"color{index}.png,depth{index}.npy")
    (data := folder / "frames.csv").write_text("\n".join(lines))
    frames = [cfk_gpu.Frame(frame.color, frame.depth) for frame in frames]
    encoder = cfk_gpu.CfkEncoder(patches=20_000, descriptors_per_gaussian=100, em_steps=5, device="cpu")
    compare("16 frames, the paper's sizes", encoder.fit(frames), frames, data)


if __name__ == "__main__":
    tiny_calls()
    with TemporaryDirectory() as folder:
        large_calls(Path(folder))
