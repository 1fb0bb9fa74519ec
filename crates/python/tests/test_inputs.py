import io
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pytest
from conftest import Case
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone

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
    holes = [[np.nan, 0, 0], [1, -np.finfo("f").max, 1]]
    forms = [VALUES, np.hstack([VALUES, VALUES + 1]), np.vstack([np.asarray(part) for part in (VALUES, holes)])]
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


def test_values_that_mean_no_reading_change_nothing(fitted: dict[str, Case]) -> None:
    classifier, (frame, *_), _ = fitted["cfk"]
    holes = np.eye(*frame.depth.shape) > 0
    marked = [np.where(holes, hole, frame.depth).astype("u2") for hole in (0, 65535)]
    marked.append(np.where(holes, 1e10, frame.depth / 1000))
    vectors = classifier.transform([replace(frame, depth=depth) for depth in marked])
    assert_array_equal(vectors, np.tile(vectors[0], (3, 1)))

    encoder, (cloud, *_), _ = fitted["3dmfv"]
    clean, padded = encoder.transform([cloud, np.vstack([cloud, np.zeros((9, 3))])])
    assert_array_equal(clean, padded)


def test_a_bad_frame_is_named(fitted: dict[str, Case]) -> None:
    classifier, (frame, *_), _ = fitted["cfk"]
    for bad, cause in [
        (replace(frame, depth=frame.depth.astype("f")), "depth_scale"),
        (replace(frame, depth_scale=0.001), "give 1000"),
        (replace(frame, depth=frame.depth.astype("u1")), "no distances"),
        (replace(frame, color=frame.color / 255), "uint8"),
        (cfk_gpu.Frame(frame.color), "needs a depth image"),
        (frame.color, "Frame"),
    ]:
        with pytest.raises((ValueError, TypeError), match=rf"X\[1\].*{cause}"):
            classifier.predict([frame, bad])


def refilled(inputs: list[Any]) -> Iterator[Any]:
    """Yields each input from the same memory, as a camera loop does."""
    buffers = {name: np.empty(1 << 20, "u1") for name in ("color", "depth", "mask", "rows")}

    def held(name: str, array: np.ndarray) -> np.ndarray:
        view = buffers[name][: array.nbytes].view(array.dtype).reshape(array.shape)
        view[...] = array
        return view

    for item in inputs:
        if isinstance(item, cfk_gpu.Frame):
            color, depth, mask = (held(name, getattr(item, name)) for name in ("color", "depth", "mask"))
            yield replace(item, color=color, depth=depth, mask=mask)
        else:
            yield held("rows", item)


@pytest.mark.parametrize("method", ["cfk", "fisher", "3dmfv"])
def test_a_generator_may_refill_one_buffer(fitted: dict[str, Case], method: str) -> None:
    classifier, inputs, labels = fitted[method]
    vectors = classifier.transform(inputs)
    assert_array_equal(classifier.transform(refilled(inputs)), vectors)
    twin = clone(classifier)
    assert_array_equal(twin.fit_transform(refilled(inputs), labels), vectors)
    assert_array_equal(twin.fit(refilled(inputs), labels).predict_proba(inputs), classifier.predict_proba(inputs))


@pytest.mark.parametrize("mode", ["P", "PA", "CMYK", "YCbCr", "HSV", "RGBA", "LA", "L", "1"])
def test_a_pillow_image_is_the_colours_that_it_shows(fitted: dict[str, Case], mode: str) -> None:
    classifier, (frame, *_), _ = fitted["cfk"]
    image = Image.fromarray(frame.color).convert(mode)
    forms = [replace(frame, color=color) for color in (image, np.asarray(image.convert("RGB")))]
    assert_array_equal(*classifier.transform(iter(forms)))


def test_a_pillow_mask_is_what_is_not_black(fitted: dict[str, Case]) -> None:
    classifier, (frame, *_), _ = fitted["tuned"]
    mask = Image.fromarray((~frame.mask).astype("u1"))
    mask.putpalette([255, 255, 255, 0, 0, 0])
    assert_array_equal(*classifier.transform([frame, replace(frame, mask=mask)]))


def test_a_pillow_image_alone_is_turned_upright(fitted: dict[str, Case]) -> None:
    classifier, frames, labels = fitted["cfk"]
    colour = clone(classifier).set_params(modalities=["gray"]).fit(frames, labels)
    tags, file = Image.Exif(), io.BytesIO()
    tags[0x0112] = 3
    Image.fromarray(frames[0].color[::-1, ::-1]).save(file, "png", exif=tags)
    assert_array_equal(*colour.transform([frames[0], cfk_gpu.Frame(Image.open(file))]))
    with pytest.raises(ValueError, match="EXIF"):
        colour.transform([replace(frames[0], color=Image.open(file))])


def test_opencv_s_channels_are_right_or_refused(fitted: dict[str, Case]) -> None:
    classifier, (frame, *_), _ = fitted["cfk"]
    bgr = frame.color[..., ::-1].copy()
    bgra = np.dstack([bgr, np.full(bgr.shape[:2], 255, "u1")])
    vectors = classifier.transform([frame, *(replace(frame, color=color, channels="bgr") for color in (bgr, bgra))])
    assert_array_equal(vectors, np.tile(vectors[0], (3, 1)))
    for turned in (bgra[..., ::-1], bgra[..., ::-1].copy(), np.dstack([bgr, bgr[..., 0]])[..., ::-1]):
        with pytest.raises(ValueError, match=r"X\[0\].*channels"):
            classifier.transform(iter([replace(frame, color=turned)]))


def test_each_frame_may_have_its_own_camera(fitted: dict[str, Case]) -> None:
    classifier, (frame, *_), _ = fitted["cfk"]
    cameras = [
        {"fx": 300, "fy": 310, "cx": 100, "cy": 90},
        (300, 310, 100, 90),
        np.array([[300, 0, 100], [0, 310, 90], [0, 0, 1.0]]),
        (570.3, 570.3, 319, 239),
        None,
    ]
    named, listed, matrix, kinect, usual = classifier.transform(replace(frame, camera=camera) for camera in cameras)
    assert_array_equal([listed, matrix, kinect], [named, named, usual])
    assert not np.allclose(named, usual, atol=1e-3)
    for bad in [(300, 310), np.ones((3, 3)), (0, 0, 0, 0)]:
        with pytest.raises(ValueError, match=r"X\[0\].*camera"):
            classifier.transform([replace(frame, camera=bad)])
