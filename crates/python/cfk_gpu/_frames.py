"""The input of the convolutional Fisher kernel."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native


@dataclass(frozen=True, eq=False)
class Frame:
    """A colour image, a depth image, or both."""

    color: ArrayLike | None = None
    """uint8 `[H, W, 3]` in RGB order; RGBA and `[H, W]` grey are taken too."""
    depth: ArrayLike | None = None
    """`[H, W]` or `[H, W, 1]`, of more than 8 bits, in which 0, 65535, NaN and infinity are holes."""
    _: KW_ONLY
    mask: ArrayLike | None = None
    """`[H, W]`, not 0 on the object."""
    corner: tuple[float, float] | None = None
    """The 0-based (x, y) of this crop's corner in the full depth image."""
    depth_scale: float | None = None
    """Depth units in a metre. Without it, integers are millimetres and floats are metres."""


def make_frames(
    categories: int = 4, instances: int = 12, frames: int = 96, random_state: int = 0
) -> tuple[list[Frame], NDArray[np.str_], NDArray[np.str_]]:
    """Renders `frames` views of `instances` objects, and gives each view's category and object."""
    fields, labels, objects = zip(*_native.render(categories, instances, frames, random_state), strict=True)
    return [Frame(**frame) for frame in fields], np.array(labels), np.array(objects)
