"""Fisher vectors for RGB-D frames, descriptor sets and point clouds, as scikit-learn estimators."""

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
    "ThreeDmFVClassifier",
    "ThreeDmFVEncoder",
    "fisher_vector",
    "learn_gmm",
    "load",
    "make_frames",
]
