"""Replacements for `skimage.feature.fisher_vector` and `skimage.feature.learn_gmm`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.mixture import GaussianMixture

from . import _native
from ._mixture import DiagonalGMM


class FisherVectorException(Exception):
    """An argument of `fisher_vector` or `learn_gmm` is of the wrong kind."""


class DescriptorException(FisherVectorException):
    """The descriptors are not arrays, or differ in shape."""


def fisher_vector(
    descriptors: NDArray[Any], gmm: GaussianMixture, *, improved: bool = False, alpha: float = 0.5
) -> NDArray[np.floating]:
    """The M + 2MD values of `[N, D]` descriptors under a fitted mixture of M diagonal Gaussians.

    If `improved`, they are raised to the power `alpha`, keeping their signs, and scaled to unit length.
    """
    if not isinstance(descriptors, np.ndarray):
        raise DescriptorException(f"The descriptors must be a NumPy array, not {type(descriptors).__name__}.")
    if not isinstance(gmm, GaussianMixture) or gmm.covariance_type != "diag":
        raise FisherVectorException('The gmm must be a GaussianMixture whose covariance type is "diag".')
    if improved and not isinstance(alpha, float):
        raise FisherVectorException(f"alpha must be a float, not {type(alpha).__name__}.")
    if not hasattr(gmm, "means_"):
        raise NotFittedError("The gmm is not fitted yet; call its `fit` first.")
    vector = _native.fisher_vector(descriptors, gmm, alpha if improved else None)
    return vector.astype(np.result_type(descriptors, gmm.means_), copy=False)


def learn_gmm(
    descriptors: NDArray[Any] | list[NDArray[Any]], *, n_modes: int = 32, gm_args: Mapping[str, Any] | None = None
) -> DiagonalGMM:
    """Fits `n_modes` Gaussians to one `[N, D]` array or a list of them. `gm_args` go to `DiagonalGMM`."""
    arrays = descriptors if isinstance(descriptors, list) else [descriptors]
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays):
        raise DescriptorException("The descriptors must be a NumPy array, or a list of one or more.")
    if len(shapes := {array.shape[1:] for array in arrays}) > 1:
        raise DescriptorException(f"The arrays must all be [N, D] with one D, and their rows are {sorted(shapes)}.")
    if not isinstance(n_modes, int) or n_modes < 1:
        raise FisherVectorException(f"n_modes must be a positive integer, not {n_modes!r}.")
    gmm = DiagonalGMM(n_modes, **(gm_args or {}))
    if gmm.covariance_type != "diag":
        raise FisherVectorException(f'The covariance type must be "diag", not "{gmm.covariance_type}".')
    return gmm.fit(arrays[0] if len(arrays) == 1 else np.vstack(arrays))
