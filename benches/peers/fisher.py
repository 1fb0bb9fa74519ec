"""Fisher vectors by scikit-image and VLFeat, and a step of EM by scikit-learn.

    fisher.py scikit-image|vlfeat|scikit-learn MODEL.safetensors SETS.npy [--vectors]

SETS is [B, N, D]. Prints the sets a second, in float32, as one JSON line. With --vectors it
prints the normalised vectors instead, computed in float64.
"""

import argparse
import ctypes
import ctypes.util
import json
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture
from timing import fastest

Array = NDArray[Any]
VL_TYPES = {"float32": 1, "float64": 2}
VL_FISHER_FLAG_IMPROVED = 3


def scikit_image(gmm: GaussianMixture) -> Callable[[Array], Array]:
    return lambda descriptors: fisher_vector(descriptors, gmm, improved=True)


def vlfeat(gmm: GaussianMixture) -> Callable[[Array], Array]:
    path = ctypes.util.find_library("vl")
    if path is None:
        raise SystemExit("VLFeat is missing: install it, with `apt-get install libvlfeat-dev` on Debian")
    vl_fisher_encode = ctypes.CDLL(path).vl_fisher_encode
    array, size = np.ctypeslib.ndpointer(gmm.means_.dtype, flags="C"), ctypes.c_uint64
    vl_fisher_encode.argtypes = [array, ctypes.c_uint32, array, size, size, array, array, array, size, ctypes.c_int]
    gaussians, dimensions = gmm.means_.shape
    mixture = VL_TYPES[gmm.means_.dtype.name], gmm.means_, dimensions, gaussians, gmm.covariances_, gmm.weights_

    def encode(descriptors: Array) -> Array:
        vector = np.empty(2 * gaussians * dimensions, descriptors.dtype)
        vl_fisher_encode(vector, *mixture, descriptors, len(descriptors), VL_FISHER_FLAG_IMPROVED)
        return vector

    return encode


def scikit_learn(gmm: GaussianMixture) -> Callable[[Array], Array]:
    def step(descriptors: Array) -> Array:
        # The body of fit's loop; fit itself would add a second E-step.
        _, log_posteriors = gmm._e_step(descriptors)
        gmm._m_step(descriptors, log_posteriors)
        return gmm.means_

    return step


def load_mixture(path: str, dtype: str) -> GaussianMixture:
    tensors = load_file(path)
    gmm = GaussianMixture(len(tensors["weights"]), covariance_type="diag")
    gmm.weights_, gmm.means_, gmm.covariances_ = (
        tensors[name].astype(dtype) for name in ("weights", "means", "variances")
    )
    gmm.precisions_cholesky_ = gmm.covariances_**-0.5
    return gmm


def main() -> None:
    libraries = {"scikit-image": scikit_image, "vlfeat": vlfeat, "scikit-learn": scikit_learn}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=libraries)
    parser.add_argument("model")
    parser.add_argument("sets")
    parser.add_argument("--vectors", action="store_true")
    args = parser.parse_args()
    dtype = "float64" if args.vectors else "float32"
    work = libraries[args.library](load_mixture(args.model, dtype))
    sets = np.load(args.sets).astype(dtype)
    if args.vectors:
        print(json.dumps([work(descriptors).tolist() for descriptors in sets]))
    else:
        print(json.dumps({"per_second": len(sets) / fastest(lambda: [work(descriptors) for descriptors in sets])}))


if __name__ == "__main__":
    main()
