"""An encoder and a classifier for each method.

The parameters are the command line's options. One that is `None` is left to the library's preset.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.mixture import GaussianMixture
from sklearn.utils.validation import check_is_fitted

from . import _native
from ._base import Device, Encoder, Kernels, Precision
from ._classifier import Classifier, Prediction
from ._frames import Frame
from ._inputs import collect

Descriptors = ArrayLike | tuple[ArrayLike, ArrayLike]


@dataclass(kw_only=True, eq=False, repr=False)
class CfkEncoder(Encoder[Frame]):
    """Convolutional Fisher kernels of `Frame`s. What is `None` is left to the `preset`.

    Each of `modalities` (by default, all that the frames offer) is resized to `image_size` and
    convolved with `filters` filters of side `patch_size`, learned from `patches` patches. PCA keeps
    `dimensions` (or all, if fewer), and a mixture of `gaussians` encodes them in each
    bin of the `pyramid`. `intrinsics` has the depth camera's fx, fy, cx and cy; by default, a Kinect's.
    """

    _method = "cfk"

    modalities: Sequence[Literal["rgb", "gray", "depth", "normals"]] | None = None
    image_size: int | None = None
    patch_size: int | None = None
    filters: int | None = None
    dimensions: int | None = None
    gaussians: int | None = None
    pyramid: bool | None = None
    alpha: float | None = None
    intrinsics: Mapping[str, float] | None = None
    patches: int | None = None
    descriptors_per_gaussian: int | None = None
    em_steps: int | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class CfkClassifier(Classifier[Frame], CfkEncoder):
    """A `CfkEncoder` with a classifier; `gamma` is colour's weight against shape's."""

    gamma: float | None = None

    def classify_boxes(self, frame: Frame, boxes: ArrayLike) -> list[Prediction]:
        """The label, probability and familiarity of each left, top, width and height of one frame."""
        edges = np.asarray(boxes, float)
        if edges.size and edges.shape[1:] != (4,):
            raise ValueError(f"boxes has the shape {edges.shape}, where [boxes, 4] is wanted.")
        rows = self._model().classify_boxes(frame, edges.tolist(), self._target())
        return self._predictions(np.array(rows, np.float32))


@dataclass(kw_only=True, eq=False, repr=False)
class FisherEncoder(Encoder[Descriptors]):
    """Fisher vectors of `[N, D]` arrays, or of pairs of such an array and its `[N]` weights.

    PCA keeps `dimensions`, if given, and the mixture has `gaussians`. The blocks follow the layout
    and signs of `convention`, are raised to the power `alpha`, and get unit length if `l2`. With
    `clouds`, the inputs are `[N, 3]` points, which are first centred and scaled.
    """

    _method = "fisher"

    gaussians: int | None = None
    dimensions: int | None = None
    convention: Literal["vlfeat", "skimage"] | None = None
    weight_block: bool | None = None
    mean_block: bool | None = None
    variance_block: bool | None = None
    alpha: float | None = None
    l2: bool | None = None
    assignment: Literal["soft", "hard"] | None = None
    clouds: bool = False
    em_steps: int | None = None

    @staticmethod
    def from_gmm(gmm: GaussianMixture, **parameters: Any) -> "FisherEncoder":  # noqa: ANN401
        """A fitted encoder that uses a fitted mixture with diagonal covariances."""
        check_is_fitted(gmm)
        if gmm.covariance_type != "diag":
            raise ValueError(f'The covariance type must be "diag", not "{gmm.covariance_type}".')
        encoder = FisherEncoder(gaussians=len(gmm.weights_), dimensions=None, **parameters)
        return encoder._adopt(_native.Model.untrained(gmm, encoder._parameters()))


@dataclass(kw_only=True, eq=False, repr=False)
class FisherClassifier(Classifier[Descriptors], FisherEncoder):
    """A `FisherEncoder` with a classifier."""


@dataclass(kw_only=True, eq=False, repr=False)
class ThreeDmFVEncoder(Encoder[ArrayLike]):
    """3DmFV of `[N, 3]` clouds, under `grid` Gaussians along each axis."""

    _method = "3dmfv"

    grid: int | None = None

    def fit(self, X: Iterable[ArrayLike], y: ArrayLike | None = None) -> Self:
        """Unless a `preset` is named, this is plain 3DmFV. That has nothing to learn, so `X` may be empty."""
        preset = self.preset or "paper"
        if inputs := collect(X):
            return self._train(inputs, preset=preset)
        return self._adopt(_native.Model.untrained(None, self._parameters(preset=preset)))


@dataclass(kw_only=True, eq=False, repr=False)
class ThreeDmFVClassifier(Classifier[ArrayLike], ThreeDmFVEncoder):
    """A `ThreeDmFVEncoder` with a classifier."""


_ESTIMATORS: dict[str, tuple[type[Encoder[Any]], type[Classifier[Any]]]] = {
    "cfk": (CfkEncoder, CfkClassifier),
    "fisher": (FisherEncoder, FisherClassifier),
    "3dmfv": (ThreeDmFVEncoder, ThreeDmFVClassifier),
}


def load(
    path: str | PathLike[str], *, device: Device = "auto", precision: Precision = "fast", kernels: Kernels = "auto"
) -> Any:  # noqa: ANN401
    """The fitted estimator in a model file: a classifier if it was given labels, and otherwise an encoder."""
    model = _native.Model.load(path)
    stored = json.loads(model.parameters)
    estimator = _ESTIMATORS[stored["method"]][bool(model.labels) or model.has_exemplars]
    parameters = {field.name: stored[field.name] for field in fields(estimator) if field.name in stored}
    return estimator(**parameters, device=device, precision=precision, kernels=kernels)._adopt(model)
