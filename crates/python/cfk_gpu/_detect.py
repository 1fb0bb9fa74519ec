"""Finding the objects in a whole camera frame."""

import json
from dataclasses import dataclass, field
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._base import Device, Kernels, Precision
from ._estimators import CfkClassifier
from ._frames import Frame


@dataclass(frozen=True, eq=False)
class Detection:
    """One object. Lengths are metres in the camera's frame: x right, y down and z forward."""

    label: str | None
    """Its class, as text. There is none for what was not taught, and without a model."""
    probability: float | None
    box: tuple[int, int, int, int]
    """Left, top, width and height, in pixels of the colour image."""
    position: NDArray[np.float32]
    """The mean of its visible points."""
    extent: NDArray[np.float32]
    """The sides of the oriented box round those points, from the longest down."""
    axes: NDArray[np.float32] = field(repr=False)
    """`[3, 3]`: a unit vector along each of those sides."""
    _numbers: NDArray[np.uint16] = field(repr=False)
    _number: int = field(repr=False)

    @property
    def mask(self) -> NDArray[np.bool_]:
        """`[H, W]` of the frame, true on the object."""
        return np.equal(self._numbers, self._number)


class Detector:
    """Finds objects, and names them if it has a `model`: a fitted classifier, or the path of a saved one."""

    def __init__(
        self,
        model: CfkClassifier | str | PathLike[str] | None = None,
        *,
        device: Device = "auto",
        precision: Precision = "fast",
        kernels: Kernels = "auto",
    ) -> None:
        if isinstance(model, str | PathLike):
            self._native = _native.Detector(_native.Model.load(model))
        elif isinstance(model, CfkClassifier | None):
            self._native = _native.Detector(None if model is None else model._model())
        else:
            raise TypeError(f"a CfkClassifier or a path is wanted, not {type(model).__name__}")
        self._target = device, precision, kernels

    def detect(self, frame: Frame) -> list[Detection]:
        """The objects of a frame that has depth, from the nearest to the farthest."""
        objects, numbers = self._native.detect(frame, self._target)
        return [
            Detection(
                found["label"],
                found["probability"],
                tuple(found["box"]),
                np.array(found["position"], np.float32),
                np.array(found["extent"], np.float32),
                np.array(found["axes"], np.float32),
                numbers,
                number,
            )
            for number, found in enumerate(json.loads(objects), 1)
        ]
