"""Objects in whole frames."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

import cfk_gpu

CAMERA = [285.0, 285.0, 159.5, 119.5]


def frame() -> cfk_gpu.Frame:
    """Two tiles before a wall, of which the nearer is 60 by 30 pixels at 0.57 m."""
    depth = np.full((240, 320), 900, np.uint16)
    depth[100:130, 130:190], depth[40:80, 40:80] = 570, 700
    return cfk_gpu.Frame(np.full((240, 320, 3), 128, np.uint8), depth, camera=CAMERA)


def test_objects_are_measured_in_metres_and_have_no_label_without_a_model() -> None:
    near, far = pickle.loads(pickle.dumps(cfk_gpu.Detector(device="cpu"))).detect(frame())
    assert (near.label, near.probability, near.box, far.box) == (None, None, (130, 100, 60, 30), (40, 40, 40, 40))
    np.testing.assert_allclose(near.position, [0, -0.01, 0.57], atol=0.002)
    np.testing.assert_allclose(near.extent, [0.12, 0.06, 0], atol=0.005)
    np.testing.assert_array_equal(near.mask, np.asarray(frame().depth) == 570)


def test_a_classifier_and_its_file_name_objects_alike(tmp_path: Path) -> None:
    frames, labels, _ = cfk_gpu.make_frames(categories=2, instances=4, frames=12)
    classifier = cfk_gpu.CfkClassifier(image_size=24, patch_size=5, filters=12, dimensions=7, gaussians=5, patches=2000)
    classifier.fit(frames, labels)
    classifier.save(tmp_path / "model")
    own, stored = (cfk_gpu.Detector(model, device="cpu") for model in [classifier, tmp_path / "model"])
    found = [[(each.label, each.probability) for each in own.detect(frame)] for frame in frames]
    assert found == [[(each.label, each.probability) for each in stored.detect(frame)] for frame in frames]
    assert set() < {label for objects in found for label, _ in objects} - {None} <= set(labels)


def test_a_frame_without_depth_is_refused() -> None:
    with pytest.raises(ValueError, match="depth image"):
        cfk_gpu.Detector().detect(cfk_gpu.Frame(frame().color))


def test_the_camera_loop_prints_a_line_a_frame(capsys: pytest.CaptureFixture[str]) -> None:
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/camera_loop.py"))
    example["watch"](cfk_gpu.Detector(), [frame(), frame()])
    assert capsys.readouterr().out == "['? at 0.57 m', '? at 0.70 m']\n" * 2
