import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from conftest import Case
from numpy.testing import assert_allclose, assert_array_equal

import cfk_gpu

VALUES = np.random.default_rng(0).integers(0, 5, (40, 3))


def unaligned(values: np.ndarray) -> np.ndarray:
    return np.frombuffer(b"x" + values.astype("f").tobytes(), "f", offset=1).reshape(values.shape)


@pytest.mark.parametrize("method", ["fisher", "3dmfv"])
def test_types_and_layouts_make_no_difference(fitted: dict[str, Case], method: str) -> None:
    forms = [VALUES.astype(dtype) for dtype in ["f4", "f8", "f2", ">f4", "u1", "u2", "i8"]]
    forms += [np.asfortranarray(VALUES, "f"), VALUES[::-1].astype("f")[::-1], unaligned(VALUES), VALUES.tolist()]
    vectors = fitted[method][0].transform(forms)
    assert_array_equal(vectors, np.tile(vectors[0], (len(forms), 1)))


def test_a_cloud_is_its_finite_positions(fitted: dict[str, Case]) -> None:
    forms = [VALUES, np.hstack([VALUES, VALUES + 1]), np.vstack([VALUES, [[np.nan, 0, 0]]])]
    vectors = fitted["3dmfv"][0].transform(forms)
    assert_array_equal(vectors, np.tile(vectors[0], (len(forms), 1)))


def test_numpy_makes_no_copy(fitted: dict[str, Case]) -> None:
    batch = np.ones((4, 50_000, 3), "f")
    tracemalloc.start()
    fitted["fisher"][0].transform(batch)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < batch[0].nbytes / 10


def test_a_weight_counts_as_repetition(fitted: dict[str, Case]) -> None:
    weights = np.arange(len(VALUES)) % 3
    weighted, repeated = fitted["fisher"][0].transform([(VALUES, weights), VALUES.repeat(weights, axis=0)])
    assert_allclose(weighted, repeated, atol=1e-4)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (np.full((2, 3), np.nan), "NaN"),
        (np.zeros((0, 3)), "empty"),
        (np.zeros((2, 4)), "N×3"),
        (np.zeros(3), r"\[N, D\]"),
        (np.zeros((2, 3), complex), "complex"),
        (np.ma.masked_equal(VALUES, 0), "masked"),
        ("file.npy", "numbers are wanted"),
    ],
)
def test_a_bad_set_is_named(fitted: dict[str, Case], bad: object, cause: str) -> None:
    with pytest.raises((ValueError, TypeError), match=rf"X\[1\].*{cause}"):
        fitted["fisher"][0].transform([VALUES, bad])


def test_forms_of_a_frame_agree(fitted: dict[str, Case]) -> None:
    classifier, (frame, *_), _ = fitted["cfk"]
    forms = [
        frame,
        replace(frame, depth=frame.depth / 1000),
        replace(frame, depth=frame.depth[..., None]),
        replace(frame, depth=frame.depth.astype("i4") * 5, depth_scale=5000),
        replace(frame, color=np.dstack([frame.color, frame.color[..., 0]])),
        replace(frame, color=frame.color[..., ::-1].copy()[..., ::-1], depth=np.asfortranarray(frame.depth)),
    ]
    vectors = classifier.transform(forms)
    assert_array_equal(vectors, np.tile(vectors[0], (len(forms), 1)))


def test_a_bad_frame_is_named(fitted: dict[str, Case]) -> None:
    classifier, (frame, *_), _ = fitted["cfk"]
    for bad, cause in [
        (replace(frame, depth=frame.depth.astype("f")), "depth_scale"),
        (replace(frame, depth=frame.depth.astype("u1")), "no distances"),
        (replace(frame, color=frame.color / 255), "uint8"),
        (cfk_gpu.Frame(frame.color), "needs a depth image"),
        (frame.color, "Frame"),
    ]:
        with pytest.raises((ValueError, TypeError), match=rf"X\[1\].*{cause}"):
            classifier.predict([frame, bad])
