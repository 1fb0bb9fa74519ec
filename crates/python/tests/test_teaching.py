"""Teaching, forgetting, weights and boxes."""

import os
import subprocess
import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pytest

import cfk_gpu

SMALL: dict[str, Any] = {"image_size": 24, "patch_size": 5, "filters": 12, "dimensions": 7, "gaussians": 5}


def sets(classes: list[int], seed: int = 0) -> list[Any]:
    random = np.random.default_rng(seed)
    return [random.normal(size=(40, 12)) + np.eye(12)[label] for label in classes]


def test_classes_come_and_go_and_keep_their_type_and_order() -> None:
    classifier = cfk_gpu.FisherClassifier(gaussians=2).fit(sets([2, 2, 3, 3]), [2, 2, 3, 3], groups=[0, 1, 0, 1])
    assert classifier.teach(sets([10]), [10]).classes_.tolist() == [2, 3, 10]
    new = sets([10, 2, 3], seed=1)
    assert classifier.predict(new).tolist() == [10, 2, 3]
    found = classifier.classify(new)
    assert [own.probability for own in found] == pytest.approx(classifier.predict_proba(new).max(axis=1))
    assert classifier.forget(2).classes_.tolist() == [3, 10]
    assert classifier.classify(new)[1].familiarity < found[1].familiarity
    with pytest.raises(ValueError, match="two or more classes"):
        classifier.forget(3)
    assert classifier.predict(new[:1]) == [10]


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_weights_favour_a_class(preset: Any) -> None:  # noqa: ANN401
    labels = [0, 0, 0, 1, 1, 1]

    def lead(class_weight: dict[int, float] | None = None, **options: Any) -> float:  # noqa: ANN401
        classifier = cfk_gpu.FisherClassifier(gaussians=1, preset=preset, class_weight=class_weight)
        return float(classifier.fit(sets(labels), labels, **options).decision_function(sets([5]))[0])

    assert lead({1: 0.01}) == lead(sample_weight=[1, 1, 1, 0.01, 0.01, 0.01]) < lead() - 0.02


def test_boxes_of_a_frame_are_classified_in_one_call_and_compact_vectors_are_short() -> None:
    frames, labels, _ = cfk_gpu.make_frames(categories=2, instances=4, frames=8)
    classifier = cfk_gpu.CfkClassifier(**SMALL, patches=2000, device="cpu").fit(frames, labels)
    depth = np.array(frames[0].depth)
    depth[:9, :9] = 0
    frame, boxes = replace(frames[0], depth=depth, mask=None), [(0, 0, 999, 999), (0, 0, 9, 9)]
    whole, corner = found = classifier.classify_boxes(frame, boxes)
    assert found == classifier.classify(replace(frame, box=box) for box in boxes)
    assert (whole.label, whole.colour_only, corner.colour_only) == (labels[0], False, True)
    assert classifier.classify_boxes(frame, []) == []
    compact = classifier.transform_compact(frames)
    assert compact.shape[1] <= 1024
    np.testing.assert_allclose(np.linalg.norm(compact, axis=1), 1, atol=1e-5)


def test_looking_for_a_gpu_prints_nothing() -> None:
    code = """
import contextlib, cfk_gpu
with contextlib.suppress(RuntimeError):
    cfk_gpu.ThreeDmFVEncoder(device="gpu", grid=2).fit([]).transform([[[0, 0, 1], [1, 2, 3]]])
"""
    headless = {name: value for name, value in os.environ.items() if name not in {"XDG_RUNTIME_DIR", "NODEVICE_SELECT"}}
    assert subprocess.run([sys.executable, "-c", code], env=headless, capture_output=True, check=True).stderr == b""
