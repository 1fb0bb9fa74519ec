"""The input of the convolutional Fisher kernel."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _pixels


@dataclass(frozen=True, eq=False)
class Frame:
    """A colour image, a depth image, or both."""

    color: ArrayLike | None = None
    """uint8 `[H, W, 3]` in RGB order; RGBA, `[H, W]` grey and Pillow's images are taken too."""
    depth: ArrayLike | None = None
    """`[H, W]` or `[H, W, 1]`, of more than 8 bits, in which 0, 65535, NaN and infinity are holes."""
    _: KW_ONLY
    mask: ArrayLike | None = None
    """`[H, W]`, not 0 on the object."""
    corner: tuple[float, float] | None = None
    """The 0-based (x, y) of this crop's corner in the full depth image."""
    box: tuple[float, float, float, float] | None = None
    """The input is this left, top, width and height of the frame, in pixels of the colour image."""
    depth_scale: float | None = None
    """Depth units in a metre. Without it, integers are millimetres and floats are metres."""
    camera: Mapping[str, float] | ArrayLike | None = None
    """The depth camera, if not the model's: fx, fy, cx and cy, by name or in order, or the 3×3 matrix."""
    channels: Literal["rgb", "bgr"] | None = None
    """The order of a colour array's channels, before any alpha. OpenCV's is `"bgr"`."""

    def _images(self) -> tuple[Any, Any, Any]:
        is_alone = self.depth is None and self.mask is None
        color = None if self.color is None else _pixels.rgb(self.color, self.channels, is_alone=is_alone)
        return color, self.depth, _pixels.mask(self.mask)

    def _camera(self) -> list[float] | None:
        if self.camera is None:
            return None
        match self.camera if isinstance(self.camera, Mapping) else np.asarray(self.camera).tolist():
            case {"fx": fx, "fy": fy, "cx": cx, "cy": cy} | [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]:
                return [fx, fy, cx, cy]
            case [int() | float(), _, _, _] as numbers:
                return list(numbers)
        raise ValueError("its camera is neither fx, fy, cx and cy nor a 3×3 pinhole matrix")


def make_frames(
    categories: int = 4, instances: int = 12, frames: int = 96, random_state: int = 0
) -> tuple[list[Frame], NDArray[np.str_], NDArray[np.str_]]:
    """Renders `frames` views of `instances` objects, and gives each view's category and object."""
    fields, labels, objects = zip(*_native.render(categories, instances, frames, random_state), strict=True)
    return [Frame(**frame) for frame in fields], np.array(labels), np.array(objects)
