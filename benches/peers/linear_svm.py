"""Trains liblinear's hinge-loss SVMs and prints the seconds, not counting the data's conversion.

linear_svm.py FEATURES.npy CLASSES.npy WEIGHTS.f32 COST

The weights are written as raw float32 [classes, features + 1], each class's bias last.
"""

import sys
import time

import numpy as np
from liblinear import liblinearutil
from scipy.sparse import csr_matrix


def main(features_path: str, classes_path: str, weights_path: str, cost: str) -> None:
    features = np.load(features_path)
    problem = liblinearutil.problem(np.load(classes_path), csr_matrix(features), bias=1)
    start = time.perf_counter()
    model = liblinearutil.train(problem, f"-s 3 -c {cost} -B 1 -q")
    print(time.perf_counter() - start)
    labels = model.get_labels()
    weights = np.ctypeslib.as_array(model.w, (features.shape[1] + 1, len(labels)))
    weights.T[np.argsort(labels)].astype(np.float32).tofile(weights_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
