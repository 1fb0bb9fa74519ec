"""From the images that Pillow and OpenCV give to arrays of RGB and of masks."""

from typing import Any

import numpy as np

_EXIF_ORIENTATION = 0x0112
_DEEP_MODES = ("I", "F")


def is_pillow(image: object) -> bool:
    return hasattr(image, "mode") and hasattr(image, "getbands")


def rgb(image: Any, channels: str | None, *, is_alone: bool) -> Any:  # noqa: ANN401
    """Colour with red first. What is no image is passed on, to be refused with its shape."""
    if channels not in (None, "rgb", "bgr"):
        raise ValueError(f'channels is {channels!r}, not "rgb" or "bgr"')
    if is_pillow(image):
        if channels == "bgr":
            raise ValueError('a Pillow image states its own channels, so it takes no channels="bgr"')
        return _from_pillow(image, is_alone=is_alone)
    pixels = np.asanyarray(image)
    if pixels.ndim != 3 or pixels.shape[2] not in (3, 4):
        return image
    if channels is None and pixels.shape[2] == 4 and _has_alpha_first(pixels):
        raise ValueError(
            "its colour seems to have alpha first, as BGRA has after [..., ::-1]; "
            'give OpenCV\'s image as it is with channels="bgr", or true RGBA with channels="rgb"'
        )
    return pixels[..., 2::-1] if channels == "bgr" else pixels


def _has_alpha_first(pixels: np.ndarray) -> bool:
    def is_filler(channel: int) -> bool:
        return any((pixels[..., channel] == value).all() for value in (0, 255))

    return pixels.strides[2] < 0 or (is_filler(0) and not is_filler(3))


def _from_pillow(image: Any, *, is_alone: bool) -> Any:  # noqa: ANN401
    orientation = image.getexif().get(_EXIF_ORIENTATION, 1)
    if orientation != 1 and is_alone:
        from PIL import ImageOps

        image = ImageOps.exif_transpose(image)
    # After a quarter turn, only one way fits the other images.
    elif orientation in (2, 3, 4) or (orientation in (5, 6, 7, 8) and image.width == image.height):
        raise ValueError(
            f"its colour has the EXIF orientation {orientation}, so it is unclear whether it lines up with "
            "the depth or mask as stored or as shown; give numpy.asarray of the one that does"
        )
    # Pillow would clip more than 8 bits.
    return np.asarray(image if image.mode.startswith(_DEEP_MODES) else image.convert("RGB"))


def mask(image: Any) -> Any:  # noqa: ANN401
    """As in a file, the object in a Pillow image is whatever is neither black nor transparent."""
    if not is_pillow(image) or image.mode.startswith(_DEEP_MODES):
        return image
    pixels = np.asarray(image.convert("RGBA"))
    # JPEG rings around edges.
    black = 127 if image.format == "JPEG" else 0
    return (pixels[..., :3] > black).any(axis=2) & (pixels[..., 3] > 0)
