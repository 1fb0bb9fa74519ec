"""Fisher vectors for RGB-D frames, descriptor sets and point clouds, as scikit-learn estimators."""

import os
import sys

from ._classifier import Prediction
from ._detect import Detection, Detector
from ._estimators import (
    CfkClassifier,
    CfkEncoder,
    FisherClassifier,
    FisherEncoder,
    ThreeDmFVClassifier,
    ThreeDmFVEncoder,
    load,
)
from ._frames import Frame, make_frames
from ._mixture import DiagonalGMM
from ._skimage import DescriptorException, FisherVectorException, fisher_vector, learn_gmm

__all__ = [
    "CfkClassifier",
    "CfkEncoder",
    "DescriptorException",
    "Detection",
    "Detector",
    "DiagonalGMM",
    "FisherClassifier",
    "FisherEncoder",
    "FisherVectorException",
    "Frame",
    "Prediction",
    "ThreeDmFVClassifier",
    "ThreeDmFVEncoder",
    "fisher_vector",
    "learn_gmm",
    "load",
    "make_frames",
]

# Outside a desktop session, Mesa's layer for ordering GPUs prints errors that mean nothing.
if sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ:
    os.environ.setdefault("NODEVICE_SELECT", "1")
