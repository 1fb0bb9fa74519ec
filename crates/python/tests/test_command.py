"""For every method and preset, the command and Python give the same model, byte for byte."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image
from test_estimators import run_program

import cfk_gpu

# Each case has an encoder, a classifier, the command's method and what is given to both.
# No size in which the presets differ is left out of all the cases of frames.
CASES: dict[str, tuple[Any, Any, list[str], dict[str, Any]]] = {
    "cfk": (cfk_gpu.CfkEncoder, cfk_gpu.CfkClassifier, [], {"image_size": 24, "gaussians": 3, "patches": 2000}),
    "cfk sizes": (cfk_gpu.CfkEncoder, cfk_gpu.CfkClassifier, [], {"filters": 4, "modalities": ["depth"]}),
    "fisher": (cfk_gpu.FisherEncoder, cfk_gpu.FisherClassifier, ["--method=fisher"], {}),
    "fisher clouds": (cfk_gpu.FisherEncoder, cfk_gpu.FisherClassifier, ["--method=fisher"], {"clouds": True}),
    "3dmfv": (cfk_gpu.ThreeDmFVEncoder, cfk_gpu.ThreeDmFVClassifier, ["--method=3dmfv"], {}),
}


def option(name: str, value: object) -> str:
    flag = "--" + name.replace("_", "-")
    return flag if value is True else f"{flag}={','.join(value) if isinstance(value, list) else value}"


def write_frames(folder: Path) -> tuple[list[Any], str, list[str]]:
    """The inputs, and the manifest's header and lines for them."""
    rendered, _, _ = cfk_gpu.make_frames(categories=2, instances=4, frames=4)
    for index, frame in enumerate(rendered):
        Image.fromarray(frame.color).save(folder / f"{index}.png")
        np.save(folder / f"{index}.npy", np.asarray(frame.depth))
    frames = [cfk_gpu.Frame(frame.color, frame.depth) for frame in rendered]
    return frames, "color,depth", [f"{index}.png,{index}.npy" for index in range(4)]


def write_points(folder: Path) -> tuple[list[Any], str, list[str]]:
    points = list(np.random.default_rng(0).normal(size=(4, 200, 3)).astype("f"))
    for index, array in enumerate(points):
        np.save(folder / f"{index}.npy", array)
    return points, "path", [f"{index}.npy" for index in range(4)]


@pytest.mark.parametrize("labels", ["abab", None])
@pytest.mark.parametrize("preset", [None, "paper", "tuned"])
@pytest.mark.parametrize("name", CASES)
def test_the_command_trains_the_same_file(name: str, preset: str | None, labels: str | None, tmp_path: Path) -> None:
    encoder, classifier, method, parameters = CASES[name]
    parameters = parameters | {"em_steps": 2} if name != "3dmfv" else parameters
    parameters = parameters | ({"preset": preset} if preset else {})
    inputs, header, lines = write_points(tmp_path) if method else write_frames(tmp_path)
    if labels:
        header, lines = f"{header},label", [f"{line},{label}" for line, label in zip(lines, labels, strict=True)]
    (manifest := tmp_path / "inputs.csv").write_text("\n".join([header, *lines]))

    options = [option(*parameter) for parameter in parameters.items()]
    if name == "3dmfv" and not labels and not preset:
        # Like `encode --method 3dmfv`, this encoder is plain unless it is told otherwise.
        options, preset = [*options, "--preset=paper"], "paper"
    run_program("train", manifest, *method, *options, "--scratch", tmp_path, "-o", tmp_path / "theirs")
    estimator = (classifier if labels else encoder)(device="cpu", **parameters)
    estimator.fit(inputs, labels and list(labels)).save(tmp_path / "ours")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()
    assert cfk_gpu.load(tmp_path / "theirs").preset == (preset or "tuned")
